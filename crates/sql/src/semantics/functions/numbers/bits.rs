//! Integers as bits in two's complement, and as digits in any base.

use std::ops::{BitAnd, BitOr, BitXor};

use arrow::array::ArrayRef;
use tributary_spi::{Result, SqlType};

use crate::semantics::arguments::Arguments;
use crate::semantics::expression::{invalid_argument, out_of_range};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Bigint, Integer, Varchar, Whole};
use crate::semantics::signature::returns::{BIGINT, FIRST};

const LONGEST_NUMERAL: u32 = 64;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["bitwise_not"],
        &[Bigint],
        BIGINT,
        Kernel::new("$bitwise_not", not),
    ),
    Function::kernel(
        &["bitwise_and"],
        &[Bigint, Bigint],
        BIGINT,
        Kernel::new("$bitwise_and", |args| combine(args, i64::bitand)),
    ),
    Function::kernel(
        &["bitwise_or"],
        &[Bigint, Bigint],
        BIGINT,
        Kernel::new("$bitwise_or", |args| combine(args, i64::bitor)),
    ),
    Function::kernel(
        &["bitwise_xor"],
        &[Bigint, Bigint],
        BIGINT,
        Kernel::new("$bitwise_xor", |args| combine(args, i64::bitxor)),
    ),
    Function::kernel(
        &["bitwise_left_shift"],
        &[Whole, Integer],
        FIRST,
        Kernel::new("$left_shift", |args| {
            shift(args, |value, _, by| value << by)
        }),
    ),
    Function::kernel(
        &["bitwise_right_shift"],
        &[Whole, Integer],
        FIRST,
        Kernel::new("$right_shift", |args| {
            shift(args, |value, own_bits, by| (value & own_bits) >> by)
        }),
    ),
    Function::kernel(
        &["bitwise_right_shift_arithmetic"],
        &[Whole, Integer],
        FIRST,
        Kernel::new("$right_shift_arithmetic", |args| {
            shift(args, |value, _, by| value >> by)
        }),
    ),
    Function::kernel(
        &["bit_count"],
        &[Bigint, Bigint],
        BIGINT,
        Kernel::new("$bit_count", bit_count),
    ),
    Function::kernel(
        &["to_base"],
        &[Bigint, Bigint],
        |_| SqlType::Varchar(Some(LONGEST_NUMERAL)),
        Kernel::new("$to_base", to_base),
    ),
    Function::kernel(
        &["from_base"],
        &[Varchar, Bigint],
        BIGINT,
        Kernel::new("$from_base", from_base),
    ),
];

fn not(args: &Arguments) -> Result<ArrayRef> {
    let values = args.integers(0)?;
    let flipped = (0..args.rows()).map(|row| !values.at(row));
    args.finish(flipped.collect(), args.nulls())
}

fn combine(args: &Arguments, operator: impl Fn(i64, i64) -> i64) -> Result<ArrayRef> {
    let (left, right) = (args.integers(0)?, args.integers(1)?);
    let combined = (0..args.rows()).map(|row| operator(left.at(row), right.at(row)));
    args.finish(combined.collect(), args.nulls())
}

/// `apply` is given a value, a mask of the bits that its type has, and a distance of at most 64.
/// What it returns is cut to those bits.
fn shift(args: &Arguments, apply: fn(i128, i128, i64) -> i128) -> Result<ArrayRef> {
    let (values, distances) = (args.exact(0)?, args.integers(1)?);
    let own_bits = (1 << (args.result_type().primitive_width().unwrap_or(8) * 8)) - 1;
    args.map_exact(|row| {
        let distance = match distances.at(row) {
            64.. => 64,
            // Of a negative distance Java reads the last six bits.
            distance => distance & 63,
        };
        Ok(apply(values.at(row), own_bits, distance))
    })
}

fn bit_count(args: &Arguments) -> Result<ArrayRef> {
    let (values, widths) = (args.integers(0)?, args.integers(1)?);
    args.map_numbers(|row| {
        let (value, width) = (values.at(row), widths.at(row));
        if !(2..=64).contains(&width) {
            return Err(invalid_argument(format!(
                "Bits specified in bit_count must be between 2 and 64, got {width}"
            )));
        }
        let own_bits = value << (64 - width);
        if own_bits >> (64 - width) != value {
            return Err(invalid_argument(format!(
                "{value} cannot be represented with {width} bits"
            )));
        }
        Ok(i64::from(own_bits.count_ones()))
    })
}

fn radix(base: i64) -> Result<u32> {
    match base {
        2..=36 => Ok(base as u32),
        _ => Err(invalid_argument("Radix must be between 2 and 36")),
    }
}

fn to_base(args: &Arguments) -> Result<ArrayRef> {
    let (values, bases) = (args.integers(0)?, args.integers(1)?);
    let mut backwards = Vec::new();
    args.map_texts(|row, out| {
        let (value, radix) = (values.at(row), radix(bases.at(row))?);
        let mut rest = value.unsigned_abs();
        while rest > 0 || backwards.is_empty() {
            backwards.push(char::from_digit((rest % u64::from(radix)) as u32, radix));
            rest /= u64::from(radix);
        }
        out.extend((value < 0).then_some('-'));
        out.extend(backwards.drain(..).rev().flatten());
        if out.len() > LONGEST_NUMERAL as usize {
            return Err(out_of_range(format!(
                "{value} has more than {LONGEST_NUMERAL} characters in base {radix}"
            )));
        }
        Ok(())
    })
}

fn from_base(args: &Arguments) -> Result<ArrayRef> {
    let (texts, bases) = (args.texts(0)?, args.integers(1)?);
    args.map_numbers(|row| {
        let (text, radix) = (texts.at(row), radix(bases.at(row))?);
        i64::from_str_radix(text, radix)
            .map_err(|_| invalid_argument(format!("Not a valid base-{radix} number: {text}")))
    })
}
