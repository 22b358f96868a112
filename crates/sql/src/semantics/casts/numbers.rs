//! Casts to numbers and booleans.

use std::fmt::{self, Write};

use arrow::array::{ArrayRef, AsArray};
use tributary_spi::{Error, Result, SqlType};

use super::{Conversion, invalid_cast, json};
use crate::semantics::arguments::{Arguments, Numbers, Texts, wrong_layout};
use crate::semantics::expression::out_of_range;
use crate::semantics::number::{
    exact_range, parse_decimal, parse_float, power_of_ten, rescale, scale_of,
};
use crate::semantics::text::{write_decimal, write_java_float};

/// One value on its way to becoming a number.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Boolean(bool),
    Exact { digits: i128, scale: u8 },
    Float { value: f64, real: bool },
    Text(&'a str),
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        match *self {
            Self::Boolean(value) => return value.fmt(f),
            Self::Exact { digits, scale } => write_decimal(&mut text, digits, scale),
            Self::Float { value, real } => write_java_float(&mut text, value, real),
            Self::Text(value) => return f.write_str(value),
        }
        f.write_str(&text)
    }
}

enum Sources<'a> {
    Booleans(&'a arrow::array::BooleanArray),
    Exact(Numbers<i128>, u8),
    Floats(Numbers<f64>, bool),
    Texts(Texts<'a>),
    Json(Texts<'a>),
}

impl<'a> Sources<'a> {
    fn new(from: &SqlType, args: &'a Arguments) -> Result<Self> {
        let array = args.array(0)?;
        Ok(match from {
            SqlType::Boolean => {
                Self::Booleans(array.as_boolean_opt().ok_or_else(|| wrong_layout(array))?)
            }
            SqlType::Real | SqlType::Double => {
                Self::Floats(args.floats(0)?, *from == SqlType::Real)
            }
            SqlType::Varchar(_) => Self::Texts(args.texts(0)?),
            SqlType::Json => Self::Json(args.texts(0)?),
            _ => Self::Exact(args.exact(0)?, scale_of(array.data_type())),
        })
    }

    #[inline]
    fn convert<T>(
        &self,
        row: usize,
        to: &SqlType,
        convert: impl FnOnce(Source<'_>) -> Result<T>,
    ) -> Result<T> {
        let scalar;
        convert(match self {
            Self::Booleans(values) => Source::Boolean(values.value(row)),
            Self::Exact(values, scale) => Source::Exact {
                digits: values.at(row),
                scale: *scale,
            },
            Self::Floats(values, real) => Source::Float {
                value: values.at(row),
                real: *real,
            },
            Self::Texts(values) => Source::Text(values.at(row)),
            Self::Json(values) => {
                scalar = json::Scalar::parse(values.at(row), to)?;
                scalar.source()
            }
        })
    }
}

/// A type as Trino's cast errors spell it.
fn shouted(ty: &SqlType) -> String {
    match ty {
        SqlType::Varchar(_) => "VARCHAR".to_owned(),
        _ => ty.to_string().to_uppercase().replace(',', ", "),
    }
}

fn unreadable(text: &str, to: &SqlType) -> Error {
    invalid_cast(match to {
        SqlType::Integer => format!("Cannot cast '{text}' to INT"),
        SqlType::Decimal { .. } => format!(
            "Cannot cast VARCHAR '{text}' to {}. Value is not a number.",
            shouted(to)
        ),
        _ => format!("Cannot cast '{text}' to {}", shouted(to)),
    })
}

pub(super) fn to_boolean(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    let sources = Sources::new(cast.from, args)?;
    let convert = |source: Source<'_>| match source {
        Source::Boolean(value) => Ok(value),
        Source::Exact { digits, .. } => Ok(digits != 0),
        Source::Float { value, .. } => Ok(value != 0.0),
        Source::Text(text) => {
            let is_any =
                |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
            let value = is_any(["true", "t", "1"]);
            if value || is_any(["false", "f", "0"]) {
                Ok(value)
            } else {
                Err(unreadable(text, cast.to))
            }
        }
    };
    args.map_booleans(|row| sources.convert(row, cast.to, convert).map(Some))
}

pub(super) fn to_exact(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    let sources = Sources::new(cast.from, args)?;
    let (range, to_scale) = (
        exact_range(args.result_type()),
        scale_of(args.result_type()),
    );
    let (integer, bigint) = (cast.to.is_integer(), *cast.to == SqlType::Bigint);
    let mut shortest = String::new();
    args.map_exact(|row| {
        sources.convert(row, cast.to, |source| {
            let digits = match source {
                Source::Boolean(value) => Some(i128::from(value) * power_of_ten(to_scale)),
                Source::Exact { digits, scale } => Some(rescale(digits, scale, to_scale)),
                // In Trino this one cast stops at the ends of the range, where the others fail.
                Source::Float { value, real: true } if bigint && !value.is_nan() => {
                    Some((value.round() as i64).into())
                }
                Source::Float { value, .. } if !value.is_finite() => None,
                Source::Float { value, .. } if integer => Some(value.round() as i128),
                // What counts is the shortest text that reads back as the float, not its binary value.
                Source::Float { value, real } => {
                    shortest.clear();
                    if real {
                        write!(shortest, "{:e}", value as f32)
                    } else {
                        write!(shortest, "{value:e}")
                    }
                    .map_err(Error::internal)?;
                    parse_decimal(&shortest, to_scale)
                }
                Source::Text(text) => {
                    let digits = if integer {
                        text.parse().ok()
                    } else {
                        parse_decimal(text, to_scale)
                    };
                    Some(digits.ok_or_else(|| unreadable(text, cast.to))?)
                }
            };
            digits
                .filter(|digits| range.contains(digits))
                .ok_or_else(|| does_not_fit(cast, source))
        })
    })
}

#[cold]
fn does_not_fit(Conversion { from, to, .. }: Conversion<'_>, source: Source<'_>) -> Error {
    use SqlType::*;
    invalid_cast(match (source, from, to) {
        (_, Json, _) => format!("Cannot cast '{source}' to {to}"),
        (Source::Text(_), _, Decimal { .. }) => {
            format!(
                "Cannot cast VARCHAR '{source}' to {}. Value too large.",
                shouted(to)
            )
        }
        (_, _, Decimal { .. }) => format!(
            "Cannot cast {} '{source}' to {}",
            shouted(from),
            shouted(to)
        ),
        (Source::Text(text), ..) => return unreadable(text, to),
        (_, Decimal { .. }, _) => format!("Cannot cast '{source}' to {}", shouted(to)),
        (_, Double, Bigint) => format!("Unable to cast {source} to bigint"),
        (Source::Float { value, .. }, ..) if value.is_nan() => {
            format!("Cannot cast {from} NaN to {to}")
        }
        _ => return out_of_range(format!("Out of range for {to}: {source}")),
    })
}

pub(super) fn to_float(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    // These two are on the way into `avg` and most ratios, and cannot fail.
    match (cast.from, cast.to) {
        (SqlType::Bigint, SqlType::Double) => {
            return Ok(arrow::compute::cast(args.array(0)?, args.result_type())?);
        }
        (
            &SqlType::Decimal {
                precision: ..=18,
                scale,
            },
            SqlType::Double,
        ) => {
            let (digits, one) = (args.numbers::<i128>(0)?.values, power_of_ten(scale) as f64);
            return args.finish(
                digits
                    .iter()
                    .map(|&digits| digits as i64 as f64 / one)
                    .collect(),
                args.nulls(),
            );
        }
        _ => {}
    }
    let sources = Sources::new(cast.from, args)?;
    let real = *cast.to == SqlType::Real;
    let short = !matches!(
        cast.from,
        SqlType::Json
            | SqlType::Decimal {
                precision: 19..,
                ..
            }
    );
    // A long decimal is divided only where both numbers are exact as floats, so that it is rounded once.
    let (exact_digits, exact_scale) = if real { (1 << 22, 10) } else { (1 << 52, 22) };
    let powers: [f64; 23] = std::array::from_fn(|exponent| power_of_ten(exponent as u8) as f64);
    let read = |text: &str| parse_float(text, cast.to).ok_or_else(|| unreadable(text, cast.to));
    let convert = |source: Source<'_>| match source {
        Source::Boolean(value) => Ok(f64::from(u8::from(value))),
        Source::Exact { digits, scale }
            if short || (digits.abs() <= exact_digits && scale <= exact_scale) =>
        {
            let (digits, power) = (digits as i64, powers[usize::from(scale)]);
            Ok(if real {
                f64::from(digits as f32 / power as f32)
            } else {
                digits as f64 / power
            })
        }
        Source::Exact { .. } => read(&source.to_string()),
        Source::Float { value, .. } => Ok(value),
        Source::Text(text) => read(text),
    };
    args.map_floats(|row| sources.convert(row, cast.to, convert))
}
