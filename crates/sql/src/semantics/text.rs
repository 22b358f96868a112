//! Trino's text forms of values, which casts and the protocols share. Nothing here allocates.

use std::fmt::{self, Write};

use tributary_spi::Zone;

use super::time::clocks::local_time;
use super::time::{Day, MICROS_PER_DAY, MICROS_PER_MINUTE, MICROS_PER_SECOND, MILLIS_PER_DAY};

pub(super) fn write_formatted(out: &mut String, text: fmt::Arguments<'_>) {
    // Writing to a string cannot fail.
    let _ = out.write_fmt(text);
}

fn write_padded(out: &mut String, digits: &str, width: usize) {
    out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

pub(super) fn write_field(out: &mut String, separator: &str, value: u64, width: usize) {
    out.push_str(separator);
    write_padded(out, itoa::Buffer::new().format(value), width);
}

/// Quicker than `write_field`, for a value below 100.
#[inline]
fn write_two_digits(out: &mut String, value: i64) {
    let value = value as u8;
    out.push(char::from(b'0' + value / 10 % 10));
    out.push(char::from(b'0' + value % 10));
}

pub(super) fn sign(negative: bool) -> &'static str {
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
    if (0..=9999).contains(&year) {
        write_two_digits(out, year / 100);
        write_two_digits(out, year % 100);
    } else {
        write_field(
            out,
            if year < 0 { "-" } else { "+" },
            year.unsigned_abs(),
            4,
        );
    }
    out.push('-');
    write_two_digits(out, day.month());
    out.push('-');
    write_two_digits(out, day.day());
}

/// A date as a cast writes it: with no sign before a year of five digits.
pub(super) fn write_plain_date(out: &mut String, days: i32) {
    let start = out.len();
    write_date(out, days);
    if out[start..].starts_with('+') {
        out.remove(start);
    }
}

/// `10:15:00.123`, with that many fraction digits.
pub fn write_time(out: &mut String, micros: i64, digits: u8) {
    let micros = micros.rem_euclid(MICROS_PER_DAY);
    let (seconds, fraction) = (micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND);
    write_two_digits(out, seconds / 3600);
    out.push(':');
    write_two_digits(out, seconds / 60 % 60);
    out.push(':');
    write_two_digits(out, seconds % 60);
    if digits > 0 {
        out.push('.');
        let end = out.len() + usize::from(digits);
        write_two_digits(out, fraction / 10_000);
        write_two_digits(out, fraction / 100 % 100);
        write_two_digits(out, fraction % 100);
        out.truncate(end);
    }
}

/// `+08:00`, from microseconds east of UTC, with `separator` after the hours.
pub(super) fn write_offset(out: &mut String, offset: i64, separator: &str) {
    let minutes = (offset / MICROS_PER_MINUTE).abs();
    out.push(if offset < 0 { '-' } else { '+' });
    write_two_digits(out, minutes / 60);
    out.push_str(separator);
    write_two_digits(out, minutes % 60);
}

/// `10:15:00.123+08:00`, from the time of day in UTC.
pub fn write_time_with_zone(out: &mut String, micros: i64, digits: u8, zone: Zone) {
    write_time(out, local_time(zone, micros), digits);
    write_offset(out, zone.offset_at(micros), ":");
}

/// `2024-01-31 10:15:00.123 Asia/Tokyo`, from an instant.
pub fn write_timestamp_with_zone(out: &mut String, micros: i64, digits: u8, zone: Zone) {
    write_timestamp(out, local_time(zone, micros), digits);
    write_formatted(out, format_args!(" {zone}"));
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
pub fn write_java_float(out: &mut String, value: f64, real: bool) {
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
