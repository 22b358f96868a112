//! Keeps a filter's terms from the rows that others have decided, as in `x <> 0 AND 10 / x > 1`.
//! DataFusion computes both sides of `AND` and `OR` for most batches, and so would fail there.
//!
//! Runs last, when filters have been merged and connectors have taken their part.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, case, lit};
use datafusion::physical_expr::utils::{conjunction, split_conjunction, split_disjunction};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

type Plan = Arc<dyn ExecutionPlan>;
type Term = Arc<dyn PhysicalExpr>;

/// The functions behind comparisons, which are common and too cheap to put off.
const HARMLESS: &[&str] = &["$compare", "$ordered", "$canonical", "$same"];

/// The terms that cannot fail become a filter of their own, below the others.
pub(crate) fn short_circuit_filters(plan: &Plan) -> Option<Plan> {
    let filter = plan.downcast_ref::<FilterExec>()?;
    let terms = split_conjunction(filter.predicate()).into_iter().cloned();
    let (risky, safe): (Vec<_>, Vec<_>) = terms.partition(can_fail);
    if risky.is_empty() {
        return None;
    }
    let mut input = Arc::clone(filter.input());
    if !safe.is_empty() {
        let first =
            FilterExecBuilder::new(conjunction(safe), input).with_batch_size(filter.batch_size());
        input = Arc::new(first.build().ok()?);
    }
    let second = FilterExecBuilder::from(filter).with_input(input);
    Some(Arc::new(
        second
            .with_predicate(in_turn(&conjunction(risky)).ok()?)
            .build()
            .ok()?,
    ))
}

pub(crate) fn can_fail(term: &Term) -> bool {
    let is_risky = |part: &Term| {
        let call = part.downcast_ref::<ScalarFunctionExpr>();
        Ok(call.is_some_and(|call| !HARMLESS.contains(&call.name())))
    };
    term.exists(is_risky).unwrap_or(true)
}

/// A `CASE` that is true exactly where the condition is.
fn in_turn(condition: &Term) -> Result<Term> {
    let (terms, is_conjunction) = match condition.downcast_ref::<BinaryExpr>().map(BinaryExpr::op) {
        Some(Operator::And) if can_fail(condition) => (split_conjunction(condition), true),
        Some(Operator::Or) if can_fail(condition) => (split_disjunction(condition), false),
        _ => return Ok(Arc::clone(condition)),
    };
    let mut terms = terms.into_iter().map(in_turn).collect::<Result<Vec<_>>>()?;
    let last = terms.pop();
    let branches = terms.into_iter().map(|term| {
        if is_conjunction {
            (
                Arc::new(BinaryExpr::new(term, Operator::IsDistinctFrom, lit(true))) as Term,
                lit(false),
            )
        } else {
            (term, lit(true))
        }
    });
    case(None, branches.collect(), last)
}
