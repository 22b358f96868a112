//! Gathers the values of one column, nested or not, as text, and makes an array of them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewBuilder, ListArray, MapArray, NullBufferBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use tributary_spi::SqlType;

use super::fields::{delimited, unescaped};
use super::values::typed;
use crate::text::shown;

/// The marks of delimited text, from some depth down.
#[derive(Clone, Copy)]
pub struct Marks<'a> {
    pub separators: &'a [u8],
    pub escape: Option<u8>,
    pub null: &'a [u8],
}

impl Marks<'_> {
    /// The separator of this depth, and the marks below it.
    pub fn descend(self) -> Result<(u8, Self), String> {
        let (separator, separators) = self
            .separators
            .split_first()
            .ok_or("it is nested too deeply for delimited text")?;
        Ok((*separator, Self { separators, ..self }))
    }
}

pub struct ColumnBuilder {
    ty: SqlType,
    texts: BinaryViewBuilder,
    /// These three are for a nested type.
    children: Vec<ColumnBuilder>,
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl ColumnBuilder {
    pub fn new(ty: &SqlType) -> Self {
        let children = match ty {
            SqlType::Array(element) => vec![Self::new(element)],
            SqlType::Map(key, value) => vec![Self::new(key), Self::new(value)],
            SqlType::Row(fields) => fields.iter().map(|field| Self::new(&field.ty)).collect(),
            _ => Vec::new(),
        };
        Self {
            ty: ty.clone(),
            texts: BinaryViewBuilder::new(),
            children,
            lengths: Vec::new(),
            nulls: NullBufferBuilder::new(0),
        }
    }

    pub fn add_null(&mut self) {
        match self.ty {
            SqlType::Array(_) | SqlType::Map(..) => self.lengths.push(0),
            SqlType::Row(_) => self.children.iter_mut().for_each(Self::add_null),
            _ => return self.texts.append_null(),
        }
        self.nulls.append_null();
    }

    pub fn add_text(&mut self, text: &[u8]) {
        self.texts.append_value(text);
    }

    fn end_collection(&mut self, length: usize) {
        self.lengths.push(length);
        self.nulls.append_non_null();
    }

    pub fn add_delimited(&mut self, text: Option<&[u8]>, marks: Marks<'_>) -> Result<(), String> {
        let Some(text) = text.filter(|text| *text != marks.null) else {
            self.add_null();
            return Ok(());
        };
        if self.children.is_empty() {
            self.add_text(&unescaped(text, marks.escape));
            return Ok(());
        }
        let (separator, below) = marks.descend()?;
        let mut parts = delimited(text, separator, marks.escape, usize::MAX);
        let mut length = 0;
        match (&self.ty, self.children.as_mut_slice()) {
            (SqlType::Row(_), fields) => fields
                .iter_mut()
                .try_for_each(|field| field.add_delimited(parts.next(), below))?,
            _ if text.is_empty() => {}
            (SqlType::Map(..), [keys, values]) => {
                let ((separator, below), mut seen) = (below.descend()?, HashSet::new());
                for entry in parts {
                    let mut pair = delimited(entry, separator, marks.escape, 2);
                    // As in Hive, the first of equal keys counts, and a NULL key does not.
                    if let Some(key) = pair
                        .next()
                        .filter(|key| *key != marks.null && seen.insert(*key))
                    {
                        keys.add_delimited(Some(key), below)?;
                        values.add_delimited(pair.next(), below)?;
                        length += 1;
                    }
                }
            }
            (_, elements) => {
                for part in parts {
                    elements[0].add_delimited(Some(part), below)?;
                    length += 1;
                }
            }
        }
        self.end_collection(length);
        Ok(())
    }

    pub fn add_json(&mut self, value: Option<&RawValue>) -> Result<(), String> {
        let Some(json) = value.map(RawValue::get).filter(|json| *json != "null") else {
            self.add_null();
            return Ok(());
        };
        let misfit = |ty: &SqlType| format!("{} is no {ty}", shown(json));
        let length = match (&self.ty, self.children.as_mut_slice()) {
            (SqlType::Array(_), [elements]) => {
                let values: Vec<&RawValue> =
                    serde_json::from_str(json).map_err(|_| misfit(&self.ty))?;
                values
                    .iter()
                    .try_for_each(|value| elements.add_json(Some(value)))?;
                values.len()
            }
            (SqlType::Map(..), [keys, values]) => {
                let (mut members, mut seen) =
                    (members(json).map_err(|_| misfit(&self.ty))?, HashSet::new());
                members.retain(|(key, _)| seen.insert(key.clone()));
                for (key, value) in &members {
                    keys.add_text(key.as_bytes());
                    values.add_json(Some(value))?;
                }
                members.len()
            }
            (SqlType::Row(fields), children) => {
                let members = members(json).map_err(|_| misfit(&self.ty))?;
                for (field, child) in fields.iter().zip(children) {
                    child.add_json(member(&members, field.name.as_deref().unwrap_or_default()))?;
                }
                0
            }
            _ => {
                let text = match json.starts_with('"') {
                    true => Cow::Owned(
                        serde_json::from_str::<String>(json).map_err(|error| error.to_string())?,
                    ),
                    false => Cow::Borrowed(json),
                };
                self.add_text(text.as_bytes());
                return Ok(());
            }
        };
        self.end_collection(length);
        Ok(())
    }

    /// The values added since the last call.
    pub fn finish(&mut self, lenient: bool) -> Result<ArrayRef, String> {
        let children = self.children.iter_mut().map(|child| child.finish(lenient));
        let mut children = children.collect::<Result<Vec<_>, _>>()?;
        let (offsets, nulls) = (
            OffsetBuffer::from_lengths(self.lengths.drain(..)),
            self.nulls.finish(),
        );
        let array = match self.ty.arrow_type() {
            DataType::List(field) => ListArray::try_new(field, offsets, children.remove(0), nulls)
                .map(|it| Arc::new(it) as _),
            DataType::Struct(fields) => {
                StructArray::try_new(fields, children, nulls).map(|it| Arc::new(it) as _)
            }
            DataType::Map(field, sorted) => {
                let DataType::Struct(pair) = field.data_type().clone() else {
                    return Err(format!("{} has no entries", self.ty));
                };
                let entries = StructArray::try_new(pair, children, None);
                entries
                    .and_then(|it| MapArray::try_new(field, offsets, it, nulls, sorted))
                    .map(|it| Arc::new(it) as _)
            }
            _ => return typed(&self.texts.finish(), &self.ty, lenient),
        };
        array.map_err(|error| error.to_string())
    }
}

pub type Members<'a> = Vec<(String, &'a RawValue)>;

/// Those of a JSON object, in order.
pub fn members(json: &str) -> serde_json::Result<Members<'_>> {
    struct Object;

    impl<'de> Visitor<'de> for Object {
        type Value = Members<'de>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| object.next_entry().transpose()).collect()
        }
    }

    let mut text = serde_json::Deserializer::from_str(json);
    let members = text.deserialize_map(Object)?;
    text.end().map(|()| members)
}

/// The last of that name, in any letter case.
pub fn member<'a>(members: &Members<'a>, name: &str) -> Option<&'a RawValue> {
    let is_named = |key: &str| {
        key.eq_ignore_ascii_case(name) || (!key.is_ascii() && key.to_lowercase() == name)
    };
    members
        .iter()
        .rev()
        .find(|(key, _)| is_named(key))
        .map(|(_, value)| *value)
}
