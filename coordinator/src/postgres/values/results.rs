//! Arrow batches as `DataRow` messages. Each column's encoder is chosen once for a batch.

use std::iter::repeat_n;
use std::ops::Range;

use arrow::array::{Array, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    Date32Type, Decimal128Type, DurationMillisecondType, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, IntervalYearMonthType, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use bytes::{BufMut, BytesMut};
use pgwire::messages::data::{FieldDescription, RowDescription};
use tributary_spi::{Column, Error, SqlType, Zone};
use tributary_sql::text::write_decimal;

use super::binary::{sized, write_numeric};
use super::types::{is_numeric, type_length, type_modifier, wire_type};
use super::{EPOCH_DAYS, EPOCH_MICROS, Format, Formats, MICROS_PER_DAY, MICROS_PER_SECOND, text};
use crate::postgres::failure::{Result, without_nul};
use crate::protocol::rows::json_texts;

const MILLIS_PER_DAY: i64 = MICROS_PER_DAY / 1000;
const NULL_LENGTH: i32 = -1;

/// Writes the value at an index of its array, which is not NULL.
type Encoder<'a, Out> = Box<dyn Fn(&mut Out, usize) + 'a>;

pub fn describe(
    columns: &[Column],
    formats: &Formats,
    scales_vary: bool,
) -> Result<RowDescription> {
    formats.check(columns.len())?;
    let field = |(index, column): (usize, &Column)| {
        let (name, ty) = (without_nul(&column.name), wire_type(&column.ty));
        let is_unsure = scales_vary && is_numeric(ty.oid());
        let modifier = if is_unsure {
            -1
        } else {
            type_modifier(&column.ty)
        };
        let format = formats.of(index) as i16;
        FieldDescription::new(name, 0, 0, ty.oid(), type_length(&ty), modifier, format)
    };
    Ok(RowDescription::new(
        columns.iter().enumerate().map(field).collect(),
    ))
}

/// Instants are shown in `zone`.
pub fn write_rows(
    out: &mut BytesMut,
    columns: &[Column],
    batch: &RecordBatch,
    formats: &Formats,
    zone: Zone,
) -> Result<()> {
    enum Field<'a> {
        Text(Encoder<'a, String>),
        Binary(Encoder<'a, BytesMut>),
    }
    formats.check(columns.len())?;
    let mut fields = Vec::with_capacity(columns.len());
    for (index, (column, array)) in columns.iter().zip(batch.columns()).enumerate() {
        let field = match formats.of(index) {
            Format::Text => text_encoder(&column.ty, array, zone).map(Field::Text),
            Format::Binary => binary_encoder(&column.ty, array, zone).map(Field::Binary),
        };
        let layout = array.data_type();
        let mismatch = || Error::internal(format!("A {} has the layout {layout}", column.ty));
        fields.push((field.ok_or_else(mismatch)?, array.logical_nulls()));
    }
    let mut scratch = String::new();
    for row in 0..batch.num_rows() {
        out.put_u8(b'D');
        sized(out, 4, |out| {
            out.put_u16(fields.len() as u16);
            for (field, nulls) in &fields {
                match field {
                    _ if is_null(nulls, row) => out.put_i32(NULL_LENGTH),
                    Field::Binary(write) => sized(out, 0, |out| write(out, row)),
                    Field::Text(write) => {
                        scratch.clear();
                        write(&mut scratch, row);
                        out.put_u32(scratch.len() as u32);
                        out.put_slice(scratch.as_bytes());
                    }
                }
            }
        });
    }
    Ok(())
}

/// `None` if the array does not have the type's layout.
fn text_encoder<'a>(ty: &SqlType, array: &'a dyn Array, zone: Zone) -> Option<Encoder<'a, String>> {
    fn integer(out: &mut String, value: impl itoa::Integer) {
        out.push_str(itoa::Buffer::new().format(value));
    }
    match *ty {
        SqlType::Unknown => Some(Box::new(|_, _| {})),
        SqlType::Boolean => {
            let values = array.as_boolean_opt()?;
            Some(Box::new(move |out, row| {
                out.push(if values.value(row) { 't' } else { 'f' })
            }))
        }
        SqlType::Tinyint => primitive::<Int8Type, _>(array, integer),
        SqlType::Smallint => primitive::<Int16Type, _>(array, integer),
        SqlType::Integer => primitive::<Int32Type, _>(array, integer),
        SqlType::Bigint => primitive::<Int64Type, _>(array, integer),
        SqlType::Real => primitive::<Float32Type, _>(array, |out, real| text::float(out, real, 6)),
        SqlType::Double => {
            primitive::<Float64Type, _>(array, |out, double| text::float(out, double, 15))
        }
        SqlType::Decimal { scale, .. } => {
            primitive::<Decimal128Type, _>(array, move |out, digits| {
                write_decimal(out, digits, scale)
            })
        }
        SqlType::Varchar(_) | SqlType::Json | SqlType::Uuid => {
            let values = array.as_string_view_opt()?;
            Some(Box::new(move |out, row| out.push_str(values.value(row))))
        }
        SqlType::Char(length) => {
            let values = array.as_string_view_opt()?;
            Some(Box::new(move |out, row| {
                let value = values.value(row);
                out.push_str(value);
                out.extend(repeat_n(
                    ' ',
                    (length as usize).saturating_sub(value.chars().count()),
                ));
            }))
        }
        SqlType::Varbinary | SqlType::HyperLogLog => {
            let values = array.as_binary_opt::<i32>()?;
            Some(Box::new(move |out, row| {
                text::bytes(out, values.value(row))
            }))
        }
        SqlType::Date => primitive::<Date32Type, _>(array, text::date),
        SqlType::Time(_) => primitive::<Time64MicrosecondType, _>(array, |out, micros| {
            text::time(out, micros, None)
        }),
        SqlType::TimeWithZone(_, own) => {
            primitive::<Time64MicrosecondType, _>(array, move |out, micros| {
                text::time(out, micros, Some(own.offset_at(micros)));
            })
        }
        SqlType::Timestamp(_) => primitive::<TimestampMicrosecondType, _>(array, |out, micros| {
            text::timestamp(out, micros, None);
        }),
        SqlType::TimestampWithZone(..) => {
            primitive::<TimestampMicrosecondType, _>(array, move |out, micros| {
                text::timestamp(out, micros, Some(zone.offset_at(micros)));
            })
        }
        SqlType::IntervalYearToMonth => {
            primitive::<IntervalYearMonthType, _>(array, |out, months| {
                text::interval(out, months, 0, 0)
            })
        }
        SqlType::IntervalDayToSecond => {
            primitive::<DurationMillisecondType, _>(array, |out, millis| {
                text::interval(
                    out,
                    0,
                    millis / MILLIS_PER_DAY,
                    millis % MILLIS_PER_DAY * 1000,
                );
            })
        }
        SqlType::Array(ref element) if !element.is_nested() => {
            let lists = array.as_list_opt::<i32>()?;
            let write = text_encoder(element, lists.values(), zone)?;
            let nulls = lists.values().logical_nulls();
            Some(Box::new(move |out, row| {
                out.push('{');
                for (place, index) in span(lists.value_offsets(), row).enumerate() {
                    out.push_str(if place > 0 { "," } else { "" });
                    if is_null(&nulls, index) {
                        out.push_str("NULL");
                    } else {
                        let start = out.len();
                        write(out, index);
                        text::quote_element(out, start);
                    }
                }
                out.push('}');
            }))
        }
        _ => {
            let texts = json_texts(ty, array).ok()?;
            Some(Box::new(move |out, row| {
                out.extend(texts.get(row).map(|json| String::from_utf8_lossy(json)));
            }))
        }
    }
}

fn binary_encoder<'a>(
    ty: &SqlType,
    array: &'a dyn Array,
    zone: Zone,
) -> Option<Encoder<'a, BytesMut>> {
    fn interval(out: &mut BytesMut, months: i32, millis: i64) {
        let days = (millis / MILLIS_PER_DAY).clamp(i32::MIN.into(), i32::MAX.into());
        out.put_i64((millis - days * MILLIS_PER_DAY).saturating_mul(1000));
        out.put_i32(days as i32);
        out.put_i32(months);
    }
    match *ty {
        SqlType::Boolean => {
            let values = array.as_boolean_opt()?;
            Some(Box::new(move |out, row| {
                out.put_u8(values.value(row).into())
            }))
        }
        SqlType::Tinyint => {
            primitive::<Int8Type, BytesMut>(array, |out, tiny| out.put_i16(tiny.into()))
        }
        SqlType::Smallint => primitive::<Int16Type, _>(array, BytesMut::put_i16),
        SqlType::Integer => primitive::<Int32Type, _>(array, BytesMut::put_i32),
        SqlType::Bigint => primitive::<Int64Type, _>(array, BytesMut::put_i64),
        SqlType::Real => primitive::<Float32Type, _>(array, BytesMut::put_f32),
        SqlType::Double => primitive::<Float64Type, _>(array, BytesMut::put_f64),
        SqlType::Decimal { scale, .. } => {
            primitive::<Decimal128Type, _>(array, move |out, digits| {
                write_numeric(out, digits, scale)
            })
        }
        SqlType::Varbinary | SqlType::HyperLogLog => {
            let values = array.as_binary_opt::<i32>()?;
            Some(Box::new(move |out, row| out.put_slice(values.value(row))))
        }
        SqlType::Uuid => {
            let values = array.as_string_view_opt()?;
            Some(Box::new(move |out, row| {
                let uuid = uuid::Uuid::parse_str(values.value(row)).unwrap_or_default();
                out.put_slice(uuid.as_bytes());
            }))
        }
        SqlType::Date => primitive::<Date32Type, BytesMut>(array, |out, days| {
            out.put_i32(days.saturating_sub(EPOCH_DAYS));
        }),
        SqlType::Time(_) => primitive::<Time64MicrosecondType, _>(array, BytesMut::put_i64),
        SqlType::TimeWithZone(_, own) => {
            primitive::<Time64MicrosecondType, BytesMut>(array, move |out, micros| {
                let offset = own.offset_at(micros);
                out.put_i64(micros.saturating_add(offset).rem_euclid(MICROS_PER_DAY));
                out.put_i32((-offset / MICROS_PER_SECOND) as i32);
            })
        }
        SqlType::Timestamp(_) | SqlType::TimestampWithZone(..) => {
            primitive::<TimestampMicrosecondType, BytesMut>(array, |out, micros| {
                out.put_i64(micros.saturating_sub(EPOCH_MICROS));
            })
        }
        SqlType::IntervalYearToMonth => {
            primitive::<IntervalYearMonthType, _>(array, |out, months| interval(out, months, 0))
        }
        SqlType::IntervalDayToSecond => {
            primitive::<DurationMillisecondType, _>(array, |out, millis| interval(out, 0, millis))
        }
        SqlType::Array(ref element) if !element.is_nested() => {
            let lists = array.as_list_opt::<i32>()?;
            let write = binary_encoder(element, lists.values(), zone)?;
            let (nulls, oid) = (lists.values().logical_nulls(), wire_type(element).oid());
            Some(Box::new(move |out, row| {
                let elements = span(lists.value_offsets(), row);
                out.put_i32((!elements.is_empty()).into());
                out.put_i32(elements.clone().any(|index| is_null(&nulls, index)).into());
                out.put_u32(oid);
                if !elements.is_empty() {
                    // The one dimension: its length and its first index.
                    out.put_u32(elements.len() as u32);
                    out.put_i32(1);
                }
                for index in elements {
                    if is_null(&nulls, index) {
                        out.put_i32(NULL_LENGTH);
                    } else {
                        sized(out, 0, |out| write(out, index));
                    }
                }
            }))
        }
        // Text and JSON are the same in both formats.
        _ => {
            let write = text_encoder(ty, array, zone)?;
            let scratch = std::cell::RefCell::new(String::new());
            Some(Box::new(move |out, row| {
                let mut text = scratch.borrow_mut();
                text.clear();
                write(&mut text, row);
                out.put_slice(text.as_bytes());
            }))
        }
    }
}

fn primitive<'a, T: ArrowPrimitiveType, Out: 'a>(
    array: &'a dyn Array,
    write: impl Fn(&mut Out, T::Native) + 'a,
) -> Option<Encoder<'a, Out>> {
    let values = array.as_primitive_opt::<T>()?;
    Some(Box::new(move |out, row| write(out, values.value(row))))
}

fn is_null(nulls: &Option<NullBuffer>, index: usize) -> bool {
    nulls.as_ref().is_some_and(|nulls| nulls.is_null(index))
}

fn span(offsets: &[i32], index: usize) -> Range<usize> {
    match offsets.get(index..index + 2) {
        Some(&[start, end]) => start as usize..end as usize,
        _ => 0..0,
    }
}
