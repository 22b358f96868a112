//! Where in the text an expression stands. These walk one edge of the tree, where sqlparser's own
//! `span` walks all of it, and they are called only to report an error.

use datafusion::sql::sqlparser::ast::{Expr, Query, SetExpr};
use datafusion::sql::sqlparser::tokenizer::Span;
use tributary_spi::Location;

pub(crate) fn location(span: Span) -> Option<Location> {
    let line = u32::try_from(span.start.line)
        .ok()
        .filter(|line| *line > 0)?;
    Some(Location {
        line,
        column: u32::try_from(span.start.column).ok()?,
    })
}

pub(crate) fn query_start(query: &Query) -> Option<Location> {
    if let Some(with) = &query.with {
        return location(with.with_token.0.span);
    }
    let mut body = query.body.as_ref();
    loop {
        match body {
            SetExpr::SetOperation { left, .. } => body = left,
            SetExpr::Select(select) => return location(select.select_token.0.span),
            SetExpr::Values(values) => return location(values.rows.first()?.opening_token.0.span),
            SetExpr::Query(query) => return query_start(query),
            _ => return None,
        }
    }
}

/// The places of a statement's operators, in order.
#[derive(Debug, Clone, Default)]
pub(crate) struct Positions(Vec<Location>);

fn order(at: &Location) -> (u32, u32) {
    (at.line, at.column)
}

impl Positions {
    pub(super) fn new(mut operators: Vec<Location>) -> Self {
        operators.sort_unstable_by_key(order);
        Self(operators)
    }

    /// Where Trino reports an error in this expression: at its operator, if it has one.
    pub fn of(&self, expr: &Expr) -> Option<Location> {
        use datafusion::sql::sqlparser::ast::BinaryOperator::{And, Or};
        match expr {
            Expr::Nested(inner) => self.of(inner),
            Expr::BinaryOp { op: And | Or, .. } => self.start(expr),
            Expr::BinaryOp { right, .. }
            | Expr::IsDistinctFrom(_, right)
            | Expr::IsNotDistinctFrom(_, right)
            | Expr::AnyOp { right, .. }
            | Expr::AllOp { right, .. }
            | Expr::Between { low: right, .. }
            | Expr::Like { pattern: right, .. } => self.operator_before(self.start(right)?),
            Expr::InList { list, .. } => self.operator_before(self.start(list.first()?)?),
            Expr::InSubquery { subquery, .. } => self.operator_before(query_start(subquery)?),
            _ => self.start(expr),
        }
    }

    /// Where the expression starts, not counting parentheses.
    pub fn start(&self, expr: &Expr) -> Option<Location> {
        match expr {
            Expr::Identifier(name) | Expr::Named { name, .. } => location(name.span),
            Expr::Lambda(lambda) => match lambda.params.first() {
                Some(parameter) => location(parameter.name.span),
                None => self.start(&lambda.body),
            },
            Expr::CompoundIdentifier(parts) => location(parts.first()?.span),
            Expr::Value(value) => location(value.span),
            Expr::TypedString(literal) => location(literal.value.span),
            Expr::Function(function) => location(function.name.0.first()?.as_ident()?.span),
            Expr::Case { case_token, .. } => location(case_token.0.span),
            Expr::Subquery(query) => query_start(query),
            Expr::Exists { subquery, .. } => self.operator_before(query_start(subquery)?),
            Expr::UnaryOp { expr, .. } | Expr::Cast { expr, .. } => {
                self.operator_before(self.start(expr)?)
            }
            Expr::Tuple(fields) => self.start(fields.first()?),
            Expr::Interval(interval) => self.start(&interval.value),
            Expr::Nested(first)
            | Expr::CompoundFieldAccess { root: first, .. }
            | Expr::BinaryOp { left: first, .. }
            | Expr::IsNull(first)
            | Expr::IsNotNull(first)
            | Expr::IsDistinctFrom(first, _)
            | Expr::IsNotDistinctFrom(first, _)
            | Expr::AnyOp { left: first, .. }
            | Expr::AllOp { left: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::Like { expr: first, .. }
            | Expr::InList { expr: first, .. }
            | Expr::InSubquery { expr: first, .. }
            | Expr::AtTimeZone {
                timestamp: first, ..
            } => self.start(first),
            _ => None,
        }
    }

    fn operator_before(&self, operand: Location) -> Option<Location> {
        let following = self.0.partition_point(|at| order(at) < order(&operand));
        self.0.get(following.checked_sub(1)?).copied()
    }
}
