//! The fields that a format can name, and how they are read from a local time and set in one.

use crate::semantics::time::{
    Day, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, floor_micros,
    timestamp_at,
};

/// From the largest to the smallest, which is the order in which they are set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Era,
    Century,
    Year,
    YearOfEra,
    WeekYear,
    Month,
    Week,
    DayOfYear,
    DayOfMonth,
    Weekday,
    /// Before or after noon.
    Half,
    Hour,
    /// From 1 to 24.
    ClockHour,
    HourOfHalf,
    /// From 1 to 12.
    ClockHourOfHalf,
    Minute,
    Second,
    Millisecond,
}

#[rustfmt::skip]
const MONTHS: &[&str] = &[
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
];

#[rustfmt::skip]
const WEEKDAYS: &[&str] = &[
    "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday",
];

impl Field {
    /// Each value that has a name, with the name in full and in short.
    pub fn names(self) -> impl Iterator<Item = (i64, &'static str, &'static str)> {
        let (first, names): (i64, &'static [&'static str]) = match self {
            Self::Era => (0, &["BC", "AD"]),
            Self::Half => (0, &["AM", "PM"]),
            Self::Month => (1, MONTHS),
            Self::Weekday => (1, WEEKDAYS),
            _ => (0, &[]),
        };
        (first..)
            .zip(names)
            .map(|(value, &name)| (value, name, name.get(..3).unwrap_or(name)))
    }

    /// For a field of the time of day: its unit, how many values it has, and the least of them.
    fn on_clock(self) -> Option<(i64, i64, i64)> {
        Some(match self {
            Self::Half => (12 * MICROS_PER_HOUR, 2, 0),
            Self::Hour => (MICROS_PER_HOUR, 24, 0),
            Self::ClockHour => (MICROS_PER_HOUR, 24, 1),
            Self::HourOfHalf => (MICROS_PER_HOUR, 12, 0),
            Self::ClockHourOfHalf => (MICROS_PER_HOUR, 12, 1),
            Self::Minute => (MICROS_PER_MINUTE, 60, 0),
            Self::Second => (MICROS_PER_SECOND, 60, 0),
            Self::Millisecond => (1000, 1000, 0),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct LocalTime {
    day: Day,
    micros_of_day: i64,
}

impl LocalTime {
    pub fn new(micros: i64) -> Self {
        Self {
            day: Day::of_timestamp(micros),
            micros_of_day: micros.rem_euclid(MICROS_PER_DAY),
        }
    }

    /// Builds a time as Joda-Time does, so that fields which disagree settle as they do in Trino.
    /// `None` if a value is out of its field's range.
    pub fn from_fields(fields: &mut [(Field, i64)]) -> Option<i64> {
        const YEAR_2000: i64 = 10_957 * MICROS_PER_DAY;
        fields.sort_by_key(|(field, _)| *field);
        // A date without a year is in a leap year; a time without a date is on the first of 1970.
        let default_year = fields
            .first()
            .filter(|(field, _)| (Field::Month..=Field::Weekday).contains(field))
            .map(|_| (Field::Year, 2000));
        let mut time = Self::new(default_year.map_or(0, |_| YEAR_2000));
        for &(field, value) in fields.iter() {
            time = time.with(field, value)?.start_of(field)?;
        }
        // A smaller field may have moved a larger one, so all are set again.
        for &(field, value) in default_year.iter().chain(fields.iter()) {
            time = time.with(field, value)?;
        }
        if let Some(&(last, _)) = fields.last() {
            time = time.start_of(last)?;
        }
        timestamp_at(time.day.days(), time.micros_of_day).ok()
    }

    pub fn get(self, field: Field) -> i64 {
        if let Some((unit, count, least)) = field.on_clock() {
            return (self.micros_of_day / unit - least).rem_euclid(count) + least;
        }
        let (day, year) = (self.day, self.day.year());
        match field {
            Field::Era => i64::from(year > 0),
            Field::Century => year.abs() / 100,
            Field::YearOfEra if year <= 0 => 1 - year,
            Field::WeekYear => day.year_of_week(),
            Field::Month => day.month(),
            Field::Week => day.week(),
            Field::DayOfYear => day.day_of_year(),
            Field::DayOfMonth => day.day(),
            Field::Weekday => day.day_of_week(),
            _ => year,
        }
    }

    fn with(self, field: Field, value: i64) -> Option<Self> {
        let (day, change) = (self.day, value - self.get(field));
        if change == 0 {
            return Some(self);
        }
        if let Some((unit, count, least)) = field.on_clock() {
            let change = value % count - self.get(field) % count;
            return (least..least + count).contains(&value).then_some(Self {
                micros_of_day: self.micros_of_day + change * unit,
                ..self
            });
        }
        let moved = |days: i64| Day::new(day.days() + days);
        let day = match field {
            Field::Year => Some(day.add_months(change * 12)),
            Field::YearOfEra => (value > 0).then(|| day.add_months(change * 12)),
            Field::Month => (1..=12).contains(&value).then(|| day.add_months(change)),
            Field::WeekYear => {
                // The last week of a year holds its 28 December.
                let end = Day::from_civil(value.try_into().ok()?, 12, 28)?;
                let weeks = (day.week() - end.week()).min(0);
                Some(Day::new(
                    end.days() + weeks * 7 + day.day_of_week() - end.day_of_week(),
                ))
            }
            Field::Week => Some(moved(change * 7)).filter(|moved| {
                (moved.year_of_week(), moved.week()) == (day.year_of_week(), value)
            }),
            _ => Some(moved(change)).filter(|&day| Self { day, ..self }.get(field) == value),
        }?;
        Some(Self { day, ..self })
    }

    /// Resets every field that is smaller than this one.
    fn start_of(self, field: Field) -> Option<Self> {
        if let Some((unit, ..)) = field.on_clock() {
            return Some(Self {
                micros_of_day: floor_micros(self.micros_of_day, unit),
                ..self
            });
        }
        let start = match field {
            Field::Year | Field::YearOfEra => self.with(Field::DayOfYear, 1)?,
            Field::WeekYear => self.with(Field::Week, 1)?.with(Field::Weekday, 1)?,
            Field::Month => self.with(Field::DayOfMonth, 1)?,
            Field::Week => self.with(Field::Weekday, 1)?,
            _ => self,
        };
        Some(Self {
            micros_of_day: 0,
            ..start
        })
    }
}
