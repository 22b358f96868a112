//! The log's values, which are as they are stored, as those that a query gives.

use std::borrow::Cow;

use itertools::Itertools;
use mysql_async::Value;
use mysql_async::binlog::events::{OptionalMetadataField, TableMapEvent};
use mysql_async::binlog::jsonb::{JsonContainer, JsonDom, JsonNumber, JsonScalar};
use mysql_async::binlog::row::BinlogRow;
use mysql_async::binlog::value::BinlogValue;
use mysql_async::consts::ColumnType;
use tributary_remote_sql::{BadValue, Cell, ColumnBuilder, Record};

use crate::decode;

const CHARSETS: &[&str] = &["utf8mb4", "utf8mb3", "utf8", "ascii", "latin1"];

/// Where a column is in a row's image, and how it is stored.
pub struct Layout {
    position: usize,
    form: Form,
    is_latin1: bool,
}

enum Form {
    Plain,
    Integer {
        bits: u32,
        is_signed: bool,
    },
    Bits,
    Year,
    Instant,
    /// The log leaves out the zeros that pad it.
    Binary(usize),
    Enum(Vec<Vec<u8>>),
    Set(Vec<Vec<u8>>),
}

pub fn check(column: &Record) -> Result<(), String> {
    match column.get("charset").filter(|it| !CHARSETS.contains(it)) {
        Some(charset) => Err(format!(
            "its column '{}' is in the character set {charset}",
            column.get("name").unwrap_or_default()
        )),
        None => Ok(()),
    }
}

/// For each name; `None` where the table then had no such column.
pub fn layouts(
    map: &TableMapEvent<'_>,
    declared: &[Record],
    names: &[String],
) -> Result<Vec<Option<Layout>>, String> {
    let (mut logged, mut enums, mut sets) = (Vec::new(), Vec::new(), Vec::new());
    let damaged = |error: std::io::Error| error.to_string();
    for field in map.iter_optional_meta() {
        match field.map_err(damaged)? {
            OptionalMetadataField::ColumnName(all) => {
                logged = all
                    .iter_names()
                    .map_ok(|it| it.name().to_lowercase())
                    .try_collect()
                    .map_err(damaged)?;
            }
            OptionalMetadataField::EnumStrValue(all) => {
                let labels = all.iter_values().map_ok(|it| {
                    it.values()
                        .iter()
                        .map(|it| it.value_raw().to_vec())
                        .collect_vec()
                });
                enums = labels.try_collect().map_err(damaged)?;
            }
            OptionalMetadataField::SetStrValue(all) => {
                let labels = all.iter_values().map_ok(|it| {
                    it.values()
                        .iter()
                        .map(|it| it.value_raw().to_vec())
                        .collect_vec()
                });
                sets = labels.try_collect().map_err(damaged)?;
            }
            _ => {}
        }
    }
    if logged.is_empty() {
        return Err("a change was logged without binlog_row_metadata=FULL".to_owned());
    }
    let labels = |all: &[Vec<Vec<u8>>], kind, position| {
        let earlier =
            (0..position).filter(|at| map.get_column_type(*at).ok().flatten() == Some(kind));
        all.get(earlier.count()).cloned().unwrap_or_default()
    };
    let layout = |name: &String| {
        let position = logged.iter().position(|it: &String| it == name)?;
        let column = declared
            .iter()
            .find(|it| it.get("name").is_some_and(|it| it.to_lowercase() == *name));
        let field = |name| column.and_then(|it| it.get(name)).unwrap_or_default();
        let integer = |bits| Form::Integer {
            bits,
            is_signed: !field("declaration").contains("unsigned"),
        };
        let form = match field("type_name") {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "bit" => Form::Bits,
            "year" => Form::Year,
            "timestamp" => Form::Instant,
            "binary" => Form::Binary(field("length").parse().unwrap_or(0)),
            "enum" => Form::Enum(labels(&enums, ColumnType::MYSQL_TYPE_ENUM, position)),
            "set" => Form::Set(labels(&sets, ColumnType::MYSQL_TYPE_SET, position)),
            _ => Form::Plain,
        };
        Some(Layout {
            position,
            form,
            is_latin1: field("charset") == "latin1",
        })
    };
    Ok(names.iter().map(layout).collect())
}

pub fn size(image: &BinlogRow) -> usize {
    let size = |at| match image.as_ref(at) {
        Some(BinlogValue::Value(value)) => value.bin_len() as usize,
        _ => 256,
    };
    (0..image.len()).map(size).sum()
}

impl Layout {
    pub fn append(&self, image: &BinlogRow, column: &mut ColumnBuilder) -> Result<(), BadValue> {
        let stored = match image.as_ref(self.position) {
            Some(BinlogValue::Value(value)) => value,
            Some(BinlogValue::Jsonb(json)) => {
                let text = spelled(json.clone().parse().map_err(|_| BadValue::WrongType)?);
                return column.append(Cell::Bytes(text.as_bytes()));
            }
            _ => return Err(BadValue::WrongType),
        };
        let made = |value| Cow::Owned(value);
        let mut value = match (&self.form, stored) {
            (_, Value::NULL) | (Form::Plain, _) => Cow::Borrowed(stored),
            (&Form::Integer { bits, is_signed }, &Value::Int(number)) => {
                made(integer(number as u64, bits, is_signed))
            }
            (&Form::Integer { bits, is_signed }, &Value::UInt(number)) => {
                made(integer(number, bits, is_signed))
            }
            (Form::Bits, Value::Bytes(bytes)) => made(Value::UInt(
                bytes
                    .iter()
                    .fold(0, |bits, byte| bits << 8 | u64::from(*byte)),
            )),
            // The driver adds 1900 to the year 0000 too.
            (Form::Year, Value::Bytes(digits)) => made(Value::Int(
                number(digits).map(|it| if it == 1900 { 0 } else { it })?,
            )),
            (Form::Instant, Value::Bytes(digits)) => return column.append(instant(digits)?),
            (Form::Binary(length), Value::Bytes(bytes)) => made(Value::Bytes(
                bytes.iter().copied().pad_using(*length, |_| 0).collect(),
            )),
            (Form::Enum(_), Value::Int(0)) => made(Value::Bytes(Vec::new())),
            (Form::Enum(labels), &Value::Int(number)) => made(Value::Bytes(
                labels
                    .get(number as usize - 1)
                    .ok_or(BadValue::OutOfRange)?
                    .clone(),
            )),
            (Form::Set(labels), Value::Bytes(bytes)) => {
                let is_set = |at: &usize| {
                    bytes
                        .get(at / 8)
                        .is_some_and(|byte| byte >> (at % 8) & 1 == 1)
                };
                made(Value::Bytes(
                    (0..labels.len())
                        .filter(is_set)
                        .map(|at| labels[at].as_slice())
                        .collect_vec()
                        .join(&b','),
                ))
            }
            _ => return Err(BadValue::WrongType),
        };
        if let (true, Value::Bytes(bytes)) = (self.is_latin1, &*value) {
            let (text, _) = encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes);
            value = Cow::Owned(Value::Bytes(text.into_owned().into()));
        }
        column.append(decode::cell(&value, column.ty())?)
    }
}

/// The driver's own idea of the sign is not always the column's.
fn integer(stored: u64, bits: u32, is_signed: bool) -> Value {
    let (spare, high) = (64 - bits, stored << (64 - bits));
    if is_signed {
        Value::Int(high as i64 >> spare)
    } else {
        Value::UInt(high >> spare)
    }
}

fn number(digits: &[u8]) -> Result<i64, BadValue> {
    str::from_utf8(digits)
        .ok()
        .and_then(|it| it.parse().ok())
        .ok_or(BadValue::WrongType)
}

/// From seconds, and perhaps a point and six digits.
fn instant(digits: &[u8]) -> Result<Cell<'static>, BadValue> {
    let mut parts = digits.split(|it| *it == b'.').map(number);
    let (seconds, micros) = (
        parts.next().unwrap_or(Ok(0))?,
        parts.next().unwrap_or(Ok(0))?,
    );
    match seconds {
        0 => Err(BadValue::Unrepresentable(
            "0000-00-00, which is not a date".to_owned(),
        )),
        _ => Ok(Cell::Timestamp(seconds * 1_000_000 + micros)),
    }
}

/// The driver's own conversion would make a decimal a string.
fn spelled(json: JsonDom) -> String {
    match json {
        JsonDom::Container(JsonContainer::Array(items)) => {
            format!("[{}]", items.into_iter().map(spelled).join(","))
        }
        JsonDom::Container(JsonContainer::Object(members)) => {
            let mut members = members.into_iter().map(|(name, value)| {
                format!("{}:{}", serde_json::Value::from(name), spelled(value))
            });
            format!("{{{}}}", members.join(","))
        }
        JsonDom::Scalar(JsonScalar::Number(JsonNumber::Decimal(number))) => number.to_string(),
        JsonDom::Scalar(other) => serde_json::Value::from(other).to_string(),
    }
}
