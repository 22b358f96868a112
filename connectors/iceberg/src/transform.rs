//! Partition transforms: applied to rows, and undone into the range that a partition's rows lie in.

use std::ops::Bound;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use chrono::{DateTime, Datelike, NaiveDate};
use iceberg::spec::Transform;
use tributary_spi::{Error, Range, Result, SqlType, Value};
use uuid::Uuid;

use crate::datum::{Datum, after_all_with_prefix, needless_bytes};

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;
const EPOCH_YEAR: i64 = 1970;

pub fn result_type(transform: Transform, source: &SqlType) -> SqlType {
    match transform {
        Transform::Identity | Transform::Truncate(_) | Transform::Void => source.clone(),
        Transform::Day => SqlType::Date,
        Transform::Unknown => SqlType::VARCHAR,
        Transform::Bucket(_) | Transform::Year | Transform::Month | Transform::Hour => {
            SqlType::Integer
        }
    }
}

pub fn apply(transform: Transform, values: &ArrayRef, ty: &SqlType) -> Result<ArrayRef> {
    Ok(match transform {
        Transform::Identity => Arc::clone(values),
        Transform::Void => Arc::new(Int64Array::new_null(values.len())),
        Transform::Bucket(count @ 1..) => {
            let (mut buckets, values) =
                (Vec::with_capacity(values.len()), widened_for_hash(values)?);
            for_each_encoded(&values, ty, &mut |bytes| {
                buckets.push(bytes.map(|it| bucket(it, count)))
            })?;
            Arc::new(Int64Array::from(buckets))
        }
        Transform::Truncate(width @ 1..) => truncate(values, width)?,
        Transform::Year | Transform::Month | Transform::Day | Transform::Hour => {
            let (units, per_day) = (cast(values, &DataType::Int64)?, units_per_day(ty));
            let period = |units| {
                period(transform, units, per_day)
                    .ok_or_else(|| Error::not_supported("A date is too far away to partition by"))
            };
            Arc::new(
                units
                    .as_primitive::<Int64Type>()
                    .try_unary::<_, Int64Type, _>(period)?,
            )
        }
        other => {
            return Err(Error::not_supported(format!(
                "Writing with the partition transform {other} is not supported"
            )));
        }
    })
}

fn widened_for_hash(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Int32 | DataType::Date32 => cast(values, &DataType::Int64)?,
        _ => Arc::clone(values),
    })
}

fn bucket(bytes: &[u8], count: u32) -> i64 {
    // Reading from a slice cannot fail.
    let hash = murmur3::murmur3_32(&mut &*bytes, 0).unwrap_or_default();
    i64::from((hash & i32::MAX as u32) % count.max(1))
}

pub fn bucket_of(value: &Value, ty: &SqlType, count: u32) -> i64 {
    let hashed_as = if matches!(value, Value::Integer(_)) {
        &SqlType::Bigint
    } else {
        ty
    };
    bucket(&Datum::Plain(value.clone()).encode(hashed_as), count)
}

/// Shows each value in Iceberg's single-value serialization, without a copy on the heap.
pub fn for_each_encoded(
    values: &ArrayRef,
    ty: &SqlType,
    visit: &mut dyn FnMut(Option<&[u8]>),
) -> Result<()> {
    fn each<B: AsRef<[u8]>>(
        values: impl Iterator<Item = Option<B>>,
        visit: &mut dyn FnMut(Option<&[u8]>),
    ) {
        values.for_each(|value| visit(value.as_ref().map(B::as_ref)));
    }
    match values.data_type() {
        DataType::Boolean => each(
            values
                .as_boolean()
                .iter()
                .map(|it| it.map(|it| [u8::from(it)])),
            visit,
        ),
        DataType::Int32 | DataType::Date32 => each(
            cast(values, &DataType::Int32)?
                .as_primitive::<Int32Type>()
                .iter()
                .map(|it| it.map(i32::to_le_bytes)),
            visit,
        ),
        DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..) => {
            each(
                cast(values, &DataType::Int64)?
                    .as_primitive::<Int64Type>()
                    .iter()
                    .map(|it| it.map(i64::to_le_bytes)),
                visit,
            );
        }
        DataType::Float32 => each(
            values
                .as_primitive::<Float32Type>()
                .iter()
                .map(|it| it.map(f32::to_le_bytes)),
            visit,
        ),
        DataType::Float64 => each(
            values
                .as_primitive::<Float64Type>()
                .iter()
                .map(|it| it.map(f64::to_le_bytes)),
            visit,
        ),
        DataType::Decimal128(..) => {
            for digits in values.as_primitive::<Decimal128Type>() {
                let bytes = digits.unwrap_or_default().to_be_bytes();
                visit(digits.map(|digits| &bytes[needless_bytes(digits)..]));
            }
        }
        DataType::Utf8View if *ty == SqlType::Uuid => each(
            values
                .as_string_view()
                .iter()
                .map(|it| Uuid::parse_str(it?).ok()),
            visit,
        ),
        _ => each(
            cast(values, &DataType::BinaryView)?.as_binary_view().iter(),
            visit,
        ),
    }
    Ok(())
}

/// Integers wrap around at their least value, as they do in every other writer.
fn truncate(values: &ArrayRef, width: u32) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Int32 => Arc::new(values.as_primitive::<Int32Type>().unary::<_, Int32Type>(
            |it| it.wrapping_sub(i64::from(it).rem_euclid(width.into()) as i32),
        )),
        DataType::Int64 => Arc::new(
            values
                .as_primitive::<Int64Type>()
                .unary::<_, Int64Type>(|it| it.wrapping_sub(it.rem_euclid(width.into()))),
        ),
        layout @ DataType::Decimal128(..) => {
            let cut = values
                .as_primitive::<Decimal128Type>()
                .unary::<_, Decimal128Type>(|it| it.wrapping_sub(it.rem_euclid(width.into())));
            let cut = cut.with_data_type(layout.clone());
            cut.validate_decimal_precision(cut.precision())
                .map_err(|_| {
                    Error::not_supported(format!(
                        "truncate by {width} takes a decimal out of its type's range"
                    ))
                })?;
            Arc::new(cut)
        }
        DataType::Utf8View => Arc::new(StringArray::from_iter(
            values
                .as_string_view()
                .iter()
                .map(|it| Some(prefix(it?, width as usize))),
        )),
        _ => {
            let values = cast(values, &DataType::BinaryView)?;
            Arc::new(BinaryArray::from_iter(
                values
                    .as_binary_view()
                    .iter()
                    .map(|it| it.map(|it| &it[..it.len().min(width as usize)])),
            ))
        }
    })
}

pub fn prefix(text: &str, letters: usize) -> &str {
    text.char_indices()
        .nth(letters)
        .map_or(text, |(end, _)| &text[..end])
}

fn units_per_day(ty: &SqlType) -> i64 {
    if *ty == SqlType::Date { 1 } else { DAY }
}

fn period(transform: Transform, units: i64, per_day: i64) -> Option<i64> {
    let days = units.div_euclid(per_day);
    let date = || NaiveDate::from_epoch_days(days.try_into().ok()?);
    match transform {
        Transform::Hour => Some(units.div_euclid(HOUR)),
        Transform::Day => Some(days),
        Transform::Month => {
            date().map(|it| (i64::from(it.year()) - EPOCH_YEAR) * 12 + i64::from(it.month0()))
        }
        _ => date().map(|it| i64::from(it.year()) - EPOCH_YEAR),
    }
}

fn start_of_period(transform: Transform, period: i64, per_day: i64) -> Option<i64> {
    let months = match transform {
        Transform::Hour => return period.checked_mul(HOUR),
        Transform::Day => return period.checked_mul(per_day),
        Transform::Month => period,
        _ => period.checked_mul(12)?,
    };
    let year = i32::try_from(EPOCH_YEAR + months.div_euclid(12)).ok()?;
    let date = NaiveDate::from_ymd_opt(year, months.rem_euclid(12) as u32 + 1, 1)?;
    i64::from(date.to_epoch_days()).checked_mul(per_day)
}

/// A range that holds every value whose partition is between `low` and `high`, where the transform keeps order.
pub fn source_range(transform: Transform, ty: &SqlType, low: Value, high: Value) -> Option<Range> {
    let (low, high) = match (transform, low, high) {
        (Transform::Identity, low, high) => (low, Bound::Included(high)),
        (Transform::Truncate(width), Value::Integer(low), Value::Integer(high)) => {
            let end = high.checked_add(width.into())?;
            let may_have_wrapped = low <= i32::MAX.into() && end > i32::MAX.into();
            (
                Some(Value::Integer(low)).filter(|_| !may_have_wrapped)?,
                Bound::Excluded(Value::Integer(end)),
            )
        }
        (Transform::Truncate(width), low, Value::Decimal(high)) => (
            low,
            Bound::Excluded(Value::Decimal(high.checked_add(width.into())?)),
        ),
        (Transform::Truncate(_), low, Value::Text(high)) => (
            low,
            after_all_with_prefix(&high)
                .map_or(Bound::Unbounded, |it| Bound::Excluded(Value::Text(it))),
        ),
        (
            Transform::Year | Transform::Month | Transform::Day | Transform::Hour,
            Value::Integer(low),
            Value::Integer(high),
        ) => {
            // Iceberg before 0.11 put values before 1970 into the next period.
            let first = if low <= 0 { low.checked_sub(1)? } else { low };
            let start =
                |period| start_of_period(transform, period, units_per_day(ty)).map(Value::Integer);
            (start(first)?, Bound::Excluded(start(high.checked_add(1)?)?))
        }
        _ => return None,
    };
    Some(Range {
        low: Bound::Included(low),
        high,
    })
}

/// A partition's value for people, and for the name of its folder. `ty` is the transform's result.
pub fn spelled(transform: Transform, value: &Datum, ty: &SqlType) -> String {
    let pattern = match transform {
        Transform::Year => "%Y",
        Transform::Month => "%Y-%m",
        Transform::Hour => "%Y-%m-%d-%H",
        _ => return value.spelled(ty),
    };
    let start = value.as_integer().and_then(|period| {
        DateTime::from_timestamp_micros(start_of_period(transform, period, DAY)?)
    });
    start.map_or_else(|| value.spelled(ty), |it| it.format(pattern).to_string())
}
