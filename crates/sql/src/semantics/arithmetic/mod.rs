//! `+`, `-`, `*`, `/`, `%` and negation: their result types, and the kernels that check them.

mod decimals;
mod numbers;
mod temporal;

use arrow::array::ArrayRef;
use arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::logical_expr::Operator;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use super::arguments::Arguments;
use super::casts::cast;
use super::coercion::common_type;
use super::expression::{out_of_range, type_mismatch};
use super::kernel::Kernel;
use super::number::{exact_range, is_number};
use crate::typed::Typed;

pub(super) const ADD: Kernel = Kernel::new("$add", |args| run(Operation::Add, args));
const SUBTRACT: Kernel = Kernel::new("$subtract", |args| run(Operation::Subtract, args));
const MULTIPLY: Kernel = Kernel::new("$multiply", |args| run(Operation::Multiply, args));
const DIVIDE: Kernel = Kernel::new("$divide", |args| run(Operation::Divide, args));
const MODULUS: Kernel = Kernel::new("$modulus", |args| run(Operation::Modulus, args));
const NEGATE: Kernel = Kernel::new("$negate", run_negate);

pub(super) const KERNELS: &[Kernel] = &[
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MODULUS,
    NEGATE,
    temporal::ADD_INTERVAL,
    temporal::DIFFERENCE,
    temporal::MULTIPLY_INTERVAL,
    temporal::DIVIDE_INTERVAL,
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulus,
}

impl Operation {
    fn kernel(self) -> Kernel {
        match self {
            Self::Add => ADD,
            Self::Subtract => SUBTRACT,
            Self::Multiply => MULTIPLY,
            Self::Divide => DIVIDE,
            Self::Modulus => MODULUS,
        }
    }
}

pub(crate) fn arithmetic(
    operator: Operator,
    left: Typed,
    right: Typed,
    session: &Session,
) -> Result<Typed> {
    let (left_type, right_type) = (left.ty.clone(), right.ty.clone());
    let mismatch = || {
        type_mismatch(format!(
            "Cannot apply operator: {left_type} {operator} {right_type}"
        ))
    };
    let operation = match operator {
        Operator::Plus => Operation::Add,
        Operator::Minus => Operation::Subtract,
        Operator::Multiply => Operation::Multiply,
        Operator::Divide => Operation::Divide,
        Operator::Modulo => Operation::Modulus,
        _ => return Err(mismatch()),
    };
    let ty = match common_type(&left.ty, &right.ty) {
        Some(SqlType::Decimal { .. }) => return decimals::plan(operation, left, right, session),
        Some(SqlType::Unknown) => SqlType::Bigint,
        Some(ty) if is_number(&ty) => ty,
        _ => return temporal::plan(operation, left, right, session)?.ok_or_else(mismatch),
    };
    let operands = vec![
        cast(left, &ty, false, session)?,
        cast(right, &ty, false, session)?,
    ];
    Ok(operation.kernel().call(operands, ty))
}

pub(crate) fn negate(value: Typed) -> Result<Typed> {
    match value.ty.clone() {
        SqlType::Unknown => Ok(value),
        ty if is_number(&ty) || temporal::is_interval(&ty) => Ok(NEGATE.call(vec![value], ty)),
        ty => Err(type_mismatch(format!("Cannot negate {ty}"))),
    }
}

fn run(operation: Operation, args: &Arguments) -> Result<ArrayRef> {
    match args.result_type() {
        DataType::Decimal128(..) => decimals::run(operation, args),
        _ => numbers::run(operation, args),
    }
}

fn run_negate(args: &Arguments) -> Result<ArrayRef> {
    if args.result_type().is_floating() {
        let values = args.floats(0)?;
        return args.map_floats(|row| Ok(-values.at(row)));
    }
    let (values, range) = (args.exact(0)?, exact_range(args.result_type()));
    args.map_exact(|row| match -values.at(row) {
        negated if range.contains(&negated) => Ok(negated),
        negated => Err(out_of_range(format!(
            "{} negation overflow: {}",
            SqlType::from_arrow(args.result_type())?,
            -negated
        ))),
    })
}

fn division_by_zero() -> Error {
    Error::new(ErrorCode::DivisionByZero, "Division by zero")
}

/// Runs `quick` over every pair of operands, NULL or not, in a loop with no exit that the compiler
/// can vectorise. It gives a result and whether that is in doubt. If any is, there is no answer, and
/// the caller goes over the batch again with care.
#[inline]
fn quick_pass<N: ArrowNativeType>(
    args: &Arguments,
    quick: impl Fn(N, N) -> (N, bool),
) -> Result<Option<ArrayRef>> {
    let (left, right) = (args.numbers::<N>(0)?.values, args.numbers::<N>(1)?.values);
    let mut doubt = false;
    let mut apply = |left, right| {
        let (value, doubtful) = quick(left, right);
        doubt |= doubtful;
        value
    };
    let values: Vec<N> = match (&*left, &*right) {
        (&[left], right) => right.iter().map(|&right| apply(left, right)).collect(),
        (left, &[right]) => left.iter().map(|&left| apply(left, right)).collect(),
        (left, right) => left
            .iter()
            .zip(right)
            .map(|(&left, &right)| apply(left, right))
            .collect(),
    };
    if doubt {
        Ok(None)
    } else {
        args.finish(values, args.nulls()).map(Some)
    }
}
