//! From `(a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.y = 4)`, a filter for each side of the join.
//!
//! DataFusion would derive them too, from terms that can fail on the rows that the join drops. So
//! each such OR is covered by `IS TRUE` for as long as its rules run, which also marks it as done.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_binary, split_conjunction};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator};
use itertools::Itertools;

use crate::fallible::can_fail;
use crate::plans::is_within;

fn is_or(term: &Expr) -> bool {
    matches!(term, Expr::BinaryExpr(term) if term.op == Operator::Or)
}

/// A condition on or just above the join, with its ORs covered and, if `derives`, what they imply.
pub(crate) fn cover(condition: &Expr, join: &Join, derives: bool) -> Option<Expr> {
    let sides = [join.left.schema(), join.right.schema()];
    let spans = |term: &Expr| is_or(term) && !sides.iter().any(|side| is_within(term, side));
    let terms = split_conjunction(condition);
    if !terms.iter().any(|term| spans(term)) {
        return None;
    }
    let covered = terms.into_iter().flat_map(|term| {
        if !spans(term) {
            return vec![term.clone()];
        }
        let implied = sides
            .iter()
            .filter(|_| derives)
            .filter_map(|side| implied(term, side));
        implied.chain([term.clone().is_true()]).collect()
    });
    conjunction(covered)
}

/// What holds of these columns wherever the condition is true.
fn implied(condition: &Expr, side: &DFSchema) -> Option<Expr> {
    match condition {
        Expr::BinaryExpr(parts) if parts.op == Operator::Or => {
            let branches = split_binary(condition, Operator::Or).into_iter();
            let branches: Vec<_> = branches
                .map(|branch| implied(branch, side))
                .collect::<Option<_>>()?;
            branches.into_iter().unique().tree_reduce(Expr::or)
        }
        Expr::BinaryExpr(parts) if parts.op == Operator::And => conjunction(
            split_conjunction(condition)
                .into_iter()
                .filter_map(|term| implied(term, side)),
        ),
        term => (is_within(term, side) && !term.is_volatile() && !can_fail(term, side))
            .then(|| term.clone()),
    }
}

pub(crate) fn uncover(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let condition = match &mut plan {
        LogicalPlan::Filter(filter) => Some(&mut filter.predicate),
        LogicalPlan::Join(join) => join.filter.as_mut(),
        _ => None,
    };
    fn covered(term: &Expr) -> Option<&Expr> {
        match term {
            Expr::IsTrue(inner) if is_or(inner) => Some(inner),
            _ => None,
        }
    }
    if let Some(condition) = condition
        && let terms = split_conjunction(condition)
        && terms.iter().any(|term| covered(term).is_some())
        && let Some(bare) = conjunction(
            terms
                .into_iter()
                .map(|term| covered(term).unwrap_or(term).clone()),
        )
    {
        *condition = bare;
        return Ok(Transformed::yes(plan));
    }
    Ok(Transformed::no(plan))
}
