//! From a logical plan to one that can run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::SessionConfig;
use tributary_spi::{Handle, Result, Session};
use url::Url;

use crate::operators::{ScanExec, WriterExec};
use crate::stages::{self, Launch};
use crate::{Engine, PlannedScan, QueryContext, interrupt, session_state};

/// The nodes that a query may use.
#[derive(Debug, Clone, Default)]
pub struct WorkerSet {
    /// The gRPC address of this coordinator; `None` in a process that opens no socket.
    pub coordinator: Option<Url>,
    pub coordinator_works: bool,
    /// With the coordinator's own, if it works.
    pub workers: Vec<Url>,
    /// The fewest that any of them has.
    pub threads: usize,
}

pub struct PlanRequest<'a> {
    pub logical: LogicalPlan,
    /// The catalog and the write that take the rows, if the client does not.
    pub write: Option<(String, Handle)>,
    pub query: &'a QueryContext,
    pub workers: WorkerSet,
}

pub struct Plan {
    /// Has one partition.
    pub(crate) root: Arc<dyn ExecutionPlan>,
    /// A closure, for the reason given at [`Engine::base_state`].
    pub(crate) context: Box<dyn Fn() -> TaskContext + Send + Sync>,
    pub(crate) launch: Option<Arc<Launch>>,
    workers: Vec<Url>,
    pub scans: Vec<PlannedScan>,
}

impl Plan {
    pub fn may_use(&self, worker: &Url) -> bool {
        self.launch.is_some() && self.workers.contains(worker)
    }

    /// The workers that have been sent a task of this plan.
    pub fn workers_used(&self) -> BTreeSet<Url> {
        self.launch
            .as_ref()
            .map(|launch| launch.workers_used())
            .unwrap_or_default()
    }
}

/// What the leaves of a plan need while it is made.
#[derive(Debug)]
pub(crate) struct Planning {
    pub session: Arc<Session>,
    scans: AtomicU32,
}

impl Planning {
    pub fn next_scan_id(&self) -> u32 {
        self.scans.fetch_add(1, Ordering::Relaxed)
    }
}

impl Engine {
    pub async fn plan(&self, request: PlanRequest<'_>) -> Result<Plan> {
        let PlanRequest {
            logical,
            write,
            query,
            workers,
        } = request;
        // With one partition DataFusion plans no exchange, and a stage could not be spread.
        let partitions = workers
            .threads
            .max(if workers.workers.is_empty() { 1 } else { 2 });
        let planning = Planning {
            session: Arc::clone(&query.session),
            scans: AtomicU32::new(0),
        };
        let config = SessionConfig::new().with_extension(Arc::new(planning));
        let state = session_state::for_query((self.base_state)(), config, query, partitions)?;

        let root = state.create_physical_plan(&logical).await?;
        let mut root = interrupt::add_to_join_filters(root, &state)?;
        if let Some((catalog, write)) = write {
            root = Arc::new(WriterExec::new(root, catalog, write));
        }
        if root.output_partitioning().partition_count() != 1 {
            root = Arc::new(CoalescePartitionsExec::new(root));
        }
        let scans = ScanExec::all_in(&root)
            .iter()
            .map(|scan| scan.planned())
            .collect();
        let staged = stages::place(root, state, query, &workers).await?;
        Ok(Plan {
            root: staged.root,
            context: Box::new(move || TaskContext::from(&staged.state)),
            launch: staged.launch,
            workers: workers.workers,
            scans,
        })
    }
}
