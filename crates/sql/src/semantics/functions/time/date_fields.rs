//! The fields of dates, times and intervals, which `EXTRACT` also reads.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use tributary_spi::Result;

use super::parameters::{LOCAL_CALENDAR, LOCAL_CLOCK};
use crate::semantics::arguments::Arguments;
use crate::semantics::kernel::{Kernel, Run};
use crate::semantics::signature::Parameter::{DayToSecond, YearToMonth};
use crate::semantics::signature::returns::BIGINT;
use crate::semantics::signature::{Function, Parameter};
use crate::semantics::time::{Day, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};

const fn field(
    names: &'static [&'static str],
    parameter: &'static [Parameter],
    kernel: &'static str,
    run: Run,
) -> Function {
    Function::kernel(names, parameter, BIGINT, Kernel::new(kernel, run))
}

pub(super) const FUNCTIONS: &[Function] = &[
    field(&["year"], &[LOCAL_CALENDAR], "$year", |args| {
        of_day(args, Day::year)
    }),
    field(&["quarter"], &[LOCAL_CALENDAR], "$quarter", |args| {
        of_day(args, |day| (day.month() + 2) / 3)
    }),
    field(&["month"], &[LOCAL_CALENDAR], "$month", |args| {
        of_day(args, Day::month)
    }),
    field(
        &["week", "week_of_year"],
        &[LOCAL_CALENDAR],
        "$week",
        |args| of_day(args, Day::week),
    ),
    field(
        &["day", "day_of_month"],
        &[LOCAL_CALENDAR],
        "$day",
        |args| of_day(args, Day::day),
    ),
    field(
        &["day_of_week", "dow"],
        &[LOCAL_CALENDAR],
        "$day_of_week",
        |args| of_day(args, Day::day_of_week),
    ),
    field(
        &["day_of_year", "doy"],
        &[LOCAL_CALENDAR],
        "$day_of_year",
        |args| of_day(args, Day::day_of_year),
    ),
    field(
        &["year_of_week", "yow"],
        &[LOCAL_CALENDAR],
        "$year_of_week",
        |args| of_day(args, Day::year_of_week),
    ),
    field(&["hour"], &[LOCAL_CLOCK], "$hour", |args| {
        of_clock(args, MICROS_PER_HOUR, 24)
    }),
    field(&["minute"], &[LOCAL_CLOCK], "$minute", |args| {
        of_clock(args, MICROS_PER_MINUTE, 60)
    }),
    field(&["second"], &[LOCAL_CLOCK], "$second", |args| {
        of_clock(args, MICROS_PER_SECOND, 60)
    }),
    field(&["millisecond"], &[LOCAL_CLOCK], "$millisecond", |args| {
        of_clock(args, 1000, 1000)
    }),
    field(&["year"], &[YearToMonth], "$interval_year", |args| {
        of_interval(args, 12, i64::MAX)
    }),
    field(&["month"], &[YearToMonth], "$interval_month", |args| {
        of_interval(args, 1, 12)
    }),
    field(
        &["day", "day_of_month"],
        &[DayToSecond],
        "$interval_day",
        |args| of_interval(args, 86_400_000, i64::MAX),
    ),
    field(&["hour"], &[DayToSecond], "$interval_hour", |args| {
        of_interval(args, 3_600_000, 24)
    }),
    field(&["minute"], &[DayToSecond], "$interval_minute", |args| {
        of_interval(args, 60_000, 60)
    }),
    field(&["second"], &[DayToSecond], "$interval_second", |args| {
        of_interval(args, 1000, 60)
    }),
    field(
        &["millisecond"],
        &[DayToSecond],
        "$interval_millisecond",
        |args| of_interval(args, 1, 1000),
    ),
];

fn of_day(args: &Arguments, field: impl Fn(Day) -> i64) -> Result<ArrayRef> {
    let values = match args.array(0)?.data_type() {
        DataType::Date32 => args
            .numbers::<i32>(0)?
            .values
            .iter()
            .map(|&days| field(Day::new(days.into())))
            .collect(),
        _ => args
            .numbers::<i64>(0)?
            .values
            .iter()
            .map(|&micros| field(Day::of_timestamp(micros)))
            .collect(),
    };
    args.finish(values, args.nulls())
}

fn of_clock(args: &Arguments, unit: i64, count: i64) -> Result<ArrayRef> {
    let micros = args.integers(0)?;
    args.map_numbers(|row| Ok(micros.at(row).div_euclid(unit).rem_euclid(count)))
}

/// Each field of a negative interval is negative.
fn of_interval(args: &Arguments, unit: i64, count: i64) -> Result<ArrayRef> {
    let sizes = args.integers(0)?;
    args.map_numbers(|row| Ok(sizes.at(row) / unit % count))
}
