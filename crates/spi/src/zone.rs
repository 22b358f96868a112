//! The time zone in which a column's instants are shown.
//!
//! Trino keeps a zone with each value; here it is part of the column's type. Where values of several
//! zones meet, the type says so, and whatever would read their local time is refused.

use std::fmt;
use std::sync::LazyLock;

use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use chrono_tz::{OffsetName, TZ_VARIANTS, Tz, TzOffset};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Session};

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
const SECONDS_PER_DAY: i64 = 86_400;
const MAX_OFFSET_MINUTES: i64 = 14 * 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Zone {
    rules: Rules,
    /// Some of the values had no zone, and took the session's.
    or_session: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
enum Rules {
    Unset,
    /// Minutes east of UTC.
    Offset(i16),
    /// A place in `TZ_VARIANTS`.
    Region(u16),
    Mixed,
}

impl Zone {
    pub const UTC: Self = Self::new(Rules::Offset(0));
    /// That of a type as it is declared, and of NULL: no value has given it a zone yet.
    pub const UNSET: Self = Self::new(Rules::Unset);
    /// The values' zones differ, or may. They are shown in UTC.
    pub const MIXED: Self = Self::new(Rules::Mixed);
    /// Stands for the session's zone where there is no session to ask, until [`Zone::settle`].
    pub const SESSION: Self = Self {
        rules: Rules::Unset,
        or_session: true,
    };

    const fn new(rules: Rules) -> Self {
        Self {
            rules,
            or_session: false,
        }
    }

    /// A region such as `Asia/Tokyo`, in its own letter case, or an offset such as `+08:00`.
    pub fn named(name: &str) -> Result<Self> {
        // Java takes these for ambiguous.
        let is_region = !name.starts_with("Etc/") && !["EST", "HST", "MST", "ROC"].contains(&name);
        let zone = match (offset_minutes(name), name.parse::<Tz>()) {
            (Some(minutes), _) => Self::from_minutes(minutes),
            (None, Ok(region)) if is_region => Some(Self::new(Rules::Region(region as u16))),
            _ => None,
        };
        zone.ok_or_else(|| Error::not_supported(format!("Time zone not supported: {name}")))
    }

    pub fn of_session(session: &Session) -> Result<Self> {
        session
            .time_zone
            .as_deref()
            .map_or(Ok(Self::UTC), Self::named)
    }

    /// `None` past 14 hours either way.
    pub fn from_minutes(east: i64) -> Option<Self> {
        (-MAX_OFFSET_MINUTES..=MAX_OFFSET_MINUTES)
            .contains(&east)
            .then(|| Self::new(Rules::Offset(east as i16)))
    }

    /// The zone of a column that holds the values of both.
    pub fn merge(self, other: Self) -> Self {
        let rules = match (self.rules, other.rules) {
            (Rules::Unset, rules) | (rules, Rules::Unset) => rules,
            (left, right) if left == right => left,
            _ => Rules::Mixed,
        };
        Self {
            rules,
            or_session: (self.or_session || other.or_session) && rules != Rules::Mixed,
        }
    }

    /// Puts the session's zone in the place of [`Zone::SESSION`].
    pub fn settle(self, session: Self) -> Self {
        if self.or_session {
            Self::new(self.rules).merge(session)
        } else {
            self
        }
    }

    pub fn is_region(self) -> bool {
        matches!(self.rules, Rules::Region(_))
    }

    /// How far the clocks are ahead of UTC at an instant; both are in microseconds.
    #[inline]
    pub fn offset_at(self, instant: i64) -> i64 {
        match self.rules {
            Rules::Offset(minutes) => i64::from(minutes) * MICROS_PER_MINUTE,
            Rules::Region(_) => self.period_at(instant).map_or(0, |period| {
                i64::from(period.fix().local_minus_utc()) * MICROS_PER_SECOND
            }),
            Rules::Unset | Rules::Mixed => 0,
        }
    }

    /// The zone that always has the offset of that instant, in whole minutes.
    pub fn fixed_at(self, instant: i64) -> Self {
        Self::new(Rules::Offset(
            (self.offset_at(instant) / MICROS_PER_MINUTE) as i16,
        ))
    }

    /// What a region calls its time at an instant, such as `CEST`.
    pub fn abbreviation_at(self, instant: i64) -> Option<String> {
        self.period_at(instant)?.abbreviation().map(str::to_owned)
    }

    fn region(self) -> Option<Tz> {
        match self.rules {
            Rules::Region(place) => TZ_VARIANTS.get(usize::from(place)).copied(),
            _ => None,
        }
    }

    fn period_at(self, instant: i64) -> Option<TzOffset> {
        let seconds = within_the_tables(instant.div_euclid(MICROS_PER_SECOND))?;
        let time = DateTime::from_timestamp(seconds, 0)?.naive_utc();
        Some(self.region()?.offset_from_utc_datetime(&time))
    }
}

/// The regions' tables end with 2099, though daylight saving goes on. So a later instant is moved to
/// the same day of a year in the tables whose dates, from March on, fall on the same weekdays.
fn within_the_tables(seconds: i64) -> Option<i64> {
    const YEAR_1000: i64 = -30_610_224_000;
    const YEAR_2099: i64 = 4_070_908_800;
    const SECONDS_PER_400_YEARS: i64 = 146_097 * SECONDS_PER_DAY;
    fn march_first(year: i32) -> Option<i64> {
        Some(NaiveDate::from_ymd_opt(year, 3, 1)?.to_epoch_days().into())
    }
    // Before 2088, Morocco's changes are listed one by one and follow no rule.
    static MODELS: LazyLock<Vec<i64>> =
        LazyLock::new(|| (2088..2099).filter_map(march_first).collect());

    if seconds < YEAR_2099 {
        return Some(seconds.max(YEAR_1000));
    }
    let seconds = seconds % SECONDS_PER_400_YEARS;
    let time = DateTime::from_timestamp(seconds, 0)?;
    let start = march_first(time.year() - i32::from(time.month() < 3))?;
    let model = MODELS.iter().find(|model| (*model - start) % 7 == 0)?;
    Some(seconds + (model - start) * SECONDS_PER_DAY)
}

/// Reads `UTC` and its other names, `+08:00`, `+0800`, `+8`, and forms such as `GMT+8`.
fn offset_minutes(name: &str) -> Option<i64> {
    const PREFIXES: [&str; 6] = ["Etc/GMT", "Etc/UTC", "Etc/UT", "GMT", "UTC", "UT"];
    #[rustfmt::skip]
    const ALSO_UTC: [&str; 9] = [
        "Z", "Zulu", "UCT", "Greenwich", "Universal", "GMT0", "Etc/GMT0", "Etc/UCT", "Etc/Universal",
    ];
    if PREFIXES.contains(&name) || ALSO_UTC.contains(&name) {
        return Some(0);
    }
    let (prefix, offset) = name.split_at(name.find(['+', '-'])?);
    let (sign, size) = offset.split_at(1);
    let (hours, minutes) = match (prefix, size.split_once(':')) {
        _ if !prefix.is_empty() && !PREFIXES.contains(&prefix) => return None,
        ("", Some(_)) if size.len() != 5 => return None,
        ("", None) if size.len() == 4 => size.split_at_checked(2)?,
        (_, parts) => parts.unwrap_or((size, "0")),
    };
    let number = |digits: &str| {
        let is_plain = digits.len() <= 2 && digits.bytes().all(|digit| digit.is_ascii_digit());
        digits.parse::<i64>().ok().filter(|&n| is_plain && n < 60)
    };
    let size = number(hours)? * 60 + number(minutes)?;
    // POSIX, whose names those under Etc are, counts westwards.
    Some(if (sign == "-") == (prefix == "Etc/GMT") {
        size
    } else {
        -size
    })
}

impl fmt::Display for Zone {
    /// Trino's name of the zone in which the values are shown.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.region(), self.rules) {
            (Some(region), _) => f.write_str(region.name()),
            (_, Rules::Offset(minutes)) if minutes != 0 => {
                let (sign, size) = (if minutes < 0 { '-' } else { '+' }, minutes.unsigned_abs());
                write!(f, "{sign}{:02}:{:02}", size / 60, size % 60)
            }
            _ => f.write_str("UTC"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_region_keeps_its_name() {
        let zones = TZ_VARIANTS.iter().map(|tz| (tz, Zone::named(tz.name())));
        let regions: Vec<_> = zones
            .filter_map(|(tz, zone)| Some((tz, zone.ok().filter(|zone| zone.is_region())?)))
            .collect();
        assert!(regions.len() > 500);
        for (tz, zone) in regions {
            assert_eq!(zone.to_string(), tz.name());
        }
    }
}
