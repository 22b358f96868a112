//! Reads the text in which clients write parameters. `None` is text that is not of that form.

use std::sync::LazyLock;

use chrono::NaiveDate;
use regex::Regex;
use tributary_spi::SqlType;

use super::{MICROS_PER_DAY, MICROS_PER_SECOND};

static MOMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let date = "([0-9]{4,6})-([0-9]{1,2})-([0-9]{1,2})";
    let offset = "(Z)|([+-])([0-9]{1,2})(?::?([0-5][0-9]))?(?::?([0-5][0-9]))?";
    Regex::new(&format!(
        "^(?:{date}[ T]?)?([0-9]+:[0-9:.]+)? ?(?:{offset})?( BC)?$"
    ))
    .ok()
});

/// A date, a time or both. Drivers write all they know, whichever type the server wants.
pub struct Moment {
    pub days: Option<i32>,
    pub micros_of_day: Option<i64>,
    /// Microseconds east of UTC.
    pub offset: Option<i64>,
}

pub fn moment(text: &str) -> Option<Moment> {
    let parts = MOMENT.as_ref()?.captures(text)?;
    let part = |index| parts.get(index).map(|part| part.as_str());
    let number = |index| part(index).and_then(|digits| digits.parse::<u32>().ok());
    let days = match number(1) {
        Some(0) => return None,
        Some(year) => {
            let year = if part(10).is_some() {
                1 - year as i32
            } else {
                year as i32
            };
            let date = NaiveDate::from_ymd_opt(year, number(2)?, number(3)?)?;
            Some(date.signed_duration_since(NaiveDate::default()).num_days() as i32)
        }
        None => None,
    };
    let micros_of_day = match part(4) {
        Some(time) => Some(clock(time).filter(|micros| *micros <= MICROS_PER_DAY)?),
        None => None,
    };
    let seconds = (7..=9).fold(0, |sum, index| sum * 60 + number(index).unwrap_or(0));
    let sign = if part(6) == Some("-") { -1 } else { 1 };
    Some(Moment {
        days,
        micros_of_day,
        offset: part(5)
            .or(part(6))
            .map(|_| sign * i64::from(seconds) * MICROS_PER_SECOND),
    })
}

/// `H:MM` or `H:MM:SS.fraction`, in microseconds.
fn clock(text: &str) -> Option<i64> {
    let mut fields = text.splitn(3, ':');
    let hours: u32 = fields.next()?.parse().ok()?;
    let minutes = fields
        .next()?
        .parse::<u8>()
        .ok()
        .filter(|minutes| *minutes < 60)?;
    let seconds = fields
        .next()
        .map_or(Some(0), |text| scaled(text, MICROS_PER_SECOND))?;
    let minutes = i64::from(hours) * 60 + i64::from(minutes);
    (0..=60 * MICROS_PER_SECOND).contains(&seconds).then(|| {
        minutes
            .checked_mul(60 * MICROS_PER_SECOND)?
            .checked_add(seconds)
    })?
}

/// A number of units, rounded to the microsecond.
fn scaled(number: &str, unit: i64) -> Option<i64> {
    let (digits, scale) = decimal(number)?;
    let divisor = 10i128.pow(scale.into());
    let exact = digits.checked_mul(unit.into())?;
    let rounded = exact.checked_add(exact.signum() * (divisor / 2))? / divisor;
    rounded.try_into().ok()
}

/// The months and the microseconds of a text such as `1 year 2 mons` or `-3 days 04:05:06`.
pub fn interval(text: &str) -> Option<(i32, i64)> {
    let (mut months, mut micros) = (0i32, 0i64);
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        if word.contains(':') {
            let time = clock(word.strip_prefix(['-', '+']).unwrap_or(word))?;
            micros = micros.checked_add(if word.starts_with('-') { -time } else { time })?;
            continue;
        }
        let unit = words.next()?.to_ascii_lowercase();
        let (unit_months, unit_micros) = match unit.trim_end_matches(['s', ',']) {
            "year" => (12, 0),
            "mon" | "month" => (1, 0),
            "day" => (0, MICROS_PER_DAY),
            "hour" => (0, 3600 * MICROS_PER_SECOND),
            "min" | "minute" => (0, 60 * MICROS_PER_SECOND),
            "sec" | "second" => (0, MICROS_PER_SECOND),
            _ => return None,
        };
        if unit_months > 0 {
            months = months.checked_add(word.parse::<i32>().ok()?.checked_mul(unit_months)?)?;
        }
        micros = micros.checked_add(scaled(word, unit_micros)?)?;
    }
    (!text.is_empty()).then_some((months, micros))
}

/// The digits and the scale of a number that a decimal can hold.
pub fn decimal(text: &str) -> Option<(i128, u8)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if fraction.starts_with(['+', '-']) {
        return None;
    }
    let digits: i128 = [whole, fraction].concat().parse().ok()?;
    let scale = i64::try_from(fraction.len()).ok()? - i64::from(exponent.parse::<i32>().ok()?);
    let zeros = u32::try_from((-scale).max(0)).ok()?;
    let digits = digits.checked_mul(10i128.checked_pow(zeros)?)?;
    let scale = u8::try_from(scale.max(0)).ok()?;
    let limit = SqlType::MAX_DECIMAL_PRECISION;
    (scale <= limit && digits.unsigned_abs() < 10u128.pow(limit.into())).then_some((digits, scale))
}

/// `\x` and hexadecimal digits, or else bytes among which `\\` and `\ooo` are escapes.
pub fn bytes(text: &str) -> Option<Vec<u8>> {
    if let Some(digits) = text.strip_prefix("\\x") {
        return hex::decode(digits).ok();
    }
    let octal = |digits: &[u8]| {
        let digits = str::from_utf8(digits)
            .ok()
            .filter(|text| !text.starts_with('+'))?;
        u8::from_str_radix(digits, 8).ok()
    };
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let (next, after) = match rest {
            [] => return Some(bytes),
            [b'\\', b'\\', after @ ..] => (b'\\', after),
            [b'\\', after @ ..] => (octal(after.get(..3)?)?, after.get(3..)?),
            [plain, after @ ..] => (*plain, after),
        };
        bytes.push(next);
        rest = after;
    }
}

/// The elements of an array of one dimension, such as `{a,"b c",NULL}`.
pub fn array_elements(text: &str) -> Option<Vec<Option<String>>> {
    let inside = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut elements = Vec::new();
    let mut characters = inside.chars().peekable();
    while characters.peek().is_some() {
        while characters.next_if(char::is_ascii_whitespace).is_some() {}
        let mut element = String::new();
        if characters.next_if_eq(&'"').is_some() {
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => element.push(characters.next()?),
                    other => element.push(other),
                }
            }
            while characters.next_if(char::is_ascii_whitespace).is_some() {}
            elements.push(Some(element));
        } else {
            element.extend(std::iter::from_fn(|| {
                characters.next_if(|c| !",{}\"\\".contains(*c))
            }));
            let element = Some(element.trim_ascii()).filter(|element| !element.is_empty())?;
            elements.push((!element.eq_ignore_ascii_case("null")).then(|| element.to_owned()));
        }
        match characters.next() {
            None => {}
            Some(',') if characters.peek().is_some() => {}
            Some(_) => return None,
        }
    }
    Some(elements)
}
