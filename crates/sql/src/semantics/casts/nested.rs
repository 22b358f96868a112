//! Casts between arrays, maps and rows, element by element.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt64Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, is_null, nullif, take};
use arrow::datatypes::DataType;
use tributary_spi::{Result, SqlType};

use super::{Conversion, invalid_cast};
use crate::semantics::arguments::wrong_layout;
use crate::semantics::collections::check_keys;

pub(super) fn convert(cast: Conversion<'_>, values: &ArrayRef) -> Result<ArrayRef> {
    let strict = Conversion {
        lenient: false,
        ..cast
    };
    match convert_all(strict, values) {
        // One bad element makes its whole value NULL.
        Err(_) if cast.lenient => {
            let null = new_null_array(&cast.to.arrow_type(), 1);
            let convert_row =
                |row| convert_all(strict, &values.slice(row, 1)).unwrap_or_else(|_| null.clone());
            let rows: Vec<_> = (0..values.len()).map(convert_row).collect();
            Ok(concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        }
        result => result,
    }
}

fn convert_all(cast: Conversion<'_>, values: &ArrayRef) -> Result<ArrayRef> {
    let nulls = values.nulls().cloned();
    Ok(match (cast.from, cast.to, cast.to.arrow_type()) {
        (SqlType::Array(from), SqlType::Array(to), DataType::List(field)) => {
            let lists = values
                .as_list_opt::<i32>()
                .ok_or_else(|| wrong_layout(values))?;
            let (offsets, used) = used_elements(lists.offsets(), lists.nulls());
            let elements =
                Conversion { from, to, ..cast }.apply(&take(lists.values(), &used, None)?)?;
            Arc::new(ListArray::try_new(field, offsets, elements, nulls)?)
        }
        (SqlType::Map(from_key, from), SqlType::Map(to_key, to), DataType::Map(field, sorted)) => {
            let maps = values.as_map_opt().ok_or_else(|| wrong_layout(values))?;
            let DataType::Struct(entry) = field.data_type() else {
                return Err(cast.missing());
            };
            let (offsets, used) = used_elements(maps.offsets(), maps.nulls());
            let keys = Conversion {
                from: from_key,
                to: to_key,
                ..cast
            }
            .apply(&take(maps.keys(), &used, None)?)?;
            check_keys(&keys, offsets.lengths()).map_err(|error| invalid_cast(error.message))?;
            let items =
                Conversion { from, to, ..cast }.apply(&take(maps.values(), &used, None)?)?;
            let entries = StructArray::try_new(entry.clone(), vec![keys, items], None)?;
            Arc::new(MapArray::try_new(field, offsets, entries, nulls, sorted)?)
        }
        (SqlType::Row(from), SqlType::Row(to), DataType::Struct(fields)) => {
            let rows = values.as_struct_opt().ok_or_else(|| wrong_layout(values))?;
            let absent = is_null(rows)?;
            let columns =
                rows.columns()
                    .iter()
                    .zip(from.iter().zip(to))
                    .map(|(column, (from, to))| {
                        let column = if from.ty == SqlType::Unknown {
                            column.clone()
                        } else {
                            nullif(column, &absent)?
                        };
                        Conversion {
                            from: &from.ty,
                            to: &to.ty,
                            ..cast
                        }
                        .apply(&column)
                    });
            Arc::new(StructArray::try_new(
                fields,
                columns.collect::<Result<_>>()?,
                nulls,
            )?)
        }
        (SqlType::Json, ..) => super::json::to_nested(cast, values)?,
        _ => return Err(cast.missing()),
    })
}

/// The places of the elements that belong to a value, and the offsets once only those are left.
fn used_elements(
    offsets: &OffsetBuffer<i32>,
    nulls: Option<&NullBuffer>,
) -> (OffsetBuffer<i32>, UInt64Array) {
    let ranges = offsets.windows(2).enumerate().map(|(row, ends)| {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            0..0
        } else {
            ends[0] as u64..ends[1] as u64
        }
    });
    let lengths = ranges
        .clone()
        .map(|range| (range.end - range.start) as usize);
    (
        OffsetBuffer::from_lengths(lengths),
        UInt64Array::from_iter_values(ranges.flatten()),
    )
}
