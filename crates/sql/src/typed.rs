//! An expression with its SQL type.

use datafusion::logical_expr::Expr;
use tributary_spi::SqlType;

/// `expr` always evaluates to exactly `ty.arrow_type()`, with no help from DataFusion's coercion.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub ty: SqlType,
}
