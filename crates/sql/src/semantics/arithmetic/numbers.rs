//! Arithmetic on floats, and on whatever is held as an integer.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use tributary_spi::{Result, SqlType};

use super::{Operation, division_by_zero, quick_pass};
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::out_of_range;
use crate::semantics::number::{canonical, exact_range};

macro_rules! quick_integers {
    ($operation:expr, $args:expr, $native:ty) => {
        match $operation {
            // These tests of the signs vectorise, and `overflowing_add` does not.
            Operation::Add => quick_pass($args, |a: $native, b| {
                let sum = a.wrapping_add(b);
                (sum, (a ^ sum) & (b ^ sum) < 0)
            }),
            Operation::Subtract => quick_pass($args, |a: $native, b| {
                let difference = a.wrapping_sub(b);
                (difference, (a ^ b) & (a ^ difference) < 0)
            }),
            Operation::Multiply => quick_pass($args, <$native>::overflowing_mul),
            Operation::Divide => quick_pass($args, |a: $native, b| {
                a.checked_div(b).map_or((0, true), |value| (value, false))
            }),
            Operation::Modulus => quick_pass($args, |a: $native, b| {
                a.checked_rem(b).map_or((0, true), |value| (value, false))
            }),
        }
    };
}

pub(super) fn run(operation: Operation, args: &Arguments) -> Result<ArrayRef> {
    let result_type = args.result_type();
    let quick = match (result_type, result_type.primitive_width()) {
        (DataType::Float64, _) => match operation {
            Operation::Add => quick_pass(args, |a: f64, b| (canonical(a + b), false))?,
            Operation::Subtract => quick_pass(args, |a: f64, b| (canonical(a - b), false))?,
            Operation::Multiply => quick_pass(args, |a: f64, b| (canonical(a * b), false))?,
            Operation::Divide => quick_pass(args, |a: f64, b| (canonical(a / b), false))?,
            Operation::Modulus => None,
        },
        (DataType::Float32, _) => None,
        (_, Some(4)) => quick_integers!(operation, args, i32)?,
        (_, Some(8)) => quick_integers!(operation, args, i64)?,
        _ => None,
    };
    match quick {
        Some(result) => Ok(result),
        None if result_type.is_floating() => floats(operation, args),
        None => checked_integers(operation, args),
    }
}

/// A double is wide enough that rounding its result to a real gives the real's own result.
fn floats(operation: Operation, args: &Arguments) -> Result<ArrayRef> {
    let (left, right) = (args.floats(0)?, args.floats(1)?);
    args.map_floats(|row| {
        let (a, b) = (left.at(row), right.at(row));
        Ok(match operation {
            Operation::Add => a + b,
            Operation::Subtract => a - b,
            Operation::Multiply => a * b,
            Operation::Divide => a / b,
            Operation::Modulus => a % b,
        })
    })
}

fn checked_integers(operation: Operation, args: &Arguments) -> Result<ArrayRef> {
    let (left, right, range) = (
        args.exact(0)?,
        args.exact(1)?,
        exact_range(args.result_type()),
    );
    args.map_exact(|row| {
        let (a, b) = (left.at(row), right.at(row));
        let (value, name, symbol) = match operation {
            Operation::Add => (a + b, "addition", '+'),
            Operation::Subtract => (a - b, "subtraction", '-'),
            Operation::Multiply => (a * b, "multiplication", '*'),
            Operation::Divide => (
                a.checked_div(b).ok_or_else(division_by_zero)?,
                "division",
                '/',
            ),
            Operation::Modulus => return a.checked_rem(b).ok_or_else(division_by_zero),
        };
        if range.contains(&value) {
            return Ok(value);
        }
        Err(out_of_range(format!(
            "{} {name} overflow: {a} {symbol} {b}",
            SqlType::from_arrow(args.result_type())?
        )))
    })
}
