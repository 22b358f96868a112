//! Functions that choose among their arguments, `TRY` and `fail`.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, BooleanArray, Scalar, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, nullif};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Case, Expr};
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use crate::semantics::arguments::{Arguments, row_mask};
use crate::semantics::casts::{self, cast};
use crate::semantics::coercion::{coerce_to_common, common_type};
use crate::semantics::collections::{chain, gather, null_test};
use crate::semantics::comparison::{Outcome, Purpose, comparator, is_comparable};
use crate::semantics::expression::{exactly, is_leaf, is_repeatable, type_mismatch, when};
use crate::semantics::kernel::Kernel;
use crate::semantics::lambda::{Closure, Lambda};
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Any, Orderable, Varchar};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(&["coalesce"], &[Any, Any], coalesce).variadic(),
    Function::scalar(&["nullif"], &[Any, Any], null_if),
    Function::scalar(&["if"], &[Any, Any, Any], if_else).optional(1),
    Function::scalar(&["greatest"], &[Orderable], |args, session| {
        extreme(GREATEST, args, session)
    })
    .variadic(),
    Function::scalar(&["least"], &[Orderable], |args, session| {
        extreme(LEAST, args, session)
    })
    .variadic(),
    Function::kernel(
        &["fail"],
        &[Varchar],
        |_| SqlType::Unknown,
        Kernel::new("$fail", fail),
    )
    .returning("unknown"),
];

const COALESCE: Kernel = Kernel::seeing_nulls("$coalesce", run_coalesce);
const NULL_IF: Kernel = Kernel::seeing_nulls("$null_if", run_null_if);
const GREATEST: Kernel = Kernel::new("$greatest", |args| {
    run_extreme(args, Purpose::Greatest, Ordering::Greater)
});
const LEAST: Kernel = Kernel::new("$least", |args| {
    run_extreme(args, Purpose::Order, Ordering::Less)
});
const LAZY_COALESCE: Kernel = Kernel::seeing_nulls("$lazy_coalesce", run_lazy_coalesce);
const TRY: Kernel = Kernel::new("$try", run_try);
pub(super) const KERNELS: &[Kernel] = &[COALESCE, LAZY_COALESCE, NULL_IF, GREATEST, LEAST, TRY];

/// A `CASE` evaluates a later argument only where it is needed, but names each earlier one twice.
fn coalesce(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let (mut args, ty) = coerce_to_common(args, "All COALESCE operands", session)?;
    if args.iter().skip(1).all(is_leaf) {
        return Ok(COALESCE.call(args, ty));
    }
    if !args.iter().rev().skip(1).all(is_repeatable) {
        let later = args
            .iter()
            .skip(1)
            .map(|arg| Lambda::delaying(arg.clone()).close());
        return Ok(
            match args
                .first()
                .cloned()
                .map(Ok)
                .into_iter()
                .chain(later)
                .collect()
            {
                Ok(args) => LAZY_COALESCE.call(args, ty),
                // One is nested too deeply for a closure.
                Err(_) => COALESCE.call(args, ty),
            },
        );
    }
    let last = args.pop().map(|arg| Box::new(arg.expr));
    let branches = args
        .into_iter()
        .map(|arg| (Box::new(arg.expr.clone().is_not_null()), Box::new(arg.expr)));
    Ok(Typed {
        expr: Expr::Case(Case::new(None, branches.collect(), last)),
        ty,
    })
}

fn run_coalesce(args: &Arguments) -> Result<ArrayRef> {
    let mut result = args.expanded(0)?;
    for next in args.arrays().iter().skip(1) {
        if result.null_count() == 0 {
            break;
        }
        let present = is_not_null(&result)?;
        result = match next.len() {
            1 => zip(&present, &result, &Scalar::new(next))?,
            _ => zip(&present, &result, next)?,
        };
    }
    Ok(result)
}

fn run_lazy_coalesce(args: &Arguments) -> Result<ArrayRef> {
    let mut result = args.expanded(0)?;
    for index in 1..args.arrays().len() {
        let is_null = null_test(&result);
        let missing: Vec<_> = (0..args.rows()).filter(|&row| is_null(row)).collect();
        if missing.is_empty() {
            break;
        }
        let found = Closure::new(args, index)?.apply(&[], &missing)?;
        let mut places: Vec<_> = (0..args.rows()).collect();
        for (place, row) in (args.rows()..).zip(missing) {
            places[row] = place;
        }
        result = gather(&chain(&[result, found])?, &places)?;
    }
    Ok(result)
}

/// Compares in the common type, and returns the first argument in its own.
fn null_if(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [value, other] = exactly(args)?;
    let common = common_type(&value.ty, &other.ty)
        .filter(is_comparable)
        .ok_or_else(|| {
            type_mismatch(format!(
                "Types are not comparable with NULLIF: {} vs {}",
                value.ty, other.ty
            ))
        })?;
    let (ty, widening) = (
        value.ty.clone(),
        casts::describe(&value.ty, &common, session)?,
    );
    Ok(NULL_IF.call(
        vec![value, cast(other, &common, false, session)?, widening],
        ty,
    ))
}

fn run_null_if(args: &Arguments) -> Result<ArrayRef> {
    let (values, others) = (args.expanded(0)?, args.array(1)?);
    if *values.data_type() == DataType::Null {
        return Ok(values);
    }
    let widened = casts::apply(args.texts(2)?.at(0), &values, false)?;
    let (compare, mask) = (
        comparator(&widened, others, Purpose::Equality)?,
        row_mask(others),
    );
    let equal: Vec<bool> = (0..args.rows())
        .map(|row| compare(row, row & mask) == Outcome::Equal)
        .collect();
    Ok(nullif(&values, &BooleanArray::from(equal))?)
}

fn if_else(mut args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let results = args.split_off(1);
    let [condition] = exactly(args)?;
    if !matches!(condition.ty, SqlType::Boolean | SqlType::Unknown) {
        return Err(type_mismatch(format!(
            "IF condition must evaluate to a boolean (actual: {})",
            condition.ty
        )));
    }
    let (mut results, ty) = coerce_to_common(results, "Result types for IF", session)?;
    let otherwise = results.split_off(1).pop().map(|result| result.expr);
    let [then] = exactly(results)?;
    Ok(Typed {
        expr: when(
            cast(condition, &SqlType::Boolean, false, session)?.expr,
            then.expr,
            otherwise,
        ),
        ty,
    })
}

fn extreme(kernel: Kernel, args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let (args, ty) = coerce_to_common(args, "All arguments", session)
        .map_err(|error| Error::new(ErrorCode::FunctionNotFound, error.message))?;
    Ok(kernel.call(args, ty))
}

/// NULL if any argument is. NaN wins only against NaN.
fn run_extreme(args: &Arguments, purpose: Purpose, wanted: Ordering) -> Result<ArrayRef> {
    let mut best = args.expanded(0)?;
    if *best.data_type() == DataType::Null {
        return Ok(best);
    }
    for index in 1..args.arrays().len() {
        let next = args.expanded(index)?;
        let challenge = comparator(&next, &best, purpose)?;
        let (wins, _) = args.map_rows(|row| Ok(Some(challenge(row, row).ordering()? == wanted)))?;
        best = zip(&BooleanArray::from(wins), &next, &best)?;
    }
    match args.nulls() {
        Some(nulls) => Ok(nullif(&best, &BooleanArray::new(!nulls.inner(), None))?),
        None => Ok(best),
    }
}

/// `TRY(value)`.
pub(crate) fn attempt(value: Typed) -> Result<Typed> {
    if is_leaf(&value) {
        return Ok(value);
    }
    let ty = value.ty.clone();
    Ok(TRY.call(vec![Lambda::delaying(value).close()?], ty))
}

fn run_try(args: &Arguments) -> Result<ArrayRef> {
    use ErrorCode::*;
    let body = Closure::new(args, 0)?.catching(|error| {
        matches!(
            error.code,
            DivisionByZero | InvalidCastArgument | InvalidFunctionArgument | NumericValueOutOfRange
        )
    });
    body.apply(&[], &Vec::from_iter(0..args.rows()))
}

fn fail(args: &Arguments) -> Result<ArrayRef> {
    let messages = args.texts(0)?;
    args.map_rows::<()>(|row| Err(Error::new(ErrorCode::GenericUserError, messages.at(row))))?;
    Ok(new_null_array(args.result_type(), args.rows()))
}
