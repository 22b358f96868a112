//! Values in PostgreSQL's text format, with `DateStyle` ISO and `IntervalStyle` postgres.

use std::fmt::{Display, LowerExp, Write};

use chrono::{Datelike, Days, NaiveDate};
use tributary_sql::text::write_time;

use super::{MICROS_PER_DAY, MICROS_PER_SECOND};

/// The calendar repeats after 400 years.
const DAYS_PER_CYCLE: i64 = 146_097;

fn write(out: &mut String, text: std::fmt::Arguments) {
    // A String takes every write.
    let _ = out.write_fmt(text);
}

/// The shortest digits that give the value back, with an exponent from `10^digits` on.
pub fn float<T: Display + LowerExp + Into<f64> + Copy>(out: &mut String, value: T, digits: i32) {
    let wide: f64 = value.into();
    if wide.is_nan() {
        out.push_str("NaN");
    } else if wide.is_infinite() {
        out.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    } else if wide == 0.0 || (1e-3..1e5).contains(&wide.abs()) {
        write(out, format_args!("{value}"));
    } else {
        let scientific = format!("{value:e}");
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
        match exponent.parse().unwrap_or(0) {
            exponent if (-4..digits).contains(&exponent) => write(out, format_args!("{value}")),
            exponent => write(out, format_args!("{mantissa}e{exponent:+03}")),
        }
    }
}

pub fn bytes(out: &mut String, bytes: &[u8]) {
    out.push_str("\\x");
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    out.extend(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)));
}

pub fn date(out: &mut String, days: i32) {
    dated(out, days.into(), |_| {});
}

/// `offset` is in microseconds east of UTC, for an instant.
pub fn timestamp(out: &mut String, micros: i64, offset: Option<i64>) {
    let local = micros.saturating_add(offset.unwrap_or(0));
    dated(out, local.div_euclid(MICROS_PER_DAY), |out| {
        out.push(' ');
        time(out, micros, offset);
    });
}

/// The era comes last, after the time.
fn dated(out: &mut String, days: i64, then: impl FnOnce(&mut String)) {
    let in_cycle = Days::new(days.rem_euclid(DAYS_PER_CYCLE).unsigned_abs());
    let day = NaiveDate::default()
        .checked_add_days(in_cycle)
        .unwrap_or_default();
    let year = i64::from(day.year()) + 400 * days.div_euclid(DAYS_PER_CYCLE);
    let of_era = if year > 0 { year } else { 1 - year };
    write(
        out,
        format_args!("{of_era:04}-{:02}-{:02}", day.month(), day.day()),
    );
    then(out);
    if year <= 0 {
        out.push_str(" BC");
    }
}

pub fn time(out: &mut String, micros: i64, offset: Option<i64>) {
    let local = micros.saturating_add(offset.unwrap_or(0));
    write_time(out, local, 6);
    let without_zeros = out.trim_end_matches('0').trim_end_matches('.').len();
    out.truncate(without_zeros);
    let Some(offset) = offset else { return };
    let seconds = offset.abs() / MICROS_PER_SECOND;
    let sign = if offset < 0 { '-' } else { '+' };
    write(out, format_args!("{sign}{:02}", seconds / 3600));
    if seconds % 3600 != 0 {
        write(out, format_args!(":{:02}", seconds / 60 % 60));
    }
    if seconds % 60 != 0 {
        write(out, format_args!(":{:02}", seconds % 60));
    }
}

/// The parts have the same sign, and `micros` is less than a day.
pub fn interval(out: &mut String, months: i32, days: i64, micros: i64) {
    let start = out.len();
    let months = i64::from(months);
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            let plural = if count == 1 { "" } else { "s" };
            write(out, format_args!("{count} {unit}{plural} "));
        }
    }
    if micros == 0 && out.len() > start {
        out.pop();
    } else {
        out.push_str(if micros < 0 { "-" } else { "" });
        time(out, micros.abs(), None);
    }
}

/// Puts the text from `start` on in quotes, if an element of an array needs them.
pub fn quote_element(out: &mut String, start: usize) {
    let text = out.get(start..).unwrap_or_default();
    let special = |c: char| c.is_ascii_whitespace() || "{},\"\\\x0b".contains(c);
    if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(special) {
        let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
        out.truncate(start);
        write(out, format_args!("\"{escaped}\""));
    }
}
