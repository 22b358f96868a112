//! Our changes to DataFusion's physical optimizer.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};

use crate::operators::{Hidden, OpaqueExec};
use crate::short_circuit::short_circuit_filters;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) fn physical() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> = Vec::new();
    for rule in PhysicalOptimizer::new().rules {
        if rule.name() == JoinSelection::new().name() {
            // The optimizer has chosen the sides.
            rules.push(Arc::new(EachOperator(
                "hide_constant_keys",
                hide_constant_keys,
            )));
            rules.push(Arc::new(EachOperator(
                "hide_input_of_grouping_sets",
                hide_input_of_grouping_sets,
            )));
        } else if rule.name() != AggregateStatistics::new().name() {
            // That one answers aggregates from statistics, and ours are only estimates.
            rules.push(rule);
        }
    }
    rules.push(Arc::new(EachOperator("short_circuit_filters", |plan| {
        Ok(short_circuit_filters(plan))
    })));
    rules.push(Arc::new(EachOperator(
        "yield_after_joins",
        yield_after_joins,
    )));
    rules
}

/// DataFusion takes columns that are constant, equal or sorted before grouping sets to be so after
/// them, although each set turns some of them into NULL.
fn hide_input_of_grouping_sets(plan: &Plan) -> Result<Option<Plan>> {
    plan.downcast_ref::<AggregateExec>()
        .filter(|aggregate| aggregate.group_expr().has_grouping_set())
        .map(|_| hide_input(plan))
        .transpose()
}

/// DataFusion takes rows to be sorted on a key that is constant. It then returns their groups a batch
/// at a time, moving all the others each time, which takes quadratic time.
fn hide_constant_keys(plan: &Plan) -> Result<Option<Plan>> {
    let is_sorted_by_constant = |aggregate: &&AggregateExec| {
        matches!(
            aggregate.input_order_mode(),
            InputOrderMode::PartiallySorted(_)
        ) && aggregate.input().output_ordering().is_none()
    };
    plan.downcast_ref::<AggregateExec>()
        .filter(is_sorted_by_constant)
        .map(|_| hide_input(plan))
        .transpose()
}

fn hide_input(plan: &Plan) -> Result<Plan> {
    let inputs = plan.children().into_iter();
    let hidden = inputs.map(|input| OpaqueExec::above(Arc::clone(input), Hidden::All));
    replace_children_if_necessary(Arc::clone(plan), hidden.collect())
}

/// A join without keys can make any number of batches from one. Unless it yields between them, it holds its
/// thread and cannot be cancelled.
fn yield_after_joins(plan: &Plan) -> Result<Option<Plan>> {
    let is_join = plan.is::<NestedLoopJoinExec>() || plan.is::<CrossJoinExec>();
    Ok(is_join.then(|| Arc::new(CooperativeExec::new(Arc::clone(plan))) as _))
}

/// What to put in an operator's place, if anything.
type Rewrite = fn(&Plan) -> Result<Option<Plan>>;

pub(crate) fn rewrite(plan: Plan, each: impl Fn(&Plan) -> Result<Option<Plan>>) -> Result<Plan> {
    plan.transform_up(|node| Ok(each(&node)?.map_or(Transformed::no(node), Transformed::yes)))
        .data()
}

#[derive(Debug)]
struct EachOperator(&'static str, Rewrite);

impl PhysicalOptimizerRule for EachOperator {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        rewrite(plan, self.1)
    }

    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }
}
