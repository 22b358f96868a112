//! Thrift's values, whatever struct they belong to.
//!
//! Code generated from one version's interface would drop the fields of later versions from every
//! table that is read, changed and written back.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol,
    TSetIdentifier, TStructIdentifier, TType,
};
use thrift::{ProtocolErrorKind, Result, new_protocol_error};

use crate::Parameters;

const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone)]
pub enum Wire {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    List(TType, Vec<Wire>),
    Set(TType, Vec<Wire>),
    Map(TType, TType, Vec<(Wire, Wire)>),
}

/// Fields by their numbers. One that is absent reads as empty.
#[derive(Debug, Clone, Default)]
pub struct Struct(pub BTreeMap<i16, Wire>);

impl Struct {
    pub fn with(mut self, field: i16, value: impl Into<Wire>) -> Self {
        self.0.insert(field, value.into());
        self
    }

    pub fn with_optional(mut self, field: i16, value: Option<&str>) -> Self {
        self.0.remove(&field);
        self.0.extend(value.map(|text| (field, text.into())));
        self
    }

    pub fn optional_text(&self, field: i16) -> Option<String> {
        self.0.get(&field).and_then(Wire::text)
    }

    pub fn text(&self, field: i16) -> String {
        self.optional_text(field).unwrap_or_default()
    }

    pub fn number(&self, field: i16) -> i64 {
        match self.0.get(&field) {
            Some(Wire::I32(number)) => (*number).into(),
            Some(Wire::I64(number)) => *number,
            _ => 0,
        }
    }

    pub fn child(&self, field: i16) -> &Self {
        static EMPTY: Struct = Struct(BTreeMap::new());
        self.0.get(&field).and_then(Wire::fields).unwrap_or(&EMPTY)
    }

    fn list(&self, field: i16) -> &[Wire] {
        match self.0.get(&field) {
            Some(Wire::List(_, elements)) => elements,
            _ => &[],
        }
    }

    pub fn texts(&self, field: i16) -> Vec<String> {
        self.list(field).iter().filter_map(Wire::text).collect()
    }

    pub fn children(&self, field: i16) -> impl Iterator<Item = &Self> {
        self.list(field).iter().filter_map(Wire::fields)
    }

    pub fn parameters(&self, field: i16) -> Parameters {
        match self.0.get(&field) {
            Some(Wire::Map(_, _, pairs)) => pairs
                .iter()
                .filter_map(|(key, value)| key.text().zip(value.text()))
                .collect(),
            _ => Parameters::new(),
        }
    }

    pub fn read(input: &mut dyn TInputProtocol, depth: usize) -> Result<Self> {
        let mut fields = BTreeMap::new();
        input.read_struct_begin()?;
        loop {
            let field = input.read_field_begin()?;
            if field.field_type == TType::Stop {
                return input.read_struct_end().map(|()| Self(fields));
            }
            fields.insert(
                field.id.unwrap_or_default(),
                Wire::read(input, field.field_type, depth + 1)?,
            );
        }
    }

    pub fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        output.write_struct_begin(&TStructIdentifier::new(""))?;
        for (id, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier::new::<_, &str, _>(
                "",
                value.kind(),
                *id,
            ))?;
            value.write(output)?;
        }
        output.write_field_stop()?;
        output.write_struct_end()
    }
}

impl Wire {
    pub fn structs(elements: impl IntoIterator<Item = Struct>) -> Self {
        Self::List(
            TType::Struct,
            elements.into_iter().map(Self::Struct).collect(),
        )
    }

    fn text(&self) -> Option<String> {
        match self {
            Self::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
            _ => None,
        }
    }

    fn fields(&self) -> Option<&Struct> {
        match self {
            Self::Struct(fields) => Some(fields),
            _ => None,
        }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    /// The binary protocol marks no ends but a struct's.
    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize) -> Result<Self> {
        let elements = |input: &mut dyn TInputProtocol, kind, count| {
            (0..count)
                .map(|_| Self::read(input, kind, depth + 1))
                .collect::<Result<_>>()
        };
        Ok(match kind {
            _ if depth > MAX_DEPTH => {
                return Err(new_protocol_error(
                    ProtocolErrorKind::DepthLimit,
                    "nested too deeply",
                ));
            }
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::I8(input.read_i8()?),
            TType::I16 => Self::I16(input.read_i16()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => Self::Struct(Struct::read(input, depth)?),
            TType::List => {
                let list = input.read_list_begin()?;
                Self::List(
                    list.element_type,
                    elements(input, list.element_type, list.size)?,
                )
            }
            TType::Set => {
                let set = input.read_set_begin()?;
                Self::Set(
                    set.element_type,
                    elements(input, set.element_type, set.size)?,
                )
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let [key, value] =
                    [map.key_type, map.value_type].map(|it| it.unwrap_or(TType::String));
                let pair = |_| {
                    Ok((
                        Self::read(input, key, depth + 1)?,
                        Self::read(input, value, depth + 1)?,
                    ))
                };
                Self::Map(key, value, (0..map.size).map(pair).collect::<Result<_>>()?)
            }
            _ => {
                return Err(new_protocol_error(
                    ProtocolErrorKind::InvalidData,
                    format!("a value of type {kind}"),
                ));
            }
        })
    }

    fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::I8(value) => output.write_i8(*value),
            Self::I16(value) => output.write_i16(*value),
            Self::I32(value) => output.write_i32(*value),
            Self::I64(value) => output.write_i64(*value),
            Self::Double(value) => output.write_double(*value),
            Self::Bytes(value) => output.write_bytes(value),
            Self::Struct(fields) => fields.write(output),
            Self::List(kind, elements) => {
                output.write_list_begin(&TListIdentifier::new(*kind, elements.len() as i32))?;
                elements.iter().try_for_each(|it| it.write(output))
            }
            Self::Set(kind, elements) => {
                output.write_set_begin(&TSetIdentifier::new(*kind, elements.len() as i32))?;
                elements.iter().try_for_each(|it| it.write(output))
            }
            Self::Map(key, value, pairs) => {
                output.write_map_begin(&TMapIdentifier::new(*key, *value, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| {
                    key.write(output).and_then(|()| value.write(output))
                })
            }
        }
    }
}

impl From<bool> for Wire {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<i32> for Wire {
    fn from(number: i32) -> Self {
        Self::I32(number)
    }
}

impl From<&str> for Wire {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<&String> for Wire {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&[String]> for Wire {
    fn from(texts: &[String]) -> Self {
        Self::List(TType::String, texts.iter().map(Into::into).collect())
    }
}

impl From<&Parameters> for Wire {
    fn from(parameters: &Parameters) -> Self {
        let pairs = parameters
            .iter()
            .map(|(key, value)| (key.into(), value.into()));
        Self::Map(TType::String, TType::String, pairs.collect())
    }
}

impl From<Struct> for Wire {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}
