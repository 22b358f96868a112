//! Arithmetic on dates, times and intervals.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use tributary_spi::{Result, Session, SqlType};

use super::{MULTIPLY, Operation, negate};
use crate::semantics::arguments::Arguments;
use crate::semantics::casts::cast;
use crate::semantics::coercion::common_type;
use crate::semantics::expression::{invalid_argument, null_of, out_of_range};
use crate::semantics::kernel::Kernel;
use crate::semantics::number::{exact_range, is_number};
use crate::semantics::time::zones::{self, Zones};
use crate::semantics::time::{
    Day, MICROS_PER_DAY, MILLIS_PER_DAY, add_months_to_timestamp, clocks, date_from_days,
    round_micros, timestamp_from_micros, with_milliseconds,
};
use crate::typed::Typed;

pub(super) const ADD_INTERVAL: Kernel = Kernel::new("$add_interval", add_interval);
pub(super) const DIFFERENCE: Kernel = Kernel::new("$time_difference", difference);
pub(super) const MULTIPLY_INTERVAL: Kernel =
    Kernel::new("$multiply_interval", |args| scale_interval(args, false));
pub(super) const DIVIDE_INTERVAL: Kernel =
    Kernel::new("$divide_interval", |args| scale_interval(args, true));

pub(super) fn is_interval(ty: &SqlType) -> bool {
    matches!(
        ty,
        SqlType::IntervalYearToMonth | SqlType::IntervalDayToSecond
    )
}

fn is_point(ty: &SqlType) -> bool {
    matches!(
        ty,
        SqlType::Date
            | SqlType::Time(_)
            | SqlType::TimeWithZone(..)
            | SqlType::Timestamp(_)
            | SqlType::TimestampWithZone(..)
    )
}

/// `None` if the operation does not exist for these types.
pub(super) fn plan(
    operation: Operation,
    left: Typed,
    right: Typed,
    session: &Session,
) -> Result<Option<Typed>> {
    use Operation::*;
    let as_type = |value, ty: &SqlType| cast(value, ty, false, session);
    let is_factor = |ty: &SqlType| is_number(ty) || *ty == SqlType::Unknown;
    Ok(Some(match (operation, common_type(&left.ty, &right.ty)) {
        (Add | Subtract, Some(ty)) if is_interval(&ty) => operation
            .kernel()
            .call(vec![as_type(left, &ty)?, as_type(right, &ty)?], ty),
        // The NULL counts as an interval.
        (Add | Subtract, Some(ty)) if is_point(&ty) && right.ty == SqlType::Unknown => null_of(&ty),
        (Add, Some(ty)) if is_point(&ty) && left.ty == SqlType::Unknown => null_of(&ty),
        (Subtract, Some(ty)) if is_point(&ty) => DIFFERENCE.call(
            vec![as_type(left, &ty)?, as_type(right, &ty)?],
            SqlType::IntervalDayToSecond,
        ),
        (Add, _) if is_interval(&left.ty) && is_point(&right.ty) => {
            return plan(operation, right, left, session);
        }
        (Multiply, _) if is_factor(&left.ty) && is_interval(&right.ty) => {
            return plan(operation, right, left, session);
        }
        (Add | Subtract, _) if is_point(&left.ty) && is_interval(&right.ty) => {
            let size = if operation == Add {
                right
            } else {
                negate(right)?
            };
            return plan_addition(left, size, session);
        }
        (Multiply | Divide, _) if is_interval(&left.ty) && is_factor(&right.ty) => {
            let ty = left.ty.clone();
            let (kernel, factor_type) = match (operation, &ty) {
                (Divide, _) => (DIVIDE_INTERVAL, SqlType::Double),
                (_, SqlType::IntervalDayToSecond) if right.ty.is_integer() => {
                    (MULTIPLY, SqlType::Bigint)
                }
                _ => (MULTIPLY_INTERVAL, SqlType::Double),
            };
            kernel.call(vec![left, as_type(right, &factor_type)?], ty)
        }
        _ => return Ok(None),
    }))
}

/// Months are counted on the zone's calendar. A day is always 24 hours.
fn plan_addition(point: Typed, size: Typed, session: &Session) -> Result<Option<Typed>> {
    let in_months = size.ty == SqlType::IntervalYearToMonth;
    if in_months && matches!(point.ty, SqlType::Time(_) | SqlType::TimeWithZone(..)) {
        return Ok(None);
    }
    let (ty, zone) = if in_months {
        (point.ty.clone(), zones::zone_argument(&point, session)?)
    } else {
        (with_milliseconds(&point.ty), None)
    };
    let row_zones = zones::row_zones(&point);
    let args = [point, size].into_iter().chain(zone).collect();
    Ok(Some(zones::noting(ADD_INTERVAL.call(args, ty), row_zones)))
}

fn add_interval(args: &Arguments) -> Result<ArrayRef> {
    let (points, sizes) = (args.integers(0)?, args.integers(1)?);
    let in_months = matches!(args.array(1)?.data_type(), DataType::Interval(_));
    match (args.result_type(), in_months) {
        (DataType::Date32, true) => args.map_numbers(|row| {
            date_from_days(Day::new(points.at(row)).add_months(sizes.at(row)).days())
        }),
        (DataType::Date32, false) => args.map_numbers(|row| {
            if sizes.at(row) % MILLIS_PER_DAY != 0 {
                return Err(invalid_argument(
                    "Cannot add hour, minutes or seconds to a date",
                ));
            }
            date_from_days(points.at(row) + sizes.at(row) / MILLIS_PER_DAY)
        }),
        (DataType::Time64(_), _) => args.map_numbers(|row| {
            Ok((points.at(row) + sizes.at(row) % MILLIS_PER_DAY * 1000).rem_euclid(MICROS_PER_DAY))
        }),
        (_, true) => {
            let mut zones = Zones::new(args, 2)?;
            args.map_numbers(|row| {
                clocks::on_calendar(zones.at(row)?, points.at(row), |local| {
                    add_months_to_timestamp(local, sizes.at(row))
                })
            })
        }
        (_, false) => args.map_numbers(|row| {
            timestamp_from_micros(i128::from(points.at(row)) + i128::from(sizes.at(row)) * 1000)
        }),
    }
}

fn difference(args: &Arguments) -> Result<ArrayRef> {
    let (left, right) = (args.integers(0)?, args.integers(1)?);
    let in_days = *args.array(0)?.data_type() == DataType::Date32;
    args.map_numbers(|row| {
        let difference = left
            .at(row)
            .checked_sub(right.at(row))
            .ok_or_else(|| out_of_range("Interval is out of range"))?;
        Ok(if in_days {
            difference * MILLIS_PER_DAY
        } else {
            round_micros(difference, 3) / 1000
        })
    })
}

fn scale_interval(args: &Arguments, divide: bool) -> Result<ArrayRef> {
    let (sizes, factors, range) = (
        args.integers(0)?,
        args.floats(1)?,
        exact_range(args.result_type()),
    );
    args.map_exact(|row| {
        let (size, factor) = (sizes.at(row) as f64, factors.at(row));
        if factor.is_nan() || (divide && factor == 0.0) {
            let verb = if divide { "divide" } else { "multiply" };
            return Err(invalid_argument(format!(
                "Cannot {verb} by double {factor:?}"
            )));
        }
        let scaled = if divide { size / factor } else { size * factor };
        Some(scaled as i128)
            .filter(|value| !scaled.is_nan() && range.contains(value))
            .ok_or_else(|| out_of_range("Interval is out of range"))
    })
}
