//! From a logical plan to one that can run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use tributary_optimizer::{Machines, Optimizer};
use tributary_spi::{Estimate, Handle, Result, WriteLayout};
use url::Url;

use crate::estimates::{self, PlanTables};
use crate::hints::HintPlanner;
use crate::operators::{ScanExec, SharingExec, WriterExec, lay_out};
use crate::shared_results::SHARED_CATALOG;
use crate::stages::{self, Launch};
use crate::{
    Engine, PlannedScan, QueryContext, ResultFilter, StoredStatistics, interrupt, session_state,
};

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

pub struct PlannedWrite {
    pub catalog: String,
    pub handle: Handle,
    pub layout: WriteLayout,
}

pub struct PlanRequest<'a> {
    pub logical: LogicalPlan,
    /// What takes the rows, if the client does not.
    pub write: Option<PlannedWrite>,
    pub result_filters: Vec<ResultFilter>,
    pub query: &'a QueryContext,
    pub statistics: Arc<dyn StoredStatistics>,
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
    /// They are the query's first dynamic filters.
    pub(crate) result_filters: Vec<ResultFilter>,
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
#[derive(Debug, Default)]
pub(crate) struct Planning {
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
            result_filters,
            query,
            statistics,
            workers,
        } = request;
        // With one partition DataFusion plans no exchange, and a stage could not be spread.
        let partitions = workers
            .threads
            .max(if workers.workers.is_empty() { 1 } else { 2 });
        let config = SessionConfig::new().with_extension(Arc::new(Planning::default()));
        let state = session_state::for_query((self.base_state)(), config, query, partitions)?;
        let tables = PlanTables {
            shared: query.catalog(SHARED_CATALOG)?,
        };
        let optimizer = || Optimizer::new(&state, &tables, &query.settings.optimizer);
        let logical = optimizer().prepare(&logical)?;
        estimates::fetch(&logical, &query.session, &statistics)?.await?;
        let machines = Machines {
            workers: workers.workers.len().max(1),
            threads: workers.threads.max(1),
            memory_bytes: query.memory.limit(),
        };
        let plans = optimizer().optimize(logical, machines)?;

        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(HintPlanner)]);
        let mut shared = Vec::new();
        for (number, plan) in &plans.shared {
            shared.push((
                *number,
                gathered(planner.create_physical_plan(plan, &state).await?),
            ));
        }
        let mut root = planner.create_physical_plan(&plans.main, &state).await?;
        if let Some(PlannedWrite {
            catalog,
            handle,
            layout,
        }) = write
        {
            root = lay_out(root, &catalog, &handle, &layout, partitions)?;
            root = Arc::new(WriterExec::new(root, catalog, handle));
        }
        let root =
            interrupt::add_to_join_filters(SharingExec::above(gathered(root), shared), &state)?;
        let staged = stages::place(root, state, query, &workers, &result_filters).await?;
        let scans = ScanExec::all_in(&staged.root)
            .into_iter()
            .map(ScanExec::planned)
            .collect();
        Ok(Plan {
            root: staged.root,
            context: Box::new(move || TaskContext::from(&staged.state)),
            launch: staged.launch,
            workers: workers.workers,
            scans,
            result_filters,
        })
    }

    /// The optimizer's guess at the result of a plan.
    pub async fn estimate(
        &self,
        logical: LogicalPlan,
        query: &QueryContext,
        statistics: Arc<dyn StoredStatistics>,
    ) -> Result<Estimate> {
        let state = session_state::for_query((self.base_state)(), SessionConfig::new(), query, 1)?;
        let tables = PlanTables {
            shared: query.catalog(SHARED_CATALOG)?,
        };
        let optimizer = || Optimizer::new(&state, &tables, &query.settings.optimizer);
        let logical = optimizer().prepare(&logical)?;
        estimates::fetch(&logical, &query.session, &statistics)?.await?;
        Ok(optimizer().estimate(&logical))
    }
}

fn gathered(plan: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    match plan.output_partitioning().partition_count() {
        1 => plan,
        _ => Arc::new(CoalescePartitionsExec::new(plan)),
    }
}
