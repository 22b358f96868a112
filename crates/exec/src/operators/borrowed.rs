//! Runs a plan that its task owns.
//!
//! datafusion-distributed keeps a task's plan for some time after the task ends. With this in its
//! place, hash tables and buffers are freed the moment the task lets go of them.

use std::sync::{Arc, Weak};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};

use super::shown_by_name;
use super::task_root::stopped;

#[derive(Debug)]
pub(crate) struct BorrowedExec {
    plan: Weak<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl BorrowedExec {
    pub fn of(plan: &Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self {
            plan: Arc::downgrade(plan),
            properties: Arc::clone(plan.properties()),
        })
    }

    pub fn plan(&self) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.plan.upgrade().ok_or_else(stopped)?)
    }
}

shown_by_name!(BorrowedExec);

impl ExecutionPlan for BorrowedExec {
    fn name(&self) -> &str {
        "BorrowedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.plan()?.execute(partition, context)
    }
}
