//! Avro files whose fields go by their Iceberg ids.
//!
//! Writers differ in the names and logical types of fields, and some of those names are not valid
//! Avro. So the library is given a plain twin of a file's schema, in which each name is an id.

use std::collections::HashMap;
use std::io::Read;

use apache_avro::types::Value;
use apache_avro::{Codec, DeflateSettings, Reader, Schema, Writer, from_avro_datum, to_avro_datum};
use serde_json::{Value as Json, json};

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &str = "avro.schema";

/// An error reads on from the name of the file.
pub type Result<T> = std::result::Result<T, String>;

pub fn required(id: i32, name: &str, ty: impl Into<Json>) -> Json {
    json!({"name": name, "type": ty.into(), "field-id": id})
}

pub fn optional(id: i32, name: &str, ty: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", ty.into()], "default": null, "field-id": id})
}

pub fn record_type(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

pub fn list_type(element_id: i32, element: impl Into<Json>) -> Json {
    json!({"type": "array", "items": element.into(), "element-id": element_id})
}

/// Fields that the schema lacks are dropped when it is written.
pub fn record(fields: impl IntoIterator<Item = (i32, Value)>) -> Value {
    Value::Record(
        fields
            .into_iter()
            .map(|(id, value)| (format!("f{id}"), value))
            .collect(),
    )
}

pub fn nullable(value: Option<impl Into<Value>>) -> Value {
    value.map_or(Value::Null, Into::into)
}

pub struct Record(Vec<(i32, Value)>);

impl Record {
    pub fn new(value: Value) -> Self {
        let Value::Record(fields) = unwrapped(value) else {
            return Self(Vec::new());
        };
        let id = |name: String| {
            name.strip_prefix('f')
                .and_then(|it| it.parse().ok())
                .unwrap_or(-1)
        };
        Self(
            fields
                .into_iter()
                .map(|(name, value)| (id(name), unwrapped(value)))
                .collect(),
        )
    }

    pub fn into_values(self) -> Vec<Value> {
        self.0.into_iter().map(|(_, value)| value).collect()
    }

    pub fn take(&mut self, id: i32) -> Value {
        let field = self.0.iter_mut().find(|(it, _)| *it == id);
        field.map_or(Value::Null, |(_, value)| {
            std::mem::replace(value, Value::Null)
        })
    }

    pub fn number(&mut self, id: i32) -> Option<i64> {
        number(self.take(id))
    }

    pub fn flag(&mut self, id: i32) -> Option<bool> {
        match self.take(id) {
            Value::Boolean(flag) => Some(flag),
            _ => None,
        }
    }

    pub fn text(&mut self, id: i32) -> Option<String> {
        match self.take(id) {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn bytes(&mut self, id: i32) -> Option<Vec<u8>> {
        match self.take(id) {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn has(&self, id: i32) -> bool {
        self.0
            .iter()
            .any(|(it, value)| *it == id && *value != Value::Null)
    }

    pub fn list(&mut self, id: i32) -> impl Iterator<Item = Value> + use<> {
        match self.take(id) {
            Value::Array(values) => values.into_iter(),
            _ => Vec::new().into_iter(),
        }
    }
}

pub fn number(value: Value) -> Option<i64> {
    match value {
        Value::Int(value) => Some(value.into()),
        Value::Long(value) => Some(value),
        _ => None,
    }
}

fn unwrapped(value: Value) -> Value {
    match value {
        Value::Union(_, value) => *value,
        other => other,
    }
}

fn make_plain(schema: &mut Json) {
    match schema {
        Json::Array(parts) => parts.iter_mut().for_each(make_plain),
        Json::Object(members) => {
            members.remove("logicalType");
            if let Some(id) = members.get("field-id").and_then(Json::as_i64) {
                members.insert("name".to_owned(), format!("f{id}").into());
            }
            members.values_mut().for_each(make_plain);
        }
        _ => {}
    }
}

/// The metadata of a file, and what follows it.
fn split_header(file: &[u8]) -> Result<(HashMap<String, Value>, &[u8])> {
    let mut rest = file.strip_prefix(MAGIC).ok_or("it is not an Avro file")?;
    match from_avro_datum(&Schema::map(Schema::Bytes), &mut rest, None).map_err(text)? {
        Value::Map(metadata) => Ok((metadata, rest)),
        _ => Err("it has no header".to_owned()),
    }
}

fn header(metadata: HashMap<String, Value>) -> Result<Vec<u8>> {
    let metadata =
        to_avro_datum(&Schema::map(Schema::Bytes), Value::Map(metadata)).map_err(text)?;
    Ok([MAGIC, &metadata].concat())
}

pub fn decode<T>(file: &[u8], mut convert: impl FnMut(Record) -> Result<T>) -> Result<Vec<T>> {
    let (mut metadata, blocks) = split_header(file)?;
    if let Some(Value::Bytes(bytes)) = metadata.get_mut(SCHEMA_KEY) {
        let mut schema = serde_json::from_slice(bytes).map_err(text)?;
        make_plain(&mut schema);
        *bytes = schema.to_string().into();
    }
    let header = header(metadata)?;
    let records = Reader::new(header.as_slice().chain(blocks)).map_err(text)?;
    records
        .map(|value| convert(Record::new(value.map_err(text)?)))
        .collect()
}

pub fn encode(
    schema: Json,
    extra: Vec<(&str, String)>,
    records: impl Iterator<Item = Value>,
) -> Result<Vec<u8>> {
    let mut plain = schema.clone();
    make_plain(&mut plain);
    let plain = Schema::parse(&plain).map_err(text)?;
    let mut writer = Writer::with_codec(
        &plain,
        Vec::new(),
        Codec::Deflate(DeflateSettings::default()),
    );
    for record in records {
        writer
            .append(record.resolve(&plain).map_err(text)?)
            .map_err(text)?;
    }
    let file = writer.into_inner().map_err(text)?;
    let (mut metadata, blocks) = split_header(&file)?;
    let extra = extra.into_iter().chain([(SCHEMA_KEY, schema.to_string())]);
    metadata.extend(extra.map(|(key, value)| (key.to_owned(), Value::Bytes(value.into()))));
    Ok([&header(metadata)?, blocks].concat())
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
