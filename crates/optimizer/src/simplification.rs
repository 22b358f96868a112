//! DataFusion's logical rules, with ours in the place of two of them.

use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

use crate::alternatives;
use crate::filter_pushdown::FilterPushdown;

pub(crate) fn rules(derives_from_alternatives: bool, keeps_distinct: bool) -> Optimizer {
    let ours: [Arc<dyn OptimizerRule + Send + Sync>; 2] = [
        Arc::new(FilterPushdown {
            derives_from_alternatives,
        }),
        Arc::new(PlainKeys),
    ];
    let mut optimizer = Optimizer::new();
    if keeps_distinct {
        optimizer
            .rules
            .retain(|rule| rule.name() != SingleDistinctToGroupBy::new().name());
    }
    for rule in &mut optimizer.rules {
        if let Some(replacement) = ours.iter().find(|ours| ours.name() == rule.name()) {
            *rule = Arc::clone(replacement);
        }
    }
    optimizer
}

/// What those rules must not see, and so is done once they have run for the last time.
pub(crate) fn finish(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let each = |node| {
        alternatives::uncover(node)?.transform_data(|node| match node {
            LogicalPlan::Join(ref join) if join.on.is_empty() => {
                ExtractEquijoinPredicate::new().rewrite(node, config)
            }
            other => Ok(Transformed::no(other)),
        })
    };
    Ok(plan.transform_up(each)?.data)
}

/// Finds keys only among `=`. Given a join on `IS NOT DISTINCT FROM`, DataFusion's other rules would
/// mix its keys with those of its neighbours, and have NULL match in all of them or in none.
#[derive(Debug)]
struct PlainKeys;

impl OptimizerRule for PlainKeys {
    fn name(&self) -> &str {
        "extract_equijoin_predicate"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let matches_null = |plan: &LogicalPlan| matches!(plan, LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull);
        if !matches!(plan, LogicalPlan::Join(_)) || matches_null(&plan) {
            return Ok(Transformed::no(plan));
        }
        let with_keys = ExtractEquijoinPredicate::new().rewrite(plan.clone(), config)?;
        Ok(if matches_null(&with_keys.data) {
            Transformed::no(plan)
        } else {
            with_keys
        })
    }
}
