//! Drops the rows that cannot be among the first of their group, as they stream past.
//!
//! The window above still ranks what is left, so it does no harm to let a row through.

use std::collections::{BinaryHeap, HashMap};
use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;
use itertools::Itertools;

use super::streams::coalesced;
use super::{only_child, unary_operator};

/// What a kept key takes besides its bytes.
const ENTRY_BYTES: usize = 48;
/// With this many keys kept, groups are too small for the work to pay unless half the rows go.
const MANY_KEYS: usize = 200_000;

#[derive(Debug, Clone)]
pub(crate) struct GroupTopExec {
    input: Arc<dyn ExecutionPlan>,
    /// Those of the groups, and then those of their order.
    pub keys: Vec<PhysicalSortExpr>,
    pub group_keys: usize,
    pub rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl GroupTopExec {
    pub fn new(
        input: Arc<dyn ExecutionPlan>,
        keys: Vec<PhysicalSortExpr>,
        group_keys: usize,
        rows: usize,
    ) -> Self {
        Self {
            input,
            keys,
            group_keys,
            rows,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

/// Turns keys into bytes that compare as they do.
struct Encoder {
    keys: Vec<PhysicalSortExpr>,
    converter: RowConverter,
}

impl Encoder {
    fn new(keys: &[PhysicalSortExpr], input: &dyn ExecutionPlan) -> Result<Self> {
        let field = |key: &PhysicalSortExpr| {
            Ok(SortField::new_with_options(
                key.expr.data_type(&input.schema())?,
                key.options,
            ))
        };
        let converter = RowConverter::new(keys.iter().map(field).collect::<Result<_>>()?)?;
        Ok(Self {
            keys: keys.to_vec(),
            converter,
        })
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Option<Rows>> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        let columns = self
            .keys
            .iter()
            .map(|key| key.expr.evaluate(batch)?.into_array(batch.num_rows()));
        Ok(Some(
            self.converter
                .convert_columns(&columns.collect::<Result<Vec<_>>>()?)?,
        ))
    }
}

struct Leaders {
    groups: Encoder,
    order: Encoder,
    rows: usize,
    /// The least keys seen in each group.
    least: HashMap<Box<[u8]>, BinaryHeap<Box<[u8]>>>,
    kept: usize,
    seen: usize,
    reservation: MemoryReservation,
}

impl Leaders {
    /// `None` once it is not worth going on.
    fn passing(&mut self, batch: &RecordBatch) -> Result<Option<BooleanBuffer>> {
        fn bytes(rows: &Option<Rows>, row: usize) -> &[u8] {
            rows.as_ref().map_or(&[], |rows| rows.row(row).data())
        }
        let (groups, order) = (self.groups.encode(batch)?, self.order.encode(batch)?);
        let mut added = 0;
        let passed = BooleanBuffer::collect_bool(batch.num_rows(), |row| {
            let (group, key) = (bytes(&groups, row), bytes(&order, row));
            match self.least.get_mut(group) {
                Some(least) if least.len() == self.rows => {
                    let Some(mut last) = least.peek_mut().filter(|last| *key <= ***last) else {
                        return false;
                    };
                    *last = key.into();
                    return true;
                }
                Some(least) => least.push(key.into()),
                None => {
                    self.least
                        .insert(group.into(), BinaryHeap::from([key.into()]));
                    added += group.len() + ENTRY_BYTES;
                }
            }
            self.kept += 1;
            added += key.len() + ENTRY_BYTES;
            true
        });
        self.seen += batch.num_rows();
        let pays = self.kept < MANY_KEYS || self.kept * 2 < self.seen;
        Ok((pays && self.reservation.try_grow(added).is_ok()).then_some(passed))
    }
}

impl DisplayAs for GroupTopExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (groups, order) = self.keys.split_at(self.group_keys);
        let groups = groups.iter().map(|key| &key.expr).format(", ");
        write!(
            f,
            "GroupTopExec: rows={}, groups=[{groups}], order=[{}]",
            self.rows,
            order.iter().format(", ")
        )
    }
}

impl ExecutionPlan for GroupTopExec {
    unary_operator!("GroupTopExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            only_child(&children)?,
            self.keys.clone(),
            self.group_keys,
            self.rows,
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (groups, order) = self.keys.split_at(self.group_keys);
        let consumer = MemoryConsumer::new(self.name()).with_can_spill(true);
        let encoders = Encoder::new(groups, &*self.input)
            .ok()
            .zip(Encoder::new(order, &*self.input).ok());
        let mut leaders = encoders.map(|(groups, order)| Leaders {
            groups,
            order,
            rows: self.rows,
            least: HashMap::new(),
            kept: 0,
            seen: 0,
            reservation: consumer.register(context.memory_pool()),
        });
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batch_size = context.session_config().batch_size();
        let passing = self.input.execute(partition, context)?.map(move |batch| {
            let _timer = metrics.elapsed_compute().timer();
            let mut batch = batch?;
            match leaders
                .as_mut()
                .map(|leaders| leaders.passing(&batch))
                .transpose()?
                .flatten()
            {
                Some(passed) => {
                    batch = filter_record_batch(&batch, &BooleanArray::new(passed, None))?
                }
                None => leaders = None,
            }
            Ok(batch.record_output(&metrics))
        });
        let batches = coalesced(passing.boxed(), self.schema(), batch_size, None);
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
