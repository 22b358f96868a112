//! A single value that a filter compares with.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};

use crate::SqlType;

/// A value that is not NULL, in the units of its column's type, ordered as SQL orders it.
/// Floats have no such order because of NaN, so they have no `Value`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Value {
    Boolean(bool),
    /// An integer, a date in days, or a time or timestamp in microseconds.
    Integer(i64),
    /// The digits of a decimal, at its column's scale.
    Decimal(i128),
    Text(String),
}

impl Value {
    /// `None` for NULL, and for a scalar that is not in the layout of a type that has values.
    pub fn from_scalar(scalar: &ScalarValue) -> Option<Self> {
        match scalar {
            ScalarValue::Boolean(value) => value.map(Self::Boolean),
            ScalarValue::Int8(value) => value.map(i64::from).map(Self::Integer),
            ScalarValue::Int16(value) => value.map(i64::from).map(Self::Integer),
            ScalarValue::Int32(value) | ScalarValue::Date32(value) => {
                value.map(i64::from).map(Self::Integer)
            }
            ScalarValue::Int64(value)
            | ScalarValue::Time64Microsecond(value)
            | ScalarValue::TimestampMicrosecond(value, _) => value.map(Self::Integer),
            ScalarValue::Decimal128(value, _, _) => value.map(Self::Decimal),
            ScalarValue::Utf8View(value) | ScalarValue::Utf8(value) => {
                value.clone().map(Self::Text)
            }
            _ => None,
        }
    }

    /// `None` if this is not a value of that type.
    pub fn to_scalar(&self, ty: &SqlType) -> Option<ScalarValue> {
        Some(match (self, ty.arrow_type()) {
            (Self::Boolean(value), DataType::Boolean) => ScalarValue::Boolean(Some(*value)),
            (Self::Integer(value), DataType::Int8) => {
                ScalarValue::Int8(Some((*value).try_into().ok()?))
            }
            (Self::Integer(value), DataType::Int16) => {
                ScalarValue::Int16(Some((*value).try_into().ok()?))
            }
            (Self::Integer(value), DataType::Int32) => {
                ScalarValue::Int32(Some((*value).try_into().ok()?))
            }
            (Self::Integer(value), DataType::Date32) => {
                ScalarValue::Date32(Some((*value).try_into().ok()?))
            }
            (Self::Integer(value), DataType::Int64) => ScalarValue::Int64(Some(*value)),
            (Self::Integer(value), DataType::Time64(_)) => {
                ScalarValue::Time64Microsecond(Some(*value))
            }
            (Self::Integer(value), DataType::Timestamp(TimeUnit::Microsecond, zone)) => {
                ScalarValue::TimestampMicrosecond(Some(*value), zone)
            }
            (Self::Decimal(value), DataType::Decimal128(precision, scale)) => {
                ScalarValue::Decimal128(Some(*value), precision, scale)
            }
            (Self::Text(value), DataType::Utf8View) => ScalarValue::Utf8View(Some(value.clone())),
            _ => return None,
        })
    }
}
