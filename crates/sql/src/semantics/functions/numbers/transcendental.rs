//! Powers, logarithms and angles. Outside its domain each gives NaN.

use std::f64::consts::LN_2;

use arrow::array::ArrayRef;
use tributary_spi::Result;

use super::math::of_float;
use crate::semantics::arguments::Arguments;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::Double;
use crate::semantics::signature::returns::DOUBLE;

macro_rules! of_one {
    ($name:literal, $function:expr) => {
        Function::kernel(
            &[$name],
            &[Double],
            DOUBLE,
            Kernel::new(concat!("$", $name), |args| of_float(args, $function)),
        )
    };
}

pub(super) const FUNCTIONS: &[Function] = &[
    of_one!("sqrt", f64::sqrt),
    of_one!("cbrt", f64::cbrt),
    of_one!("exp", f64::exp),
    of_one!("ln", f64::ln),
    of_one!("log10", f64::log10),
    // `f64::log2` is more exact, and so differs from Trino in the last digit.
    of_one!("log2", |value| value.ln() / LN_2),
    of_one!("sin", f64::sin),
    of_one!("cos", f64::cos),
    of_one!("tan", f64::tan),
    of_one!("asin", f64::asin),
    of_one!("acos", f64::acos),
    of_one!("atan", f64::atan),
    of_one!("sinh", f64::sinh),
    of_one!("cosh", f64::cosh),
    of_one!("tanh", f64::tanh),
    of_one!("degrees", f64::to_degrees),
    of_one!("radians", f64::to_radians),
    Function::kernel(
        &["atan2"],
        &[Double, Double],
        DOUBLE,
        Kernel::new("$atan2", |args| of_two(args, f64::atan2)),
    ),
    Function::kernel(
        &["log"],
        &[Double, Double],
        DOUBLE,
        Kernel::new("$log", |args| {
            of_two(args, |base, value| value.ln() / base.ln())
        }),
    ),
    Function::kernel(
        &["power", "pow"],
        &[Double, Double],
        DOUBLE,
        Kernel::new("$power", |args| of_two(args, power)),
    ),
];

fn of_two(args: &Arguments, function: fn(f64, f64) -> f64) -> Result<ArrayRef> {
    let (left, right) = (args.floats(0)?, args.floats(1)?);
    args.map_floats(|row| Ok(function(left.at(row), right.at(row))))
}

fn power(base: f64, exponent: f64) -> f64 {
    // C says 1 here, and Java NaN.
    if base.abs() == 1.0 && !exponent.is_finite() {
        f64::NAN
    } else {
        base.powf(exponent)
    }
}
