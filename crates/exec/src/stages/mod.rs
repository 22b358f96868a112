//! All use of datafusion-distributed: cutting a plan into stages, sending them and serving them.

mod channel;
mod codec;
mod guards;
mod nesting;
mod placement;
mod plan_keeper;
mod service;

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::{
    BroadcastExec, DistributedExec, DistributedTaskContext, NetworkBoundaryExt,
};

pub use channel::TaskTicket;
pub(crate) use channel::{Launch, connect};
pub(crate) use nesting::{encode, encode_expr};
pub(crate) use placement::place;
pub use service::{TaskHost, task_service};

/// Which of how many tasks an operator runs in. Under a union, that may be a part of its stage.
pub(crate) fn position(context: &Arc<TaskContext>) -> (u32, u32) {
    let task = DistributedTaskContext::from_ctx(context);
    (task.task_index as u32, task.task_count as u32)
}

/// The number and the task count of the stage that `plan` receives its rows from, if it does.
pub(crate) fn input_stage(plan: &Arc<dyn ExecutionPlan>) -> Option<(u32, usize)> {
    let stage = plan.as_network_boundary()?.input_stage();
    Some((stage.num() as u32, stage.task_count()))
}

/// Whether it is one of the operators that carry rows between tasks, or a union that deals its inputs to them.
pub(crate) fn only_moves_rows(plan: &Arc<dyn ExecutionPlan>) -> bool {
    plan.is_network_boundary()
        || plan.is::<BroadcastExec>()
        || plan.name() == "ChildrenIsolatorUnionExec"
}

/// The operators that run on the coordinator, without the one that starts the stages.
pub(crate) fn top_stage(root: &Arc<dyn ExecutionPlan>) -> &Arc<dyn ExecutionPlan> {
    match root.children().as_slice() {
        [top] if root.is::<DistributedExec>() => top,
        _ => root,
    }
}
