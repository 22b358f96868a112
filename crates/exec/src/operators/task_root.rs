//! The top of every task: counts its output, stops it on demand and turns a panic into an error.
//!
//! datafusion-distributed takes a panic in a task for the clean end of its rows, so without this
//! a query could succeed with some of them missing.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::StreamExt;
use tributary_spi::{Error, ErrorCode};

use super::{only_child, shown_by_name, unary_operator};
use crate::{Task, decoded_size};

#[derive(Debug)]
pub(crate) struct TaskRootExec {
    input: Arc<dyn ExecutionPlan>,
}

impl TaskRootExec {
    pub fn above(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { input })
    }

    /// This operator is left out of plans and reports.
    pub fn skip(plan: &Arc<dyn ExecutionPlan>) -> &Arc<dyn ExecutionPlan> {
        plan.downcast_ref::<Self>().map_or(plan, |root| &root.input)
    }
}

pub(crate) fn stopped() -> Error {
    Error::new(
        ErrorCode::RemoteTaskError,
        "A task was stopped before its end",
    )
}

fn panicked(panic: Box<dyn Any + Send>) -> DataFusionError {
    Error::from_panic(panic.as_ref()).into()
}

shown_by_name!(TaskRootExec);

impl ExecutionPlan for TaskRootExec {
    unary_operator!("TaskRootExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::above(only_child(&children)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let task = Task::of(context.session_config())?;
        task.watch(&self.input);
        let input = catch_unwind(AssertUnwindSafe(|| self.input.execute(partition, context)))
            .map_err(panicked)??;
        let mut input = AssertUnwindSafe(input).catch_unwind();
        let running = task.figures.run_partition();
        let batches = async_stream::try_stream! {
            let _running = running;
            while let Some(batch) = task.query.closed.run_until_cancelled(input.next()).await.ok_or_else(stopped)? {
                let batch = batch.map_err(panicked)?.map_err(Error::from)?;
                task.figures.output_rows.add(batch.num_rows() as u64);
                task.figures.output_bytes.add(decoded_size(&batch) as u64);
                yield batch;
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
