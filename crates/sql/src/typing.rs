//! Trino's rules for types and constants, for a reader that builds no plan. What the engine would
//! refuse is `None` here.

use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast;
use tributary_spi::{Session, SqlType, Value};

use crate::context::Context;
use crate::planner::Planner;
use crate::semantics::{self, FunctionKind};
use crate::syntax::Positions;
use crate::typed::Typed;

fn any(ty: &SqlType) -> Typed {
    Typed {
        expr: Expr::Column(datafusion::common::Column::new_unqualified("value")),
        ty: ty.clone(),
    }
}

pub fn of_number(text: &str) -> Option<SqlType> {
    semantics::number_literal(text).ok().map(|it| it.ty)
}

pub fn of_arithmetic(
    operator: Operator,
    [left, right]: [&SqlType; 2],
    session: &Session,
) -> Option<SqlType> {
    Some(
        semantics::arithmetic(operator, any(left), any(right), session)
            .ok()?
            .ty,
    )
}

pub fn of_call(name: &str, arguments: &[&SqlType], session: &Session) -> Option<SqlType> {
    let arguments = arguments.iter().copied().map(any).collect();
    match semantics::function_kind(name)? {
        FunctionKind::Scalar => Some(semantics::call(name, arguments, session).ok()?.ty),
        FunctionKind::Aggregate => Some(semantics::aggregate(name, arguments, session).ok()?.ty),
        FunctionKind::Window => None,
    }
}

pub fn is_aggregate(name: &str) -> bool {
    matches!(
        semantics::function_kind(name),
        Some(FunctionKind::Aggregate)
    )
}

pub fn common(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    semantics::common_type(left, right)
}

/// Whether `INSERT` takes such a value for such a column.
pub fn can_store(value: &SqlType, column: &SqlType, session: &Session) -> bool {
    semantics::assign(any(value), column, session).is_ok()
}

/// The value of an expression that names no column, cast to `ty`. Parameters have the values that
/// the context's [`crate::Usage`] has seen.
pub fn constant(expr: &ast::Expr, ty: &SqlType, context: Context<'_>) -> Option<Value> {
    let positions = Positions::default();
    let mut planner = Planner::new(context, &positions, Default::default());
    planner.bind(context.usage.bindings());
    let value = semantics::cast(planner.constant(expr).ok()?, ty, false, context.session).ok()?;
    Value::from_scalar(&crate::planner::value_of(value).ok()?.value)
}

/// Whether this is the text of a value of a type such as `date`.
pub fn is_literal(ty: &str, text: &str, session: &Session) -> bool {
    semantics::typed_literal(ty, text, session).is_ok()
}
