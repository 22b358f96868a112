//! The values of one record, which become Arrow's only once all of it is known to be sound.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array,
    ListArray, MapArray, StringViewArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use tributary_spi::{Error, Result, SqlType};

#[derive(Debug, Default, PartialEq)]
pub enum Cell<'a> {
    #[default]
    Null,
    Boolean(bool),
    /// Also days and microseconds. It is within its type's range.
    Integer(i64),
    Float(f64),
    Decimal(i128),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// An array's elements, or a row's fields.
    List(Vec<Cell<'a>>),
    Map(Vec<(Cell<'a>, Cell<'a>)>),
}

macro_rules! values {
    ($cells:ident, $variant:ident($value:ident) => $taken:expr) => {
        $cells.iter().map(|cell| match cell {
            Cell::$variant($value) => Some($taken),
            _ => None,
        })
    };
}

pub fn array(ty: &SqlType, cells: Vec<Cell<'_>>) -> Result<ArrayRef> {
    let layout = ty.arrow_type();
    let nulls = || {
        Some(NullBuffer::from_iter(
            cells.iter().map(|it| *it != Cell::Null),
        ))
    };
    let offsets = || {
        OffsetBuffer::from_lengths(cells.iter().map(|cell| match cell {
            Cell::List(items) => items.len(),
            Cell::Map(entries) => entries.len(),
            _ => 0,
        }))
    };
    Ok(match (ty, &layout) {
        (_, DataType::Boolean) => {
            Arc::new(BooleanArray::from_iter(values!(cells, Boolean(it) => *it)))
        }
        (_, DataType::Utf8View) => {
            Arc::new(StringViewArray::from_iter(values!(cells, Text(it) => it)))
        }
        (_, DataType::Binary) => Arc::new(BinaryArray::from_iter(values!(cells, Bytes(it) => it))),
        (_, DataType::Float32 | DataType::Float64) => cast(
            &Float64Array::from_iter(values!(cells, Float(it) => *it)),
            &layout,
        )?,
        (_, DataType::Decimal128(..)) => Arc::new(
            Decimal128Array::from_iter(values!(cells, Decimal(it) => *it)).with_data_type(layout),
        ),
        (_, DataType::Date32) => cast(
            &Int32Array::from_iter(values!(cells, Integer(it) => *it as i32)),
            &layout,
        )?,
        (SqlType::Array(element), DataType::List(field)) => {
            let (offsets, nulls) = (offsets(), nulls());
            let items = array(element, cells.into_iter().flat_map(items_of).collect())?;
            Arc::new(ListArray::try_new(
                Arc::clone(field),
                offsets,
                items,
                nulls,
            )?)
        }
        (SqlType::Map(key, value), DataType::Map(field, _)) => {
            let DataType::Struct(parts) = field.data_type() else {
                return Err(Error::internal("A map has no entries"));
            };
            let (offsets, nulls) = (offsets(), nulls());
            let entries = cells.into_iter().flat_map(|cell| match cell {
                Cell::Map(entries) => entries,
                _ => Vec::new(),
            });
            let (keys, values) = entries.unzip();
            let entries = StructArray::try_new(
                parts.clone(),
                vec![array(key, keys)?, array(value, values)?],
                None,
            )?;
            Arc::new(MapArray::try_new(
                Arc::clone(field),
                offsets,
                entries,
                nulls,
                false,
            )?)
        }
        (SqlType::Row(fields), DataType::Struct(parts)) => {
            let nulls = nulls();
            let mut rows = Vec::from_iter(cells.into_iter().map(|it| items_of(it).into_iter()));
            let columns = fields.iter().map(|field| {
                array(
                    &field.ty,
                    rows.iter_mut()
                        .map(|it| it.next().unwrap_or_default())
                        .collect(),
                )
            });
            Arc::new(StructArray::try_new(
                parts.clone(),
                columns.collect::<Result<_>>()?,
                nulls,
            )?)
        }
        _ => cast(
            &Int64Array::from_iter(values!(cells, Integer(it) => *it)),
            &layout,
        )?,
    })
}

fn items_of(cell: Cell<'_>) -> Vec<Cell<'_>> {
    match cell {
        Cell::List(items) => items,
        _ => Vec::new(),
    }
}
