//! Decides where a plan runs: here, whole on one worker, or in stages on several.

use std::sync::Arc;

use arrow::ipc::CompressionType;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec,
};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExec, DistributedExt,
    NetworkBoundary, NetworkBoundaryExt, NetworkCoalesceExec, RouteTasksEvent,
    RouteTasksEventResponse, RouteTasksHandler, SessionStateBuilderExt, Stage, WorkerResolver,
};
use tributary_spi::{Error, ErrorCode, Placement};
use url::Url;
use uuid::Uuid;

use super::codec::OperatorCodec;
use super::{Launch, guards, top_stage};
use crate::operators::{ScanExec, SharingExec, TaskRootExec, WriterExec};
use crate::{QueryContext, WorkerSet};

type Plan = Arc<dyn ExecutionPlan>;

/// A scan gets one task for each this many bytes. Less is read sooner than it is shuffled.
const BYTES_PER_TASK: u64 = 32 << 20;

pub(crate) struct Staged {
    pub root: Plan,
    pub state: SessionState,
    pub launch: Option<Arc<Launch>>,
}

/// `finish` makes the changes that must wait until the plan is cut.
pub(crate) async fn place(
    plan: Plan,
    state: SessionState,
    query: &QueryContext,
    workers: &WorkerSet,
    tuned_tasks: Option<usize>,
    finish: impl FnOnce(Plan) -> Result<Plan>,
) -> Result<Staged> {
    let forced = query.settings.force_distributed;
    let scans = ScanExec::all_in(&plan);
    let largest = scans
        .iter()
        .max_by_key(|scan| scan.estimate().bytes)
        .map(|scan| scan.id());
    let tasks_of = move |scan: &ScanExec| match (tuned_tasks, task_count(scan, forced)) {
        (_, usual)
            if forced
                || scan.scan().is_steady
                || scan.scan().table.placement != Placement::AnyWorker =>
        {
            usual
        }
        (Some(tuned), _) if Some(scan.id()) == largest => tuned,
        (tuned, usual) => usual.min(tuned.unwrap_or(usual)),
    };
    let wanted_tasks = scans.into_iter().map(tasks_of).max().unwrap_or(1);
    let spreads = wanted_tasks > 1 && (workers.workers.len() > 1 || forced);
    let needs_workers = plan.exists(|node| Ok(reads_or_writes_data(node)))?
        && (spreads || !workers.coordinator_works);
    let Some(coordinator) = workers.coordinator.clone().filter(|_| needs_workers) else {
        return Ok(Staged {
            root: TaskRootExec::above(finish(plan)?),
            state,
            launch: None,
        });
    };
    if workers.workers.is_empty() {
        return Err(Error::new(
            ErrorCode::NoNodesAvailable,
            "No worker has joined the cluster, so nothing can run this query",
        )
        .into());
    }

    // Between processes of one machine, bytes move faster than they are compressed.
    let is_local = |worker: &Url| worker.host() == coordinator.host();
    let compression = (!workers.workers.iter().all(is_local)).then_some(CompressionType::LZ4_FRAME);
    // A shuffle has a stream from each sender to each receiver, so the receivers are bounded.
    let most_receivers =
        Some(query.settings.max_hash_partitions).filter(|most| *most < workers.workers.len());
    let desired_tasks = move |node: &Plan| {
        if let Some(scan) = node.downcast_ref::<ScanExec>() {
            return Some(DesiredTaskCountEventResponse::desired(tasks_of(scan)));
        }
        let most = most_receivers.filter(|_| node.children().into_iter().any(is_shuffle))?;
        // A maximum is taken as it is, even by a stage that wants fewer.
        let wanted: usize = ScanExec::all_in(node).into_iter().map(tasks_of).sum();
        (wanted > most).then(|| DesiredTaskCountEventResponse::maximum(most))
    };
    let state = SessionStateBuilder::new_from_existing(state)
        .with_query_planner(Arc::new(AlreadyPlanned(guards::before_cutting(plan)?)))
        .with_distributed_planner()
        .with_distributed_user_codec(OperatorCodec)
        .with_distributed_worker_resolver(FixedWorkers(workers.workers.clone()))
        .with_distributed_route_tasks_handler(route(workers.workers.clone()))
        .with_distributed_compression(compression)?
        // Our tasks report for themselves. Its own collection waits for ever on a task that never ran.
        .with_distributed_metrics_collection(false)?
        .with_distributed_worker_connection_buffer_budget_bytes(
            query.memory.limit().clamp(32 << 20, 512 << 20) / 32,
        )?
        .with_distributed_desired_task_count_handler(move |event: DesiredTaskCountEvent<'_>| {
            desired_tasks(event.plan).map(Ok)
        })
        .build();
    let cut = state
        .query_planner()
        .create_physical_plan(&LogicalPlanBuilder::empty(false).build()?, &state)
        .await?;
    let mut top = guards::after_cutting(Arc::clone(top_stage(&cut)))?;
    if !workers.coordinator_works {
        top = off_the_coordinator(top)?;
    }
    let top = finish(top)?;
    let launch = Launch::new(coordinator, query, state.config().target_partitions());
    Ok(Staged {
        root: Arc::new(DistributedExec::new(TaskRootExec::above(top))),
        state,
        launch: Some(Arc::new(launch)),
    })
}

/// The number of workers caps this later.
fn task_count(scan: &ScanExec, forced: bool) -> usize {
    const EVERY_WORKER: u64 = 1 << 16;
    let estimate = scan.estimate();
    // A scan of no columns still has its rows to count.
    let bytes = estimate.bytes.max(estimate.rows);
    let bytes_within_limit = match (scan.scan().limit, bytes, estimate.rows) {
        (Some(limit), Some(bytes), Some(rows)) => {
            Some(bytes.min((bytes / rows.max(1)).saturating_mul(limit as u64)))
        }
        _ => bytes,
    };
    match bytes_within_limit {
        _ if scan.scan().table.placement == Placement::System => 1,
        // Each of its splits belongs with one of all the workers.
        Some(bytes) if bytes > BYTES_PER_TASK && scan.scan().is_steady => EVERY_WORKER as usize,
        Some(bytes) if !forced => bytes.div_ceil(BYTES_PER_TASK).clamp(1, EVERY_WORKER) as usize,
        _ => EVERY_WORKER as usize,
    }
}

pub(super) fn is_shuffle(node: &Plan) -> bool {
    node.downcast_ref::<RepartitionExec>()
        .is_some_and(|it| matches!(it.partitioning(), Partitioning::Hash(..)))
}

fn reads_or_writes_data(node: &Plan) -> bool {
    node.is::<WriterExec>()
        || node
            .downcast_ref::<ScanExec>()
            .is_some_and(|scan| scan.scan().table.placement != Placement::System)
}

fn does_a_workers_job(stage: &Plan) -> bool {
    let joins = stage.is::<HashJoinExec>()
        || stage.is::<SortMergeJoinExec>()
        || stage.is::<NestedLoopJoinExec>()
        || stage.is::<CrossJoinExec>();
    joins
        || reads_or_writes_data(stage)
        || (!stage.is_network_boundary() && stage.children().into_iter().any(does_a_workers_job))
}

/// datafusion-distributed leaves every one-task stage at the top to the coordinator.
fn off_the_coordinator(top: Plan) -> Result<Plan> {
    let (mut last_stage, mut query_id) = (0, Uuid::new_v4());
    top.apply(|node| {
        if let Some(stage) = node.as_network_boundary().map(NetworkBoundary::input_stage) {
            (last_stage, query_id) = (last_stage.max(stage.num()), stage.query_id());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut on_one_worker = |plan: Plan| {
        if !does_a_workers_job(&plan) {
            return Ok(Transformed::no(plan));
        }
        last_stage += 1;
        gather(plan, 1, query_id, last_stage).map(Transformed::yes)
    };
    let moved = if top.is::<SharingExec>() {
        top.map_children(on_one_worker)
    } else {
        on_one_worker(top)
    };
    Ok(moved?.data)
}

/// A stage that has a task for every worker gives each the same number as other such stages do,
/// so that scans of a single split land on different workers.
fn route(workers: Vec<Url>) -> impl RouteTasksHandler {
    move |event: RouteTasksEvent<'_>| {
        (event.task_count == workers.len())
            .then(|| Ok(RouteTasksEventResponse::new(workers.clone())))
    }
}

/// Makes `plan` a stage of its own, whose partitions one task collects.
pub(super) fn gather(plan: Plan, tasks: usize, query_id: Uuid, number: usize) -> Result<Plan> {
    let boundary = NetworkCoalesceExec::try_new(plan, tasks, 1)?;
    let mut stage = boundary.input_stage().clone();
    if let Stage::Local(stage) = &mut stage {
        (stage.query_id, stage.num) = (query_id, number);
    }
    Ok(boundary.with_input_stage(stage)?)
}

/// The crate cuts only what another planner hands it.
#[derive(Debug)]
struct AlreadyPlanned(Plan);

#[async_trait]
impl QueryPlanner for AlreadyPlanned {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Plan> {
        Ok(Arc::clone(&self.0))
    }
}

/// Workers may join and leave while a query is planned; it keeps to those it began with.
struct FixedWorkers(Vec<Url>);

impl WorkerResolver for FixedWorkers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}
