//! Rewrites that keep plans clear of the faults of datafusion-distributed 4.0.
//!
//! `tests/slt/stages.slt` fails without them; when it passes without one, that one can go.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion_distributed::{NetworkBoundary, NetworkCoalesceExec};

use super::placement::{gather, is_shuffle};
use crate::operators::{Hidden, OpaqueExec};
use crate::rules::rewrite;

type Plan = Arc<dyn ExecutionPlan>;

pub(super) fn before_cutting(plan: Plan) -> Result<Plan> {
    [
        sort_again_after_shuffle,
        limit_before_broadcast,
        spell_out_window_order,
    ]
    .into_iter()
    .try_fold(plan, rewrite)
}

pub(super) fn after_cutting(plan: Plan) -> Result<Plan> {
    rewrite(plan, merge_before_sending)
}

fn sorted(input: Plan, ordering: LexOrdering) -> Plan {
    Arc::new(SortExec::new(ordering, input).with_preserve_partitioning(true))
}

/// A shuffle interleaves what its producers send, yet still claims their order.
fn sort_again_after_shuffle(plan: &Plan) -> Result<Option<Plan>> {
    let (Some(shuffle), Some(ordering)) = (
        plan.downcast_ref::<RepartitionExec>(),
        plan.output_ordering(),
    ) else {
        return Ok(None);
    };
    if !is_shuffle(plan) {
        return Ok(None);
    }
    let unordered = RepartitionExec::try_new(
        OpaqueExec::above(Arc::clone(shuffle.input()), Hidden::Order),
        shuffle.partitioning().clone(),
    )?;
    Ok(Some(sorted(Arc::new(unordered), ordering.clone())))
}

/// A limit that is part of gathering a join's build side is moved behind the broadcast, where each
/// task would pick other rows. As an operator of its own it stays before it.
fn limit_before_broadcast(plan: &Plan) -> Result<Option<Plan>> {
    let limited = |child: &Plan| {
        let gathered = child.downcast_ref::<CoalescePartitionsExec>()?;
        Some(Arc::new(GlobalLimitExec::new(
            Arc::clone(child),
            0,
            Some(gathered.fetch()?),
        )) as Plan)
    };
    match plan.children().as_slice() {
        [build, probe] => limited(build)
            .map(|build| {
                replace_children_if_necessary(Arc::clone(plan), vec![build, Arc::clone(probe)])
            })
            .transpose(),
        _ => Ok(None),
    }
}

/// A stage forgets which columns the stage below made equal or constant. A window that was sorted
/// on fewer or other columns because of that is then refused by the worker, as unsorted.
fn spell_out_window_order(plan: &Plan) -> Result<Option<Plan>> {
    let windows = match (
        plan.downcast_ref::<BoundedWindowAggExec>(),
        plan.downcast_ref::<WindowAggExec>(),
    ) {
        (Some(window), _) => window.window_expr(),
        (_, Some(window)) => window.window_expr(),
        _ => return Ok(None),
    };
    let (Some(window), [input]) = (windows.first(), &plan.children()[..]) else {
        return Ok(None);
    };
    let Some(required) = plan.required_input_ordering().into_iter().flatten().next() else {
        return Ok(None);
    };
    let present: Vec<_> = input
        .output_ordering()
        .into_iter()
        .flatten()
        .cloned()
        .collect();
    // Any direction groups a partition's rows, so keep the one that the operators above count on.
    let as_present = |key: &PhysicalSortExpr| {
        let equal = input.equivalence_properties().eq_group();
        present
            .iter()
            .find(|sorted| equal.exprs_equal(&sorted.expr, &key.expr))
            .map_or(key.options, |sorted| sorted.options)
    };
    let needed = required
        .into_single()
        .into_iter()
        .map(|key| match key.options {
            Some(options) => PhysicalSortExpr::new(key.expr, options),
            None => {
                let key = PhysicalSortExpr::new_default(key.expr);
                PhysicalSortExpr::new(Arc::clone(&key.expr), as_present(&key))
            }
        });
    let partition_keys = window
        .partition_by()
        .iter()
        .map(|key| PhysicalSortExpr::new_default(Arc::clone(key)));
    let constant_keys = partition_keys.filter(|key| {
        input
            .equivalence_properties()
            .is_expr_constant(&key.expr)
            .is_some()
    });
    let needed: Vec<_> = needed.collect();
    let constant_keys: Vec<_> = constant_keys
        .filter(|key| needed.iter().all(|other| !other.expr.eq(&key.expr)))
        .collect();
    let Some(ordering) = LexOrdering::new(
        constant_keys
            .into_iter()
            .chain(needed)
            .chain(present.clone()),
    ) else {
        return Ok(None);
    };
    let input = match input.downcast_ref::<SortExec>() {
        Some(sort) if *sort.expr() == ordering => return Ok(None),
        Some(sort) if sort.fetch().is_none() => sort.input(),
        _ => input,
    };
    replace_children_if_necessary(Arc::clone(plan), vec![sorted(Arc::clone(input), ordering)])
        .map(Some)
}

/// The partitions of one task share one buffer at their consumer. A merge that waits for one of
/// them while another fills that buffer waits for ever, so each task merges its own first.
fn merge_before_sending(plan: &Plan) -> Result<Option<Plan>> {
    let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() else {
        return Ok(None);
    };
    let Some(stage) = merge
        .input()
        .downcast_ref::<NetworkCoalesceExec>()
        .map(NetworkBoundary::input_stage)
    else {
        return Ok(None);
    };
    let Some(partitions) = stage.local_plan() else {
        return Ok(None);
    };
    let merged = |input| {
        Arc::new(
            SortPreservingMergeExec::new(merge.expr().clone(), input).with_fetch(merge.fetch()),
        ) as Plan
    };
    Ok(Some(merged(gather(
        merged(Arc::clone(partitions)),
        stage.task_count(),
        stage.query_id(),
        stage.num(),
    )?)))
}
