//! Values of any type as bytes, in Arrow's row format, which compare as the values do.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use tributary_spi::{Error, Result};

use crate::semantics::comparison::canonical;

fn encode_in_order(values: &ArrayRef, options: SortOptions) -> Result<Rows> {
    let field = SortField::new_with_options(values.data_type().clone(), options);
    Ok(RowConverter::new(vec![field])?.convert_columns(std::slice::from_ref(values))?)
}

pub(super) fn encode(values: &ArrayRef) -> Result<Rows> {
    encode_in_order(values, SortOptions::default())
}

/// Values that are not distinct get the same bytes.
pub(super) fn encode_keys(values: &ArrayRef) -> Result<Rows> {
    encode(&canonical(values)?)
}

/// The least value, or the greatest, gets the least bytes. NaN loses either way.
pub(super) fn encode_ranks(values: &ArrayRef, descending: bool) -> Result<Rows> {
    let mut values = canonical(values)?;
    if descending {
        values = with_negative_nans(values)?;
    }
    encode_in_order(&values, SortOptions::new(descending, false))
}

/// Reads what [`encode`] or [`encode_keys`] wrote.
pub(super) fn decode<'a>(
    values: impl Iterator<Item = &'a [u8]>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let converter = RowConverter::new(vec![SortField::new(data_type.clone())])?;
    let parser = converter.parser();
    let mut columns = converter.convert_rows(values.map(|value| parser.parse(value)))?;
    columns
        .pop()
        .ok_or_else(|| Error::internal("Values were decoded to no column"))
}

/// Arrow sorts these before every number.
fn with_negative_nans(values: ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Float32 => {
            let signed = |value: f32| if value.is_nan() { -value } else { value };
            Arc::new((values.as_primitive::<Float32Type>()).unary::<_, Float32Type>(signed))
        }
        DataType::Float64 => {
            let signed = |value: f64| if value.is_nan() { -value } else { value };
            Arc::new((values.as_primitive::<Float64Type>()).unary::<_, Float64Type>(signed))
        }
        DataType::List(_) | DataType::Struct(_) => {
            let data = values.to_data();
            let children = (data.child_data().iter())
                .map(|child| Ok(with_negative_nans(make_array(child.clone()))?.to_data()))
                .collect::<Result<Vec<_>>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => values,
    })
}

/// The type of an array's elements, or of a map's keys (0) or values (1).
pub(super) fn part_type(collection: &DataType, index: usize) -> Result<&DataType> {
    match collection {
        DataType::List(element) => Ok(element.data_type()),
        DataType::Map(entry, _) => part_type(entry.data_type(), index),
        DataType::Struct(fields) if index < fields.len() => Ok(fields[index].data_type()),
        _ => Err(Error::internal(format!("{collection} has no parts"))),
    }
}
