//! `round`, `floor`, `ceil` and `truncate`. `round` takes a half away from zero.

use std::ops::Div;

use arrow::array::ArrayRef;
use tributary_spi::{Result, SqlType};

use super::math::of_float;
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::out_of_range;
use crate::semantics::kernel::Kernel;
use crate::semantics::number::{
    divide_half_up, exact_range, power_of_ten, precision_and_scale, scale_of,
};
use crate::semantics::signature::Parameter::{Decimal, Float, Integer, Whole};
use crate::semantics::signature::returns::FIRST;
use crate::semantics::signature::{Function, Parameter};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["round"], &[Whole, Integer], FIRST, ROUND_TO_PLACES),
    Function::kernel(&["round"], &[Whole], FIRST, ROUND),
    Function::kernel(
        &["round"],
        &[Decimal, Integer],
        with_one_more_digit,
        ROUND_TO_PLACES,
    ),
    Function::kernel(&["round"], &[Decimal], without_fraction, ROUND),
    Function::kernel(
        &["round"],
        &[Float, Integer],
        FIRST,
        Kernel::new("$round_float", round_float),
    )
    .optional(1),
    Function::kernel(&["floor"], &[Whole], FIRST, FLOOR),
    Function::kernel(&["floor"], &[Decimal], without_fraction, FLOOR),
    Function::kernel(
        &["floor"],
        &[Float],
        FIRST,
        Kernel::new("$floor_float", |args| of_float(args, f64::floor)),
    ),
    Function::kernel(&["ceil", "ceiling"], &[Whole], FIRST, CEIL),
    Function::kernel(&["ceil", "ceiling"], &[Decimal], without_fraction, CEIL),
    Function::kernel(
        &["ceil", "ceiling"],
        &[Float],
        FIRST,
        Kernel::new("$ceil_float", |args| of_float(args, f64::ceil)),
    ),
    Function::kernel(&["truncate"], &[AS_DECIMAL], whole_digits, TRUNCATE),
    Function::kernel(
        &["truncate"],
        &[AS_DECIMAL, Integer],
        FIRST,
        TRUNCATE_TO_PLACES,
    ),
    Function::kernel(
        &["truncate"],
        &[Float],
        FIRST,
        Kernel::new("$truncate_float", |args| of_float(args, f64::trunc)),
    ),
];

/// An integer becomes the decimal that holds it.
const AS_DECIMAL: Parameter = Parameter::Custom("decimal(p,s)", |ty| match ty {
    SqlType::Unknown => Some(SqlType::decimal(1, 0)),
    _ => precision_and_scale(ty).map(|(precision, scale)| SqlType::decimal(precision, scale)),
});

const ROUND: Kernel = Kernel::new("$round", |args| drop_fraction(args, divide_half_up));
const FLOOR: Kernel = Kernel::new("$floor", |args| drop_fraction(args, i128::div_euclid));
const CEIL: Kernel = Kernel::new("$ceil", |args| {
    drop_fraction(args, |digits, one| -(-digits).div_euclid(one))
});
const TRUNCATE: Kernel = Kernel::new("$truncate", |args| drop_fraction(args, i128::div));
const ROUND_TO_PLACES: Kernel =
    Kernel::new("$round_to_places", |args| to_places(args, divide_half_up));
const TRUNCATE_TO_PLACES: Kernel =
    Kernel::new("$truncate_to_places", |args| to_places(args, i128::div));

fn whole_digits(args: &[Typed]) -> SqlType {
    let (precision, scale) = precision_and_scale(&FIRST(args)).unwrap_or_default();
    SqlType::decimal((precision - scale).max(1), 0)
}

fn without_fraction(args: &[Typed]) -> SqlType {
    let (precision, scale) = precision_and_scale(&FIRST(args)).unwrap_or_default();
    SqlType::decimal(precision - scale + scale.min(1), 0)
}

fn with_one_more_digit(args: &[Typed]) -> SqlType {
    let (precision, scale) = precision_and_scale(&FIRST(args)).unwrap_or_default();
    SqlType::decimal((precision + 1).min(SqlType::MAX_DECIMAL_PRECISION), scale)
}

fn drop_fraction(args: &Arguments, divide: fn(i128, i128) -> i128) -> Result<ArrayRef> {
    let (values, one) = (
        args.exact(0)?,
        power_of_ten(scale_of(args.array(0)?.data_type())),
    );
    args.map_exact(|row| Ok(divide(values.at(row), one)))
}

fn to_places(args: &Arguments, divide: fn(i128, i128) -> i128) -> Result<ArrayRef> {
    let (values, places) = (args.exact(0)?, args.integers(1)?);
    let (scale, range) = (
        i64::from(scale_of(args.result_type())),
        exact_range(args.result_type()),
    );
    let is_integer = args.result_type().is_integer();
    args.map_exact(|row| {
        let rounded = match scale - places.at(row) {
            ..=0 => Some(values.at(row)),
            // The unit to round to must itself be a bigint.
            19.. if is_integer => None,
            dropped @ 1..=38 => {
                let unit = power_of_ten(dropped as u8);
                divide(values.at(row), unit).checked_mul(unit)
            }
            _ => Some(0),
        };
        rounded
            .filter(|value| range.contains(value))
            .ok_or_else(|| out_of_range(format!("numerical overflow: {}", values.at(row))))
    })
}

fn round_float(args: &Arguments) -> Result<ArrayRef> {
    let (values, places) = (args.floats(0)?, args.optional(1, Arguments::integers)?);
    args.map_floats(|row| {
        let (value, factor) = (
            values.at(row),
            places
                .as_ref()
                .map_or(1.0, |places| 10_f64.powf(places.at(row) as f64)),
        );
        let scaled = value.abs() * factor;
        let sign = if value < 0.0 { -1.0 } else { 1.0 };
        Ok(if scaled.is_finite() {
            sign * scaled.round() / factor
        } else {
            value
        })
    })
}
