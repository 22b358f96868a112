//! Functions that move dates and times, or measure between them, in a named unit.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use super::parameters::{CLOCK, LOCAL_CALENDAR};
use crate::semantics::arguments::{Arguments, Numbers};
use crate::semantics::casts::cast;
use crate::semantics::coercion::common_type_of;
use crate::semantics::expression::{as_literal, exactly, invalid_argument};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Bigint, Calendar, Varchar};
use crate::semantics::signature::returns::DATE;
use crate::semantics::time::clocks::{local_time, on_calendar};
use crate::semantics::time::zones::{self, Zones};
use crate::semantics::time::{
    Day, Interpreted, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND,
    MILLIS_PER_DAY, add_months_to_timestamp, floor_micros, timestamp_at, timestamp_from_micros,
    with_milliseconds,
};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(&["date"], &[Calendar], date),
    Function::scalar(&["date"], &[Varchar], date),
    Function::kernel(
        &["last_day_of_month"],
        &[LOCAL_CALENDAR],
        DATE,
        Kernel::new("$last_day_of_month", last_day_of_month),
    ),
    Function::scalar(&["date_trunc"], &[Varchar, Calendar], truncate)
        .returning("date or timestamp"),
    Function::scalar(&["date_trunc"], &[Varchar, CLOCK], truncate).returning("time or timestamp"),
    Function::scalar(&["date_add"], &[Varchar, Bigint, Calendar], add)
        .returning("date or timestamp"),
    Function::scalar(&["date_add"], &[Varchar, Bigint, CLOCK], add).returning("time or timestamp"),
    Function::scalar(&["date_diff"], &[Varchar, Calendar, Calendar], difference),
    Function::scalar(&["date_diff"], &[Varchar, CLOCK, CLOCK], difference),
];

const TRUNCATE: Kernel = Kernel::new("$date_trunc", run_truncate);
const ADD: Kernel = Kernel::new("$date_add", run_add);
const DIFFERENCE: Kernel = Kernel::new("$date_diff", run_difference);
pub(super) const KERNELS: &[Kernel] = &[TRUNCATE, ADD, DIFFERENCE];

#[derive(Clone, Copy)]
enum Unit {
    /// Time that passes, whatever the clocks do.
    Micros(i64),
    Days(i64),
    Months(i64),
}

const UNITS: [(&str, Unit); 9] = [
    ("day", Unit::Days(1)),
    ("week", Unit::Days(7)),
    ("month", Unit::Months(1)),
    ("quarter", Unit::Months(3)),
    ("year", Unit::Months(12)),
    ("hour", Unit::Micros(MICROS_PER_HOUR)),
    ("minute", Unit::Micros(MICROS_PER_MINUTE)),
    ("second", Unit::Micros(MICROS_PER_SECOND)),
    ("millisecond", Unit::Micros(1000)),
];

fn find_unit(name: &str, units: &[(&str, Unit)], kind: &str) -> Result<Unit> {
    let unit = units
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    unit.map(|(_, unit)| *unit)
        .ok_or_else(|| invalid_argument(format!("'{name}' is not a valid {kind} field")))
}

fn date_unit(name: &str) -> Result<Unit> {
    find_unit(name, &UNITS[..5], "DATE")
}

fn time_unit(name: &str) -> Result<Unit> {
    find_unit(name, &UNITS[5..], "Time")
}

/// An argument of dates, times or timestamps, all read as microseconds.
struct Points<'a> {
    values: Numbers<i64>,
    data_type: &'a DataType,
}

impl<'a> Points<'a> {
    fn new(args: &'a Arguments, index: usize) -> Result<Self> {
        Ok(Self {
            values: args.integers(index)?,
            data_type: args.array(index)?.data_type(),
        })
    }

    fn at(&self, row: usize) -> Result<i64> {
        match self.data_type {
            DataType::Date32 => timestamp_at(self.values.at(row), 0),
            _ => Ok(self.values.at(row)),
        }
    }

    /// From microseconds back to this type's own values.
    fn value(&self, micros: i64) -> i128 {
        i128::from(match self.data_type {
            DataType::Date32 => micros.div_euclid(MICROS_PER_DAY),
            DataType::Time64(_) => micros.rem_euclid(MICROS_PER_DAY),
            _ => micros,
        })
    }

    fn is_time(&self) -> bool {
        matches!(self.data_type, DataType::Time64(_))
    }

    /// The first argument, as units that this type has.
    fn units<'u>(&self, args: &'u Arguments) -> Result<Interpreted<'u, Unit>> {
        let names = args.texts(0)?;
        Ok(match self.data_type {
            DataType::Date32 => Interpreted::new(names, date_unit),
            DataType::Time64(_) => Interpreted::new(names, time_unit),
            _ => Interpreted::new(names, |name| find_unit(name, &UNITS, "Timestamp")),
        })
    }
}

/// The argument of zones, which only the calendar's units need.
fn calendar_zone(unit: &Typed, point: &Typed, session: &Session) -> Result<Option<Typed>> {
    match as_literal(unit) {
        Some(ScalarValue::Utf8View(Some(name))) if time_unit(name).is_ok() => Ok(None),
        _ => zones::zone_argument(point, session),
    }
}

fn date(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [value] = exactly(args)?;
    cast(value, &SqlType::Date, false, session)
}

fn last_day_of_month(args: &Arguments) -> Result<ArrayRef> {
    let points = Points::new(args, 0)?;
    args.map_numbers(|row| {
        let day = Day::of_timestamp(points.at(row)?);
        Ok((day.days() - day.day() + day.days_in_month()) as i32)
    })
}

fn truncate(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [unit, point] = exactly(args)?;
    let (zone, row_zones) = (
        zones::zone_argument(&point, session)?,
        zones::row_zones(&point),
    );
    let ty = point.ty.clone();
    let args = [unit, point].into_iter().chain(zone).collect();
    Ok(zones::noting(TRUNCATE.call(args, ty), row_zones))
}

fn run_truncate(args: &Arguments) -> Result<ArrayRef> {
    let points = Points::new(args, 1)?;
    let (mut units, mut zones) = (points.units(args)?, Zones::new(args, 2)?);
    args.map_exact(|row| {
        let (micros, zone) = (points.at(row)?, zones.at(row)?);
        let start = match *units.at(row)? {
            Unit::Micros(unit) => micros.saturating_sub(local_time(zone, micros).rem_euclid(unit)),
            Unit::Days(1) => on_calendar(zone, micros, |local| {
                Ok(floor_micros(local, MICROS_PER_DAY))
            })?,
            Unit::Days(_) => on_calendar(zone, micros, |local| {
                let day = Day::of_timestamp(local);
                timestamp_at(day.days() - day.day_of_week() + 1, 0)
            })?,
            Unit::Months(months) => on_calendar(zone, micros, |local| {
                let day = Day::of_timestamp(local);
                let day = day.add_months(-((day.month() - 1) % months));
                timestamp_at(day.days() - day.day() + 1, 0)
            })?,
        };
        Ok(points.value(start))
    })
}

/// Milliseconds are added exactly, and the sum is rounded to the argument's precision.
fn add(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [unit, count, point] = exactly(args)?;
    let (zone, row_zones) = (
        calendar_zone(&unit, &point, session)?,
        zones::row_zones(&point),
    );
    let ty = point.ty.clone();
    let args = [unit, count, point].into_iter().chain(zone).collect();
    let sum = cast(ADD.call(args, with_milliseconds(&ty)), &ty, false, session)?;
    Ok(zones::noting(sum, row_zones))
}

fn run_add(args: &Arguments) -> Result<ArrayRef> {
    let (counts, points) = (args.integers(1)?, Points::new(args, 2)?);
    let (mut units, mut zones) = (points.units(args)?, Zones::new(args, 3)?);
    args.map_exact(|row| {
        let (micros, count, zone) = (points.at(row)?, counts.at(row), zones.at(row)?);
        let plus = |start: i64, unit: i64| {
            timestamp_from_micros(i128::from(start) + i128::from(count) * i128::from(unit))
        };
        let sum = match *units.at(row)? {
            Unit::Micros(unit) if points.is_time() => {
                Ok(micros + count % (MICROS_PER_DAY / unit) * unit)
            }
            Unit::Micros(unit) => plus(micros, unit),
            Unit::Days(days) => {
                on_calendar(zone, micros, |local| plus(local, days * MICROS_PER_DAY))
            }
            Unit::Months(months) => on_calendar(zone, micros, |local| {
                // This many months already leave the range of timestamps.
                let count = count.clamp(i32::MIN.into(), i32::MAX.into());
                add_months_to_timestamp(local, count * months)
            }),
        };
        Ok(points.value(sum.map_err(|error| invalid_argument(error.message))?))
    })
}

/// Both are read on the calendar of the first one's zone.
fn difference(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [unit, start, end] = exactly(args)?;
    let ty = common_type_of([&start, &end].into_iter(), "Both arguments of date_diff")
        .map_err(|error| Error::new(ErrorCode::FunctionNotFound, error.message))?
        .without_zones();
    let (start, end) = (
        cast(start, &ty, false, session)?,
        cast(end, &ty, false, session)?,
    );
    let zone = calendar_zone(&unit, &start, session)?;
    let args = [unit, start, end].into_iter().chain(zone).collect();
    Ok(DIFFERENCE.call(args, SqlType::Bigint))
}

/// Counts whole units, towards zero. Trino cuts timestamps to milliseconds first.
fn run_difference(args: &Arguments) -> Result<ArrayRef> {
    let (starts, ends) = (Points::new(args, 1)?, Points::new(args, 2)?);
    let (mut units, mut zones) = (starts.units(args)?, Zones::new(args, 3)?);
    args.map_numbers(|row| {
        let (start, end, zone) = (starts.at(row)?, ends.at(row)?, zones.at(row)?);
        let local = |micros| local_time(zone, micros).div_euclid(1000);
        Ok(match *units.at(row)? {
            Unit::Micros(unit) if starts.is_time() => (end - start) / unit,
            Unit::Micros(unit) => (end.div_euclid(1000) - start.div_euclid(1000)) / (unit / 1000),
            Unit::Days(days) => (local(end) - local(start)) / (days * MILLIS_PER_DAY),
            Unit::Months(months) => {
                let (start, end) = (local(start), local(end));
                (end - start).signum() * whole_months(start.min(end), start.max(end)) / months
            }
        })
    })
}

/// Both are milliseconds, in order. The end of a short month counts as any later day of the month.
fn whole_months(start: i64, end: i64) -> i64 {
    let (first, last) = (
        Day::new(start.div_euclid(MILLIS_PER_DAY)),
        Day::new(end.div_euclid(MILLIS_PER_DAY)),
    );
    let months = (last.year() - first.year()) * 12 + last.month() - first.month();
    let reached =
        first.add_months(months).days() * MILLIS_PER_DAY + start.rem_euclid(MILLIS_PER_DAY);
    months - i64::from(reached > end)
}
