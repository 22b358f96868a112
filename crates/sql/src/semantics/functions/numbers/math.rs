//! Mathematical functions, other than those that round.

use std::f64::consts;

use arrow::array::ArrayRef;
use datafusion::functions::math;
use datafusion::logical_expr::Operator;
use tributary_spi::{Result, Session, SqlType};

use crate::semantics::arguments::Arguments;
use crate::semantics::arithmetic::arithmetic;
use crate::semantics::expression::{double_literal, exactly, invalid_argument, out_of_range};
use crate::semantics::kernel::Kernel;
use crate::semantics::number::exact_range;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Decimal, Double, Float, Number, Whole};
use crate::semantics::signature::returns::{BOOLEAN, DOUBLE, FIRST};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["abs"], &[Whole], FIRST, ABS),
    Function::kernel(&["abs"], &[Decimal], FIRST, ABS),
    Function::kernel(
        &["abs"],
        &[Float],
        FIRST,
        Kernel::new("$abs_float", |args| of_float(args, f64::abs)),
    ),
    Function::kernel(&["sign"], &[Whole], FIRST, SIGN),
    Function::kernel(&["sign"], &[Decimal], |_| SqlType::decimal(1, 0), SIGN),
    Function::kernel(
        &["sign"],
        &[Float],
        FIRST,
        Kernel::new("$sign_float", |args| of_float(args, sign_of_float)),
    ),
    Function::scalar(&["mod"], &[Number, Number], modulus),
    Function::kernel(
        &["sqrt"],
        &[Double],
        DOUBLE,
        Kernel::new("$sqrt", |args| of_float(args, f64::sqrt)),
    ),
    Function::kernel(
        &["exp"],
        &[Double],
        DOUBLE,
        Kernel::new("$exp", |args| of_float(args, f64::exp)),
    ),
    Function::kernel(
        &["ln"],
        &[Double],
        DOUBLE,
        Kernel::new("$ln", |args| of_float(args, f64::ln)),
    ),
    Function::kernel(
        &["log10"],
        &[Double],
        DOUBLE,
        Kernel::new("$log10", |args| of_float(args, f64::log10)),
    ),
    Function::kernel(
        &["power", "pow"],
        &[Double, Double],
        DOUBLE,
        Kernel::new("$power", power),
    ),
    Function::kernel(
        &["is_nan"],
        &[Double],
        BOOLEAN,
        Kernel::new("$is_nan", |args| test(args, f64::is_nan)),
    ),
    Function::kernel(
        &["is_finite"],
        &[Double],
        BOOLEAN,
        Kernel::new("$is_finite", |args| test(args, f64::is_finite)),
    ),
    Function::kernel(
        &["is_infinite"],
        &[Double],
        BOOLEAN,
        Kernel::new("$is_infinite", |args| test(args, f64::is_infinite)),
    ),
    Function::scalar(&["nan"], &[], |_, _| Ok(double_literal(f64::NAN))),
    Function::scalar(&["infinity"], &[], |_, _| Ok(double_literal(f64::INFINITY))),
    Function::scalar(&["pi"], &[], |_, _| Ok(double_literal(consts::PI))),
    Function::scalar(&["e"], &[], |_, _| Ok(double_literal(consts::E))),
    Function::scalar(&["random", "rand"], &[Whole], random).optional(1),
];

const ABS: Kernel = Kernel::new("$abs", abs);
const SIGN: Kernel = Kernel::new("$sign", sign);
const RANDOM_BELOW: Kernel = Kernel::new("$random_below", random_below);
pub(super) const KERNELS: &[Kernel] = &[RANDOM_BELOW];

pub(super) fn of_float(args: &Arguments, function: fn(f64) -> f64) -> Result<ArrayRef> {
    let values = args.floats(0)?;
    args.map_floats(|row| Ok(function(values.at(row))))
}

fn test(args: &Arguments, test: fn(f64) -> bool) -> Result<ArrayRef> {
    let values = args.floats(0)?;
    Ok(args.test_rows(|row| test(values.at(row))))
}

fn abs(args: &Arguments) -> Result<ArrayRef> {
    let (values, range) = (args.exact(0)?, exact_range(args.result_type()));
    args.map_exact(|row| match values.at(row).saturating_abs() {
        size if range.contains(&size) => Ok(size),
        size => Err(out_of_range(format!(
            "Value -{size} is out of range for abs({})",
            SqlType::from_arrow(args.result_type())?
        ))),
    })
}

fn sign(args: &Arguments) -> Result<ArrayRef> {
    let values = args.exact(0)?;
    args.map_exact(|row| Ok(values.at(row).signum()))
}

fn sign_of_float(value: f64) -> f64 {
    if value == 0.0 { value } else { value.signum() }
}

fn modulus(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [dividend, divisor] = exactly(args)?;
    arithmetic(Operator::Modulo, dividend, divisor, session)
}

fn power(args: &Arguments) -> Result<ArrayRef> {
    let (bases, exponents) = (args.floats(0)?, args.floats(1)?);
    args.map_floats(|row| {
        let (base, exponent) = (bases.at(row), exponents.at(row));
        // C says 1 here, and Java NaN.
        Ok(if base.abs() == 1.0 && !exponent.is_finite() {
            f64::NAN
        } else {
            base.powf(exponent)
        })
    })
}

fn random(mut args: Vec<Typed>, _: &Session) -> Result<Typed> {
    let fraction = Typed {
        expr: math::random().call(Vec::new()),
        ty: SqlType::Double,
    };
    Ok(match args.pop() {
        Some(bound) => {
            let ty = bound.ty.clone();
            RANDOM_BELOW.call(vec![fraction, bound], ty)
        }
        None => fraction,
    })
}

fn random_below(args: &Arguments) -> Result<ArrayRef> {
    let (fractions, bounds) = (args.floats(0)?, args.exact(1)?);
    args.map_exact(|row| match bounds.at(row) {
        ..=0 => Err(invalid_argument("bound must be positive")),
        bound => Ok(((fractions.at(row) * 2_f64.powi(64)) as i128 * bound) >> 64),
    })
}
