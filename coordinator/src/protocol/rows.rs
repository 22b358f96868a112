//! Arrow batches as the protocol's JSON rows.
//!
//! Each column's encoder is chosen once for a batch, and no value allocates.

use std::iter::repeat_n;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::datatypes::{
    Date32Type, Decimal128Type, DurationMillisecondType, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, IntervalYearMonthType, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use tributary_spi::{Column, Error, Result, SqlType};
use tributary_sql::text::{
    write_date, write_day_to_second, write_decimal, write_time, write_time_with_zone,
    write_timestamp, write_year_to_month,
};

use super::columns::TimePrecision;

const TYPICAL_VALUE_BYTES: usize = 12;

/// Adds the field `data` to a JSON object that has other fields.
pub fn add_data(
    mut document: Vec<u8>,
    columns: &[Column],
    batches: &[RecordBatch],
    precision: TimePrecision,
) -> Result<Vec<u8>> {
    document.pop();
    let mut out = Output {
        json: document,
        ..Output::default()
    };
    // A page that outgrows its buffer is copied, so start at about the size that it will have.
    let values: usize = batches
        .iter()
        .map(|batch| batch.num_rows() * batch.num_columns())
        .sum();
    out.json.reserve(values * TYPICAL_VALUE_BYTES);
    out.raw(",\"data\":[");
    let start = out.json.len();
    for batch in batches {
        let row = tuple(
            columns.iter().map(|column| &column.ty).collect(),
            batch.columns(),
            precision,
        )
        .ok_or_else(|| {
            let types: Vec<_> = columns.iter().map(|column| column.ty.to_string()).collect();
            Error::internal(format!(
                "A result of types ({}) has the layout {}",
                types.join(", "),
                batch.schema()
            ))
        })?;
        for index in 0..batch.num_rows() {
            if out.json.len() > start {
                out.json.push(b',');
            }
            row(&mut out, index);
        }
    }
    out.raw("]}");
    Ok(out.json)
}

/// Each value of an array as JSON text.
pub fn json_texts(ty: &SqlType, array: &dyn Array) -> Result<Vec<Vec<u8>>> {
    let value = encoder(ty, array, TimePrecision::Declared)
        .ok_or_else(|| Error::internal(format!("A {ty} has the layout {}", array.data_type())))?;
    let mut out = Output::default();
    let texts = (0..array.len()).map(|index| {
        value(&mut out, index);
        std::mem::take(&mut out.json)
    });
    Ok(texts.collect())
}

#[derive(Default)]
struct Output {
    json: Vec<u8>,
    scratch: String,
}

impl Output {
    fn raw(&mut self, json: &str) {
        self.json.extend_from_slice(json.as_bytes());
    }

    fn value<T: Serialize>(&mut self, value: T) {
        // Neither a number nor a string fails to serialise, and a Vec takes every write.
        let _ = serde_json::to_writer(&mut self.json, &value);
    }

    /// Most text needs no escape, and a test with no early exit finds that out many bytes at a time.
    fn string(&mut self, text: &str) {
        let needs_escape = text.bytes().fold(false, |found, byte| {
            found | (byte < b' ') | (byte == b'"') | (byte == b'\\')
        });
        if needs_escape {
            return self.value(text);
        }
        self.json.push(b'"');
        self.raw(text);
        self.json.push(b'"');
    }

    /// JSON has no numbers for NaN and the infinities.
    fn float<T: Serialize + Into<f64> + Copy>(&mut self, value: T) {
        match value.into() {
            wide if wide.is_finite() => self.value(value),
            f64::INFINITY => self.raw("\"Infinity\""),
            f64::NEG_INFINITY => self.raw("\"-Infinity\""),
            _ => self.raw("\"NaN\""),
        }
    }

    /// A string in which nothing needs an escape.
    fn quoted(&mut self, write: impl FnOnce(&mut String)) {
        self.scratch.clear();
        write(&mut self.scratch);
        self.json.push(b'"');
        self.json.extend_from_slice(self.scratch.as_bytes());
        self.json.push(b'"');
    }

    fn padded(&mut self, text: &str, length: usize) {
        self.string(text);
        self.json.pop();
        self.json
            .extend(repeat_n(b' ', length.saturating_sub(text.chars().count())));
        self.json.push(b'"');
    }

    /// A value as the key of an object, which has to be a string.
    fn key(&mut self, key: &Encoder, index: usize) {
        let start = self.json.len();
        key(self, index);
        if self.json.get(start) != Some(&b'"') {
            let mut text = std::mem::take(&mut self.scratch);
            text.clear();
            text.push_str(&String::from_utf8_lossy(&self.json[start..]));
            self.json.truncate(start);
            self.value(text.as_str());
            self.scratch = text;
        }
        self.json.push(b':');
    }

    fn sequence(
        &mut self,
        brackets: &[u8; 2],
        items: Range<usize>,
        item: impl Fn(&mut Self, usize),
    ) {
        self.json.push(brackets[0]);
        for index in items.clone() {
            if index > items.start {
                self.json.push(b',');
            }
            item(self, index);
        }
        self.json.push(brackets[1]);
    }
}

/// Writes the value at an index of its array.
type Encoder<'a> = Box<dyn Fn(&mut Output, usize) + 'a>;

/// `None` if the array does not have the type's layout.
fn encoder<'a>(
    ty: &SqlType,
    array: &'a dyn Array,
    precision: TimePrecision,
) -> Option<Encoder<'a>> {
    Some(match *ty {
        SqlType::Unknown => Box::new(|out, _| out.raw("null")),
        SqlType::Boolean => {
            let values = array.as_boolean_opt()?;
            nullable(array, move |out, index| out.value(values.value(index)))
        }
        SqlType::Tinyint => primitive::<Int8Type>(array, Output::value)?,
        SqlType::Smallint => primitive::<Int16Type>(array, Output::value)?,
        SqlType::Integer => primitive::<Int32Type>(array, Output::value)?,
        SqlType::Bigint => primitive::<Int64Type>(array, Output::value)?,
        SqlType::Real => primitive::<Float32Type>(array, Output::float)?,
        SqlType::Double => primitive::<Float64Type>(array, Output::float)?,
        SqlType::Decimal { .. } if *array.data_type() != ty.arrow_type() => return None,
        SqlType::Decimal { scale, .. } => text::<Decimal128Type>(array, move |text, digits| {
            write_decimal(text, digits, scale)
        })?,
        SqlType::Varchar(_) | SqlType::Json | SqlType::Uuid => {
            let values = array.as_string_view_opt()?;
            nullable(array, move |out, index| out.string(values.value(index)))
        }
        SqlType::Char(length) => {
            let values = array.as_string_view_opt()?;
            nullable(array, move |out, index| {
                out.padded(values.value(index), length as usize)
            })
        }
        SqlType::Varbinary | SqlType::HyperLogLog => {
            let values = array.as_binary_opt::<i32>()?;
            nullable(array, move |out, index| {
                out.quoted(|text| STANDARD.encode_string(values.value(index), text))
            })
        }
        SqlType::Date => text::<Date32Type>(array, write_date)?,
        SqlType::Time(digits) => {
            text::<Time64MicrosecondType>(array, clock(digits, precision, write_time))?
        }
        SqlType::TimeWithZone(digits, zone) => text::<Time64MicrosecondType>(
            array,
            clock(digits, precision, move |text, micros, digits| {
                write_time_with_zone(text, micros, digits, zone)
            }),
        )?,
        SqlType::Timestamp(digits) => {
            text::<TimestampMicrosecondType>(array, clock(digits, precision, write_timestamp))?
        }
        SqlType::TimestampWithZone(digits, zone) => {
            let name = format!(" {zone}");
            let write = move |text: &mut String, micros: i64, digits: u8| {
                write_timestamp(text, micros.saturating_add(zone.offset_at(micros)), digits);
                text.push_str(&name);
            };
            text::<TimestampMicrosecondType>(array, clock(digits, precision, write))?
        }
        SqlType::IntervalYearToMonth => text::<IntervalYearMonthType>(array, write_year_to_month)?,
        SqlType::IntervalDayToSecond => {
            text::<DurationMillisecondType>(array, write_day_to_second)?
        }
        SqlType::Array(ref element) => {
            let lists = array.as_list_opt::<i32>()?;
            let element = encoder(element, lists.values(), precision)?;
            nullable(array, move |out, index| {
                out.sequence(b"[]", span(lists.value_offsets(), index), &element)
            })
        }
        SqlType::Map(ref key, ref value) => {
            let maps = array.as_map_opt()?;
            let key = encoder(key, maps.keys(), precision)?;
            let value = encoder(value, maps.values(), precision)?;
            nullable(array, move |out, index| {
                out.sequence(b"{}", span(maps.value_offsets(), index), |out, entry| {
                    out.key(&key, entry);
                    value(out, entry);
                });
            })
        }
        SqlType::Row(ref fields) => {
            let types = fields.iter().map(|field| &field.ty).collect();
            nullable(
                array,
                tuple(types, array.as_struct_opt()?.columns(), precision)?,
            )
        }
    })
}

/// A row of the result and a value of type `row` are both JSON arrays.
fn tuple<'a>(
    types: Vec<&SqlType>,
    arrays: &'a [ArrayRef],
    precision: TimePrecision,
) -> Option<Encoder<'a>> {
    if types.len() != arrays.len() {
        return None;
    }
    let fields = types
        .into_iter()
        .zip(arrays)
        .map(|(ty, array)| encoder(ty, array, precision));
    let fields: Vec<_> = fields.collect::<Option<_>>()?;
    Some(Box::new(move |out, index| {
        out.sequence(b"[]", 0..fields.len(), |out, field| {
            fields[field](out, index)
        })
    }))
}

fn nullable<'a>(array: &'a dyn Array, write: impl Fn(&mut Output, usize) + 'a) -> Encoder<'a> {
    let nulls = array.nulls();
    Box::new(move |out, index| match nulls {
        Some(nulls) if nulls.is_null(index) => out.raw("null"),
        _ => write(out, index),
    })
}

fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(&mut Output, T::Native) + 'a,
) -> Option<Encoder<'a>> {
    let values = array.as_primitive_opt::<T>()?;
    Some(nullable(array, move |out, index| {
        write(out, values.value(index))
    }))
}

fn text<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(&mut String, T::Native) + 'a,
) -> Option<Encoder<'a>> {
    primitive::<T>(array, move |out, value| {
        out.quoted(|text| write(text, value))
    })
}

/// Writes a time or a timestamp with the digits that the client understands.
fn clock(
    digits: u8,
    precision: TimePrecision,
    write: impl Fn(&mut String, i64, u8),
) -> impl Fn(&mut String, i64) {
    move |text, micros| match precision {
        TimePrecision::Declared => write(text, micros, digits),
        // Further digits are cut off, so adding half a millisecond rounds.
        TimePrecision::Milliseconds => write(text, micros.saturating_add(500), 3),
    }
}

fn span(offsets: &[i32], index: usize) -> Range<usize> {
    offsets[index] as usize..offsets[index + 1] as usize
}
