//! From the type that a file stores to one that its table declares, as Hive allows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::compute::kernels::cast::cast as cast_or_null;
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};
use arrow::error::ArrowError;
use tributary_spi::SqlType;

use crate::conform::{cast, uuid_text};

const UUID_BYTES: i32 = 16;

/// Fails for a pair of types that do not go together, even with no values.
pub(crate) fn coerce(array: &ArrayRef, ty: &SqlType) -> Result<ArrayRef, ArrowError> {
    use DataType::{
        Binary, BinaryView, FixedSizeBinary, Float32, Int32, Int64, Time32, Time64, Timestamp,
        Utf8, Utf8View,
    };
    let (stored, layout) = (array.data_type(), ty.arrow_type());
    let is_text = matches!(stored, Utf8 | Utf8View);
    let is_exact = stored.is_integer() || stored.is_decimal();
    let is_castable = match (stored, ty) {
        (Timestamp(..), SqlType::Timestamp(digits) | SqlType::TimestampWithZone(digits, _)) => {
            return timestamps(array, *digits, layout);
        }
        (FixedSizeBinary(UUID_BYTES) | Binary, SqlType::Uuid) => {
            return uuid_text(&cast(array, &FixedSizeBinary(UUID_BYTES))?);
        }
        // Old writers did not mark their strings as such.
        _ if ty.is_text() && (is_text || is_exact || matches!(stored, Binary | BinaryView)) => {
            let text = if *stored == Binary {
                cast(array, &Utf8)?
            } else {
                Arc::clone(array)
            };
            return Ok(fit(cast(&text, &layout)?, ty));
        }
        _ if ty.is_integer() && is_text => return cast_or_null(array, &layout),
        _ if *stored == layout => return Ok(Arc::clone(array)),
        // With no annotation, an integer may be a decimal's digits as well as its value.
        (_, SqlType::Decimal { scale, .. }) => {
            stored.is_decimal() || (stored.is_integer() && *scale == 0)
        }
        (_, SqlType::Double) => is_exact || *stored == Float32,
        (_, SqlType::Real) => stored.is_decimal(),
        (Int32, SqlType::Date) | (Int64 | Time32(_) | Time64(_), SqlType::Time(_)) => true,
        (Utf8 | Utf8View | BinaryView | FixedSizeBinary(_), SqlType::Varbinary) => true,
        _ => stored.is_integer() && ty.is_integer(),
    };
    match is_castable {
        true => cast(array, &layout),
        false => Err(ArrowError::CastError(format!(
            "{stored} cannot be read as {ty}"
        ))),
    }
}

/// Rounded half up. The clock time stays, whether or not the file calls it an instant.
fn timestamps(array: &ArrayRef, digits: u8, layout: DataType) -> Result<ArrayRef, ArrowError> {
    let (DataType::Timestamp(unit, stored_zone), DataType::Timestamp(_, zone)) =
        (array.data_type(), layout)
    else {
        return Err(ArrowError::CastError(
            "a timestamp has another layout".to_owned(),
        ));
    };
    let mut micros = match unit {
        // Arrow's cast rounds toward 1970.
        TimeUnit::Nanosecond => array
            .as_primitive::<TimestampNanosecondType>()
            .unary(|it| it.div_euclid(1000)),
        _ => {
            let micros = cast(
                array,
                &DataType::Timestamp(TimeUnit::Microsecond, stored_zone.clone()),
            )?;
            micros.as_primitive::<TimestampMicrosecondType>().clone()
        }
    };
    let step = 10_i64.pow(SqlType::MAX_TIME_PRECISION.saturating_sub(digits).into());
    if step > 1 {
        micros = micros.unary(|it| {
            it.saturating_add(step / 2)
                .div_euclid(step)
                .saturating_mul(step)
        });
    }
    Ok(Arc::new(micros.with_timezone_opt(zone)))
}

/// Cuts text to the type's length, and takes the padding off a `char`.
fn fit(array: ArrayRef, ty: &SqlType) -> ArrayRef {
    let (length, is_padded) = match ty {
        SqlType::Varchar(Some(length)) => (*length, false),
        SqlType::Char(length) => (*length, true),
        _ => return array,
    };
    let texts = array.as_string_view();
    // A view begins with its length in bytes.
    let is_short = texts
        .views()
        .iter()
        .fold(0, |most, view| (*view as u32).max(most))
        <= length;
    if is_short && !(is_padded && texts.iter().flatten().any(|text| text.ends_with(' '))) {
        return array;
    }
    let fitted = texts.iter().map(|text| {
        let text = text?;
        let end = text.char_indices().nth(length as usize);
        let text = end.map_or(text, |(end, _)| &text[..end]);
        Some(if is_padded {
            text.trim_end_matches(' ')
        } else {
            text
        })
    });
    Arc::new(StringViewArray::from_iter(fitted))
}
