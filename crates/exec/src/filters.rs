//! Reads WHERE clauses as domains and constraints.

use std::ops::Bound::{Excluded, Included, Unbounded};

use arrow::datatypes::Schema;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use tributary_spi::{Constraint, Domain, Range, Value};

/// A filter that lets through at least the rows for which `expr` is true.
pub(crate) fn constraint(expr: &Expr, table: &Schema) -> Constraint {
    if let Some((column, domain)) = exact_domain(expr, table) {
        return Constraint::on_column(column, domain);
    }
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::And,
            right,
        }) => constraint(left, table).and(&constraint(right, table)),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Or,
            right,
        }) => constraint(left, table).or(&constraint(right, table)),
        _ => Constraint::all(),
    }
}

/// The column and the very values of it for which `expr` is true, if it is that simple.
pub(crate) fn exact_domain(expr: &Expr, table: &Schema) -> Option<(usize, Domain)> {
    let column = |expr: &Expr| match expr {
        Expr::Column(column) => table.index_of(&column.name).ok(),
        _ => None,
    };
    let value = |expr: &Expr, column: usize| match expr {
        Expr::Literal(scalar, _) if scalar.data_type() == *table.field(column).data_type() => {
            Value::from_scalar(scalar)
        }
        _ => None,
    };
    match expr {
        Expr::Column(_) => Some((column(expr)?, Domain::of_values([Value::Boolean(true)]))),
        Expr::Not(inner) => Some((column(inner)?, Domain::of_values([Value::Boolean(false)]))),
        Expr::IsNull(inner) => Some((column(inner)?, Domain::only_null())),
        Expr::IsNotNull(inner) => Some((column(inner)?, Domain::not_null())),
        Expr::InList(list) => {
            let column = column(&list.expr)?;
            let values: Vec<_> = list
                .list
                .iter()
                .map(|item| value(item, column))
                .collect::<Option<_>>()?;
            let domain = Domain::of_values(values);
            Some((
                column,
                if list.negated {
                    domain.other_values()
                } else {
                    domain
                },
            ))
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::And | Operator::Or),
            right,
        }) => {
            let (column, left) = exact_domain(left, table)?;
            let (_, right) = exact_domain(right, table).filter(|(other, _)| *other == column)?;
            Some((
                column,
                if *op == Operator::And {
                    left.intersect(&right)
                } else {
                    left.union(&right)
                },
            ))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let (column, op, literal) = match column(left) {
                Some(column) => (column, *op, right),
                None => (column(right)?, op.swap()?, left),
            };
            Some((column, comparison(op, value(literal, column)?)?))
        }
        _ => None,
    }
}

fn comparison(op: Operator, value: Value) -> Option<Domain> {
    let range = |low, high| Domain::new([Range { low, high }], false);
    Some(match op {
        Operator::Eq | Operator::IsNotDistinctFrom => Domain::of_values([value]),
        Operator::NotEq => Domain::of_values([value]).other_values(),
        Operator::IsDistinctFrom => Domain::of_values([value])
            .other_values()
            .union(&Domain::only_null()),
        Operator::Lt => range(Unbounded, Excluded(value)),
        Operator::LtEq => range(Unbounded, Included(value)),
        Operator::Gt => range(Excluded(value), Unbounded),
        Operator::GtEq => range(Included(value), Unbounded),
        _ => return None,
    })
}
