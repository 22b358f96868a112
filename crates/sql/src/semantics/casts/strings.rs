//! Casts to text, bytes and UUIDs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder};
use tributary_spi::{Error, Result, SqlType};
use uuid::Uuid;

use super::{Conversion, invalid_cast, json};
use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::number::scale_of;
use crate::semantics::text::{
    write_day_to_second, write_decimal, write_formatted, write_plain_date, write_scientific,
    write_time, write_time_with_zone, write_timestamp, write_timestamp_with_zone,
    write_year_to_month,
};

/// Appends the text of a row.
pub(super) type Writer<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;

fn truncated(text: &str, length: u32) -> &str {
    if text.len() <= length as usize {
        return text;
    }
    text.char_indices()
        .nth(length as usize)
        .map_or(text, |(end, _)| &text[..end])
}

/// A `char` value with the spaces that it is held without.
fn write_padded(out: &mut String, text: &str, length: u32) {
    out.push_str(text);
    out.extend(std::iter::repeat_n(
        ' ',
        (length as usize).saturating_sub(text.chars().count()),
    ));
}

fn infallible<'a>(write: impl Fn(usize, &mut String) + 'a) -> Writer<'a> {
    Box::new(move |row, out| {
        write(row, out);
        Ok(())
    })
}

pub(super) fn writer<'a>(cast: Conversion<'a>, args: &'a Arguments) -> Result<Writer<'a>> {
    use SqlType::*;
    let array = args.array(0)?;
    Ok(match cast.from {
        Boolean => {
            let values = array.as_boolean_opt().ok_or_else(|| wrong_layout(array))?;
            infallible(move |row, out| {
                out.push_str(if values.value(row) { "true" } else { "false" })
            })
        }
        Tinyint | Smallint | Integer | Bigint | Decimal { .. } => {
            let (values, scale) = (args.exact(0)?, scale_of(array.data_type()));
            infallible(move |row, out| write_decimal(out, values.at(row), scale))
        }
        Real | Double => {
            let (values, real) = (args.floats(0)?, *cast.from == Real);
            infallible(move |row, out| write_scientific(out, values.at(row), real))
        }
        Varchar(_) | Uuid => {
            let values = args.texts(0)?;
            infallible(move |row, out| out.push_str(values.at(row)))
        }
        Char(length) => {
            let values = args.texts(0)?;
            infallible(move |row, out| write_padded(out, values.at(row), *length))
        }
        Json => {
            let values = args.texts(0)?;
            Box::new(move |row, out| {
                json::Scalar::parse(values.at(row), cast.to).map(|scalar| scalar.write(out))
            })
        }
        _ => {
            let values = args.integers(0)?;
            infallible(move |row, out| write_temporal(out, values.at(row), cast.from))
        }
    })
}

fn write_temporal(out: &mut String, value: i64, ty: &SqlType) {
    match ty {
        SqlType::Date => write_plain_date(out, value as i32),
        SqlType::Time(digits) => write_time(out, value, *digits),
        SqlType::TimeWithZone(digits, zone) => write_time_with_zone(out, value, *digits, *zone),
        SqlType::Timestamp(digits) => write_timestamp(out, value, *digits),
        SqlType::TimestampWithZone(digits, zone) => {
            write_timestamp_with_zone(out, value, *digits, *zone);
        }
        SqlType::IntervalYearToMonth => write_year_to_month(out, value as i32),
        _ => write_day_to_second(out, value),
    }
}

/// Text is cut to the length; any other value must fit.
pub(super) fn to_varchar(
    cast: Conversion<'_>,
    args: &Arguments,
    length: Option<u32>,
) -> Result<ArrayRef> {
    let write = writer(cast, args)?;
    let cuts = cast.from.is_text();
    args.map_texts(|row, out| {
        write(row, out)?;
        let kept = length.map_or(out.len(), |length| truncated(out, length).len());
        if kept < out.len() && !cuts {
            return Err(invalid_cast(format!(
                "Value {out} cannot be represented as {}",
                cast.to
            )));
        }
        out.truncate(kept);
        Ok(())
    })
}

pub(super) fn to_char(args: &Arguments, length: u32) -> Result<ArrayRef> {
    let values = args.texts(0)?;
    let is_unchanged = |text: &str| text.len() <= length as usize && !text.ends_with(' ');
    if (0..args.rows()).all(|row| is_unchanged(values.at(row))) {
        return args.expanded(0);
    }
    args.map_texts(|row, out| {
        out.push_str(truncated(values.at(row), length).trim_end_matches(' '));
        Ok(())
    })
}

pub(super) fn to_varbinary(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    let write = writer(cast, args)?;
    let values = args.array(0)?;
    let mut bytes = BinaryBuilder::new();
    let mut text = String::new();
    for row in 0..args.rows() {
        if values.is_null(row) {
            bytes.append_null();
            continue;
        }
        text.clear();
        write(row, &mut text)?;
        if i32::try_from(bytes.values_slice().len() + text.len()).is_err() {
            return Err(Error::not_supported(
                "A batch of varbinary values is larger than 2 GB",
            ));
        }
        match cast.from {
            SqlType::Uuid => bytes.append_value(parse_uuid(&text)?),
            _ => bytes.append_value(&text),
        }
    }
    Ok(Arc::new(bytes.finish()))
}

fn parse_uuid(text: &str) -> Result<Uuid> {
    let uuid = text.parse::<uuid::fmt::Hyphenated>();
    uuid.map(Uuid::from)
        .map_err(|_| invalid_cast(format!("Cannot cast value to UUID: {text}")))
}

pub(super) fn to_uuid(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    let array = args.array(0)?;
    args.map_texts(|row, out| {
        let uuid = match cast.from {
            SqlType::Varbinary => {
                let bytes = array
                    .as_binary_opt::<i32>()
                    .ok_or_else(|| wrong_layout(array))?
                    .value(row);
                Uuid::from_slice(bytes).map_err(|_| {
                    invalid_cast(format!("Invalid UUID binary length: {}", bytes.len()))
                })?
            }
            _ => parse_uuid(args.texts(0)?.at(row))?,
        };
        write_formatted(out, format_args!("{uuid}"));
        Ok(())
    })
}
