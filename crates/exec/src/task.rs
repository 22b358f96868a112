//! One stage's share of a query on one node, and the figures it reports.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricValue;
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tributary_proto::{OperatorReport, QueryReport, SplitRequest, TaskReport};
use tributary_spi::{Catalog, Catalogs, Counter, Error, KeyFilter, Result, Session, Split};

use crate::operators::AggregateCache;
use crate::shared_results::{SHARED_CATALOG, SharedResults};
use crate::{Filters, KeyReport, QueryMemory, Settings};

pub enum Work {
    Split(Split),
    /// The rows of a split that the coordinator read itself.
    Rows(Vec<RecordBatch>),
}

pub struct Assignment {
    /// Empty when the scan has no more.
    pub work: Vec<Work>,
    /// Those of the missing filters that are now complete.
    pub filters: Filters,
}

/// What tasks ask of their query's coordinator, in this process or over the network.
#[async_trait]
pub trait Scheduler: Send + Sync {
    async fn next_splits(&self, request: SplitRequest) -> Result<Assignment>;

    /// Returns once the filters are complete, or overdue.
    async fn report_keys(&self, report: KeyReport) -> Result<()>;
}

/// What the tasks of one query share on one node.
pub struct QueryContext {
    pub session: Arc<Session>,
    pub settings: Settings,
    pub memory: Arc<QueryMemory>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) runtime: Arc<RuntimeEnv>,
    pub(crate) closed: CancellationToken,
    pub(crate) tasks: Mutex<Vec<Arc<TaskFigures>>>,
    /// The complete dynamic filters that this node has, by their numbers.
    pub(crate) filters: Mutex<HashMap<u32, Arc<KeyFilter>>>,
    pub(crate) shared_results: Arc<SharedResults>,
    pub(crate) aggregates: Arc<AggregateCache>,
    pub(crate) function_clock: tributary_sql::FunctionClock,
}

impl QueryContext {
    pub fn catalog(&self, name: &str) -> Result<Catalog> {
        let shared = || Catalog {
            name: name.to_owned(),
            connector: Arc::clone(&self.shared_results) as _,
        };
        let found = if name == SHARED_CATALOG {
            Some(shared())
        } else {
            self.catalogs.get(name)
        };
        found.ok_or_else(|| Error::internal(format!("This node has no catalog '{name}'")))
    }

    pub fn report(&self, node_id: &str, with_operators: bool) -> QueryReport {
        QueryReport {
            query_id: self.session.query_id.clone(),
            node_id: node_id.to_owned(),
            memory_bytes: self.memory.used() as u64,
            peak_memory_bytes: self.memory.peak() as u64,
            function_nanos: self.function_clock.nanos(),
            peak_memory_by_kind: self.memory.peaks(),
            tasks: self
                .tasks
                .lock()
                .iter()
                .map(|task| task.report(with_operators))
                .collect(),
        }
    }

    /// Stops the query's tasks on this node. Their operators hold this context, so it must let go
    /// of them for their memory to be freed.
    pub fn close(&self) {
        self.closed.cancel();
        self.filters.lock().clear();
        self.shared_results.clear();
        let tasks = std::mem::take(&mut *self.tasks.lock());
        for task in tasks {
            task.plan.lock().take();
        }
    }
}

pub struct Task {
    pub(crate) query: Arc<QueryContext>,
    pub(crate) coordinator: Arc<dyn Scheduler>,
    pub(crate) figures: Arc<TaskFigures>,
    _alive: Arc<()>,
}

impl Task {
    pub(crate) fn new(
        query: Arc<QueryContext>,
        coordinator: Arc<dyn Scheduler>,
        stage: u32,
        index: u32,
        alive: Arc<()>,
    ) -> Self {
        let figures = Arc::new(TaskFigures {
            stage,
            index,
            ..TaskFigures::default()
        });
        query.tasks.lock().push(Arc::clone(&figures));
        Self {
            query,
            coordinator,
            figures,
            _alive: alive,
        }
    }

    pub(crate) fn of(config: &SessionConfig) -> Result<Arc<Self>> {
        config
            .get_extension()
            .ok_or_else(|| Error::internal("An operator runs outside a task"))
    }

    /// Gives the task its operators, to keep and report on until the query ends.
    pub(crate) fn watch(&self, plan: &Arc<dyn ExecutionPlan>) {
        let mut watched = self.figures.plan.lock();
        if watched.is_none() && !self.query.closed.is_cancelled() {
            *watched = Some(Arc::clone(plan));
        }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Task({}.{}.{})",
            self.query.session.query_id, self.figures.stage, self.figures.index
        )
    }
}

#[derive(Default)]
pub(crate) struct TaskFigures {
    stage: u32,
    index: u32,
    pub started_splits: Counter,
    pub completed_splits: Counter,
    pub input_rows: Counter,
    pub input_bytes: Counter,
    pub physical_input_bytes: Counter,
    pub output_rows: Counter,
    pub output_bytes: Counter,
    /// Microseconds since the epoch, or 0.
    started: AtomicI64,
    ended: AtomicI64,
    open_partitions: AtomicUsize,
    plan: Mutex<Option<Arc<dyn ExecutionPlan>>>,
}

pub(crate) const ROWS: &str = "output_rows";
pub(crate) const CPU_NANOS: &str = "elapsed_compute";
pub(crate) const SPILLED_BYTES: &str = "spilled_bytes";
pub(crate) const MEMORY_BYTES: &str = "peak_mem_used";
/// By the terms of the query, in a scan's reader.
pub(crate) const FILTERED_ROWS: &str = "filtered_rows";
/// The decoded size of the rows that a writer was given.
pub(crate) const WRITTEN_BYTES: &str = "written_bytes";
pub(crate) const SPLITS: &str = "splits";
/// The number of a dynamic filter follows.
pub(crate) const SKIPPED_ROWS: &str = "rows_skipped_by_df";

/// One partition of a task runs for as long as this lives.
pub(crate) struct Running(Arc<TaskFigures>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.ended.store(now(), Ordering::Relaxed);
        self.0.open_partitions.fetch_sub(1, Ordering::Relaxed);
    }
}

fn now() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |it| it.as_micros() as i64)
}

impl TaskFigures {
    pub fn run_partition(self: &Arc<Self>) -> Running {
        self.open_partitions.fetch_add(1, Ordering::Relaxed);
        let _ = self
            .started
            .compare_exchange(0, now(), Ordering::Relaxed, Ordering::Relaxed);
        Running(Arc::clone(self))
    }

    fn report(&self, with_operators: bool) -> TaskReport {
        let mut operators = Vec::new();
        if let Some(plan) = self.plan.lock().clone() {
            collect_operators(&plan, &mut Vec::new(), &mut operators);
        }
        let total = |name: &str| {
            operators
                .iter()
                .filter_map(|operator| operator.figures.get(name))
                .sum()
        };
        TaskReport {
            stage: self.stage,
            index: self.index,
            started_splits: self.started_splits.get(),
            completed_splits: self.completed_splits.get(),
            input_rows: self.input_rows.get(),
            input_bytes: self.input_bytes.get(),
            physical_input_bytes: self.physical_input_bytes.get(),
            output_rows: self.output_rows.get(),
            output_bytes: self.output_bytes.get(),
            cpu_nanos: total(CPU_NANOS),
            spilled_bytes: total(SPILLED_BYTES),
            skipped_rows: operators
                .iter()
                .flat_map(|it| &it.figures)
                .filter(|(name, _)| name.starts_with(SKIPPED_ROWS))
                .map(|(_, rows)| rows)
                .sum(),
            started: self.started.load(Ordering::Relaxed),
            ended: match self.open_partitions.load(Ordering::Relaxed) {
                0 => self.ended.load(Ordering::Relaxed),
                _ => 0,
            },
            operators: if with_operators {
                operators
            } else {
                Vec::new()
            },
        }
    }
}

fn collect_operators(
    plan: &Arc<dyn ExecutionPlan>,
    path: &mut Vec<u32>,
    operators: &mut Vec<OperatorReport>,
) {
    let mut figures = BTreeMap::<String, u64>::new();
    for metric in plan.metrics().iter().flat_map(|metrics| metrics.iter()) {
        let (name, amount) = match metric.value() {
            MetricValue::PruningMetrics {
                name,
                pruning_metrics,
            } => (name.as_ref(), pruning_metrics.pruned()),
            MetricValue::Custom { .. }
            | MetricValue::Ratio { .. }
            | MetricValue::StartTimestamp(_)
            | MetricValue::EndTimestamp(_) => continue,
            value => (value.name(), value.as_usize()),
        };
        *figures.entry(name.to_owned()).or_default() += amount as u64;
    }
    operators.push(OperatorReport {
        path: path.clone(),
        figures,
    });
    for (index, child) in (0..).zip(plan.children()) {
        path.push(index);
        collect_operators(child, path, operators);
        path.pop();
    }
}
