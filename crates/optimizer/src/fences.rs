//! Keeps a query's terms that can fail above a row filter: `Filter(a AND f(b), Fence(t))` =>
//! `Filter(f(b), Limit(Filter(a, t)))`.
//!
//! Terms that cannot fail pass, and so still prune. A fence that holds nothing back is dropped. Any
//! other becomes a limit that no table reaches, since no rule, here or in a source, moves a filter
//! through a limit.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, Limit, LogicalPlan, lit};
use tributary_spi::Fence;

use crate::fallible::can_fail;

/// Room is left for an offset to be added.
const UNREACHED: i64 = i64::MAX / 2;

/// `None` unless `plan` is a filter on a fence, with a term that may pass.
pub(crate) fn pass_safe_terms(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let (mut terms, mut node) = (Vec::new(), plan);
    while let LogicalPlan::Filter(filter) = node {
        terms.splice(
            ..0,
            split_conjunction(&filter.predicate).into_iter().cloned(),
        );
        node = &filter.input;
    }
    let Some(input) = Fence::inside(node) else {
        return Ok(None);
    };
    let is_held = |term: &Expr| term.is_volatile() || can_fail(term, input.schema());
    let (held, safe): (Vec<_>, Vec<_>) = terms.into_iter().partition(is_held);
    if safe.is_empty() {
        return Ok(None);
    }
    let fence = Fence::around(filtered(input.clone(), safe)?);
    filtered(fence, held).map(Some)
}

/// For a plan whose filters have been pushed down.
pub(crate) fn take_down(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_down(|mut node| {
        if let LogicalPlan::Filter(filter) = &mut node
            && let Some(input) = Fence::inside(&filter.input)
        {
            filter.input = Arc::new(LogicalPlan::Limit(Limit {
                skip: None,
                fetch: Some(Box::new(lit(UNREACHED))),
                input: Arc::new(input.clone()),
            }));
            return Ok(Transformed::yes(node));
        }
        Ok(match Fence::inside(&node) {
            Some(input) => Transformed::yes(without_fences(input).clone()),
            None => Transformed::no(node),
        })
    })
}

fn without_fences(plan: &LogicalPlan) -> &LogicalPlan {
    Fence::inside(plan).map_or(plan, without_fences)
}

fn filtered(input: LogicalPlan, terms: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(match conjunction(terms) {
        Some(predicate) => LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(input))?),
        None => input,
    })
}
