//! Decimal arithmetic. Operands keep their own types; the kernels line up their scales.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, i256};
use tributary_spi::{Error, Result, Session, SqlType};

use super::{Operation, division_by_zero, quick_pass};
use crate::semantics::arguments::Arguments;
use crate::semantics::casts::cast;
use crate::semantics::expression::{as_literal, invalid_argument, out_of_range};
use crate::semantics::number::{
    divide_half_up, exact_range, power_of_ten, precision_and_scale, scale_of,
};
use crate::typed::Typed;

const MAX_PRECISION: u8 = SqlType::MAX_DECIMAL_PRECISION;

pub(super) fn plan(
    operation: Operation,
    left: Typed,
    right: Typed,
    session: &Session,
) -> Result<Typed> {
    let (p1, s1) = precision_and_scale(&left.ty).unwrap_or((1, 0));
    let (p2, s2) = precision_and_scale(&right.ty).unwrap_or((1, 0));
    let wider_scale = s1.max(s2);
    let (precision, scale) = match operation {
        Operation::Add | Operation::Subtract => {
            ((p1 - s1).max(p2 - s2) + wider_scale + 1, wider_scale)
        }
        Operation::Multiply => (p1 + p2, s1 + s2),
        Operation::Divide => (p1 + s2 + s2.saturating_sub(s1), wider_scale),
        Operation::Modulus => ((p1 - s1).min(p2 - s2) + wider_scale, wider_scale),
    };
    if scale > MAX_PRECISION {
        return Err(invalid_argument(format!(
            "DECIMAL scale must be in range [0, precision (38)]: {scale}"
        )));
    }
    let operand = |value: Typed, own_precision: u8, own_scale: u8| {
        // A literal term is brought to the result's scale once, here.
        let is_term =
            matches!(operation, Operation::Add | Operation::Subtract) && precision <= MAX_PRECISION;
        let shift = if is_term && as_literal(&value).is_some() {
            scale - own_scale
        } else {
            0
        };
        cast(
            value,
            &SqlType::decimal(own_precision + shift, own_scale + shift),
            false,
            session,
        )
    };
    let operands = vec![operand(left, p1, s1)?, operand(right, p2, s2)?];
    Ok(operation.kernel().call(
        operands,
        SqlType::decimal(precision.min(MAX_PRECISION), scale),
    ))
}

#[inline]
fn is_long(digits: i128) -> bool {
    i128::from(digits as i64) != digits
}

/// One multiplication of the processor, for factors that fit 64 bits. It has 38 digits at most.
#[inline]
fn short_product(left: i128, right: i128) -> i128 {
    i128::from(left as i64) * i128::from(right as i64)
}

pub(super) fn run(operation: Operation, args: &Arguments) -> Result<ArrayRef> {
    let (s1, s2) = (
        scale_of(args.array(0)?.data_type()),
        scale_of(args.array(1)?.data_type()),
    );
    let &DataType::Decimal128(precision, scale) = args.result_type() else {
        return Err(Error::internal("Decimal arithmetic must give a decimal"));
    };
    let scale = scale.unsigned_abs();
    // By how many digits each operand is shifted before the operation.
    let shifts = match operation {
        Operation::Multiply => (0, 0),
        Operation::Divide => ((scale + s2).saturating_sub(s1), 0),
        _ => (scale.saturating_sub(s1), scale.saturating_sub(s2)),
    };
    // A precision that was not capped has room for every result.
    let has_room = precision < MAX_PRECISION;
    let (f1, f2) = (power_of_ten(shifts.0), power_of_ten(shifts.1));
    let quick = match operation {
        Operation::Add if has_room && shifts == (0, 0) => {
            quick_pass(args, |a: i128, b| (a.wrapping_add(b), false))?
        }
        Operation::Subtract if has_room && shifts == (0, 0) => {
            quick_pass(args, |a: i128, b| (a.wrapping_sub(b), false))?
        }
        Operation::Multiply if has_room => {
            quick_pass(args, |a: i128, b| (a.wrapping_mul(b), false))?
        }
        Operation::Multiply => {
            quick_pass(args, |a, b| (short_product(a, b), is_long(a) | is_long(b)))?
        }
        _ if is_long(f1) || is_long(f2) => None,
        Operation::Add | Operation::Subtract => {
            let f2 = if operation == Operation::Add { f2 } else { -f2 };
            quick_pass(args, |a, b| {
                (
                    short_product(a, f1) + short_product(b, f2),
                    is_long(a) | is_long(b),
                )
            })?
        }
        Operation::Divide | Operation::Modulus => None,
    };
    quick.map_or_else(|| checked(operation, args, shifts), Ok)
}

fn checked(operation: Operation, args: &Arguments, shifts: (u8, u8)) -> Result<ArrayRef> {
    let (left, right, range) = (
        args.numbers::<i128>(0)?,
        args.numbers::<i128>(1)?,
        exact_range(args.result_type()),
    );
    let factor = |shift: u8| i256::from_i128(10).wrapping_pow(shift.into());
    let (f1, f2) = (factor(shifts.0), factor(shifts.1));
    let short_factor = f1.to_i128().filter(|factor| !is_long(*factor));
    args.map_numbers(|row| {
        let (a, b) = (left.at(row), right.at(row));
        let value = match (operation, short_factor) {
            (Operation::Divide | Operation::Modulus, _) if b == 0 => return Err(division_by_zero()),
            (Operation::Divide, Some(factor)) if !is_long(a) => {
                Some(divide_half_up(short_product(a, factor), b))
            }
            _ => i256::from_i128(a)
                .checked_mul(f1)
                .zip(i256::from_i128(b).checked_mul(f2))
                .and_then(|(a, b)| wide(operation, a, b))
                .and_then(i256::to_i128),
        };
        value
            .filter(|value| range.contains(value))
            .ok_or_else(|| out_of_range("Decimal overflow"))
    })
}

fn wide(operation: Operation, a: i256, b: i256) -> Option<i256> {
    match operation {
        Operation::Add => a.checked_add(b),
        Operation::Subtract => a.checked_sub(b),
        Operation::Multiply => a.checked_mul(b),
        Operation::Modulus => a.checked_rem(b),
        Operation::Divide => {
            let half = b.wrapping_abs() >> 1_u8;
            if a.is_negative() {
                a.checked_sub(half)
            } else {
                a.checked_add(half)
            }?
            .checked_div(b)
        }
    }
}
