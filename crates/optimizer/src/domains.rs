//! Reads WHERE clauses as domains and constraints, and writes domains as clauses.

use std::ops::Bound::{Excluded, Included, Unbounded};

use arrow::datatypes::{DataType, Schema};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};
use itertools::Itertools;
use tributary_spi::{Conjunction, Constraint, Domain, Range, SqlType, Value};

const STARTS_WITH: &str = "$starts_with";

type Reader = fn(&Expr, &Schema) -> Option<(usize, Domain)>;

/// A filter that lets through at least the rows for which `expr` is true.
pub fn constraint(expr: &Expr, table: &Schema) -> Constraint {
    constraint_by(expr, table, |term, table| {
        exact_domain(term, table).or_else(|| prefix_domain(term, table))
    })
}

/// The same, of only those terms that `read` knows.
pub(crate) fn constraint_by(expr: &Expr, table: &Schema, read: Reader) -> Constraint {
    if let Some((column, domain)) = read(expr, table) {
        return Constraint::on_column(column, domain);
    }
    let of = |side| constraint_by(side, table, read);
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::And,
            right,
        }) => of(left).and(&of(right)),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Or,
            right,
        }) => of(left).or(&of(right)),
        _ => Constraint::all(),
    }
}

fn position(expr: &Expr, table: &Schema) -> Option<usize> {
    let Expr::Column(column) = expr else {
        return None;
    };
    let named = table
        .fields()
        .iter()
        .positions(|it| *it.name() == column.name);
    named.exactly_one().ok()
}

/// The texts that begin as `LIKE` or `starts_with` demands.
fn prefix_domain(expr: &Expr, table: &Schema) -> Option<(usize, Domain)> {
    fn text(expr: &Expr) -> Option<&str> {
        expr.as_literal()?.try_as_str()?
    }
    let (subject, prefix) = match expr {
        Expr::Like(like)
            if !like.negated && !like.case_insensitive && like.escape_char.is_none() =>
        {
            let (mut prefix, mut pattern) = (String::new(), text(&like.pattern)?.chars());
            while let Some(next) = pattern.next().filter(|it| !matches!(it, '%' | '_')) {
                prefix.push(if next == '\\' { pattern.next()? } else { next });
            }
            (&*like.expr, prefix)
        }
        Expr::ScalarFunction(call) if call.name() == STARTS_WITH => {
            (call.args.first()?, text(call.args.get(1)?)?.to_owned())
        }
        _ => return None,
    };
    let (place, last) = prefix.char_indices().rfind(|(_, it)| *it != char::MAX)?;
    let beyond = format!("{}{}", &prefix[..place], (last..=char::MAX).nth(1)?);
    let range = Range {
        low: Included(Value::Text(prefix)),
        high: Excluded(Value::Text(beyond)),
    };
    Some((position(subject, table)?, Domain::new([range], false)))
}

/// The column and the very values of it for which `expr` is true, if it is that simple.
pub fn exact_domain(expr: &Expr, table: &Schema) -> Option<(usize, Domain)> {
    let column = |expr: &Expr| position(expr, table);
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
            Some((column, Domain::of_comparison(op, value(literal, column)?)?))
        }
        _ => None,
    }
}

/// A condition that is true for just these rows of a table; `None` if its columns cannot hold their values.
pub fn in_any_of(parts: &[Conjunction], table: &DFSchema) -> Option<Expr> {
    let columns = table.columns();
    let in_part = |part: &Conjunction| {
        part.iter().try_fold(lit(true), |all, (position, domain)| {
            let column = Expr::Column(columns.get(*position)?.clone());
            Some(all.and(as_predicate(
                column,
                table.field(*position).data_type(),
                domain,
            )?))
        })
    };
    let each: Vec<_> = parts.iter().map(in_part).collect::<Option<_>>()?;
    Some(each.into_iter().tree_reduce(Expr::or).unwrap_or(lit(false)))
}

/// A condition that is true for just the values in the domain; `None` if the layout cannot hold them.
pub(crate) fn as_predicate(column: Expr, layout: &DataType, domain: &Domain) -> Option<Expr> {
    let ty = SqlType::from_arrow(layout).ok()?;
    let literal = |value: &Value| {
        let scalar = value.to_scalar(&ty)?;
        (scalar.data_type() == *layout).then(|| lit(scalar))
    };
    let within = |range: &Range| {
        let ends = [
            (&range.low, Operator::GtEq, Operator::Gt),
            (&range.high, Operator::LtEq, Operator::Lt),
        ];
        let tests = ends
            .into_iter()
            .filter_map(|(bound, inclusive, exclusive)| match bound {
                Included(value) => Some((inclusive, value)),
                Excluded(value) => Some((exclusive, value)),
                Unbounded => None,
            });
        let tests = tests.map(|(op, value)| Some(binary_expr(column.clone(), op, literal(value)?)));
        let all = tests
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .reduce(Expr::and);
        Some(all.unwrap_or_else(|| column.clone().is_not_null()))
    };
    let mut alternatives: Vec<_> = match domain.values().as_deref() {
        Some([]) => Vec::new(),
        Some([only]) => vec![column.clone().eq(literal(only)?)],
        Some(values) => {
            let list = values
                .iter()
                .map(|value| literal(value))
                .collect::<Option<_>>()?;
            vec![column.clone().in_list(list, false)]
        }
        None => domain.ranges().iter().map(within).collect::<Option<_>>()?,
    };
    alternatives.extend(domain.null_passes().then(|| column.is_null()));
    Some(
        alternatives
            .into_iter()
            .tree_reduce(Expr::or)
            .unwrap_or(lit(false)),
    )
}

#[cfg(test)]
mod tests {
    use datafusion::logical_expr::col;

    use super::*;

    #[track_caller]
    fn check(filter: Expr, expected: Option<(&str, &str)>) {
        let table = Schema::new(vec![SqlType::VARCHAR.field("a")]);
        let expected = expected.map_or_else(Constraint::all, |(low, high)| {
            let range = Range {
                low: Included(Value::Text(low.to_owned())),
                high: Excluded(Value::Text(high.to_owned())),
            };
            Constraint::on_column(0, Domain::new([range], false))
        });
        assert_eq!(constraint(&filter, &table), expected);
    }

    #[test]
    fn a_patterns_prefix_is_a_range() {
        let like = |pattern: &str| col("a").like(lit(pattern));
        check(like("ab%z"), Some(("ab", "ac")));
        check(like("a_c"), Some(("a", "b")));
        check(like(r"a\%\\%"), Some((r"a%\", "a%]")));
        check(like("\u{d7ff}%"), Some(("\u{d7ff}", "\u{e000}")));
        check(like("a\u{10ffff}%"), Some(("a\u{10ffff}", "b")));
        check(like("\u{10ffff}%"), None);
        check(like("%a"), None);
        check(col("a").not_like(lit("a%")), None);
        check(col("a").ilike(lit("a%")), None);
    }
}
