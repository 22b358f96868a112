//! Lengths of time, as numbers and as words.

use arrow::array::ArrayRef;
use tributary_spi::{Result, SqlType};

use crate::semantics::arguments::Arguments;
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{DayToSecond, Double, Varchar};
use crate::semantics::signature::returns::{BIGINT, VARCHAR};
use crate::semantics::text::write_formatted;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["to_milliseconds"],
        &[DayToSecond],
        BIGINT,
        Kernel::new("$to_milliseconds", to_milliseconds),
    ),
    Function::kernel(
        &["parse_duration"],
        &[Varchar],
        |_| SqlType::IntervalDayToSecond,
        Kernel::new("$parse_duration", parse_duration),
    ),
    Function::kernel(
        &["human_readable_seconds"],
        &[Double],
        VARCHAR,
        Kernel::new("$human_readable_seconds", human_readable_seconds),
    ),
];

fn to_milliseconds(args: &Arguments) -> Result<ArrayRef> {
    let sizes = args.integers(0)?;
    args.map_numbers(|row| Ok(sizes.at(row)))
}

fn parse_duration(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_numbers(|row| {
        let text = texts.at(row);
        milliseconds(text.trim_ascii())
            .ok_or_else(|| invalid_argument(format!("'{text}' is not a valid duration")))
    })
}

/// Reads `1.5h` or `42 ms`.
fn milliseconds(text: &str) -> Option<i64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let unit = match unit.trim_ascii() {
        "ns" => 1e-6,
        "us" => 1e-3,
        "ms" => 1.0,
        "s" => 1e3,
        "m" => 6e4,
        "h" => 36e5,
        "d" => 864e5,
        _ => return None,
    };
    let millis = (number.parse::<f64>().ok()? * unit + 0.5).floor();
    let has_bare_point = number.starts_with('.') || number.ends_with('.');
    (!has_bare_point && millis <= i64::MAX as f64).then_some(millis as i64)
}

fn human_readable_seconds(args: &Arguments) -> Result<ArrayRef> {
    const UNITS: [(&str, i64); 5] = [
        ("week", 604_800),
        ("day", 86_400),
        ("hour", 3600),
        ("minute", 60),
        ("second", 1),
    ];
    let values = args.floats(0)?;
    args.map_texts(|row, out| {
        let value = values.at(row);
        if !value.is_finite() {
            return Err(invalid_argument(format!("Invalid argument found: {value}")));
        }
        let mut seconds = value.abs().round() as i64;
        for (name, unit) in UNITS {
            let count = seconds / unit;
            seconds %= unit;
            if count > 0 || (unit == 1 && out.is_empty()) {
                let separator = if out.is_empty() { "" } else { ", " };
                let plural = if count == 1 { "" } else { "s" };
                write_formatted(out, format_args!("{separator}{count} {name}{plural}"));
            }
        }
        Ok(())
    })
}
