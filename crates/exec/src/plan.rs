//! From a logical plan to one that can run.

use crate::{Settings, SplitSize, Tuning};
use datafusion::logical_expr::Expr;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use tributary_optimizer::{Aggregation, Landmark, Measures, Outlined, Plans};

use arrow::datatypes::{Field, Schema};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use tributary_optimizer::{Machines, Optimizer};
use tributary_spi::{Catalog, Estimate, Handle, Result, Scan, WriteLayout};
use url::Url;
use uuid::Uuid;

use crate::dynamic_filters::wire_joins;
use crate::estimates::{self, PlanTables};
use crate::hints::HintPlanner;
use crate::operators::{
    CachedAggregateExec, CompactExec, Rank, Rollup, ScanExec, SharingExec, ShortcutExec,
    WriterExec, lay_out,
};
use crate::plan_cache::PlanKey;
use crate::stages::{self, Launch};
use crate::{
    Engine, PlannedScan, QueryContext, ResultFilter, Reuse, Sealed, StoredStatistics, interrupt,
    session_state,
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

impl WorkerSet {
    /// With one partition DataFusion plans no exchange, and a stage could not be spread.
    fn partitions(&self) -> usize {
        self.threads
            .max(if self.workers.is_empty() { 1 } else { 2 })
    }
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
    pub reuse: Reuse<'a>,
    pub tuning: &'a Tuning,
    /// Whether the history is to learn from its run.
    pub is_observed: bool,
    pub query: &'a QueryContext,
    pub statistics: Arc<dyn StoredStatistics>,
    pub workers: WorkerSet,
}

pub struct Plan {
    /// Has one partition.
    pub(crate) root: Arc<dyn ExecutionPlan>,
    pub(crate) state: Sealed<SessionState>,
    pub(crate) launch: Option<Arc<Launch>>,
    /// A stage that has a task for each gives them their tasks in this order.
    pub workers: Vec<Url>,
    pub scans: Vec<PlannedScan>,
    pub split_size: SplitSize,
    pub(crate) planned: Sealed<Arc<Planned>>,
    /// They are the query's first dynamic filters.
    pub(crate) result_filters: Vec<ResultFilter>,
}

/// What the optimizer has made of a query.
#[derive(Default)]
pub(crate) struct Planned {
    pub shared: Vec<(usize, LogicalPlan)>,
    pub main: LogicalPlan,
    pub landmarks: Vec<Landmark>,
    pub aggregations: Vec<Aggregation>,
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
            reuse,
            tuning,
            is_observed,
            query,
            statistics,
            workers,
        } = request;
        // With one partition an aggregation has no partial step.
        let partitions = workers
            .partitions()
            .max(if reuse.aggregates { 2 } else { 1 });
        let config = SessionConfig::new().with_extension(Arc::new(Planning::default()));
        let state = session_state::for_planning(config, query, partitions)?;
        let tables = PlanTables::of(query)?;
        let optimizer =
            || Optimizer::new(&state, &tables, &query.settings.optimizer, &tuning.measures);
        let machines = Machines {
            workers: workers.workers.len().max(1),
            threads: workers.threads.max(1),
            memory_bytes: query.memory.limit(),
        };
        let key = PlanKey::new(&logical, &reuse, query, machines, &tuning.measures)?;
        let plans = match key.as_ref().and_then(|key| self.plans.get(key)) {
            Some(plans) => plans,
            None => {
                let logical = optimizer().prepare(&logical, reuse.summaries)?;
                estimates::fetch(&logical, &query.session, &statistics)?.await?;
                let plans = Arc::new(optimized(&optimizer(), logical, machines, is_observed)?);
                if let Some(key) = key {
                    self.plans.insert(key, Arc::clone(&plans));
                }
                plans
            }
        };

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
            if tuning.has_one_writer && !layout.grouped {
                root = gathered(root);
            }
            root = lay_out(root, &catalog, &handle, &layout, partitions)?;
            root = Arc::new(WriterExec::new(root, catalog, handle));
        }
        let root =
            interrupt::add_to_join_filters(SharingExec::above(gathered(root), shared), &state)?;
        let root = reuse.steady_scans(root, query, workers.workers.len())?;
        let plan = placed(
            root,
            state,
            query,
            workers,
            result_filters,
            reuse.aggregates,
            tuning.tasks,
        )
        .await?;
        Ok(Plan {
            split_size: tuning.split_size,
            planned: Sealed::new(plans),
            ..plan
        })
    }

    /// `None` unless a view of this query can answer others. See [`Optimizer::outline`].
    pub fn outline(
        &self,
        logical: &LogicalPlan,
        stored: &[Option<Expr>],
        query: &QueryContext,
    ) -> Result<Option<Outlined>> {
        let state = session_state::for_planning(SessionConfig::new(), query, 1)?;
        let (tables, switches) = (
            PlanTables::of(query)?,
            Settings::new(&Default::default())?.optimizer,
        );
        Ok(
            Optimizer::new(&state, &tables, &switches, &Measures::default())
                .outline(logical, stored)?,
        )
    }

    /// A plan that is nothing but this scan.
    pub async fn plan_scan(
        &self,
        catalog: &Catalog,
        scan: Scan,
        query: &QueryContext,
        workers: WorkerSet,
    ) -> Result<Plan> {
        let partitions = workers.partitions();
        let state = session_state::for_planning(SessionConfig::new(), query, partitions)?;
        let estimate = catalog.connector.estimate(&query.session, &scan).await;
        let (estimate, schema) = (
            estimate.map_err(|error| catalog.blame(error))?,
            scan.schema(),
        );
        // Workers know the columns of a scan by their names and layouts alone.
        let fields = schema.fields().iter();
        let fields = fields.map(|it| Field::new(it.name(), it.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let scan = ScanExec::new(0, catalog.name.clone(), Arc::new(scan), schema, partitions);
        let root = gathered(Arc::new(scan.with_estimate(estimate)));
        placed(root, state, query, workers, Vec::new(), false, None).await
    }

    /// The optimizer's guess at the result of a plan.
    pub async fn estimate(
        &self,
        logical: LogicalPlan,
        query: &QueryContext,
        statistics: Arc<dyn StoredStatistics>,
    ) -> Result<Estimate> {
        let state = session_state::for_planning(SessionConfig::new(), query, 1)?;
        let (tables, measures) = (PlanTables::of(query)?, Measures::default());
        let optimizer = || Optimizer::new(&state, &tables, &query.settings.optimizer, &measures);
        let logical = optimizer().prepare(&logical, &[])?;
        estimates::fetch(&logical, &query.session, &statistics)?.await?;
        Ok(optimizer().estimate(&logical))
    }
}

fn optimized(
    optimizer: &Optimizer<'_>,
    prepared: LogicalPlan,
    machines: Machines,
    is_observed: bool,
) -> Result<Planned> {
    let mut planned = Planned::default();
    if is_observed {
        // The history never fails a query.
        planned.aggregations = optimizer.aggregations(&prepared).unwrap_or_default();
    }
    let Plans { shared, main } = optimizer.optimize(prepared, machines)?;
    let all = shared
        .iter()
        .map(|(_, plan)| plan)
        .chain([&main])
        .filter(|_| is_observed);
    planned.landmarks = all.map(|plan| optimizer.landmarks(plan)).collect();
    Ok(Planned {
        shared,
        main,
        ..planned
    })
}

async fn placed(
    root: Arc<dyn ExecutionPlan>,
    state: SessionState,
    query: &QueryContext,
    mut workers: WorkerSet,
    result_filters: Vec<ResultFilter>,
    caches_aggregates: bool,
    tasks: Option<usize>,
) -> Result<Plan> {
    // So that the first tasks of all queries do not go to the same worker.
    if let count @ 2.. = workers.workers.len() {
        (workers.workers).rotate_left(Uuid::new_v4().as_u64_pair().0 as usize % count);
    }
    let finish = |plan| {
        let mut plan = wire_joins(plan, query.settings.dynamic_filtering, &result_filters)?;
        // Each takes the place of a partial aggregation.
        if caches_aggregates {
            plan = CachedAggregateExec::above_partial_aggregates(plan)?;
        } else if query.settings.stepwise_rollup {
            plan = ShortcutExec::<Rollup>::wherever_it_fits(plan)?;
        }
        if query.settings.streaming_rank {
            plan = ShortcutExec::<Rank>::wherever_it_fits(plan)?;
        }
        CompactExec::below_sorts(plan)
    };
    let staged = stages::place(root, state, query, &workers, tasks, finish).await?;
    let scans = ScanExec::all_in(&staged.root)
        .into_iter()
        .map(ScanExec::planned)
        .collect();
    Ok(Plan {
        root: staged.root,
        state: Sealed::new(staged.state),
        launch: staged.launch,
        workers: workers.workers,
        scans,
        split_size: SplitSize::Usual,
        planned: Sealed::default(),
        result_filters,
    })
}

fn gathered(plan: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    match plan.output_partitioning().partition_count() {
        1 => plan,
        _ => Arc::new(CoalescePartitionsExec::new(plan)),
    }
}
