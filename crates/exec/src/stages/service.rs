//! The gRPC service through which a worker receives tasks and serves their pages.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion_distributed::{
    BroadcastExec, DistributedExt, ExecuteTaskRequest, ProducerHead, TaskKey, Worker,
    WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
    WorkerSessionBuilder,
};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;
use tonic::server::NamedService;
use tower::Service;
use tributary_spi::Error;
use uuid::Uuid;

use super::codec::OperatorCodec;
use super::plan_keeper::{self, PlanKeeper};
use super::{TaskTicket, connect};
use crate::operators::{BorrowedExec, TaskRootExec};
use crate::{Engine, Task, session_state, to_status};

const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

/// Keeps the tasks that arrive at a worker.
#[async_trait]
pub trait TaskHost: Send + Sync {
    async fn open_task(&self, ticket: &TaskTicket) -> Result<Task, Error>;
}

pub fn task_service(
    engine: Arc<Engine>,
    host: Arc<dyn TaskHost>,
) -> impl Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>
+ NamedService
+ Clone
+ Send
+ Sync {
    let cpu = engine.cpu.clone();
    let (keeper, keeping) = plan_keeper::new();
    let worker = Worker::from_session_builder(TaskSessions {
        engine: Arc::clone(&engine),
        host,
        keeper,
    });
    cpu.spawn(keeping.run(worker.clone()));
    cpu.spawn(sweep_ended_tasks(worker.clone(), engine));
    OnRuntime {
        inner: worker.into_worker_server(),
        runtime: cpu,
    }
}

/// The crate's cache lets go of an ended task, and of the pages that it had not sent, only when it
/// is next used. Asking for a task that does not exist is such a use.
async fn sweep_ended_tasks(worker: Worker, engine: Arc<Engine>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        if engine.load().tasks > 0 {
            let request = ExecuteTaskRequest {
                task_key: TaskKey {
                    query_id: Uuid::nil(),
                    stage_id: 0,
                    task_number: 0,
                },
                target_partition_start: 0,
                target_partition_end: 0,
                producer_head: ProducerHead::None,
            };
            let _ = tokio::time::timeout(SWEEP_INTERVAL, worker.execute_task(request)).await;
        }
    }
}

struct TaskSessions {
    engine: Arc<Engine>,
    host: Arc<dyn TaskHost>,
    keeper: PlanKeeper,
}

#[async_trait]
impl WorkerSessionBuilder for TaskSessions {
    async fn build_session_state(&self, mut context: WorkerQueryContext) -> Result<SessionState> {
        let ticket = TaskTicket::read(&context.headers)?;
        let task = Arc::new(self.host.open_task(&ticket).await?);
        self.keeper.keep(&ticket, task.query.closed.clone());
        let mut config = context
            .builder
            .config()
            .take()
            .unwrap_or_default()
            .with_extension(Arc::clone(&task));
        connect(&mut config, Arc::clone(&self.engine.peers), None);
        config.set_distributed_user_codec(OperatorCodec);
        config.set_distributed_worker_plan_rewrite_handler(add_task_root);
        let partitions = ticket.partitions.max(1);
        Ok(session_state::for_task(config, &task.query, partitions)?)
    }
}

/// The crate replaces the operator that deals out a stage's rows, so ours goes just below it.
fn add_task_root(event: WorkerPlanRewriteEvent<'_>) -> Result<WorkerPlanRewriteEventResponse> {
    let plan = event.plan;
    Task::of(event.session_config)?.watch(&plan);
    let root = |plan| TaskRootExec::above(BorrowedExec::of(plan));
    let rooted = match plan.children().as_slice() {
        [input] if plan.is::<RepartitionExec>() || plan.is::<BroadcastExec>() => {
            replace_children_if_necessary(Arc::clone(&plan), vec![root(input)])?
        }
        _ => root(&plan),
    };
    Ok(WorkerPlanRewriteEventResponse::new(rooted))
}

/// Handles each call on another runtime than the connection's, and so runs there all it spawns.
#[derive(Clone)]
struct OnRuntime<S> {
    inner: S,
    runtime: Handle,
}

impl<S: NamedService> NamedService for OnRuntime<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for OnRuntime<S>
where
    S: Service<
            Request<Body>,
            Response = Response<Body>,
            Error = Infallible,
            Future: Send + 'static,
        >,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        AbortOnDropHandle::new(self.runtime.spawn(self.inner.call(request)))
            .map(|handled| {
                handled
                    .unwrap_or_else(|failure| Ok(to_status(Error::internal(failure)).into_http()))
            })
            .boxed()
    }
}
