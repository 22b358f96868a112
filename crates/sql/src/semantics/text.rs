//! Trino's text forms of values, which casts and the protocols share. Nothing here allocates.

use std::fmt::{self, Write};

use super::number::power_of_ten;
use super::time::{Day, MICROS_PER_DAY, MICROS_PER_SECOND, MILLIS_PER_DAY};

pub(super) fn write_formatted(out: &mut String, text: fmt::Arguments<'_>) {
    // Writing to a string cannot fail.
    let _ = out.write_fmt(text);
}

fn write_padded(out: &mut String, digits: &str, width: usize) {
    out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

fn write_field(out: &mut String, separator: &str, value: u64, width: usize) {
    out.push_str(separator);
    write_padded(out, itoa::Buffer::new().format(value), width);
}

fn sign(negative: bool) -> &'static str {
    if negative { "-" } else { "" }
}

/// `-12.30`, from the digits -1230 at scale 2.
pub fn write_decimal(out: &mut String, digits: i128, scale: u8) {
    out.push_str(sign(digits < 0));
    let mut buffer = itoa::Buffer::new();
    let text = match u64::try_from(digits.unsigned_abs()) {
        Ok(short) => buffer.format(short),
        Err(_) => buffer.format(digits.unsigned_abs()),
    };
    let (whole, fraction) = text.split_at(text.len().saturating_sub(scale.into()));
    write_padded(out, whole, 1);
    if scale > 0 {
        out.push('.');
        write_padded(out, fraction, scale.into());
    }
}

/// `2024-01-31`. A year past 9999 has a plus sign, as in ISO 8601.
pub fn write_date(out: &mut String, days: i32) {
    let day = Day::new(days.into());
    let year = day.year();
    write_field(
        out,
        if year > 9999 { "+" } else { sign(year < 0) },
        year.unsigned_abs(),
        4,
    );
    write_field(out, "-", day.month().unsigned_abs(), 2);
    write_field(out, "-", day.day().unsigned_abs(), 2);
}

/// `10:15:00.123`, with that many fraction digits.
pub fn write_time(out: &mut String, micros: i64, digits: u8) {
    let micros = micros.rem_euclid(MICROS_PER_DAY);
    let seconds = (micros / MICROS_PER_SECOND).unsigned_abs();
    write_field(out, "", seconds / 3600, 2);
    write_field(out, ":", seconds / 60 % 60, 2);
    write_field(out, ":", seconds % 60, 2);
    let digits = digits.min(6);
    if digits > 0 {
        let fraction = micros % MICROS_PER_SECOND / power_of_ten(6 - digits) as i64;
        write_field(out, ".", fraction.unsigned_abs(), digits.into());
    }
}

/// `2024-01-31 10:15:00.123`, with that many fraction digits.
pub fn write_timestamp(out: &mut String, micros: i64, digits: u8) {
    write_date(out, micros.div_euclid(MICROS_PER_DAY) as i32);
    out.push(' ');
    write_time(out, micros, digits);
}

/// `1-2`; a leading minus negates the whole.
pub fn write_year_to_month(out: &mut String, months: i32) {
    let size = u64::from(months.unsigned_abs());
    write_field(out, sign(months < 0), size / 12, 1);
    write_field(out, "-", size % 12, 1);
}

/// `3 04:05:06.007`; a leading minus negates the whole.
pub fn write_day_to_second(out: &mut String, millis: i64) {
    let (days, rest) = (millis / MILLIS_PER_DAY, millis % MILLIS_PER_DAY);
    write_field(out, sign(millis < 0), days.unsigned_abs(), 1);
    out.push(' ');
    write_time(out, rest.abs() * 1000, 3);
}

/// A float as a cast to `varchar` gives it: `1.5E0`, with seven digits at most for a `real`.
pub(super) fn write_scientific(out: &mut String, value: f64, real: bool) {
    if value == 0.0 {
        out.push_str(sign(value.is_sign_negative()));
        out.push_str("0E0");
    } else if real && value.is_finite() {
        // The nudge makes a half round up, where Rust would round it to even.
        write_exponential(
            out,
            format_args!("{:.6E}", value.abs().next_up().copysign(value)),
        );
    } else if value.is_finite() {
        write_exponential(out, format_args!("{value:E}"));
    } else {
        write_java_float(out, value, real);
    }
}

/// A float as Java prints it, which is how it appears in JSON and in messages: `1.5`, `1.0E30`.
pub(super) fn write_java_float(out: &mut String, value: f64, real: bool) {
    let plain = value == 0.0 || (1e-3..1e7).contains(&value.abs());
    match (plain, real) {
        _ if value.is_nan() => out.push_str("NaN"),
        _ if value.is_infinite() => {
            write_formatted(out, format_args!("{}Infinity", sign(value < 0.0)))
        }
        (true, true) => write_formatted(out, format_args!("{:?}", value as f32)),
        (true, false) => write_formatted(out, format_args!("{value:?}")),
        (false, true) => write_exponential(out, format_args!("{:E}", value as f32)),
        (false, false) => write_exponential(out, format_args!("{value:E}")),
    }
}

/// Leaves exactly the fraction digits that are needed, and at least one.
fn write_exponential(out: &mut String, number: fmt::Arguments<'_>) {
    let start = out.len();
    write_formatted(out, number);
    let Some((mantissa, _)) = out[start..].split_once('E') else {
        return;
    };
    let end = start + mantissa.len();
    match mantissa.find('.') {
        Some(point) => {
            let kept = mantissa.trim_end_matches('0').len().max(point + 2);
            out.replace_range(start + kept..end, "");
        }
        None => out.insert_str(end, ".0"),
    }
}
