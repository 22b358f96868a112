//! Small tools for building and inspecting typed expressions.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Case, Expr};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use crate::typed::Typed;

pub(super) fn literal(value: ScalarValue, ty: SqlType) -> Typed {
    Typed {
        expr: Expr::Literal(value, None),
        ty,
    }
}

pub(super) fn null_of(ty: &SqlType) -> Typed {
    // Every layout that a SQL type has can be NULL, so the fallback is never taken.
    literal(
        ScalarValue::try_from(&ty.arrow_type()).unwrap_or(ScalarValue::Null),
        ty.clone(),
    )
}

pub(super) fn bigint_literal(value: i64) -> Typed {
    literal(ScalarValue::Int64(Some(value)), SqlType::Bigint)
}

pub(super) fn double_literal(value: f64) -> Typed {
    literal(ScalarValue::Float64(Some(value)), SqlType::Double)
}

/// A literal of the unbounded `varchar`.
pub(super) fn varchar_literal(text: Option<&str>) -> Typed {
    literal(
        ScalarValue::Utf8View(text.map(str::to_owned)),
        SqlType::VARCHAR,
    )
}

pub(crate) fn boolean(expr: Expr) -> Typed {
    Typed {
        expr,
        ty: SqlType::Boolean,
    }
}

pub(super) fn as_literal(value: &Typed) -> Option<&ScalarValue> {
    match &value.expr {
        Expr::Literal(value, _) => Some(value),
        _ => None,
    }
}

pub(super) fn as_bigint(value: &Typed) -> Option<i64> {
    match as_literal(value)? {
        ScalarValue::Int64(value) => *value,
        _ => None,
    }
}

/// Whether reading this costs nothing and cannot fail.
pub(super) fn is_leaf(value: &Typed) -> bool {
    matches!(
        value.expr,
        Expr::Column(_) | Expr::Literal(..) | Expr::OuterReferenceColumn(..)
    )
}

/// Whether this may stand twice in a plan: it gives the same value both times, and it is small,
/// so that nesting cannot make the plan grow exponentially.
pub(super) fn is_repeatable(value: &Typed) -> bool {
    const MAX_NODES: usize = 64;
    let mut nodes = 0;
    let walk = value.expr.apply(|expr| {
        nodes += 1;
        let subquery = matches!(
            expr,
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)
        );
        Ok(
            if nodes > MAX_NODES || subquery || expr.is_volatile_node() {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            },
        )
    });
    matches!(walk, Ok(TreeNodeRecursion::Continue))
}

pub(super) fn when(condition: Expr, then: Expr, otherwise: Option<Expr>) -> Expr {
    Expr::Case(Case::new(
        None,
        vec![(Box::new(condition), Box::new(then))],
        otherwise.map(Box::new),
    ))
}

/// The arguments of a call whose signature has fixed their number.
pub(super) fn exactly<const N: usize>(args: Vec<Typed>) -> Result<[Typed; N]> {
    args.try_into()
        .map_err(|_| Error::internal(format!("Expected {N} arguments")))
}

pub(crate) fn type_mismatch(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::TypeMismatch, message)
}

pub(super) fn invalid_argument(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidFunctionArgument, message)
}

pub(super) fn out_of_range(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::NumericValueOutOfRange, message)
}
