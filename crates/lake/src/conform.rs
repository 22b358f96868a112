//! From the type that a file stores to the type of the table's column.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StringViewBuilder, StructArray, make_array,
    new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Int64Type, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow::error::ArrowError;
use tributary_spi::{RowField, SqlType};
use uuid::Uuid;

use crate::coerce::coerce;
use crate::matching::{FieldIndex, Rule};

const MAX_EXACT_INTEGER_IN_DOUBLE: u64 = 1 << f64::MANTISSA_DIGITS;

/// The narrowest type that holds the values of both. A row keeps the order of `left`'s fields.
///
/// A bigint goes with a double, since data frames store integers so once they hold a NULL;
/// [`conform`] refuses a value that this would round.
pub fn widen(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    use SqlType::{Array, Double, Map, Row, Time, Timestamp, TimestampWithZone, Unknown};
    let is_binary_number = |ty: &SqlType| ty.is_integer() || ty.is_float();
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Unknown, other) | (other, Unknown) => other.clone(),
        _ if left.is_integer() && right.is_integer() => left.max(right).clone(),
        _ if is_binary_number(left) && is_binary_number(right) => Double,
        (Time(_), Time(_))
        | (Timestamp(_), Timestamp(_))
        | (TimestampWithZone(..), TimestampWithZone(..)) => left.max(right).clone(),
        (Array(left), Array(right)) => Array(Box::new(widen(left, right)?)),
        (Map(left_key, left), Map(right_key, right)) => Map(
            Box::new(widen(left_key, right_key)?),
            Box::new(widen(left, right)?),
        ),
        (Row(left), Row(right)) => Row(widen_fields(left.clone(), right)?),
        _ => {
            let ((left_whole, left_scale), (right_whole, right_scale)) =
                (left.digits()?, right.digits()?);
            let scale = left_scale.max(right_scale);
            let precision = left_whole
                .max(right_whole)
                .checked_add(scale)
                .filter(|digits| *digits <= SqlType::MAX_DECIMAL_PRECISION)?;
            SqlType::decimal(precision, scale)
        }
    })
}

pub fn holds(wide: &SqlType, narrow: &SqlType) -> bool {
    widen(wide, narrow).as_ref() == Some(wide)
}

fn widen_fields(mut fields: Vec<RowField>, others: &[RowField]) -> Option<Vec<RowField>> {
    for other in others {
        match fields.iter_mut().find(|field| field.name == other.name) {
            Some(field) => field.ty = widen(&field.ty, &other.ty)?,
            None => fields.push(other.clone()),
        }
    }
    Some(fields)
}

/// A decoded array in the layout of the table's type, which [`holds`] it unless the table declares
/// it. One that has that layout already is not copied.
pub(crate) fn conform(
    array: &ArrayRef,
    ty: &SqlType,
    rule: Rule<'_>,
) -> Result<ArrayRef, ArrowError> {
    Ok(match (array.data_type(), ty, ty.arrow_type()) {
        (DataType::Null, _, layout) => new_null_array(&layout, array.len()),
        (DataType::List(_), SqlType::Array(element), DataType::List(field)) => {
            let list = array.as_list::<i32>();
            Arc::new(ListArray::try_new(
                field,
                list.offsets().clone(),
                conform(list.values(), element, rule.child(0))?,
                list.nulls().cloned(),
            )?)
        }
        (DataType::Map(..), SqlType::Map(key, value), DataType::Map(field, sorted)) => {
            let map = array.as_map();
            let DataType::Struct(fields) = field.data_type() else {
                return Err(ArrowError::CastError(format!("{ty} has no entries")));
            };
            let entries = StructArray::try_new(
                fields.clone(),
                vec![
                    conform(map.keys(), key, rule.child(0))?,
                    conform(map.values(), value, rule.child(1))?,
                ],
                None,
            )?;
            Arc::new(MapArray::try_new(
                field,
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                sorted,
            )?)
        }
        (DataType::Struct(stored), SqlType::Row(row), DataType::Struct(fields)) => {
            let (index, children) = (FieldIndex::new(stored), array.as_struct().columns());
            let child = |(position, wanted): (usize, &RowField)| {
                let (rule, name) = (
                    rule.child(position),
                    wanted.name.as_deref().unwrap_or_default(),
                );
                match rule
                    .find(&index, position, name)
                    .and_then(|it| children.get(it))
                {
                    Some(child) => conform(child, &wanted.ty, rule),
                    None => Ok(new_null_array(&wanted.ty.arrow_type(), array.len())),
                }
            };
            Arc::new(StructArray::try_new(
                fields,
                row.iter()
                    .enumerate()
                    .map(child)
                    .collect::<Result<_, _>>()?,
                array.nulls().cloned(),
            )?)
        }
        _ if !matches!(rule, Rule::Inferred) => coerce(array, ty)?,
        (DataType::FixedSizeBinary(_), SqlType::Uuid, _) => uuid_text(array)?,
        // The decoder checks the encoding of plain strings only.
        (DataType::Utf8View, SqlType::Json, _) => Arc::new(
            array
                .as_string_view()
                .clone()
                .to_binary_view()
                .to_string_view()?,
        ),
        // Arrow's cast rounds toward 1970, which would move earlier times forward.
        (DataType::Timestamp(TimeUnit::Nanosecond, _), _, DataType::Timestamp(_, zone)) => {
            let nanoseconds = array.as_primitive::<TimestampNanosecondType>();
            Arc::new(
                nanoseconds
                    .unary::<_, TimestampMicrosecondType>(|value| value.div_euclid(1000))
                    .with_timezone_opt(zone),
            )
        }
        (DataType::Int64, SqlType::Double, layout) => {
            let mut values = array.as_primitive::<Int64Type>().iter().flatten();
            if let Some(value) =
                values.find(|value| value.unsigned_abs() > MAX_EXACT_INTEGER_IN_DOUBLE)
            {
                return Err(ArrowError::CastError(format!(
                    "{value} has too many digits for a double, the column's type in other files"
                )));
            }
            cast(array, &layout)?
        }
        (stored, _, layout) if *stored == layout => Arc::clone(array),
        (_, _, layout) => cast(array, &layout)?,
    })
}

pub(crate) fn cast(array: &ArrayRef, layout: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(
        array,
        layout,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )
}

pub(crate) fn uuid_text(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let mut text = StringViewBuilder::with_capacity(array.len());
    let mut buffer = Uuid::encode_buffer();
    for bytes in array.as_fixed_size_binary() {
        match bytes
            .map(Uuid::from_slice)
            .transpose()
            .map_err(|error| ArrowError::CastError(error.to_string()))?
        {
            Some(uuid) => text.append_value(uuid.hyphenated().encode_lower(&mut buffer)),
            None => text.append_null(),
        }
    }
    Ok(Arc::new(text.finish()))
}

/// The same values in a layout of the same shape, whose fields may have other names. `leaf`
/// converts whatever is not nested.
pub(crate) fn relayout(
    array: &ArrayRef,
    layout: &DataType,
    leaf: &dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef, ArrowError>,
) -> Result<ArrayRef, ArrowError> {
    let fields = match layout {
        _ if array.data_type() == layout => return Ok(Arc::clone(array)),
        DataType::List(field) | DataType::Map(field, _) => std::slice::from_ref(field),
        DataType::Struct(fields) => fields,
        _ => return leaf(array, layout),
    };
    let data = array.to_data();
    let mut children = Vec::new();
    for (child, field) in data.child_data().iter().zip(fields) {
        children.push(relayout(&make_array(child.clone()), field.data_type(), leaf)?.to_data());
    }
    let data = data
        .into_builder()
        .data_type(layout.clone())
        .child_data(children);
    Ok(make_array(data.build()?))
}
