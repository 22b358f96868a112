//! The JSON values of Trino's protocol as Arrow arrays.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, DurationMillisecondArray, IntervalYearMonthArray, ListArray, MapArray,
    StringViewArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;
use tributary_spi::{Error, Result, SqlType};

use crate::remote::link_error;

pub fn text(value: &Json) -> Option<Cow<'_, str>> {
    match value {
        Json::Null => None,
        Json::String(text) => Some(text.into()),
        other => Some(other.to_string().into()),
    }
}

pub fn array(values: &[&Json], ty: &SqlType) -> Result<ArrayRef> {
    let nulls = || {
        Some(
            values
                .iter()
                .map(|value| !value.is_null())
                .collect::<NullBuffer>(),
        )
    };
    Ok(match (ty, ty.arrow_type()) {
        (SqlType::Array(element), DataType::List(field)) => {
            let lists = each(values, Json::as_array)?;
            let offsets =
                OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, Vec::len)));
            let elements: Vec<_> = lists.into_iter().flatten().flatten().collect();
            Arc::new(ListArray::try_new(
                field,
                offsets,
                array(&elements, element)?,
                nulls(),
            )?)
        }
        (SqlType::Map(key, value), DataType::Map(ref field, _))
            if let DataType::Struct(fields) = field.data_type() =>
        {
            let maps = each(values, Json::as_object)?;
            let offsets =
                OffsetBuffer::from_lengths(maps.iter().map(|map| map.map_or(0, |map| map.len())));
            let entries = maps.into_iter().flatten().flatten();
            let (keys, held): (Vec<_>, Vec<_>) = entries
                .map(|(key, value)| (Json::from(key.as_str()), value))
                .unzip();
            let columns = vec![array(&Vec::from_iter(&keys), key)?, array(&held, value)?];
            let entries = StructArray::try_new(fields.clone(), columns, None)?;
            Arc::new(MapArray::try_new(
                field.clone(),
                offsets,
                entries,
                nulls(),
                false,
            )?)
        }
        (SqlType::Row(members), DataType::Struct(fields)) => {
            let rows = each(values, |row| {
                row.as_array().filter(|row| row.len() == members.len())
            })?;
            let columns = members.iter().enumerate().map(|(position, member)| {
                let values: Vec<_> = rows
                    .iter()
                    .map(|row| row.map_or(&Json::Null, |row| &row[position]))
                    .collect();
                array(&values, &member.ty)
            });
            Arc::new(StructArray::try_new(
                fields,
                columns.collect::<Result<_>>()?,
                nulls(),
            )?)
        }
        (_, DataType::Binary) => Arc::new(BinaryArray::from_iter(each(values, |value| {
            STANDARD.decode(value.as_str()?).ok()
        })?)),
        (SqlType::IntervalYearToMonth, _) => {
            Arc::new(IntervalYearMonthArray::from(each(values, |value| {
                interval(value.as_str()?, &[1, 12])?.try_into().ok()
            })?))
        }
        (SqlType::IntervalDayToSecond, _) => {
            Arc::new(DurationMillisecondArray::from(each(values, |value| {
                interval(value.as_str()?, &[1, 1000, 60_000, 3_600_000, 86_400_000])
            })?))
        }
        (_, layout) => {
            let texts = each(values, |value| spelled(text(value)?, ty))?;
            let exactly = CastOptions {
                safe: false,
                ..CastOptions::default()
            };
            cast_with_options(&StringViewArray::from_iter(texts), &layout, &exactly)?
        }
    })
}

/// `None` for NULL, and an error where `read` gives none.
fn each<'a, T>(
    values: &[&'a Json],
    read: impl Fn(&'a Json) -> Option<T>,
) -> Result<Vec<Option<T>>, Error> {
    let read = |value: &&'a Json| match value {
        Json::Null => Ok(None),
        _ => read(value)
            .map(Some)
            .ok_or_else(|| link_error(format!("it holds {:.100}", value.to_string()))),
    };
    values.iter().map(read).collect()
}

/// As Arrow reads it.
fn spelled<'a>(text: Cow<'a, str>, ty: &SqlType) -> Option<Cow<'a, str>> {
    let without = |end: &[&str]| {
        end.iter()
            .find_map(|end| Some(text.strip_suffix(end)?.to_owned().into()))
    };
    match ty {
        SqlType::Char(_) => Some(text.trim_end_matches(' ').to_owned().into()),
        SqlType::TimeWithZone(..) => without(&["+00:00", " UTC"]),
        _ => Some(text),
    }
}

/// Such as `-1-2` or `3 04:05:06.789`, given what each number is worth from the last one on.
fn interval(text: &str, units: &[i64]) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let numbers: Vec<_> = text.rsplit(['-', ' ', ':', '.']).collect();
    let mut parts = numbers.iter().zip(units);
    let total = parts.try_fold(0_i64, |total, (number, unit)| {
        total.checked_add(number.parse::<i64>().ok()?.checked_mul(*unit)?)
    });
    total
        .filter(|_| numbers.len() == units.len())
        .map(|total| sign * total)
}
