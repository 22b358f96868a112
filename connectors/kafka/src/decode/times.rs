//! The ways in which a record may spell a date or a time.

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{DateTime, NaiveDate, NaiveTime, Timelike, Utc};
use tributary_spi::SqlType;

const DAY: i64 = 86_400_000_000;
/// The letters of a Joda pattern that are read, the longer first.
#[rustfmt::skip]
const LETTERS: &[(&str, &str)] = &[
    ("yyyy", "%Y"), ("YYYY", "%Y"), ("yy", "%y"), ("MMMM", "%B"), ("MMM", "%b"), ("MM", "%m"), ("M", "%m"), ("dd", "%d"), ("d", "%d"),
    ("EEEE", "%A"), ("EEE", "%a"), ("HH", "%H"), ("H", "%H"), ("hh", "%I"), ("h", "%I"), ("mm", "%M"), ("m", "%M"), ("ss", "%S"), ("s", "%S"),
    ("SSSSSS", "%6f"), ("SSS", "%3f"), ("a", "%p"), ("ZZ", "%#z"), ("Z", "%#z"),
];

pub enum Spelling {
    Iso,
    Rfc2822,
    /// Since 1970, in units of this many microseconds.
    Count(i64),
    Pattern(String),
}

impl Spelling {
    pub fn new(format: Option<&str>, hint: Option<&str>) -> Result<Self, String> {
        Ok(match format {
            None | Some("iso8601" | "_default") => Self::Iso,
            Some("rfc2822") => Self::Rfc2822,
            Some("seconds-since-epoch") => Self::Count(1_000_000),
            Some("milliseconds-since-epoch") => Self::Count(1000),
            Some("custom-date-time") => {
                Self::Pattern(translated(hint.ok_or("needs a formatHint")?)?)
            }
            Some(other) => return Err(format!("has the unknown dataFormat '{other}'")),
        })
    }

    /// In the type's own units.
    pub fn read(&self, text: &str, ty: &SqlType) -> Option<i64> {
        let micros = match (self, ty) {
            (Self::Count(unit), _) => text.parse::<i64>().ok()?.checked_mul(*unit)?,
            (Self::Iso, SqlType::Time(_)) => of_day(text.parse().ok()?),
            (Self::Iso, SqlType::Date) => {
                return Some(text.parse::<NaiveDate>().ok()?.to_epoch_days().into());
            }
            (Self::Iso, _) => {
                // As in Trino, a plain timestamp keeps the clock's reading and drops the offset.
                let written = DateTime::parse_from_rfc3339(text)
                    .ok()
                    .filter(|_| matches!(ty, SqlType::Timestamp(_)));
                match written {
                    Some(time) => time.naive_local().and_utc().timestamp_micros(),
                    None => arrow::compute::kernels::cast_utils::string_to_datetime(&Utc, text)
                        .ok()?
                        .timestamp_micros(),
                }
            }
            // Twitter's spelling, which Trino gives this name.
            (Self::Rfc2822, _) => {
                let read = DateTime::parse_from_str(text, "%a %b %d %H:%M:%S %z %Y")
                    .or_else(|_| DateTime::parse_from_rfc2822(text));
                read.ok()?.timestamp_micros()
            }
            (Self::Pattern(pattern), _) => by_pattern(text, pattern, ty)?,
        };
        of_micros(micros, ty)
    }
}

/// Microseconds since 1970, or since midnight, in a type's units and precision.
pub fn of_micros(micros: i64, ty: &SqlType) -> Option<i64> {
    DateTime::from_timestamp_micros(micros)?;
    let rounded = |digits: u8| {
        let unit = 10_i64.pow(6_u32.saturating_sub(digits.into()));
        (micros + unit / 2).div_euclid(unit) * unit
    };
    match ty {
        SqlType::Date => Some(micros.div_euclid(DAY)),
        SqlType::Time(digits) => Some(rounded(*digits).rem_euclid(DAY)),
        SqlType::Timestamp(digits) | SqlType::TimestampWithZone(digits, _) => {
            Some(rounded(*digits))
        }
        _ => None,
    }
}

fn of_day(time: NaiveTime) -> i64 {
    i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1000)
}

fn by_pattern(text: &str, pattern: &str, ty: &SqlType) -> Option<i64> {
    let mut parts = Parsed::new();
    parse(&mut parts, text, StrftimeItems::new(pattern)).ok()?;
    // Each fails, and changes nothing, where the text has given one.
    let _ = (
        parts.set_minute(0),
        parts.hour_mod_12().is_none().then(|| parts.set_hour(0)),
    );
    let days = match ty {
        SqlType::Time(_) => 0,
        _ => parts.to_naive_date().ok()?.to_epoch_days(),
    };
    let offset = i64::from(parts.offset().unwrap_or(0)) * 1_000_000;
    Some(i64::from(days) * DAY + of_day(parts.to_naive_time().ok()?) - offset)
}

fn translated(joda: &str) -> Result<String, String> {
    let (mut pattern, mut rest, mut is_quoted) = (String::new(), joda, false);
    while let Some(first) = rest.chars().next() {
        let mut taken = first.len_utf8();
        match first {
            '\'' => is_quoted = !is_quoted,
            '%' => pattern.push_str("%%"),
            _ if is_quoted || !first.is_ascii_alphabetic() => pattern.push(first),
            _ => {
                taken = rest.find(|it| it != first).unwrap_or(rest.len());
                let known = LETTERS
                    .iter()
                    .find(|(letters, _)| *letters == &rest[..taken]);
                pattern.push_str(
                    known
                        .ok_or_else(|| {
                            format!(
                                "has '{}' in its formatHint, which is not read",
                                &rest[..taken]
                            )
                        })?
                        .1,
                );
            }
        }
        rest = &rest[taken..];
    }
    Ok(pattern)
}
