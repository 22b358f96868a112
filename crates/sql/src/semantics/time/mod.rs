//! The calendar and time zones, over days and microseconds since 1970.

pub(super) mod parse;

use arrow::array::timezone::Tz;
use chrono::{DateTime, Datelike, Months, NaiveDate, Offset, TimeZone};
use tributary_spi::{Error, Result, Session};

use super::expression::{invalid_argument, out_of_range};
use super::number::power_of_ten;

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(super) const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
pub(super) const MILLIS_PER_DAY: i64 = MICROS_PER_DAY / 1000;

/// The Gregorian calendar repeats itself, weekdays included, every 400 years.
const DAYS_PER_CYCLE: i64 = 146_097;
const YEARS_PER_CYCLE: i64 = 400;

/// A day of any year. chrono's years end before SQL's do, so this counts whole cycles apart.
#[derive(Clone, Copy)]
pub(super) struct Day {
    date: NaiveDate,
    cycles: i64,
}

impl Day {
    #[inline]
    pub fn new(days: i64) -> Self {
        let date =
            NaiveDate::from_epoch_days(days.rem_euclid(DAYS_PER_CYCLE) as i32).unwrap_or_default();
        Self {
            date,
            cycles: days.div_euclid(DAYS_PER_CYCLE),
        }
    }

    pub fn from_civil(year: i32, month: u32, day: u32) -> Option<Self> {
        let year = i64::from(year);
        let date = NaiveDate::from_ymd_opt(year.rem_euclid(YEARS_PER_CYCLE) as i32, month, day)?;
        Some(Self {
            date,
            cycles: year.div_euclid(YEARS_PER_CYCLE),
        })
    }

    pub fn days(self) -> i64 {
        self.cycles * DAYS_PER_CYCLE + i64::from(self.date.to_epoch_days())
    }

    pub fn year(self) -> i64 {
        self.cycles * YEARS_PER_CYCLE + i64::from(self.date.year())
    }

    pub fn month(self) -> i64 {
        self.date.month().into()
    }

    pub fn day(self) -> i64 {
        self.date.day().into()
    }

    pub fn days_in_month(self) -> i64 {
        self.date.num_days_in_month().into()
    }

    pub fn day_of_year(self) -> i64 {
        self.date.ordinal().into()
    }

    /// Monday is 1.
    pub fn day_of_week(self) -> i64 {
        self.date.weekday().number_from_monday().into()
    }

    pub fn week(self) -> i64 {
        self.date.iso_week().week().into()
    }

    pub fn year_of_week(self) -> i64 {
        self.cycles * YEARS_PER_CYCLE + i64::from(self.date.iso_week().year())
    }

    /// A day past the end of the month that is reached becomes its last.
    pub fn add_months(self, months: i64) -> Self {
        const MONTHS_PER_CYCLE: i64 = YEARS_PER_CYCLE * 12;
        Self {
            date: self.date + Months::new(months.rem_euclid(MONTHS_PER_CYCLE) as u32),
            cycles: self.cycles + months.div_euclid(MONTHS_PER_CYCLE),
        }
    }
}

pub(super) fn date_from_days(days: i64) -> Result<i32> {
    i32::try_from(days).map_err(|_| out_of_range("Date is out of range"))
}

pub(super) fn timestamp_from_micros(micros: i128) -> Result<i64> {
    i64::try_from(micros).map_err(|_| out_of_range("Timestamp is out of range"))
}

pub(super) fn timestamp_at(days: i64, micros_of_day: i64) -> Result<i64> {
    timestamp_from_micros(i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(micros_of_day))
}

pub(super) fn add_months_to_timestamp(micros: i64, months: i64) -> Result<i64> {
    let day = Day::new(micros.div_euclid(MICROS_PER_DAY)).add_months(months);
    timestamp_at(day.days(), micros.rem_euclid(MICROS_PER_DAY))
}

/// Keeps that many fraction digits. A half goes to the later time.
pub(super) fn round_micros(micros: i64, digits: u8) -> i64 {
    let unit = power_of_ten(6_u8.saturating_sub(digits)) as i64;
    let raised = micros.saturating_add(unit / 2);
    raised.saturating_sub(raised.rem_euclid(unit))
}

#[derive(Clone, Copy)]
pub(super) struct Zone(Tz);

impl Zone {
    /// A region name or an offset.
    pub fn named(name: &str) -> Result<Self> {
        let known = if name.eq_ignore_ascii_case("z") || name.eq_ignore_ascii_case("utc") {
            "+00:00"
        } else {
            name
        };
        known
            .parse()
            .map(Self)
            .map_err(|_| Error::not_supported(format!("Time zone not supported: {name}")))
    }

    pub fn name_in(session: &Session) -> &str {
        session.time_zone.as_deref().unwrap_or("UTC")
    }

    fn offset_at(self, instant: i64) -> Result<i64> {
        let time = DateTime::from_timestamp_micros(instant)
            .ok_or_else(|| invalid_argument("Timestamp is out of range"))?;
        Ok(i64::from(
            self.0
                .offset_from_utc_datetime(&time.naive_utc())
                .fix()
                .local_minus_utc(),
        ) * MICROS_PER_SECOND)
    }

    pub fn local_time(self, instant: i64) -> Result<i64> {
        Ok(instant + self.offset_at(instant)?)
    }

    /// A local time that a change of the clocks repeats or skips is read with the offset before it.
    pub fn instant(self, local: i64) -> Result<i64> {
        let before = self.offset_at(local.saturating_sub(MICROS_PER_DAY))?;
        let after = self.offset_at(local.saturating_add(MICROS_PER_DAY))?;
        let changed = before != after
            && self.offset_at(local - before)? != before
            && self.offset_at(local - after)? == after;
        Ok(local - if changed { after } else { before })
    }
}

/// What the session's clock showed when the query began.
pub(super) fn local_start_time(session: &Session) -> Result<i64> {
    Zone::named(Zone::name_in(session))?.local_time(session.start_time)
}
