//! One value in a table's metadata: of a partition, or a bound.

use arrow::util::display::array_value_to_string;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};
use tributary_spi::{SqlType, Value};
use uuid::Uuid;

/// It stays the same when its column is widened.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Datum {
    Plain(Value),
    /// The bits of a double, arranged to sort as it does.
    Float(i64),
    Bytes(Vec<u8>),
}

impl Datum {
    pub fn integer(value: impl Into<i64>) -> Self {
        Self::Plain(Value::Integer(value.into()))
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Plain(Value::Text(text.into()))
    }

    pub fn float(value: f64) -> Self {
        let value = if value.is_nan() { f64::NAN } else { value };
        Self::Float(rearranged(value.to_bits() as i64))
    }

    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(bits) => Some(f64::from_bits(rearranged(*bits) as u64)),
            _ => None,
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Plain(Value::Integer(value)) => Some(*value),
            _ => None,
        }
    }

    pub fn into_value(self) -> Option<Value> {
        match self {
            Self::Plain(value) => Some(value),
            _ => None,
        }
    }

    /// `None` for NULL.
    pub fn from_scalar(scalar: &ScalarValue) -> Option<Self> {
        match scalar {
            ScalarValue::Float32(value) => value.map(f64::from).map(Self::float),
            ScalarValue::Float64(value) => value.map(Self::float),
            ScalarValue::Binary(bytes) | ScalarValue::BinaryView(bytes) => {
                bytes.clone().map(Self::Bytes)
            }
            other => Value::from_scalar(other).map(Self::Plain),
        }
    }

    pub fn to_scalar(&self, ty: &SqlType) -> Option<ScalarValue> {
        let scalar = match self {
            Self::Plain(value) => return value.to_scalar(ty),
            Self::Float(_) => ScalarValue::Float64(self.as_float()),
            Self::Bytes(bytes) => ScalarValue::Binary(Some(bytes.clone())),
        };
        scalar.cast_to(&ty.arrow_type()).ok()
    }

    /// From Iceberg's single-value serialization, of that type or one that it was widened from.
    pub fn decode(bytes: &[u8], ty: &SqlType) -> Option<Self> {
        Some(match (ty, bytes.len()) {
            (SqlType::Boolean, 1) => Self::Plain(Value::Boolean(bytes != [0])),
            (SqlType::Integer | SqlType::Bigint | SqlType::Date, 4) => {
                Self::integer(i32::from_le_bytes(bytes.try_into().ok()?))
            }
            (
                SqlType::Bigint
                | SqlType::Time(_)
                | SqlType::Timestamp(_)
                | SqlType::TimestampWithZone(..),
                8,
            ) => Self::integer(i64::from_le_bytes(bytes.try_into().ok()?)),
            (SqlType::Real | SqlType::Double, 4) => {
                Self::float(f32::from_le_bytes(bytes.try_into().ok()?).into())
            }
            (SqlType::Double, 8) => Self::float(f64::from_le_bytes(bytes.try_into().ok()?)),
            (SqlType::Decimal { .. }, 1..=16) => {
                let sign = i128::from(*bytes.first()? as i8) >> 7;
                Self::Plain(Value::Decimal(
                    bytes
                        .iter()
                        .fold(sign, |digits, byte| digits << 8 | i128::from(*byte)),
                ))
            }
            (SqlType::Varchar(_), _) => Self::text(str::from_utf8(bytes).ok()?),
            (SqlType::Uuid, 16) => Self::text(Uuid::from_slice(bytes).ok()?),
            (SqlType::Varbinary, _) => Self::Bytes(bytes.to_vec()),
            _ => return None,
        })
    }

    pub fn encode(&self, ty: &SqlType) -> Vec<u8> {
        let float = || self.as_float().unwrap_or_default();
        match (self, ty) {
            (Self::Plain(Value::Boolean(value)), _) => vec![u8::from(*value)],
            (Self::Plain(Value::Integer(value)), SqlType::Integer | SqlType::Date) => {
                (*value as i32).to_le_bytes().into()
            }
            (Self::Plain(Value::Integer(value)), _) => value.to_le_bytes().into(),
            (Self::Plain(Value::Decimal(digits)), _) => {
                digits.to_be_bytes()[needless_bytes(*digits)..].into()
            }
            (Self::Plain(Value::Text(text)), SqlType::Uuid) => {
                Uuid::parse_str(text).unwrap_or_default().into()
            }
            (Self::Plain(Value::Text(text)), _) => text.as_bytes().into(),
            (Self::Float(_), SqlType::Real) => (float() as f32).to_le_bytes().into(),
            (Self::Float(_), _) => float().to_le_bytes().into(),
            (Self::Bytes(bytes), _) => bytes.clone(),
        }
    }

    /// As Iceberg shows it to people.
    pub fn spelled(&self, ty: &SqlType) -> String {
        if let Self::Bytes(bytes) = self {
            return BASE64_STANDARD.encode(bytes);
        }
        let array = self.to_scalar(ty).and_then(|it| it.to_array().ok());
        array
            .and_then(|it| array_value_to_string(&it, 0).ok())
            .unwrap_or_default()
    }
}

/// Its own inverse.
fn rearranged(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

/// How many leading bytes only repeat the sign.
pub fn needless_bytes(digits: i128) -> usize {
    ((digits ^ (digits >> 127)).leading_zeros() as usize - 1) / 8
}

/// A short text that is greater than all that start with `prefix`, if there is one.
pub fn after_all_with_prefix(prefix: &str) -> Option<String> {
    prefix
        .char_indices()
        .rev()
        .find_map(|(at, letter)| Some(format!("{}{}", &prefix[..at], (letter..=char::MAX).nth(1)?)))
}
