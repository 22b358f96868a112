//! Gives the strings that go into a sort or a merge buffers of their own.
//!
//! Both count each batch as large as all the buffers that it points into. After a filter, a shuffle
//! or another sort, those can be many times its strings, and more than the query may hold.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::StreamExt;

use super::{only_child, shown_by_name, unary_operator};
use crate::batch_size::compact_batch;
use crate::rules::rewrite;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct CompactExec {
    input: Plan,
}

impl CompactExec {
    pub fn above(input: Plan) -> Plan {
        Arc::new(Self { input })
    }

    /// A sort that keeps only its first rows compacts them itself.
    pub fn below_sorts(plan: Plan) -> Result<Plan> {
        rewrite(plan, |node| {
            let sorts = node.is::<SortExec>() || node.is::<SortPreservingMergeExec>();
            let has_strings =
                || (node.schema().fields().iter()).any(|it| *it.data_type() == DataType::Utf8View);
            if !sorts || node.fetch().is_some() || !has_strings() {
                return Ok(None);
            }
            let inputs = node.children().into_iter().cloned().map(Self::above);
            replace_children_if_necessary(Arc::clone(node), inputs.collect()).map(Some)
        })
    }
}

shown_by_name!(CompactExec);

impl ExecutionPlan for CompactExec {
    unary_operator!("CompactExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::above(only_child(&children)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.input.execute(partition, context)?;
        let compacted = batches.map(|batch| compact_batch(&batch?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            compacted,
        )))
    }
}
