//! JSON values as SQL values. They are handled as their text, so numbers keep every digit and
//! what a scan does not read is never built.
//!
//! Arrow's own JSON reader would read 1.5 into a bigint as 1, and cannot name the line of a fault.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tributary_spi::{Error, Result, SqlType};

use super::scalar::ScalarBuilder;
use super::shape::{Members, Shape};

/// What is nested deeper stays JSON.
const MAX_DEPTH: usize = 16;

pub type Member<'a> = (Cow<'a, str>, &'a RawValue);

/// A JSON string, which is copied only if it has escapes.
#[derive(Deserialize)]
struct Unquoted<'a>(#[serde(borrow)] Cow<'a, str>);

struct ObjectVisitor;

impl<'a> Visitor<'a> for ObjectVisitor {
    type Value = Vec<Member<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((Unquoted(key), value)) = object.next_entry()? {
            members.push((key, value));
        }
        Ok(members)
    }
}

pub fn members(object: &str) -> serde_json::Result<Vec<Member<'_>>> {
    let mut parser = serde_json::Deserializer::from_str(object);
    let members = parser.deserialize_map(ObjectVisitor)?;
    parser.end().map(|()| members)
}

fn elements(array: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(array).ok()
}

fn unquoted(string: &str) -> Option<Cow<'_, str>> {
    serde_json::from_str(string).ok().map(|Unquoted(text)| text)
}

/// JSON has no literal for these, so they are written as strings.
fn is_quoted(ty: &SqlType) -> bool {
    matches!(
        ty,
        SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampWithZone(..)
    )
}

pub fn shape_of(value: &str, depth: usize) -> Shape {
    match value.as_bytes().first() {
        Some(b'n') => Shape::Empty,
        Some(b'[' | b'{') if depth == MAX_DEPTH => Shape::Json,
        Some(b'[') => {
            let mut shape = Shape::Empty;
            elements(value)
                .into_iter()
                .flatten()
                .for_each(|element| shape.merge(shape_of(element.get(), depth + 1)));
            Shape::Array(Box::new(shape))
        }
        Some(b'{') => {
            let mut shapes = Members::default();
            members(value)
                .into_iter()
                .flatten()
                .for_each(|(key, member)| {
                    shapes.add(key.to_lowercase(), shape_of(member.get(), depth + 1))
                });
            Shape::Object(shapes)
        }
        Some(b'"') => Shape::of_scalar(&unquoted(value).unwrap_or_default(), is_quoted),
        _ => Shape::of_scalar(value, |ty| !is_quoted(ty)),
    }
}

pub enum Fault {
    Misfit {
        key: String,
        value: String,
        ty: SqlType,
    },
    RepeatedKey(String),
    Other(Error),
}

/// Builds a column for each of some keys.
pub struct ObjectBuilder {
    columns: Vec<KeyColumn>,
    positions: HashMap<String, usize>,
    /// Reused for the lower-case form of a key.
    name: String,
}

struct KeyColumn {
    ty: SqlType,
    values: ValueBuilder,
    has_value: bool,
}

impl ObjectBuilder {
    pub fn new(keys: Vec<(String, SqlType)>) -> Result<Self> {
        let mut builder = Self {
            columns: Vec::new(),
            positions: HashMap::new(),
            name: String::new(),
        };
        for (name, ty) in keys {
            builder.positions.insert(name, builder.columns.len());
            builder.columns.push(KeyColumn {
                values: ValueBuilder::new(&ty)?,
                ty,
                has_value: false,
            });
        }
        Ok(builder)
    }

    /// Calls `unread` with each key that has no column and a value other than null.
    pub fn append(
        &mut self,
        members: Vec<Member<'_>>,
        unread: &mut dyn FnMut(&str) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for (key, value) in members {
            if key.is_ascii() {
                key.as_ref().clone_into(&mut self.name);
                self.name.make_ascii_lowercase();
            } else {
                self.name = key.to_lowercase();
            }
            match self
                .positions
                .get(&self.name)
                .and_then(|position| self.columns.get_mut(*position))
            {
                Some(column) if column.has_value => {
                    return Err(Fault::RepeatedKey(self.name.clone()));
                }
                Some(column) => {
                    column.has_value = true;
                    let misfit = || Fault::Misfit {
                        key: self.name.clone(),
                        value: value.get().to_owned(),
                        ty: column.ty.clone(),
                    };
                    column
                        .values
                        .append(value.get(), &column.ty)
                        .ok_or_else(misfit)?;
                }
                None if value.get() == "null" => {}
                None => unread(&self.name)?,
            }
        }
        self.end_row();
        Ok(())
    }

    fn end_row(&mut self) {
        for column in &mut self.columns {
            if !std::mem::take(&mut column.has_value) {
                column.values.append_null();
            }
        }
    }

    pub fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        self.columns
            .iter_mut()
            .map(|column| column.values.finish())
            .collect()
    }
}

enum ValueBuilder {
    Scalar(ScalarBuilder),
    Array {
        elements: Box<ValueBuilder>,
        lengths: Vec<usize>,
        nulls: NullBufferBuilder,
    },
    Row {
        names: Vec<String>,
        fields: ObjectBuilder,
        nulls: NullBufferBuilder,
    },
}

impl ValueBuilder {
    fn new(ty: &SqlType) -> Result<Self> {
        let nulls = NullBufferBuilder::new(0);
        Ok(match ty {
            SqlType::Array(element) => Self::Array {
                elements: Box::new(Self::new(element)?),
                lengths: Vec::new(),
                nulls,
            },
            SqlType::Row(fields) => {
                let names: Vec<_> = fields
                    .iter()
                    .map(|field| field.name.clone().unwrap_or_default())
                    .collect();
                let keys = names
                    .iter()
                    .cloned()
                    .zip(fields.iter().map(|field| field.ty.clone()))
                    .collect();
                Self::Row {
                    fields: ObjectBuilder::new(keys)?,
                    names,
                    nulls,
                }
            }
            scalar => Self::Scalar(ScalarBuilder::new(scalar)?),
        })
    }

    /// `None` if the value is not of the type that this was made for.
    fn append(&mut self, value: &str, ty: &SqlType) -> Option<()> {
        match (self, ty) {
            (builder, _) if value == "null" => builder.append_null(),
            (Self::Scalar(values), _)
                if is_quoted(ty) || (ty.is_text() && value.starts_with('"')) =>
            {
                values.append(&unquoted(value)?)?
            }
            (Self::Scalar(values), _) => values.append(value)?,
            (
                Self::Array {
                    elements: values,
                    lengths,
                    nulls,
                },
                SqlType::Array(element_type),
            ) => {
                let elements = elements(value)?;
                elements
                    .iter()
                    .try_for_each(|element| values.append(element.get(), element_type))?;
                lengths.push(elements.len());
                nulls.append_non_null();
            }
            (Self::Array { .. }, _) => return None,
            (Self::Row { fields, nulls, .. }, _) => {
                let mut unknown = |key: &str| {
                    Err(Fault::Misfit {
                        key: key.to_owned(),
                        value: String::new(),
                        ty: SqlType::Unknown,
                    })
                };
                fields.append(members(value).ok()?, &mut unknown).ok()?;
                nulls.append_non_null();
            }
        }
        Some(())
    }

    fn append_null(&mut self) {
        match self {
            Self::Scalar(values) => values.append_null(),
            Self::Array { lengths, nulls, .. } => {
                lengths.push(0);
                nulls.append_null();
            }
            Self::Row { fields, nulls, .. } => {
                fields.end_row();
                nulls.append_null();
            }
        }
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Scalar(values) => values.finish(),
            Self::Array {
                elements,
                lengths,
                nulls,
            } => {
                let elements = elements.finish()?;
                let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
                Arc::new(ListArray::try_new(
                    field,
                    OffsetBuffer::from_lengths(lengths.drain(..)),
                    elements,
                    nulls.finish(),
                )?)
            }
            Self::Row {
                names,
                fields,
                nulls,
            } => {
                let columns = fields.finish()?;
                let fields = names
                    .iter()
                    .zip(&columns)
                    .map(|(name, column)| Field::new(name, column.data_type().clone(), true));
                Arc::new(StructArray::try_new(
                    fields.collect(),
                    columns,
                    nulls.finish(),
                )?)
            }
        })
    }
}
