//! The calls that start a task on a worker and pull its pages.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::grpc::create_worker_client;
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, DistributedExt, ExecuteTaskRequest,
    GetWorkerInfoRequest, GetWorkerInfoResponse, MaybeEncoded, SetPlanRequest, WorkerChannel,
    WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;
use tributary_spi::{Error, ErrorCode, Session};
use url::Url;

use crate::operators::BorrowedExec;
use crate::{Peers, QueryContext};

const TICKET_HEADER: &str = "x-tributary-task";

/// What a worker is told along with a task's plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskTicket {
    pub session: Arc<Session>,
    /// The gRPC address of the coordinator that has the query's splits and catalogs.
    pub coordinator: String,
    pub catalog_version: u64,
    pub stage: u32,
    pub index: u32,
    pub(super) partitions: usize,
    /// What datafusion-distributed calls the query.
    pub(super) plan_id: u128,
}

impl TaskTicket {
    pub(super) fn read(headers: &HeaderMap) -> Result<Self, Error> {
        let header = headers
            .get(TICKET_HEADER)
            .ok_or_else(|| Error::internal("A task came without its ticket"))?;
        serde_json::from_slice(&STANDARD.decode(header).map_err(Error::internal)?)
            .map_err(Error::internal)
    }

    fn write(&self, headers: &mut HeaderMap) -> Result<(), Error> {
        let text = STANDARD.encode(serde_json::to_vec(self).map_err(Error::internal)?);
        headers.insert(
            TICKET_HEADER,
            HeaderValue::try_from(text).map_err(Error::internal)?,
        );
        Ok(())
    }
}

/// The starting of one query's tasks, seen from its coordinator.
pub(crate) struct Launch {
    ticket: TaskTicket,
    workers: Mutex<BTreeSet<Url>>,
    /// The crate tells of a task that could not start only once the rest of the query has ended.
    failure: SetOnce<Error>,
}

impl Launch {
    pub(super) fn new(coordinator: Url, query: &QueryContext, partitions: usize) -> Self {
        let ticket = TaskTicket {
            session: Arc::clone(&query.session),
            coordinator: coordinator.into(),
            catalog_version: query.catalogs.version(),
            stage: 0,
            index: 0,
            partitions,
            plan_id: 0,
        };
        Self {
            ticket,
            workers: Mutex::default(),
            failure: SetOnce::new(),
        }
    }

    pub fn workers_used(&self) -> BTreeSet<Url> {
        self.workers.lock().clone()
    }

    pub async fn failed(&self) -> Error {
        self.failure.wait().await.clone()
    }
}

/// Lets the operators under `config` reach other nodes; with a `launch`, also start tasks there.
///
/// A coordinator reaches even its own worker this way. The crate's shortcut for that would share
/// one plan, with its state, between tasks.
pub(crate) fn connect(config: &mut SessionConfig, peers: Arc<Peers>, launch: Option<Arc<Launch>>) {
    config.set_distributed_channel_resolver(Channels { peers, launch });
}

struct Channels {
    peers: Arc<Peers>,
    launch: Option<Arc<Launch>>,
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let inner = create_worker_client(self.peers.channel(url)?);
        Ok(Box::new(Channel {
            inner,
            url: url.clone(),
            launch: self.launch.clone(),
        }))
    }
}

struct Channel {
    inner: Box<dyn WorkerChannel>,
    url: Url,
    launch: Option<Arc<Launch>>,
}

/// An error that is none of ours comes from the connection, or from a worker that is gone.
fn blame(worker: &Url, error: DataFusionError) -> Error {
    Error::from_envelope(&error.to_string()).unwrap_or_else(|| match Error::from(error) {
        error if error.code == ErrorCode::GenericInternalError => Error::new(
            ErrorCode::RemoteTaskError,
            format!("The worker at {worker} failed: {}", error.message),
        ),
        error => error,
    })
}

#[async_trait]
impl WorkerChannel for Channel {
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        mut request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let launch = self
            .launch
            .as_ref()
            .ok_or_else(|| Error::internal("Only a coordinator starts tasks"))?;
        let key = request.task_key;
        TaskTicket {
            stage: key.stage_id as u32,
            index: key.task_number as u32,
            plan_id: key.query_id.as_u128(),
            ..launch.ticket.clone()
        }
        .write(&mut headers)?;
        if let MaybeEncoded::Decoded(plan) = &request.plan {
            // As a leaf, the plan is ours to encode.
            let leaf = MaybeEncoded::Decoded(BorrowedExec::of(plan));
            request.plan = MaybeEncoded::Encoded(leaf.encode(context)?);
        }
        launch.workers.lock().insert(self.url.clone());
        self.inner
            .coordinator_channel(headers, request, messages, metrics, context)
            .await
            .map_err(|error| {
                let error = blame(&self.url, error);
                let _ = launch.failure.set(error.clone());
                error.into()
            })
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let worker = Arc::new(self.url.clone());
        let partitions = self
            .inner
            .execute_task(headers, request, metrics, context)
            .await
            .map_err(|error| blame(&worker, error))?;
        Ok(partitions
            .into_iter()
            .map(|pages| {
                Pages {
                    pages: pages.fuse(),
                    worker: Arc::clone(&worker),
                }
                .boxed()
            })
            .collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.inner.get_worker_info(request).await
    }
}

/// One partition of a task's output. Its siblings share `worker`, and one receive buffer.
struct Pages {
    pages: futures::stream::Fuse<BoxStream<'static, Result<RecordBatch>>>,
    worker: Arc<Url>,
}

impl Stream for Pages {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.pages
            .poll_next_unpin(cx)
            .map_err(|error| blame(&self.worker, error).into())
    }
}

impl Drop for Pages {
    /// Pages dropped unread stay counted against the shared buffer, and would stall the siblings.
    fn drop(&mut self) {
        while Arc::strong_count(&self.worker) > 1
            && matches!(
                tokio::task::unconstrained(self.pages.next()).now_or_never(),
                Some(Some(Ok(_)))
            )
        {}
    }
}
