//! The queries of this coordinator, from submission until they are forgotten.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use chrono::Utc;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;
use tributary_config::NodeConfig;
use tributary_exec::{Engine, Settings};
use tributary_spi::{
    CatalogDefinition, ConnectorFactory, Error, ErrorCode, Result, Session, SqlType,
};
use tributary_sql::{Description, Parameter};
use tributary_state::Store;

use crate::catalogs::CatalogRegistry;
use crate::members::{Member, Members};
use crate::query::Inputs;
use crate::statistics::Statistics;
use crate::{Query, driver};

const MAX_LIVE_QUERIES: usize = 5000;
const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);
/// How soon it shows here that another process has changed the stored state.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a client may still repeat its request for the last page.
const LAST_PAGE_KEPT: Duration = Duration::from_secs(15);

pub struct Coordinator {
    pub(crate) config: NodeConfig,
    pub(crate) engine: Arc<Engine>,
    pub(crate) members: Members,
    pub(crate) catalogs: CatalogRegistry,
    pub(crate) statistics: Arc<Statistics>,
    queries: Mutex<Queries>,
    submitted: AtomicU64,
    /// Ends every query id, which keeps apart those of coordinators and of restarts.
    id_suffix: String,
}

#[derive(Default)]
struct Queries {
    live: BTreeMap<String, Arc<Query>>,
    ended: BTreeMap<String, Arc<Query>>,
}

impl Coordinator {
    /// Call this on the runtime that must answer on time; it does the coordinator's upkeep.
    pub fn new(
        config: NodeConfig,
        this_node: Member,
        engine: Arc<Engine>,
        definitions: Vec<CatalogDefinition>,
        connectors: &ConnectorFactory,
    ) -> Result<Arc<Self>> {
        let connectors = definitions
            .iter()
            .map(|definition| connectors(definition))
            .collect::<Result<_>>()?;
        let store = match &config.data_dir {
            Some(dir) => Store::open(dir).map_err(Error::configuration)?,
            None => Store::in_memory(),
        };
        tokio::spawn(follow_other_processes(store.clone()));
        let coordinator = Arc::new_cyclic(|this| Self {
            config,
            engine,
            members: Members::new(this_node),
            catalogs: CatalogRegistry::new(definitions, connectors, Weak::clone(this)),
            statistics: Arc::new(Statistics { store }),
            queries: Mutex::default(),
            submitted: AtomicU64::new(0),
            id_suffix: uuid::Uuid::new_v4()
                .simple()
                .to_string()
                .chars()
                .take(5)
                .collect(),
        });
        let this = Arc::downgrade(&coordinator);
        tokio::spawn(async move {
            while let Some(()) = this.upgrade().map(|coordinator| coordinator.upkeep()) {
                tokio::time::sleep(UPKEEP_INTERVAL).await;
            }
        });
        Ok(coordinator)
    }

    pub fn node_id(&self) -> &str {
        &self.members.this_node().node_id
    }

    /// Registers a query. It starts when it is first polled, so a repeated submission runs nothing twice.
    pub fn submit(self: &Arc<Self>, sql: String, session: Session) -> Result<Arc<Query>> {
        self.register(sql, None, session)
    }

    /// As [`Self::submit`], with a value for each `?`, or for each of `$1`, `$2` and so on.
    pub fn submit_with(
        self: &Arc<Self>,
        sql: String,
        parameters: Vec<Parameter>,
        session: Session,
    ) -> Result<Arc<Query>> {
        self.register(sql, Some(parameters), session)
    }

    /// The types of a statement's parameters and columns. Runs nothing.
    pub async fn describe(self: &Arc<Self>, sql: String, session: Session) -> Result<Description> {
        self.describe_with(sql, Vec::new(), session).await
    }

    /// As [`Self::describe`], given the types that the client has declared for parameters.
    pub async fn describe_with(
        self: &Arc<Self>,
        sql: String,
        declared: Vec<Option<SqlType>>,
        session: Session,
    ) -> Result<Description> {
        let (session, catalogs) = (self.begin(session), self.catalogs.pin());
        let work = self.spawn_cpu(async move {
            let context = tributary_sql::Context {
                session: &session,
                catalogs: &catalogs,
                table_source: tributary_exec::table_source(&Settings::new(&session.properties)?),
            };
            tributary_sql::describe(tributary_sql::parse_numbered(&sql)?, &declared, context).await
        });
        AbortOnDropHandle::new(work)
            .await
            .map_err(Error::internal)?
    }

    /// Makes a client's session that of one statement.
    fn begin(&self, mut session: Session) -> Session {
        let now = Utc::now();
        let number = self.submitted.fetch_add(1, Ordering::Relaxed) % 100_000;
        session.query_id = format!(
            "{}_{number:05}_{}",
            now.format("%Y%m%d_%H%M%S"),
            self.id_suffix
        );
        session.start_time = now.timestamp_micros();
        if let Some(zone) = session.properties.remove(Session::TIME_ZONE_PROPERTY) {
            session.time_zone = Some(zone);
        }
        session
    }

    fn register(
        self: &Arc<Self>,
        sql: String,
        parameters: Option<Vec<Parameter>>,
        session: Session,
    ) -> Result<Arc<Query>> {
        let mut session = self.begin(session);
        let inputs = Inputs {
            parameters,
            prepared_statements: std::mem::take(&mut session.prepared_statements),
        };
        let mut queries = self.queries.lock();
        if queries.live.len() >= MAX_LIVE_QUERIES {
            return Err(Error::new(
                ErrorCode::QueryQueueFull,
                format!("Too many queries: {MAX_LIVE_QUERIES} are queued or running"),
            ));
        }
        let query = Arc::new(Query::new(sql, inputs, session, Arc::downgrade(self)));
        queries
            .live
            .insert(query.id().to_owned(), Arc::clone(&query));
        Ok(query)
    }

    pub fn query(&self, id: &str) -> Option<Arc<Query>> {
        let queries = self.queries.lock();
        queries
            .live
            .get(id)
            .or_else(|| queries.ended.get(id))
            .cloned()
    }

    /// Runs work on the query runtime, which keeps the protocols' runtime responsive.
    pub fn spawn_cpu<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.engine.cpu.spawn(work)
    }

    /// Fails the queries that are still running.
    pub fn shut_down(&self) {
        for query in self.live_queries() {
            query.cancel(Error::new(
                ErrorCode::ServerShuttingDown,
                "The server is shutting down",
            ));
        }
    }

    pub(crate) fn live_queries(&self) -> Vec<Arc<Query>> {
        self.queries.lock().live.values().cloned().collect()
    }

    pub(crate) fn all_queries(&self) -> Vec<Arc<Query>> {
        let queries = self.queries.lock();
        queries
            .ended
            .values()
            .chain(queries.live.values())
            .cloned()
            .collect()
    }

    pub(crate) fn start(self: Arc<Self>, query: Arc<Query>) {
        self.engine.cpu.clone().spawn(async move {
            let outcome = tokio::select! {
                () = query.stopped() => Ok(()),
                outcome = AssertUnwindSafe(driver::run(&self, &query)).catch_unwind() => {
                    outcome.unwrap_or_else(|panic| Err(Error::from_panic(panic.as_ref())))
                }
            };
            // Figures must be whole when the client learns of success. A failure need not wait for them.
            if let Err(error) = &outcome {
                query.finish(Err(error.clone()));
            }
            if let Some(execution) = query.execution() {
                execution.end(false).await;
            }
            query.finish(outcome);
        });
    }

    fn upkeep(&self) {
        self.members.drop_silent();
        let timeout = self.config.client_timeout;
        for query in self.live_queries() {
            if query.idle_time() > timeout {
                let message = format!(
                    "Query {} was abandoned: its client has asked for nothing in {timeout:?}",
                    query.id()
                );
                query.abandon(Error::new(ErrorCode::AbandonedQuery, message));
            }
        }
        let Queries { live, ended } = &mut *self.queries.lock();
        ended.extend(live.extract_if(.., |_, query| query.ended().is_some()));
        let mut surplus = ended.len().saturating_sub(self.config.max_history);
        ended.retain(|_, query| {
            if query.is_awaited(LAST_PAGE_KEPT, timeout) {
                return true;
            }
            query.release_attachment();
            let forget = surplus > 0;
            surplus -= usize::from(forget);
            !forget
        });
    }
}

async fn follow_other_processes(store: Store) {
    loop {
        tokio::time::sleep(REFRESH_INTERVAL).await;
        if let Err(error) = store.refresh().await {
            tracing::warn!(%error, "Going on with the state that was loaded before");
        }
    }
}
