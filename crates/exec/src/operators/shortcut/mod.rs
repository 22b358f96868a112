//! Does the work of the DataFusion operator just below it, in a quicker way that fits only some cases.
//!
//! That operator stays in the plan, so that it still says what is computed and how the rows lie. It is not run.

mod rank;
mod rollup;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput, Time,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;

pub(crate) use self::rank::Rank;
pub(crate) use self::rollup::Rollup;
use super::streams::Batches;
use super::{only_child, unary_operator};
use crate::rules::rewrite;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) trait Shortcut: fmt::Debug + Sized + Send + Sync + 'static {
    const NAME: &'static str;

    /// `None` unless it gives just what this operator does.
    fn of(operator: &Plan) -> Option<Self>;

    /// `rows` are those of the operator's input.
    fn run(self, rows: SendableRecordBatchStream, context: Arc<TaskContext>, cpu: Time) -> Batches;
}

#[derive(Debug)]
pub(crate) struct ShortcutExec<S> {
    input: Plan,
    metrics: ExecutionPlanMetricsSet,
    kind: PhantomData<S>,
}

impl<S: Shortcut> ShortcutExec<S> {
    pub fn above(input: Plan) -> Plan {
        Arc::new(Self {
            input,
            metrics: ExecutionPlanMetricsSet::new(),
            kind: PhantomData,
        })
    }

    pub fn wherever_it_fits(plan: Plan) -> Result<Plan> {
        rewrite(plan, |node| {
            Ok(S::of(node).map(|_| Self::above(Arc::clone(node))))
        })
    }
}

impl<S: Shortcut> DisplayAs for ShortcutExec<S> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(S::NAME)
    }
}

impl<S: Shortcut> ExecutionPlan for ShortcutExec<S> {
    unary_operator!(S::NAME);

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::above(only_child(&children)?))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        // A worker works out the operator's properties anew, and may come to others.
        let (Some(shortcut), [source]) = (S::of(&self.input), &self.input.children()[..]) else {
            return self.input.execute(partition, context);
        };
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let rows = source.execute(partition, Arc::clone(&context))?;
        let batches = shortcut
            .run(rows, context, metrics.elapsed_compute().clone())
            .map_ok(move |batch: RecordBatch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
