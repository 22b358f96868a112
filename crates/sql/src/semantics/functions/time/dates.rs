//! Functions that move dates and times, or measure between them, in a named unit.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use crate::semantics::arguments::{Arguments, Numbers};
use crate::semantics::casts::cast;
use crate::semantics::coercion::coerce_to_common;
use crate::semantics::expression::{exactly, invalid_argument, out_of_range};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Bigint, Calendar, Clock, Varchar};
use crate::semantics::signature::returns::{DATE, LAST};
use crate::semantics::time::{
    Day, MICROS_PER_DAY, MICROS_PER_SECOND, MILLIS_PER_DAY, add_months_to_timestamp, timestamp_at,
    timestamp_from_micros,
};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(&["date"], &[Calendar], date),
    Function::scalar(&["date"], &[Varchar], date),
    Function::kernel(
        &["last_day_of_month"],
        &[Calendar],
        DATE,
        Kernel::new("$last_day_of_month", last_day_of_month),
    ),
    Function::kernel(&["date_trunc"], &[Varchar, Calendar], LAST, TRUNCATE),
    Function::kernel(&["date_trunc"], &[Varchar, Clock], LAST, TRUNCATE),
    Function::scalar(&["date_add"], &[Varchar, Bigint, Calendar], add),
    Function::scalar(&["date_add"], &[Varchar, Bigint, Clock], add),
    Function::scalar(&["date_diff"], &[Varchar, Calendar, Calendar], difference),
    Function::scalar(&["date_diff"], &[Varchar, Clock, Clock], difference),
];

const TRUNCATE: Kernel = Kernel::new("$date_trunc", truncate);
const ADD: Kernel = Kernel::new("$date_add", run_add);
const DIFFERENCE: Kernel = Kernel::new("$date_diff", run_difference);
pub(super) const KERNELS: &[Kernel] = &[ADD, DIFFERENCE];

#[derive(Clone, Copy)]
enum Unit {
    Micros(i64),
    Months(i64),
}

const WEEK: i64 = 7 * MICROS_PER_DAY;

const UNITS: [(&str, Unit); 9] = [
    ("day", Unit::Micros(MICROS_PER_DAY)),
    ("week", Unit::Micros(WEEK)),
    ("month", Unit::Months(1)),
    ("quarter", Unit::Months(3)),
    ("year", Unit::Months(12)),
    ("hour", Unit::Micros(3600 * MICROS_PER_SECOND)),
    ("minute", Unit::Micros(60 * MICROS_PER_SECOND)),
    ("second", Unit::Micros(MICROS_PER_SECOND)),
    ("millisecond", Unit::Micros(1000)),
];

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

    fn unit(&self, name: &str) -> Result<Unit> {
        let (units, kind) = match self.data_type {
            DataType::Date32 => (&UNITS[..5], "DATE"),
            DataType::Time64(_) => (&UNITS[5..], "Time"),
            _ => (&UNITS[..], "Timestamp"),
        };
        let unit = units
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        unit.map(|(_, unit)| *unit)
            .ok_or_else(|| invalid_argument(format!("'{name}' is not a valid {kind} field")))
    }
}

fn day_of(micros: i64) -> Day {
    Day::new(micros.div_euclid(MICROS_PER_DAY))
}

fn date(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [value] = exactly(args)?;
    cast(value, &SqlType::Date, false, session)
}

fn last_day_of_month(args: &Arguments) -> Result<ArrayRef> {
    let points = Points::new(args, 0)?;
    args.map_numbers(|row| {
        let day = day_of(points.at(row)?);
        Ok((day.days() - day.day() + day.days_in_month()) as i32)
    })
}

fn truncate(args: &Arguments) -> Result<ArrayRef> {
    let (units, points) = (args.texts(0)?, Points::new(args, 1)?);
    args.map_exact(|row| {
        let micros = points.at(row)?;
        let start = match points.unit(units.at(row))? {
            Unit::Micros(WEEK) => {
                timestamp_at(day_of(micros).days() - day_of(micros).day_of_week() + 1, 0)?
            }
            Unit::Micros(unit) => micros.saturating_sub(micros.rem_euclid(unit)),
            Unit::Months(months) => {
                let day = day_of(micros);
                let day = day.add_months(-((day.month() - 1) % months));
                timestamp_at(day.days() - day.day() + 1, 0)?
            }
        };
        Ok(points.value(start))
    })
}

/// Milliseconds are added exactly, and the sum is rounded to the argument's precision.
fn add(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let ty = LAST(&args);
    let exact = match ty {
        SqlType::Time(..3) => SqlType::Time(3),
        SqlType::Timestamp(..3) => SqlType::Timestamp(3),
        SqlType::TimestampWithZone(..3, zone) => SqlType::TimestampWithZone(3, zone),
        _ => ty.clone(),
    };
    cast(ADD.call(args, exact), &ty, false, session)
}

fn run_add(args: &Arguments) -> Result<ArrayRef> {
    let (units, counts, points) = (args.texts(0)?, args.integers(1)?, Points::new(args, 2)?);
    args.map_exact(|row| {
        let (micros, count) = (points.at(row)?, counts.at(row));
        let sum = match points.unit(units.at(row))? {
            Unit::Micros(unit) => {
                timestamp_from_micros(i128::from(micros) + i128::from(count) * i128::from(unit))?
            }
            Unit::Months(months) => {
                let count =
                    i32::try_from(count).map_err(|_| out_of_range("Timestamp is out of range"))?;
                add_months_to_timestamp(micros, i64::from(count) * months)?
            }
        };
        Ok(points.value(sum))
    })
}

fn difference(mut args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let (points, _) = coerce_to_common(args.split_off(1), "Both arguments of date_diff", session)
        .map_err(|error| Error::new(ErrorCode::FunctionNotFound, error.message))?;
    args.extend(points);
    Ok(DIFFERENCE.call(args, SqlType::Bigint))
}

/// Counts whole units, towards zero. Trino cuts timestamps to milliseconds first.
fn run_difference(args: &Arguments) -> Result<ArrayRef> {
    let (units, starts, ends) = (args.texts(0)?, Points::new(args, 1)?, Points::new(args, 2)?);
    args.map_numbers(|row| {
        let (start, end) = match (starts.at(row)?, ends.at(row)?) {
            (start, end) if matches!(starts.data_type, DataType::Time64(_)) => {
                (0, (end - start) / 1000)
            }
            (start, end) => (start.div_euclid(1000), end.div_euclid(1000)),
        };
        Ok(match starts.unit(units.at(row))? {
            Unit::Micros(unit) => (end - start) / (unit / 1000),
            Unit::Months(months) => {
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
