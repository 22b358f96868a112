//! Casts between `json` and scalar types.

use arrow::array::{ArrayRef, StringViewArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::nullif;
use serde_json::Value;
use tributary_spi::{Result, SqlType};

use super::numbers::Source;
use super::{Conversion, invalid_cast, strings};
use crate::semantics::arguments::Arguments;
use crate::semantics::number::precision_and_scale;
use crate::semantics::text::{write_decimal, write_formatted, write_java_float, write_scientific};

/// JSON text with its keys sorted and no blanks, so that equal values have equal text.
pub(in crate::semantics) fn canonical_json(text: &str) -> Option<String> {
    let mut value: Value = serde_json::from_str(text).ok()?;
    value.sort_all_objects();
    Some(value.to_string())
}

/// JSON's `null` becomes NULL whatever it is cast to.
pub(super) fn without_json_nulls(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(nullif(
        values,
        &eq(values, &StringViewArray::new_scalar("null"))?,
    )?)
}

pub(super) enum Scalar {
    Boolean(bool),
    Integer(i128),
    Float(f64),
    Text(String),
}

impl Scalar {
    pub fn parse(json: &str, to: &SqlType) -> Result<Self> {
        if let Ok(integer) = json.parse::<i128>() {
            return Ok(Self::Integer(integer.max(-i128::MAX)));
        }
        let scalar = match serde_json::from_str(json) {
            Ok(Value::Bool(value)) => Some(Self::Boolean(value)),
            Ok(Value::Number(number)) => number.as_f64().map(Self::Float),
            Ok(Value::String(text)) => Some(Self::Text(text)),
            _ => None,
        };
        scalar.ok_or_else(|| invalid_cast(format!("Cannot cast '{json}' to {to}")))
    }

    pub fn source(&self) -> Source<'_> {
        match self {
            Self::Boolean(value) => Source::Boolean(*value),
            Self::Integer(digits) => Source::Exact {
                digits: *digits,
                scale: 0,
            },
            Self::Float(value) => Source::Float {
                value: *value,
                real: false,
            },
            Self::Text(text) => Source::Text(text),
        }
    }

    pub fn write(&self, out: &mut String) {
        match self {
            Self::Float(value) => write_scientific(out, *value, false),
            _ => write_formatted(out, format_args!("{}", self.source())),
        }
    }
}

fn quote(text: &mut String) {
    *text = Value::from(text.as_str()).to_string();
}

/// Below a millionth, Java gives a decimal an exponent: `1.2E-7`.
fn write_java_decimal(out: &mut String, digits: i128, scale: u8) {
    let after_first = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8;
    match scale.saturating_sub(after_first) {
        ..=6 => write_decimal(out, digits, scale),
        exponent => {
            write_decimal(out, digits, after_first);
            write_formatted(out, format_args!("E-{exponent}"));
        }
    }
}

pub(super) fn to_json(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    if cast.from.is_float() {
        let values = args.floats(0)?;
        return args.map_texts(|row, out| {
            write_java_float(out, values.at(row), *cast.from == SqlType::Real);
            if !values.at(row).is_finite() {
                quote(out);
            }
            Ok(())
        });
    }
    if let Some((_, scale)) = precision_and_scale(cast.from) {
        let values = args.exact(0)?;
        return args.map_texts(|row, out| {
            write_java_decimal(out, values.at(row), scale);
            Ok(())
        });
    }
    let write = strings::writer(cast, args)?;
    let quoted = *cast.from != SqlType::Boolean;
    args.map_texts(|row, out| {
        write(row, out)?;
        if quoted {
            quote(out);
        }
        Ok(())
    })
}
