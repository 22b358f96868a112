//! Writes each partition where it is made, and reports the fragments. It commits nothing.

use crate::decoded_size;
use crate::task::WRITTEN_BYTES;
use datafusion::physical_plan::metrics::{
    ExecutionPlanMetricsSet, MetricBuilder, MetricsSet, Time,
};
use futures::stream;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::{StreamExt, TryStreamExt};
use tributary_spi::{Counter, Error, Handle};

use super::{only_child, unary_operator};
use crate::Task;

/// What the writers of a plan have reported.
#[derive(Debug, Default)]
pub struct WrittenRows {
    pub count: u64,
    pub fragments: Vec<Bytes>,
}

impl WrittenRows {
    /// Adds a batch of a writing plan's output.
    pub fn add(&mut self, report: &RecordBatch) -> tributary_spi::Result<()> {
        let columns = match report.columns() {
            [counts, fragments] => counts
                .as_primitive_opt::<UInt64Type>()
                .zip(fragments.as_binary_opt::<i64>()),
            _ => None,
        };
        let (counts, fragments) =
            columns.ok_or_else(|| Error::internal("A writer's report is malformed"))?;
        self.count += counts.iter().flatten().sum::<u64>();
        self.fragments
            .extend(fragments.iter().flatten().map(Bytes::copy_from_slice));
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct WriterExec {
    input: Arc<dyn ExecutionPlan>,
    pub catalog: String,
    pub write: Handle,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WriterExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, catalog: String, write: Handle) -> Self {
        let schema = Schema::new(vec![
            Field::new("rows", DataType::UInt64, true),
            Field::new("fragment", DataType::LargeBinary, true),
        ]);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema)),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self {
            input,
            catalog,
            write,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl DisplayAs for WriterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WriterExec: catalog={}", self.catalog)
    }
}

impl ExecutionPlan for WriterExec {
    unary_operator!("WriterExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            only_child(&children)?,
            self.catalog.clone(),
            self.write.clone(),
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let task = Task::of(context.session_config())?;
        let catalog = task.query.catalog(&self.catalog)?.clone();
        let (write, schema) = (self.write.clone(), self.schema());
        let count = Counter::default();
        let counter = count.clone();
        let rows = self.input.execute(partition, context)?.map_err(Error::from);
        let metric = || MetricBuilder::new(&self.metrics);
        let (bytes, own_time, input_time) = (
            metric().counter(WRITTEN_BYTES, partition),
            metric().elapsed_compute(partition),
            Time::new(),
        );
        let mut rows = rows.inspect_ok(move |batch| {
            counter.add(batch.num_rows() as u64);
            bytes.add(decoded_size(batch));
        });
        let waited = input_time.clone();
        let rows = stream::poll_fn(move |cx| {
            let _timer = waited.timer();
            rows.poll_next_unpin(cx)
        })
        .boxed();
        let report = move |rows: Option<u64>, fragment: Option<&[u8]>| {
            let columns = vec![
                Arc::new(UInt64Array::from(vec![rows])) as _,
                Arc::new(LargeBinaryArray::from(vec![fragment])) as _,
            ];
            RecordBatch::try_new(Arc::clone(&schema), columns)
        };
        let reports = async_stream::try_stream! {
            for fragment in catalog.connector.write(&task.query.session, &write, rows).await.map_err(|error| catalog.blame(error))? {
                yield report(None, Some(&fragment))?;
            }
            yield report(Some(count.get()), None)?;
        };
        let mut reports = Box::pin(reports);
        let timed = stream::poll_fn(move |cx| {
            let (began, before) = (Instant::now(), input_time.value());
            let next = reports.poll_next_unpin(cx);
            own_time.add_duration(
                began
                    .elapsed()
                    .saturating_sub(Duration::from_nanos((input_time.value() - before) as u64)),
            );
            next
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            timed,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
