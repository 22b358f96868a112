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
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};

use crate::operators::{Hidden, OpaqueExec, ScanExec};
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
            rules.push(Arc::new(EachOperator(
                "hide_input_of_grouping_sets",
                hide_input_of_grouping_sets,
            )));
        }
    }
    rules.push(Arc::new(EachOperator("short_circuit_filters", |plan| {
        Ok(short_circuit_filters(plan))
    })));
    rules.push(Arc::new(EachOperator(
        "sieve_distant_scans",
        sieve_distant_scans,
    )));
    rules.push(Arc::new(EachOperator(
        "yield_after_joins",
        yield_after_joins,
    )));
    rules
}

/// DataFusion takes a column for a constant when a filter meets the end of its estimated range,
/// and then drops sorts on it. Ranges are needed only to choose the sides of joins.
fn forget_estimated_ranges(plan: &Plan) -> Result<Option<Plan>> {
    Ok(plan
        .downcast_ref::<ScanExec>()
        .map(|scan| Arc::new(scan.without_ranges()) as _))
}

/// DataFusion takes columns that are constant, equal or sorted before grouping sets to be so after
/// them, although each set turns some of them into NULL.
fn hide_input_of_grouping_sets(plan: &Plan) -> Result<Option<Plan>> {
    plan.downcast_ref::<AggregateExec>()
        .filter(|aggregate| aggregate.group_expr().has_grouping_set())
        .map(|aggregate| {
            let input = OpaqueExec::above(Arc::clone(aggregate.input()), Hidden::All);
            replace_children_if_necessary(Arc::clone(plan), vec![input])
        })
        .transpose()
}

/// A join's dynamic filter is worth testing on each row of a scan only if another join or an
/// aggregation lies between them. Otherwise the join's own lookup comes as soon, and costs the same.
fn sieve_distant_scans(plan: &Plan) -> Result<Option<Plan>> {
    let Some(join) = plan.downcast_ref::<HashJoinExec>() else {
        return Ok(None);
    };
    let is_costly = |node: &Plan| Ok(node.is::<AggregateExec>() || node.children().len() > 1);
    let filters = join.dynamic_expressions_produced();
    let Some(filter) = filters.first().and_then(|filter| filter.expression_id()) else {
        return Ok(None);
    };
    if !join.right().exists(is_costly)? {
        return Ok(None);
    }
    let probe = rewrite(Arc::clone(join.right()), |node| {
        Ok(node.downcast_ref::<ScanExec>().map(|scan| {
            let positions = (0..)
                .zip(scan.hints())
                .filter(|(_, hint)| hint.expression_id() == Some(filter));
            Arc::new(
                scan.clone()
                    .with_sieves(positions.map(|(position, _)| position)),
            ) as _
        }))
    })?;
    replace_children_if_necessary(Arc::clone(plan), vec![Arc::clone(join.left()), probe]).map(Some)
}

/// A join can make any number of batches from one. Unless it yields between them, it holds its
/// thread and cannot be cancelled.
fn yield_after_joins(plan: &Plan) -> Result<Option<Plan>> {
    let is_join =
        plan.is::<HashJoinExec>() || plan.is::<NestedLoopJoinExec>() || plan.is::<CrossJoinExec>();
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
