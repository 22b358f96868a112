//! DataFusion's pushdown of filters, shown only comparisons with the constant on the right.
//!
//! It merges the comparisons of one column, and takes `k = 1 AND 1 = k` for false and
//! `k >= 1 AND 1 < k` for `k >= 1`. Join conditions and its own moves through projections give it such terms.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::alternatives::cover;
use crate::fences;

#[derive(Debug)]
pub(crate) struct FilterPushdown {
    pub derives_from_alternatives: bool,
}

impl OptimizerRule for FilterPushdown {
    fn name(&self) -> &str {
        "push_down_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if let Some(passed) = fences::pass_safe_terms(&plan)? {
            return Ok(Transformed::yes(passed));
        }
        // It merges adjacent filters in one step.
        let mut node = &mut plan;
        let join = join_below(node).cloned();
        let derives = self.derives_from_alternatives;
        let covered = |condition: &Expr| cover(condition, join.as_ref()?, derives);
        while let LogicalPlan::Filter(filter) = node {
            if let Some(predicate) = covered(&filter.predicate) {
                filter.predicate = predicate;
            }
            let terms = split_conjunction(&filter.predicate);
            if terms.iter().any(|term| turned(term).is_some())
                && let Some(predicate) = conjunction(
                    terms
                        .into_iter()
                        .map(|term| turned(term).unwrap_or_else(|| term.clone())),
                )
            {
                filter.predicate = predicate;
            }
            node = Arc::make_mut(&mut filter.input);
        }
        if let LogicalPlan::Join(Join {
            filter: Some(condition),
            ..
        }) = node
            && let Some(terms) = covered(condition)
        {
            *condition = terms;
        }
        // It would let a term that names no column through a fence, but no such term tells of a row.
        PushDownFilter::new().rewrite(plan, config)
    }
}

fn join_below(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Filter(filter) => join_below(&filter.input),
        LogicalPlan::Join(join) => Some(join),
        _ => None,
    }
}

/// `1 < k` as `k > 1`.
fn turned(term: &Expr) -> Option<Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: op @ (Eq | Lt | LtEq | Gt | GtEq),
        right,
    }) = term
    else {
        return None;
    };
    left.as_literal()?;
    right.try_as_col()?;
    Some(binary_expr(
        right.as_ref().clone(),
        op.swap()?,
        left.as_ref().clone(),
    ))
}
