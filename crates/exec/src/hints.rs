//! Turns the optimizer's hints into operators.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::create_physical_sort_exprs;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use tributary_optimizer::{Advice, Hint};

use crate::operators::{GroupTopExec, only_child};

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) struct HintPlanner;

#[async_trait]
impl ExtensionPlanner for HintPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Plan],
        session: &dyn Session,
        planning: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let Some(hint) = node.as_any().downcast_ref::<Hint>() else {
            return Ok(None);
        };
        let input = only_child(inputs)?;
        Ok(Some(match &hint.advice {
            Advice::Join {
                builds_right,
                broadcasts,
            } => arrange(input, *builds_right, *broadcasts)?,
            Advice::TopOfGroups {
                groups,
                order,
                rows,
            } => {
                let keys: Vec<_> = groups
                    .iter()
                    .map(|key| key.clone().sort(true, false))
                    .chain(order.clone())
                    .collect();
                let keys = create_physical_sort_exprs(
                    &keys,
                    node.schema(),
                    session.execution_props(),
                    planning,
                )?;
                Arc::new(GroupTopExec::new(input, keys, groups.len(), *rows))
            }
        }))
    }
}

fn arrange(plan: Plan, builds_right: bool, broadcasts: bool) -> Result<Plan> {
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        let mode = if broadcasts || join.null_aware {
            PartitionMode::CollectLeft
        } else {
            PartitionMode::Partitioned
        };
        return match builds_right {
            true => join.swap_inputs(mode),
            false => join.builder().with_partition_mode(mode).build_exec(),
        };
    }
    // A join on computed keys has a projection above it that drops them.
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let join = arrange(Arc::clone(projection.input()), builds_right, broadcasts)?;
        return replace_children_if_necessary(plan, vec![join]);
    }
    match (
        plan.downcast_ref::<NestedLoopJoinExec>(),
        plan.downcast_ref::<CrossJoinExec>(),
    ) {
        (Some(join), _) if builds_right => join.swap_inputs(),
        (_, Some(join)) if builds_right => join.swap_inputs(),
        _ => Ok(plan),
    }
}
