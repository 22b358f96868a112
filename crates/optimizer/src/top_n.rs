//! A filter on `rank()` or `row_number()` needs only the first rows of each group, so the others
//! are dropped before they are shuffled and sorted.

use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, Window};
use itertools::Itertools;

use crate::Advice;
use crate::plans::{assignments, rewrite_up, unaliased, with_inputs};

/// More than this of each group would be kept to little gain.
const MAX_ROWS: usize = 10_000;

pub(crate) fn hint(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    rewrite_up(plan, &|node| {
        let LogicalPlan::Filter(filter) = node else {
            return Ok(None);
        };
        let terms = split_conjunction(&filter.predicate).into_iter();
        for (column, rows) in terms.filter_map(upper_bound).sorted_by_key(|bound| bound.1) {
            if let Some(input) = hint_below(&filter.input, column, rows)? {
                return with_inputs(node, vec![Some(input)]);
            }
        }
        Ok(None)
    })
}

fn whole_number(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Cast(cast) if cast.field.data_type().is_integer() => whole_number(&cast.expr),
        other => other.try_as_col(),
    }
}

fn upper_bound(term: &Expr) -> Option<(&Column, usize)> {
    let Expr::BinaryExpr(test) = term else {
        return None;
    };
    let (value, op, bound) = match test.right.as_literal() {
        Some(bound) => (&test.left, test.op, bound),
        None => (&test.right, test.op.swap()?, test.left.as_literal()?),
    };
    let is_whole = bound.data_type().is_integer();
    let bound: usize = is_whole.then(|| bound.to_string())?.parse().ok()?;
    let rows = match op {
        Operator::Eq | Operator::LtEq => bound,
        Operator::Lt => bound.checked_sub(1)?,
        _ => return None,
    };
    Some((whole_number(value)?, rows)).filter(|_| (1..=MAX_ROWS).contains(&rows))
}

fn hint_below(plan: &LogicalPlan, column: &Column, rows: usize) -> Result<Option<LogicalPlan>> {
    let input = match plan {
        LogicalPlan::Projection(projection) => {
            let value = assignments(projection).find(|(name, _)| name == column);
            match value.and_then(|(_, value)| whole_number(value)) {
                Some(column) => hint_below(&projection.input, column, rows)?,
                None => None,
            }
        }
        LogicalPlan::Window(window) if !window.input.schema().has_column(column) => {
            advice(window, rows).map(|advice| advice.above(window.input.as_ref().clone()))
        }
        _ => None,
    };
    with_inputs(plan, vec![input])
}

/// Any other function beside them would miss the rows that are dropped.
fn advice(window: &Window, rows: usize) -> Option<Advice> {
    let frames = window.window_expr.iter().map(|call| match unaliased(call) {
        Expr::WindowFunction(call) if matches!(call.fun.name(), "rank" | "row_number") => {
            Some((&call.params.partition_by, &call.params.order_by))
        }
        _ => None,
    });
    let (groups, order) = frames.into_iter().all_equal_value().ok()??;
    let mut keys = groups.iter().chain(order.iter().map(|key| &key.expr));
    (!order.is_empty() && !keys.any(Expr::is_volatile)).then(|| Advice::TopOfGroups {
        groups: groups.clone(),
        order: order.clone(),
        rows,
    })
}
