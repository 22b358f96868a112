//! `format`, which is Java's `String.format` in English, and `format_number`.

mod numbers;
mod template;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use chrono::{DateTime, Datelike};
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use self::template::{Piece, Specifier, invalid_format};
use super::compiled::Compiled;
use super::limits::check_size;
use crate::semantics::arguments::{Arguments, row_mask, wrong_layout};
use crate::semantics::casts::cast;
use crate::semantics::expression::type_mismatch;
use crate::semantics::functions::json::write_java_decimal;
use crate::semantics::kernel::Kernel;
use crate::semantics::number::scale_of;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Any, Bigint, Double};
use crate::semantics::signature::returns::VARCHAR;
use crate::semantics::text::{write_date, write_formatted, write_java_float, write_time};
use crate::semantics::time::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(&["format"], &[Any], plan)
        .variadic()
        .returning("varchar"),
    Function::kernel(
        &["format_number"],
        &[Bigint],
        VARCHAR,
        Kernel::new("$format_integer", |args| {
            let values = args.integers(0)?;
            abbreviate(args, |row| values.at(row))
        }),
    ),
    Function::kernel(
        &["format_number"],
        &[Double],
        VARCHAR,
        Kernel::new("$format_float", |args| {
            let values = args.floats(0)?;
            abbreviate(args, |row| values.at(row) as i64)
        }),
    ),
];

const FORMAT: Kernel = Kernel::seeing_nulls("$format", format);
pub(super) const KERNELS: &[Kernel] = &[FORMAT];

fn abbreviate(args: &Arguments, number: impl Fn(usize) -> i64) -> Result<ArrayRef> {
    args.map_texts(|row, out| {
        numbers::write_abbreviated(out, number(row));
        Ok(())
    })
}

fn plan(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    use SqlType::*;
    let [Typed { ty: first, .. }, _, ..] = args.as_slice() else {
        return Err(Error::new(
            ErrorCode::SyntaxError,
            "The 'format' function must have at least two arguments",
        ));
    };
    if !matches!(first, Varchar(_)) {
        return Err(type_mismatch(format!(
            "Type of first argument to format() must be VARCHAR (actual: {first})"
        )));
    }
    let prepare = |arg: Typed| {
        let refusal =
            Error::not_supported(format!("Type not supported for formatting: {}", arg.ty));
        match arg.ty {
            Tinyint | Smallint | Integer => cast(arg, &Bigint, false, session),
            Boolean
            | Bigint
            | Real
            | Double
            | Decimal { .. }
            | Json
            | Date
            | Time(_)
            | Timestamp(_) => Ok(arg),
            TimestampWithZone(..) => Err(refusal),
            _ => cast(arg, &SqlType::VARCHAR, false, session).map_err(|_| refusal),
        }
    };
    Ok(FORMAT.call(
        args.into_iter().map(prepare).collect::<Result<_>>()?,
        SqlType::VARCHAR,
    ))
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Float {
        value: f64,
        real: bool,
    },
    Decimal {
        digits: i128,
        scale: u8,
    },
    Text(&'a str),
    /// A date, a time or, with both, a timestamp.
    Temporal {
        days: Option<i64>,
        micros: Option<i64>,
    },
}

impl<'a> Value<'a> {
    fn at(array: &'a ArrayRef, row: usize) -> Result<Self> {
        let row = row & row_mask(array);
        Ok(match array.data_type() {
            _ if array.is_null(row) => Self::Null,
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Int64 => Self::Integer(array.as_primitive::<Int64Type>().value(row)),
            DataType::Float32 => Self::Float {
                value: array.as_primitive::<Float32Type>().value(row).into(),
                real: true,
            },
            DataType::Float64 => Self::Float {
                value: array.as_primitive::<Float64Type>().value(row),
                real: false,
            },
            layout @ DataType::Decimal128(..) => Self::Decimal {
                digits: array.as_primitive::<Decimal128Type>().value(row),
                scale: scale_of(layout),
            },
            DataType::Utf8View => Self::Text(array.as_string_view().value(row)),
            DataType::Date32 => Self::Temporal {
                days: Some(array.as_primitive::<Date32Type>().value(row).into()),
                micros: None,
            },
            DataType::Time64(_) => Self::Temporal {
                days: None,
                micros: Some(array.as_primitive::<Time64MicrosecondType>().value(row)),
            },
            DataType::Timestamp(..) => {
                let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
                Self::Temporal {
                    days: Some(micros.div_euclid(MICROS_PER_DAY)),
                    micros: Some(micros.rem_euclid(MICROS_PER_DAY)),
                }
            }
            _ => return Err(wrong_layout(array)),
        })
    }

    /// As Java's `toString` has it.
    fn write(self, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Boolean(value) => write_formatted(out, format_args!("{value}")),
            Self::Integer(value) => out.push_str(itoa::Buffer::new().format(value)),
            Self::Float { value, real } => write_java_float(out, value, real),
            Self::Decimal { digits, scale } => write_java_decimal(out, digits, scale),
            Self::Text(text) => out.push_str(text),
            Self::Temporal { days, micros } => {
                if let Some(days) = days {
                    write_date(out, days as i32);
                    out.extend(micros.map(|_| 'T'));
                }
                if let Some(micros) = micros {
                    write_shortest_time(out, micros);
                }
            }
        }
    }
}

/// Leaves out each group of digits, from the seconds on, after which there are only zeros.
fn write_shortest_time(out: &mut String, micros: i64) {
    let digits = 3 * (u8::from(micros % MICROS_PER_SECOND != 0) + u8::from(micros % 1000 != 0));
    write_time(out, micros, digits);
    if micros % (60 * MICROS_PER_SECOND) == 0 {
        out.truncate(out.len() - ":00".len());
    }
}

fn format(args: &Arguments) -> Result<ArrayRef> {
    let templates = args.texts(0)?;
    let values = args.arrays().get(1..).unwrap_or_default();
    let (mut compiled, mut text) = (Compiled::new(), String::new());
    args.only(0)?.map_texts(|row, out| {
        let template = templates.at(row);
        for piece in compiled.get(template, template::parse)?.iter() {
            match piece {
                Piece::Text(text) => out.push_str(text),
                Piece::Value(specifier) => {
                    let value = match specifier.argument.map(|index| values.get(index)) {
                        None => Value::Null,
                        Some(None) => {
                            return Err(invalid_format(template, "an argument is missing"));
                        }
                        Some(Some(array)) => Value::at(array, row)?,
                    };
                    text.clear();
                    convert(&mut text, specifier, value)?.ok_or_else(|| {
                        invalid_format(template, "a specifier does not fit its argument's type")
                    })?;
                    write_justified(out, specifier, &text);
                }
            }
            check_size(out.len())?;
        }
        Ok(())
    })
}

/// Gives `None` if the conversion does not take such a value.
fn convert(out: &mut String, specifier: &Specifier<'_>, value: Value<'_>) -> Result<Option<()>> {
    match (specifier.conversion, value) {
        ('%', _) => out.push('%'),
        ('n', _) => out.push('\n'),
        ('d', Value::Integer(value)) => numbers::write_exact(out, specifier, value.into(), 0),
        ('o' | 'x', Value::Integer(value)) => {
            return Ok(numbers::write_bits(out, specifier, value));
        }
        ('e' | 'f' | 'g', Value::Float { value, .. }) => {
            numbers::write_float(out, specifier, value)
        }
        ('e' | 'f' | 'g', Value::Decimal { digits, scale }) => {
            numbers::write_exact(out, specifier, digits, scale)
        }
        ('t', Value::Temporal { days, micros }) => {
            return write_time_field(out, specifier.time_field, days, micros);
        }
        ('b', _) => {
            Value::Boolean(!matches!(value, Value::Null | Value::Boolean(false))).write(out);
            cut(out, specifier.precision);
        }
        ('s', _) | (_, Value::Null) => {
            value.write(out);
            cut(out, specifier.precision);
        }
        _ => return Ok(None),
    }
    Ok(Some(()))
}

/// Java counts UTF-16 units here and in widths. Half of a pair becomes `?`.
fn cut(text: &mut String, length: Option<usize>) {
    if let Some(length) = length.filter(|&length| length < text.len()) {
        *text = char::decode_utf16(text.encode_utf16().take(length))
            .map(|character| character.unwrap_or('?'))
            .collect();
    }
}

fn write_justified(out: &mut String, specifier: &Specifier<'_>, text: &str) {
    let upper_case = specifier.upper_case.then(|| text.to_uppercase());
    let text = upper_case.as_deref().unwrap_or(text);
    let padding = specifier.width - text.encode_utf16().take(specifier.width).count();
    let (before, after) = if specifier.has('-') {
        (text, "")
    } else {
        ("", text)
    };
    out.push_str(before);
    out.extend(std::iter::repeat_n(' ', padding));
    out.push_str(after);
}

fn write_time_field(
    out: &mut String,
    field: char,
    days: Option<i64>,
    micros: Option<i64>,
) -> Result<Option<()>> {
    let (pattern, needed) = match field {
        'H' => ("%H", micros),
        'I' => ("%I", micros),
        'k' => ("%-H", micros),
        'l' => ("%-I", micros),
        'M' => ("%M", micros),
        'S' => ("%S", micros),
        'L' => ("%3f", micros),
        'N' => ("%9f", micros),
        'p' => ("%P", micros),
        'R' => ("%R", micros),
        'T' => ("%T", micros),
        'r' => ("%I:%M:%S %p", micros),
        'B' => ("%B", days),
        'b' | 'h' => ("%b", days),
        'A' => ("%A", days),
        'a' => ("%a", days),
        'C' => ("%C", days),
        'Y' => ("%Y", days),
        'y' => ("%y", days),
        'j' => ("%j", days),
        'm' => ("%m", days),
        'd' => ("%d", days),
        'e' => ("%-d", days),
        'D' => ("%D", days),
        'F' => ("%F", days),
        _ => return Ok(None),
    };
    let instant = days
        .unwrap_or(0)
        .saturating_mul(MICROS_PER_DAY)
        .saturating_add(micros.unwrap_or(0));
    let time =
        DateTime::from_timestamp_micros(instant).filter(|time| (1..=9999).contains(&time.year()));
    let time = time.ok_or_else(|| {
        Error::not_supported(
            "The format specifier %t is not supported for a year before 1 or after 9999",
        )
    })?;
    Ok(needed.map(|_| write_formatted(out, format_args!("{}", time.format(pattern)))))
}
