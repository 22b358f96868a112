//! DataFusion's pushdown of filters, shown only comparisons with the constant on the right.
//!
//! It merges the comparisons of one column, and takes `k = 1 AND 1 = k` for false and
//! `k >= 1 AND 1 < k` for `k >= 1`. Join conditions and its own moves through projections give it such terms.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

/// DataFusion's logical rules, with ours in the place of its own.
pub(crate) fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    for rule in &mut rules {
        if rule.name() == FilterPushdown.name() {
            *rule = Arc::new(FilterPushdown);
        }
    }
    rules
}

#[derive(Debug)]
struct FilterPushdown;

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
        // It merges adjacent filters in one step.
        let mut node = &mut plan;
        while let LogicalPlan::Filter(filter) = node {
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
            if !matches!(filter.input.as_ref(), LogicalPlan::Filter(_)) {
                break;
            }
            node = Arc::make_mut(&mut filter.input);
        }
        PushDownFilter::new().rewrite(plan, config)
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
