//! Signs, remainders, constants and random numbers.

use std::f64::consts;

use arrow::array::ArrayRef;
use datafusion::logical_expr::Operator;
use rand::Rng;
use tributary_spi::{Result, Session, SqlType};

use crate::semantics::arguments::Arguments;
use crate::semantics::arithmetic::arithmetic;
use crate::semantics::coercion::common_type;
use crate::semantics::expression::{double_literal, exactly, invalid_argument, out_of_range};
use crate::semantics::kernel::Kernel;
use crate::semantics::number::exact_range;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Decimal, Double, Float, Number, Whole};
use crate::semantics::signature::returns::{BOOLEAN, DOUBLE, FIRST, LAST};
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
    Function::kernel(
        &["random", "rand"],
        &[],
        DOUBLE,
        Kernel::new("$random", random_fraction).volatile(),
    ),
    Function::kernel(
        &["random", "rand"],
        &[Whole, Whole],
        widest,
        Kernel::new("$random_integer", random_integer).volatile(),
    )
    .optional(1),
];

const ABS: Kernel = Kernel::new("$abs", abs);
const SIGN: Kernel = Kernel::new("$sign", sign);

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

fn widest(args: &[Typed]) -> SqlType {
    common_type(&FIRST(args), &LAST(args)).unwrap_or(SqlType::Bigint)
}

fn random_fraction(args: &Arguments) -> Result<ArrayRef> {
    let mut generator = rand::rng();
    args.map_floats(|_| Ok(generator.random()))
}

fn random_integer(args: &Arguments) -> Result<ArrayRef> {
    let (first, second) = (args.integers(0)?, args.optional(1, Arguments::integers)?);
    let mut generator = rand::rng();
    args.map_exact(|row| {
        let (range, problem) = match &second {
            Some(stops) => (
                first.at(row)..stops.at(row),
                "start value must be less than stop value",
            ),
            None => (0..first.at(row), "bound must be positive"),
        };
        if range.is_empty() {
            return Err(invalid_argument(problem));
        }
        let value: i64 = generator.random_range(range);
        Ok(value.into())
    })
}
