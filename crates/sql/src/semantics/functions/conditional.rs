//! Functions that choose among their arguments.

use arrow::array::{Array, ArrayRef, BooleanArray, Scalar};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, nullif};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Case, Expr};
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use crate::semantics::arguments::{Arguments, row_mask};
use crate::semantics::casts::{self, cast};
use crate::semantics::coercion::{coerce_to_common, common_type};
use crate::semantics::comparison::{Outcome, Purpose, comparator, refuse_maps};
use crate::semantics::expression::{
    exactly, invalid_argument, is_leaf, is_repeatable, type_mismatch, when,
};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Any, Orderable};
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
];

const COALESCE: Kernel = Kernel::seeing_nulls("$coalesce", run_coalesce);
const NULL_IF: Kernel = Kernel::seeing_nulls("$null_if", run_null_if);
const GREATEST: Kernel = Kernel::new("$greatest", |args| run_extreme(args, Outcome::Greater));
const LEAST: Kernel = Kernel::new("$least", |args| run_extreme(args, Outcome::Less));
pub(super) const KERNELS: &[Kernel] = &[COALESCE, NULL_IF, GREATEST, LEAST];

/// A `CASE` evaluates a later argument only where it is needed, but names each earlier one twice.
fn coalesce(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let (mut args, ty) = coerce_to_common(args, "All COALESCE operands", session)?;
    if args.iter().skip(1).all(is_leaf) || !args.iter().rev().skip(1).all(is_repeatable) {
        return Ok(COALESCE.call(args, ty));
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

/// Compares in the common type, and returns the first argument in its own.
fn null_if(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [value, other] = exactly(args)?;
    let common = common_type(&value.ty, &other.ty).ok_or_else(|| {
        type_mismatch(format!(
            "Types are not comparable with NULLIF: {} vs {}",
            value.ty, other.ty
        ))
    })?;
    refuse_maps(&common)?;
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
fn run_extreme(args: &Arguments, wanted: Outcome) -> Result<ArrayRef> {
    let mut best = args.expanded(0)?;
    if *best.data_type() == DataType::Null {
        return Ok(best);
    }
    for index in 1..args.arrays().len() {
        let next = args.expanded(index)?;
        let (challenge, own) = (
            comparator(&next, &best, Purpose::Order)?,
            comparator(&best, &best, Purpose::Order)?,
        );
        let (wins, _) = args.map_rows(|row| match challenge(row, row) {
            Outcome::Unknown => Err(invalid_argument(
                "Arrays and rows with null elements cannot be ordered",
            )),
            Outcome::Unordered => Ok(Some(own(row, row) == Outcome::Unordered)),
            outcome => Ok(Some(outcome == wanted)),
        })?;
        best = zip(&BooleanArray::from(wins), &next, &best)?;
    }
    match args.nulls() {
        Some(nulls) => Ok(nullif(&best, &BooleanArray::new(!nulls.inner(), None))?),
        None => Ok(best),
    }
}
