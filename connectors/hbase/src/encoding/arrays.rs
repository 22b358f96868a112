//! Values into Arrow's arrays, and out of them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array,
    Float32Array, Float64Array, Int64Array, StringViewArray,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use tributary_spi::{Result, SqlType};

use super::Datum;

/// The values are those that `ty` was decoded to.
pub fn array_of(values: &[Option<Datum<'_>>], ty: &SqlType) -> Result<ArrayRef> {
    macro_rules! collect {
        ($array:ty, $variant:ident($value:ident) => $taken:expr) => {
            <$array>::from_iter(values.iter().map(|datum| match *datum {
                Some(Datum::$variant($value)) => Some($taken),
                _ => None,
            }))
        };
    }
    Ok(match ty.arrow_type() {
        DataType::Boolean => Arc::new(collect!(BooleanArray, Boolean(it) => it)),
        DataType::Float32 => Arc::new(collect!(Float32Array, Real(it) => it)),
        DataType::Float64 => Arc::new(collect!(Float64Array, Double(it) => it)),
        DataType::Utf8View => Arc::new(collect!(StringViewArray, Text(it) => it)),
        DataType::Binary => Arc::new(collect!(BinaryArray, Bytes(it) => it)),
        DataType::Date32 => Arc::new(collect!(Date32Array, Integer(it) => it as i32)),
        layout @ DataType::Decimal128(..) => {
            Arc::new(collect!(Decimal128Array, Decimal(it) => it).with_data_type(layout))
        }
        layout => cast(&collect!(Int64Array, Integer(it) => it), &layout)?,
    })
}

/// `None` for NULL. The array is of a type that a column can have.
pub fn datum_at(array: &dyn Array, row: usize) -> Option<Datum<'_>> {
    macro_rules! at {
        ($type:ty) => {
            array.as_primitive_opt::<$type>()?.value(row)
        };
    }
    Some(match array.data_type() {
        _ if array.is_null(row) => return None,
        DataType::Boolean => Datum::Boolean(array.as_boolean_opt()?.value(row)),
        DataType::Int8 => Datum::Integer(at!(Int8Type).into()),
        DataType::Int16 => Datum::Integer(at!(Int16Type).into()),
        DataType::Int32 => Datum::Integer(at!(Int32Type).into()),
        DataType::Int64 => Datum::Integer(at!(Int64Type)),
        DataType::Date32 => Datum::Integer(at!(Date32Type).into()),
        DataType::Time64(_) => Datum::Integer(at!(Time64MicrosecondType)),
        DataType::Timestamp(..) => Datum::Integer(at!(TimestampMicrosecondType)),
        DataType::Float32 => Datum::Real(at!(Float32Type)),
        DataType::Float64 => Datum::Double(at!(Float64Type)),
        DataType::Decimal128(..) => Datum::Decimal(at!(Decimal128Type)),
        DataType::Utf8View => Datum::Text(array.as_string_view_opt()?.value(row)),
        _ => Datum::Bytes(array.as_binary_opt::<i32>()?.value(row)),
    })
}
