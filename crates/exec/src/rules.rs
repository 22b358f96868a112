//! Our changes to DataFusion's physical optimizer.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};

use crate::operators::ScanExec;
use crate::short_circuit::short_circuit_filters;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) fn physical() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> = Vec::new();
    for rule in PhysicalOptimizer::new().rules {
        // That one answers aggregates from statistics, and ours are only estimates.
        if rule.name() == AggregateStatistics::new().name() {
            continue;
        }
        let chooses_joins = rule.name() == JoinSelection::new().name();
        rules.push(rule);
        if chooses_joins {
            rules.push(Arc::new(EachOperator(
                "forget_estimated_ranges",
                forget_estimated_ranges,
            )));
        }
    }
    rules.push(Arc::new(EachOperator(
        "short_circuit_filters",
        short_circuit_filters,
    )));
    rules.push(Arc::new(EachOperator(
        "yield_after_joins",
        yield_after_joins,
    )));
    rules
}

/// DataFusion takes a column for a constant when a filter meets the end of its estimated range,
/// and then drops sorts on it. Ranges are needed only to choose the sides of joins.
fn forget_estimated_ranges(plan: &Plan) -> Option<Plan> {
    Some(Arc::new(plan.downcast_ref::<ScanExec>()?.without_ranges()))
}

/// A join can make any number of batches from one. Unless it yields between them, it holds its
/// thread and cannot be cancelled.
fn yield_after_joins(plan: &Plan) -> Option<Plan> {
    let is_join =
        plan.is::<HashJoinExec>() || plan.is::<NestedLoopJoinExec>() || plan.is::<CrossJoinExec>();
    is_join.then(|| Arc::new(CooperativeExec::new(Arc::clone(plan))) as _)
}

#[derive(Debug)]
struct EachOperator(&'static str, fn(&Plan) -> Option<Plan>);

impl PhysicalOptimizerRule for EachOperator {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| Ok(self.1(&node).map_or(Transformed::no(node), Transformed::yes)))
            .data()
    }

    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }
}
