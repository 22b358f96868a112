//! `sequence`, of numbers, dates and timestamps.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use tributary_spi::{Error, Result, Session, SqlType};

use super::array_of;
use crate::semantics::arguments::Arguments;
use crate::semantics::casts::cast;
use crate::semantics::coercion::common_type;
use crate::semantics::collections::check_values;
use crate::semantics::expression::{bigint_literal, exactly, invalid_argument};
use crate::semantics::kernel::Kernel;
use crate::semantics::number::power_of_ten;
use crate::semantics::signature::Parameter::{
    self, Bigint, Custom, Date, DayToSecond, YearToMonth,
};
use crate::semantics::signature::returns::FIRST;
use crate::semantics::signature::{Function, Returns};
use crate::semantics::time::{Day, MICROS_PER_DAY, MILLIS_PER_DAY, add_months_to_timestamp};
use crate::typed::Typed;

/// Trino's limit.
const MAX_ENTRIES: i128 = 10_000;

const ARRAY_OF_FIRST: Returns = |args| array_of(FIRST(args));
const TIMESTAMP: Parameter = Custom("timestamp(p)", |ty| {
    common_type(ty, &SqlType::Timestamp(0)).filter(|ty| matches!(ty, SqlType::Timestamp(_)))
});

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["sequence"], &[Bigint, Bigint, Bigint], ARRAY_OF_FIRST, SEQUENCE).optional(1),
    Function::kernel(&["sequence"], &[Date, Date, DayToSecond], ARRAY_OF_FIRST, SEQUENCE).optional(1),
    Function::kernel(&["sequence"], &[Date, Date, YearToMonth], ARRAY_OF_FIRST, SEQUENCE),
    Function::scalar(&["sequence"], &[TIMESTAMP, TIMESTAMP, DayToSecond], of_timestamps),
    Function::scalar(&["sequence"], &[TIMESTAMP, TIMESTAMP, YearToMonth], of_timestamps),
];

const SEQUENCE: Kernel = Kernel::new("$sequence", sequence);
pub(super) const KERNELS: &[Kernel] = &[SEQUENCE];

/// Adds an argument: the microseconds in the last digit of the result's type.
fn of_timestamps(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [start, stop, step] = exactly(args)?;
    let Some(SqlType::Timestamp(digits)) = common_type(&start.ty, &stop.ty) else {
        return Err(Error::internal("sequence was not given timestamps"));
    };
    let ty = SqlType::Timestamp(digits);
    let tick = power_of_ten(SqlType::MAX_TIME_PRECISION.saturating_sub(digits)) as i64;
    let (start, stop) = (
        cast(start, &ty, false, session)?,
        cast(stop, &ty, false, session)?,
    );
    Ok(SEQUENCE.call(vec![start, stop, step, bigint_literal(tick)], array_of(ty)))
}

fn sequence(args: &Arguments) -> Result<ArrayRef> {
    let (starts, stops) = (args.integers(0)?, args.integers(1)?);
    let (steps, ticks) = (
        args.optional(2, Arguments::integers)?,
        args.optional(3, Arguments::integers)?,
    );
    let layout = args.array(0)?.data_type();
    let of_dates = *layout == DataType::Date32;
    let in_months = args
        .arrays()
        .get(2)
        .is_some_and(|steps| matches!(steps.data_type(), DataType::Interval(_)));
    let mut values = Vec::<i64>::new();
    let (lengths, nulls) = args.map_rows(|row| {
        let (start, stop) = (starts.at(row), stops.at(row));
        let step: i128 = match (steps.as_ref().map(|steps| steps.at(row)), &ticks) {
            (None, _) => {
                if stop < start {
                    -1
                } else {
                    1
                }
            }
            (Some(months), _) if in_months => months.into(),
            (Some(millis), _) if of_dates => in_days(millis)?.into(),
            (Some(millis), Some(ticks)) => in_micros(millis, ticks.at(row))?,
            (Some(step), None) => step.into(),
        };
        if step == 0 {
            return Err(invalid_argument("step must not be zero"));
        }
        if stop != start && (stop > start) != (step > 0) {
            return Err(invalid_argument(
                "The step of a sequence must lead from its start towards its stop",
            ));
        }
        let distance = if in_months {
            months_apart(
                start.min(stop),
                start.max(stop),
                if of_dates { 1 } else { MICROS_PER_DAY },
            )
        } else {
            start.abs_diff(stop)
        };
        let count = i128::from(distance) / step.abs() + 1;
        if count > MAX_ENTRIES {
            return Err(invalid_argument(format!(
                "result of sequence function must not have more than {MAX_ENTRIES} entries"
            )));
        }
        check_values(values.len() + count as usize)?;
        for offset in (0..count).map(|index| index * step) {
            values.push(match (in_months, of_dates) {
                (true, true) => Day::new(start).add_months(offset as i64).days(),
                (true, false) => add_months_to_timestamp(start, offset as i64)?,
                (false, _) => (i128::from(start) + offset) as i64,
            });
        }
        Ok(Some(count as usize))
    })?;
    let elements = Arguments::new(Vec::new(), values.len(), layout.clone());
    let elements = if of_dates {
        elements.finish(values.iter().map(|&days| days as i32).collect(), None)?
    } else {
        elements.finish(values, None)?
    };
    args.finish_lists(lengths, nulls, elements)
}

fn in_days(millis: i64) -> Result<i64> {
    if millis % MILLIS_PER_DAY != 0 {
        return Err(invalid_argument(
            "sequence step must be a day interval if start and end values are dates",
        ));
    }
    Ok(millis / MILLIS_PER_DAY)
}

fn in_micros(millis: i64, tick: i64) -> Result<i128> {
    let micros = i128::from(millis) * 1000;
    if micros % i128::from(tick) != 0 {
        return Err(Error::not_supported(
            "A sequence whose step is finer than the precision of its timestamps is not supported",
        ));
    }
    Ok(micros)
}

/// The whole months between two dates or timestamps, judged to the millisecond as Trino does.
fn months_apart(earlier: i64, later: i64, units_per_day: i64) -> u64 {
    let split = |value: i64| {
        (
            value.div_euclid(units_per_day),
            value.rem_euclid(units_per_day) / 1000,
        )
    };
    let (earlier, later) = (split(earlier), split(later));
    let (from, to) = (Day::new(earlier.0), Day::new(later.0));
    let months = (to.year() - from.year()) * 12 + to.month() - from.month();
    let overshoots = (from.add_months(months).days(), earlier.1) > later;
    (months - i64::from(overshoots)).unsigned_abs()
}
