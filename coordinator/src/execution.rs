//! A running plan: its splits, its tasks on every node, and what they have reported.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tributary_exec::{Engine, Plan, QueryContext};
use tributary_proto::worker_client::WorkerClient;
use tributary_proto::{EndQueryRequest, QueryReport, TaskReport};
use tributary_spi::{BatchStream, Counter, Result};
use url::Url;

use crate::members::SILENCE;
use crate::split_queue::SplitQueues;
use crate::{Coordinator, QueryStats};

/// A worker's last figures are awaited for as long as it counts as alive. One that misses the end
/// of a query learns of it when it next announces itself.
pub(crate) const END_TIMEOUT: Duration = SILENCE;

pub(crate) struct Execution {
    /// The query's id as the tasks of this attempt have it.
    pub id: String,
    engine: Arc<Engine>,
    node_id: String,
    running: Mutex<Option<Running>>,
    /// Set once the workers have given their last reports.
    ended: AtomicBool,
    is_observed: bool,
    /// From its end until the history has taken it.
    last_plan: Mutex<Option<Arc<Plan>>>,
    scheduled_splits: Counter,
    /// The latest from each worker, and this node's last under `None`.
    reports: Mutex<BTreeMap<Option<String>, QueryReport>>,
}

struct Running {
    plan: Arc<Plan>,
    context: Arc<QueryContext>,
    splits: Arc<SplitQueues>,
}

impl Execution {
    pub fn new(
        coordinator: &Coordinator,
        plan: Arc<Plan>,
        context: Arc<QueryContext>,
    ) -> Result<Self> {
        let scheduled_splits = Counter::default();
        let splits = Arc::new(SplitQueues::new(
            &plan,
            &context,
            &coordinator.caches,
            scheduled_splits.clone(),
        )?);
        Ok(Self {
            id: context.session.query_id.clone(),
            engine: Arc::clone(&coordinator.engine),
            node_id: coordinator.node_id().to_owned(),
            running: Mutex::new(Some(Running {
                plan,
                context,
                splits,
            })),
            ended: AtomicBool::new(false),
            is_observed: coordinator.config.history.is_on,
            last_plan: Mutex::default(),
            scheduled_splits,
            reports: Mutex::default(),
        })
    }

    pub fn start(&self) -> Result<BatchStream> {
        let (plan, task) = match &*self.running.lock() {
            Some(Running {
                plan,
                context,
                splits,
            }) => (
                Arc::clone(plan),
                self.engine
                    .open_task(Arc::clone(context), Arc::clone(splits) as _, 0, 0),
            ),
            None => return Err(tributary_spi::Error::internal("The query has ended")),
        };
        self.engine.execute(&plan, task)
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }

    pub fn may_use(&self, worker: &Url) -> bool {
        self.running
            .lock()
            .as_ref()
            .is_some_and(|running| running.plan.may_use(worker))
    }

    /// Empty once it has ended.
    pub fn workers_used(&self) -> BTreeSet<Url> {
        let running = self.running.lock();
        (running.as_ref().map(|it| it.plan.workers_used())).unwrap_or_default()
    }

    pub fn splits(&self) -> Option<Arc<SplitQueues>> {
        self.running
            .lock()
            .as_ref()
            .map(|running| Arc::clone(&running.splits))
    }

    pub fn record(&self, report: QueryReport) {
        // Holding the lock keeps an announcement from replacing the final report.
        let running = self.running.lock();
        if running.is_some() {
            self.reports
                .lock()
                .insert(Some(report.node_id.clone()), report);
        }
    }

    /// Stops every task, frees its memory and collects its last figures.
    pub async fn end(&self, with_operators: bool) {
        let Some(Running { plan, context, .. }) = self.running.lock().take() else {
            return;
        };
        let with_operators = with_operators || self.is_observed;
        *self.last_plan.lock() = self.is_observed.then(|| Arc::clone(&plan));
        self.reports
            .lock()
            .insert(None, context.report(&self.node_id, with_operators));
        context.close();
        let request = EndQueryRequest {
            query_id: context.session.query_id.clone(),
            with_operators,
        };
        let end_on = async |worker: Url| {
            let mut client = WorkerClient::new(self.engine.peers.channel(&worker).ok()?)
                .max_decoding_message_size(usize::MAX);
            Some(
                tokio::time::timeout(END_TIMEOUT, client.end_query(request.clone()))
                    .await
                    .ok()?
                    .ok()?
                    .into_inner(),
            )
        };
        let reports = join_all(plan.workers_used().into_iter().map(end_on)).await;
        let reports = reports
            .into_iter()
            .flatten()
            .filter(|report| !report.tasks.is_empty());
        self.reports
            .lock()
            .extend(reports.map(|report| (Some(report.node_id.clone()), report)));
        self.ended.store(true, Ordering::Release);
    }

    pub fn plan(&self) -> Option<Arc<Plan>> {
        let running = self
            .running
            .lock()
            .as_ref()
            .map(|running| Arc::clone(&running.plan));
        running.or_else(|| self.last_plan.lock().clone())
    }

    /// Its operators may still hold memory.
    pub fn release_plan(&self) {
        self.last_plan.lock().take();
    }

    pub fn reports(&self) -> Vec<QueryReport> {
        self.reports_with(false)
    }

    /// While it runs, only this node can tell of its operators.
    pub fn reports_with(&self, operators: bool) -> Vec<QueryReport> {
        let context = self
            .running
            .lock()
            .as_ref()
            .map(|running| Arc::clone(&running.context));
        let own = context.map(|context| context.report(&self.node_id, operators));
        own.into_iter()
            .chain(self.reports.lock().values().cloned())
            .collect()
    }

    /// The memory that the query now holds on all nodes.
    pub fn memory(&self) -> u64 {
        by_node(&self.reports(), |report| report.memory_bytes)
            .values()
            .sum()
    }

    pub fn stats(&self) -> QueryStats {
        let reports = self.reports();
        let sum = |figure: fn(&TaskReport) -> u64| {
            reports
                .iter()
                .flat_map(|report| &report.tasks)
                .map(figure)
                .sum::<u64>()
        };
        let total_splits = self.scheduled_splits.get();
        let (started, completed) = (
            sum(|task| task.started_splits),
            sum(|task| task.completed_splits),
        );
        let peaks = by_node(&reports, |report| report.peak_memory_bytes);
        let running = !self.has_ended();
        QueryStats {
            nodes: peaks.len() as u64,
            total_splits,
            running_splits: if running {
                started.saturating_sub(completed)
            } else {
                0
            },
            completed_splits: if running { completed } else { total_splits },
            processed_rows: sum(|task| task.input_rows),
            processed_bytes: sum(|task| task.input_bytes),
            physical_input_bytes: sum(|task| task.physical_input_bytes),
            peak_memory_bytes: peaks.values().sum(),
            spilled_bytes: sum(|task| task.spilled_bytes),
            cpu_time: Duration::from_nanos(sum(|task| task.cpu_nanos)),
        }
    }
}

/// A coordinator that also works reports its one pool twice.
fn by_node(reports: &[QueryReport], figure: fn(&QueryReport) -> u64) -> BTreeMap<&str, u64> {
    let mut nodes = BTreeMap::new();
    for report in reports {
        let most = nodes.entry(report.node_id.as_str()).or_default();
        *most = figure(report).max(*most);
    }
    nodes
}
