//! Reads dates and times as Trino's literals and casts write them.

use std::ops::RangeInclusive;

use tributary_spi::Zone;

use super::{Day, MICROS_PER_SECOND, clocks, timestamp_at};
use crate::semantics::number::{parse_decimal, split_sign};

/// A time of day or a timestamp, as it was written.
pub(in crate::semantics) struct Written<'a> {
    micros: i64,
    /// The digits of the seconds' fraction, after their point.
    fraction: &'a str,
    pub zone: Option<Zone>,
}

impl Written<'_> {
    pub fn digits(&self) -> usize {
        self.fraction.len().saturating_sub(1)
    }

    /// `None` if there is a name, and no zone has it.
    fn in_zone(self, name: &str) -> Option<Self> {
        let zone = match name.trim_start() {
            "" => None,
            name => Some(Zone::named(name).ok()?),
        };
        Some(Self { zone, ..self })
    }

    /// Whether the zone's clocks jump over this time.
    pub fn is_skipped(&self) -> bool {
        self.zone
            .is_some_and(|zone| clocks::is_skipped(zone, self.micros))
    }

    /// The local time, rounded to at most six fraction digits.
    pub fn micros(&self, digits: u8) -> i64 {
        let fraction = parse_decimal(self.fraction, digits).unwrap_or(0) as i64;
        self.micros
            .saturating_add(fraction * 10_i64.pow(6_u32.saturating_sub(digits.into())))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn number(text: &str, length: RangeInclusive<usize>) -> Option<(u32, &str)> {
    let (digits, rest) = split_digits(text);
    Some((
        digits
            .parse()
            .ok()
            .filter(|_| length.contains(&digits.len()))?,
        rest,
    ))
}

fn leading_date(text: &str, least_year_digits: usize) -> Option<(i64, &str)> {
    let (negative, text) = split_sign(text);
    let (year, text) = number(text, least_year_digits..=9)?;
    let (month, text) = number(text.strip_prefix('-')?, 1..=2)?;
    let (day, text) = number(text.strip_prefix('-')?, 1..=2)?;
    let year = if negative {
        -(year as i32)
    } else {
        year as i32
    };
    Some((Day::from_civil(year, month, day)?.days(), text))
}

pub(in crate::semantics) fn date(text: &str) -> Option<i32> {
    match leading_date(text.trim(), 1)? {
        (days, "") => days.try_into().ok(),
        _ => None,
    }
}

/// `10:15[:00[.123]] [+08:00]`
pub(in crate::semantics) fn time(text: &str) -> Option<Written<'_>> {
    let (time, rest) = leading_time(text)?;
    let offset = rest.trim_start();
    let is_offset = matches!(offset.as_bytes(), [] | [b'+' | b'-', _, _, b':', _, _]);
    time.in_zone(offset).filter(|_| is_offset)
}

fn leading_time(text: &str) -> Option<(Written<'_>, &str)> {
    let (hour, text) = number(text, 1..=2)?;
    let (minute, mut text) = number(text.strip_prefix(':')?, 1..=2)?;
    let (mut second, mut fraction) = (0, "");
    if let Some(rest) = text.strip_prefix(':') {
        (second, text) = number(rest, 1..=2)?;
        if let Some(rest) = text.strip_prefix('.') {
            let digits = Some(split_digits(rest).0.len()).filter(|&digits| digits > 0)?;
            (fraction, text) = text.split_at(1 + digits);
        }
    }
    let micros = i64::from(hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND;
    let time = Written {
        micros,
        fraction,
        zone: None,
    };
    (hour < 24 && minute < 60 && second < 60).then_some((time, text))
}

/// `2024-01-31 [10:15[:00[.123]]] [zone]`
pub(in crate::semantics) fn timestamp(text: &str) -> Option<Written<'_>> {
    let (days, rest) = leading_date(text, 4)?;
    let midnight = Written {
        micros: 0,
        fraction: "",
        zone: None,
    };
    let (time, rest) = match rest.strip_prefix(' ') {
        Some(time) if time.starts_with(|c: char| c.is_ascii_digit()) => leading_time(time)?,
        _ => (midnight, rest),
    };
    let micros = timestamp_at(days, time.micros).ok()?;
    Written { micros, ..time }.in_zone(rest)
}
