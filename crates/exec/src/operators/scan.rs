//! The one leaf that reads a connector's table.
//!
//! It holds no splits. Each partition asks the coordinator for some whenever it has none, so the
//! same operator is right in any number of tasks, and a failed listing fails the scan itself.

use datafusion::physical_plan::metrics::MetricBuilder;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, conjunction_opt};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
    apply_expression_roots,
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tributary_proto::SplitRequest;
use tributary_spi::{Error, Estimate, LiveConstraint, ReadRequest, Scan};

use super::index_entries::index_entries;
use super::scan_filters::ScanFilters;
use super::split_supply::{GivenSplit, SplitSupply};
use super::streams::coalesced;
use crate::shared_results::SHARED_CATALOG;
use crate::{FilterUse, Task, Work, decoded_size, stages};

/// A scan whose splits the coordinator must list.
#[derive(Debug, Clone)]
pub struct PlannedScan {
    pub id: u32,
    pub catalog: String,
    pub scan: Arc<Scan>,
    /// In each task.
    pub partitions: usize,
    pub filters: Vec<FilterUse>,
    /// The scan's own, and its dynamic filters once they are complete.
    pub constraint: LiveConstraint,
}

#[derive(Debug, Clone)]
pub(crate) struct ScanExec {
    planned: PlannedScan,
    /// Filters that operators above apply, offered to the reader so that it can skip data.
    hints: Vec<Arc<dyn PhysicalExpr>>,
    accepts_hints: bool,
    estimate: Estimate,
    /// What its source was not asked to do, and why.
    pub kept: Option<String>,
    /// Only on the coordinator, as is the next. It is [`tributary_optimizer::Tables::identity`].
    pub identity: u64,
    pub reads_files: bool,
    /// How many times the operator was reset to read its table again.
    run: u32,
    started: Arc<[AtomicBool]>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub fn new(
        id: u32,
        catalog: String,
        scan: Arc<Scan>,
        schema: SchemaRef,
        partitions: usize,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            planned: PlannedScan {
                id,
                catalog,
                constraint: LiveConstraint::new(scan.constraint.clone()),
                scan,
                partitions,
                filters: Vec::new(),
            },
            hints: Vec::new(),
            accepts_hints: true,
            estimate: Estimate::default(),
            kept: None,
            identity: 0,
            reads_files: false,
            run: 0,
            started: (0..partitions).map(|_| AtomicBool::new(false)).collect(),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    pub fn with_estimate(self, estimate: Estimate) -> Self {
        Self { estimate, ..self }
    }

    pub fn with_kept(self, kept: Option<String>) -> Self {
        Self { kept, ..self }
    }

    pub fn with_origin(self, identity: u64, reads_files: bool) -> Self {
        Self {
            identity,
            reads_files,
            ..self
        }
    }

    pub fn with_hints(self, hints: Vec<Arc<dyn PhysicalExpr>>) -> Self {
        Self { hints, ..self }
    }

    pub fn with_filters(mut self, filters: Vec<FilterUse>) -> Self {
        self.planned.filters = filters;
        self
    }

    pub fn with_hints_accepted(self, accepts_hints: bool) -> Self {
        Self {
            accepts_hints,
            ..self
        }
    }

    pub fn with_own_metrics(self) -> Self {
        let metrics = ExecutionPlanMetricsSet::new();
        Self { metrics, ..self }
    }

    pub fn steady(mut self) -> Self {
        Arc::make_mut(&mut self.planned.scan).is_steady = true;
        self
    }

    pub fn catalog(&self) -> &str {
        &self.planned.catalog
    }

    pub fn has_dynamic_filters(&self) -> bool {
        !self.planned.filters.is_empty()
    }

    pub fn id(&self) -> u32 {
        self.planned.id
    }

    /// Whether rows may be dropped here on behalf of the operators above.
    pub fn can_be_filtered(&self) -> bool {
        self.accepts_hints && self.scan().limit.is_none()
    }

    pub fn planned(&self) -> PlannedScan {
        self.planned.clone()
    }

    pub fn scan(&self) -> &Scan {
        &self.planned.scan
    }

    pub fn constraint(&self) -> &LiveConstraint {
        &self.planned.constraint
    }

    pub fn filters(&self) -> &[FilterUse] {
        &self.planned.filters
    }

    pub fn hints(&self) -> &[Arc<dyn PhysicalExpr>] {
        &self.hints
    }

    pub fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    pub fn all_in(plan: &Arc<dyn ExecutionPlan>) -> Vec<&Self> {
        match plan.downcast_ref::<Self>() {
            Some(scan) => vec![scan],
            None => plan.children().into_iter().flat_map(Self::all_in).collect(),
        }
    }

    /// The hints under the table's own column names.
    fn predicate(&self) -> Result<Option<Arc<dyn PhysicalExpr>>> {
        let schema = self.scan().schema();
        let rename = |expr: Arc<dyn PhysicalExpr>| {
            let renamed = expr.downcast_ref::<Column>().and_then(|column| {
                Some(Column::new(
                    schema.fields().get(column.index())?.name(),
                    column.index(),
                ))
            });
            Ok(renamed.map_or(Transformed::no(expr), |column| {
                Transformed::yes(Arc::new(column) as _)
            }))
        };
        conjunction_opt(self.hints.iter().cloned())
            .map(|predicate| predicate.transform_up(rename).data())
            .transpose()
    }

    pub(super) fn supply(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> Result<SplitSupply> {
        // A second run would find the splits taken, and pass for an empty table.
        if self
            .started
            .get(partition)
            .is_none_or(|started| started.swap(true, Ordering::Relaxed))
        {
            return Err(
                Error::internal(format!("Partition {partition} of a scan was run twice")).into(),
            );
        }
        let task = Task::of(context.session_config())?;
        let (task_index, task_count) = stages::position(context);
        let query_id = task.query.session.query_id.clone();
        let request = SplitRequest {
            query_id,
            scan: self.planned.id,
            run: self.run,
            task_index,
            task_count,
            missing_filters: Vec::new(),
            count: 1,
        };
        Ok(SplitSupply::new(request, self.scan().limit.is_some()))
    }

    fn read(
        &self,
        task: Arc<Task>,
        mut supply: SplitSupply,
    ) -> Result<impl Stream<Item = Result<RecordBatch, Error>> + use<>> {
        let read = ReadRequest {
            session: Arc::clone(&task.query.session),
            scan: Arc::clone(&self.planned.scan),
            predicate: self.predicate()?,
            sieves: Vec::new(),
            selective: task.query.settings.selective_reading,
            is_cached: None,
            batch_size: task.query.settings.batch_size,
            physical_bytes: task.figures.physical_input_bytes.clone(),
            metrics: self.metrics.clone(),
        };
        let (catalog, schema) = (self.planned.catalog.clone(), self.schema());
        let mut wanted = read.scan.limit.unwrap_or(usize::MAX);
        let awaited = if self.run == 0 {
            self.planned.filters.clone()
        } else {
            Vec::new()
        };
        let mut filters = ScanFilters::new(read, awaited)?;
        let splits = MetricBuilder::new(&self.metrics).global_counter(crate::task::SPLITS);
        Ok(async_stream::try_stream! {
            while wanted > 0 {
                let Some(work) = supply.next(&task, Some(&mut filters)).await? else { break };
                task.figures.started_splits.add(1);
                splits.add(1);
                let mut batches = match work {
                    Work::Rows(batches) => stream::iter(batches).map(Ok).boxed(),
                    Work::Split(split) => {
                        let catalog = task.query.catalog(&catalog)?;
                        filters.request.is_cached = if task.query.settings.data_cache { split.is_cached.then_some(true) } else { Some(false) };
                        let batches = match filters.request.scan.indexing {
                            Some(method) => index_entries(&*catalog.connector, &filters.request, &split, method, &task.query.runtime.memory_pool)?,
                            None => catalog.connector.read(&filters.request, split),
                        };
                        batches.map_err(move |error| catalog.blame(error)).boxed()
                    }
                };
                while wanted > 0 {
                    let Some(batch) = batches.try_next().await? else { break };
                    let (_, columns, rows) = batch.into_parts();
                    let options = RecordBatchOptions::new().with_row_count(Some(rows));
                    let batch = RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?;
                    if catalog != SHARED_CATALOG {
                        task.figures.input_rows.add(rows as u64);
                        task.figures.input_bytes.add(decoded_size(&batch) as u64);
                    }
                    wanted = wanted.saturating_sub(rows);
                    yield filters.sift(batch)?;
                }
                task.figures.completed_splits.add(1);
            }
        })
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        let columns: Vec<_> = schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect();
        write!(
            f,
            "ScanExec: {}.{}, columns=[{}]",
            self.planned.catalog,
            self.scan().table.name,
            columns.join(", ")
        )?;
        if let Some(limit) = self.scan().limit {
            write!(f, ", limit={limit}")?;
        }
        if let Some(hints) = conjunction_opt(self.hints.iter().cloned()) {
            write!(f, ", prune={hints}")?;
        }
        if let Some(rows) = self.estimate.rows {
            write!(f, ", estimated_rows={rows}")?;
        }
        if !self.planned.filters.is_empty() {
            let uses = self.planned.filters.iter();
            let uses = uses.map(|used| format!("{used} on {}", columns[used.position]));
            write!(f, ", dynamic_filters=[{}]", uses.format(", "))?;
        }
        Ok(())
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.hints, f)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        let started = self
            .started
            .iter()
            .map(|_| AtomicBool::new(false))
            .collect();
        Ok(Arc::new(Self {
            run: self.run + 1,
            started,
            ..Self::clone(&self)
        }))
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        pushed: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let offered = pushed
            .parent_filters
            .iter()
            .map(|parent| Arc::clone(&parent.filter));
        let mut scan = self.clone();
        scan.hints
            .extend(offered.filter(|filter| self.accepts_hints && !is_volatile(filter)));
        let outcome = FilterPushdownPropagation::all_unsupported(pushed);
        Ok(if scan.hints.len() > self.hints.len() {
            outcome.with_updated_node(Arc::new(scan) as _)
        } else {
            outcome
        })
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let task = Task::of(context.session_config())?;
        let supply = match context.session_config().get_extension::<GivenSplit>() {
            Some(given) => SplitSupply::only(&given),
            None => self.supply(partition, &context)?,
        };
        let batch_size = task.query.settings.batch_size;
        let mut batches = self.read(task, supply)?.map_err(Into::into).boxed();
        if !self.planned.filters.is_empty() {
            batches = coalesced(
                cooperative(RecordBatchStreamAdapter::new(self.schema(), batches)).boxed(),
                self.schema(),
                batch_size,
                None,
            );
        }
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let measured = stream::poll_fn(move |cx| -> Poll<Option<Result<RecordBatch>>> {
            let _timer = metrics.elapsed_compute().timer();
            metrics.record_poll(batches.poll_next_unpin(cx))
        });
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(
            self.schema(),
            measured,
        ))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let share = if args.partition().is_some() {
            self.planned.partitions
        } else {
            1
        };
        let count = |count: Option<u64>| {
            count.map_or(Precision::Absent, |count| {
                Precision::Inexact(count as usize / share)
            })
        };
        // Given a range, DataFusion takes a column for a constant when a filter meets its end.
        let mut statistics = Statistics::new_unknown(&self.schema());
        statistics.num_rows = count(self.estimate.rows);
        statistics.total_byte_size = count(self.estimate.bytes);
        Ok(Arc::new(statistics))
    }
}
