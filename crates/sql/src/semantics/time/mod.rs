//! The calendar, time zones and formats, over days and microseconds since 1970.

pub(super) mod clocks;
pub(super) mod formats;
pub(super) mod parse;
pub(super) mod zones;

use chrono::{Datelike, Months, NaiveDate};
use tributary_spi::{Result, SqlType};

use super::arguments::Texts;
use super::expression::out_of_range;
use super::number::power_of_ten;

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(super) const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub(super) const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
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

    #[inline]
    pub fn of_timestamp(micros: i64) -> Self {
        Self::new(micros.div_euclid(MICROS_PER_DAY))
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
    let day = Day::of_timestamp(micros).add_months(months);
    timestamp_at(day.days(), micros.rem_euclid(MICROS_PER_DAY))
}

/// Keeps that many fraction digits. A half goes to the later time.
pub(super) fn round_micros(micros: i64, digits: u8) -> i64 {
    let unit = power_of_ten(6_u8.saturating_sub(digits)) as i64;
    let raised = micros.saturating_add(unit / 2);
    raised.saturating_sub(raised.rem_euclid(unit))
}

/// The type with at least three fraction digits.
pub(super) fn with_milliseconds(ty: &SqlType) -> SqlType {
    match *ty {
        SqlType::Time(..3) => SqlType::Time(3),
        SqlType::Timestamp(..3) => SqlType::Timestamp(3),
        SqlType::TimeWithZone(..3, zone) => SqlType::TimeWithZone(3, zone),
        SqlType::TimestampWithZone(..3, zone) => SqlType::TimestampWithZone(3, zone),
        _ => ty.clone(),
    }
}

/// Keeps whole units, towards the earlier time.
#[inline]
pub(super) fn floor_micros(micros: i64, unit: i64) -> i64 {
    micros.saturating_sub(micros.rem_euclid(unit))
}

/// An argument whose text must be interpreted, such as a zone or a format. That is done again only
/// when a row's text differs from the last, so once for a constant.
pub(super) struct Interpreted<'a, T> {
    texts: Texts<'a>,
    interpret: fn(&str) -> Result<T>,
    last: Option<(&'a str, T)>,
}

impl<'a, T> Interpreted<'a, T> {
    pub fn new(texts: Texts<'a>, interpret: fn(&str) -> Result<T>) -> Self {
        Self {
            texts,
            interpret,
            last: None,
        }
    }

    #[inline]
    pub fn at(&mut self, row: usize) -> Result<&T> {
        let text = self.texts.at(row);
        self.last.take_if(|(last, _)| *last != text);
        let (_, meaning) = match &mut self.last {
            Some(last) => last,
            empty => empty.insert((text, (self.interpret)(text)?)),
        };
        Ok(meaning)
    }
}
