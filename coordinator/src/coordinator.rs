//! The queries of this coordinator, from submission until they are forgotten.

mod nodes;
mod upkeep;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tributary_config::NodeConfig;
use tributary_exec::{Engine, Settings};
use tributary_spi::{
    Action, CatalogDefinition, ConnectorFactory, Error, ErrorCode, Result, Rights, Session, SqlType,
};
use tributary_sql::{Description, Parameter, Reader, Usage};
use tributary_state::Store;

use self::upkeep::{follow_other_processes, keep_up};
use crate::active;
use crate::admission::{Admission, ExpectedMemory};
use crate::caches::Caches;
use crate::catalogs::{CatalogRegistry, Loaded};
use crate::cubes::Cubes;
use crate::data_center::Transfers;
use crate::derivations::Derivations;
use crate::entrance::Entrance;
use crate::history::History;
use crate::indexes::{Indexes, keep_catching_up};
use crate::materialized::Views;
use crate::members::{Member, Members};
use crate::metrics::Counters;
use crate::peers::Peers;
use crate::precheck::Precheck;
use crate::query::Inputs;
use crate::statistics::Statistics;
use crate::summary::keep_saving_query_states;
use crate::takeover::{Copies, Declined};
use crate::{Query, QueryState, driver};

pub(crate) const MAX_LIVE_QUERIES: usize = 5000;
const DRAIN_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How long a coordinator that is stopping waits to tell a client that its query has failed.
const FAILURE_KEPT_IN_DRAIN: Duration = Duration::from_secs(1);

pub struct Coordinator {
    pub(crate) this: Weak<Self>,
    pub(crate) config: NodeConfig,
    pub(crate) engine: Arc<Engine>,
    pub(crate) entrance: Arc<Entrance>,
    pub(crate) precheck: Precheck,
    pub(crate) members: Members,
    pub(crate) catalogs: CatalogRegistry,
    pub(crate) statistics: Arc<Statistics>,
    pub(crate) caches: Caches,
    pub(crate) cubes: Cubes,
    pub(crate) views: Views,
    pub(crate) derivations: Derivations,
    pub(crate) history: History,
    pub(crate) expected_memory: ExpectedMemory,
    pub(crate) indexes: Arc<Indexes>,
    pub(crate) store: Store,
    pub(crate) peers: Peers,
    pub(crate) copies: Copies,
    pub(crate) declined: Declined,
    pub(crate) admission: Admission,
    pub(crate) counters: Counters,
    pub(crate) transfers: Transfers,
    pub(crate) started: Instant,
    /// Cloned by whatever holds rows of an ended query for a client, so that a drain waits for it.
    pub(crate) deliveries: Arc<()>,
    /// The writes that are open, or are being cleared away.
    pub(crate) writes: TaskTracker,
    queries: Mutex<Queries>,
    submitted: AtomicU64,
    /// Ends every query id, which keeps apart those of coordinators and of restarts.
    pub(crate) id_suffix: String,
    draining: AtomicBool,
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
        entrance: Arc<Entrance>,
        store: Store,
        definitions: Vec<CatalogDefinition>,
        connectors: ConnectorFactory,
    ) -> Result<Arc<Self>> {
        let from_files = definitions
            .into_iter()
            .map(|definition| Loaded::new(definition, &connectors, &entrance.access))
            .collect::<Result<_>>()?;
        let admission = Admission::load(&config)?;
        let precheck = Precheck::new(&config.check)?;
        let indexes = Arc::new(Indexes::new(&config, store.clone())?);
        let history = History::open(&config, store.replica().is_some())?;
        let derivations = Derivations::new(&config, store.clone(), Arc::clone(&entrance.access));
        let coordinator = Arc::new_cyclic(|this| Self {
            this: Weak::clone(this),
            engine,
            members: Members::new(this_node),
            catalogs: CatalogRegistry::new(
                config.clone(),
                store.clone(),
                connectors,
                from_files,
                Arc::clone(&entrance.access),
                Weak::clone(this),
            ),
            entrance,
            precheck,
            config,
            statistics: Arc::new(Statistics {
                store: store.clone(),
            }),
            caches: Caches::new(store.clone()),
            cubes: Cubes::new(store.clone()),
            views: Views::new(store.clone()),
            derivations,
            history,
            expected_memory: ExpectedMemory::default(),
            indexes,
            store: store.clone(),
            peers: Peers::default(),
            copies: Copies::default(),
            declined: Declined::default(),
            admission,
            counters: Counters::default(),
            transfers: Transfers::default(),
            started: Instant::now(),
            deliveries: Arc::default(),
            writes: TaskTracker::new(),
            queries: Mutex::default(),
            submitted: AtomicU64::new(0),
            id_suffix: id_suffix(),
            draining: AtomicBool::new(false),
        });
        coordinator.follow_group();
        let this = Arc::downgrade(&coordinator);
        tokio::spawn(keep_up(Weak::clone(&this)));
        match store.replica().cloned() {
            Some(replica) => {
                if let Some(interval) = coordinator.config.indexes.catch_up_interval {
                    coordinator.spawn_cpu(keep_catching_up(Weak::clone(&this), interval));
                }
                tokio::spawn(keep_saving_query_states(Weak::clone(&this)));
                let for_advisor = Weak::clone(&this);
                tokio::spawn(
                    Arc::clone(&replica)
                        .while_active(move |_| crate::advisor::serve(Weak::clone(&for_advisor))),
                );
                let for_jobs = Weak::clone(&this);
                tokio::spawn(
                    Arc::clone(&replica)
                        .while_active(move |_| crate::jobs::run_jobs(Weak::clone(&for_jobs))),
                );
                tokio::spawn(replica.while_active(move |it| active::act(Weak::clone(&this), it)));
            }
            None => drop(tokio::spawn(follow_other_processes(store))),
        }
        Ok(coordinator)
    }

    /// Whether the stored state can be changed, and is known to be the latest.
    pub fn has_quorum(&self) -> bool {
        self.store.replica().is_none_or(|it| it.has_quorum())
    }

    pub fn is_active(&self) -> bool {
        self.store.replica().is_none_or(|it| it.lease().is_some())
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Acquire)
    }

    pub fn node_id(&self) -> &str {
        &self.members.this_node().node_id
    }

    /// Registers a query. It starts when it is first polled, so a repeated submission runs nothing twice.
    pub fn submit(self: &Arc<Self>, sql: String, session: Session) -> Result<Arc<Query>> {
        self.accept(sql, Inputs::default(), session)
    }

    /// As [`Self::submit`], with a value for each `?`, or for each of `$1`, `$2` and so on.
    pub fn submit_with(
        self: &Arc<Self>,
        sql: String,
        parameters: Vec<Parameter>,
        session: Session,
    ) -> Result<Arc<Query>> {
        let inputs = Inputs {
            parameters: Some(parameters),
            ..Inputs::default()
        };
        self.accept(sql, inputs, session)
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
        let (session, this) = (self.begin(session)?, Arc::clone(self));
        let work = self.spawn_cpu(async move {
            this.entrance
                .access
                .require(&session.identity, Action::RunQueries)?;
            let statement = tributary_sql::parse_numbered(&sql)?;
            let catalogs = match statement.may_use_catalogs() {
                true => this.catalogs.pin_latest().await,
                false => this.catalogs.pin(),
            };
            let context = tributary_sql::Context {
                session: &session,
                catalogs: &catalogs,
                table_source: tributary_exec::table_source(&Settings::new(&session.properties)?),
                records: &*this,
                reader: Reader::of(&session),
                usage: &Usage::default(),
            };
            tributary_sql::describe(statement, &declared, context).await
        });
        AbortOnDropHandle::new(work)
            .await
            .map_err(Error::internal)?
    }

    /// Makes a client's session that of one statement.
    pub(crate) fn begin(&self, mut session: Session) -> Result<Session> {
        self.extend_route(&mut session.route)?;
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
        Ok(session)
    }

    pub(crate) fn accept(
        self: &Arc<Self>,
        sql: String,
        mut inputs: Inputs,
        session: Session,
    ) -> Result<Arc<Query>> {
        if self.is_draining() {
            return Err(shutting_down());
        }
        let mut session = self.begin(session)?;
        inputs.prepared_statements = std::mem::take(&mut session.prepared_statements);
        self.register(Query::new(sql, inputs, session, Arc::downgrade(self)))
    }

    pub(crate) fn register(&self, query: Query) -> Result<Arc<Query>> {
        let mut queries = self.queries.lock();
        if queries.live.len() >= MAX_LIVE_QUERIES {
            return Err(Error::new(
                ErrorCode::QueryQueueFull,
                format!("Too many queries: {MAX_LIVE_QUERIES} are queued or running"),
            ));
        }
        let (id, query) = (query.id().to_owned(), Arc::new(query));
        // It may have been taken from here, and then back.
        queries.ended.remove(&id);
        queries.live.insert(id, Arc::clone(&query));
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

    /// Takes no more queries, and returns once the clients of the others have their results.
    pub async fn drain(&self) {
        self.draining.store(true, Ordering::Release);
        self.admission.urgent.send_replace(());
        let is_owed = |query: &Arc<Query>| match query.state() {
            QueryState::Finished => query.is_awaited(Duration::ZERO, self.config.client_timeout),
            QueryState::Failed => query.is_awaited(Duration::ZERO, FAILURE_KEPT_IN_DRAIN),
            _ => true,
        };
        while Arc::strong_count(&self.deliveries) > 1 || self.all_queries().iter().any(is_owed) {
            tokio::time::sleep(DRAIN_CHECK_INTERVAL).await;
        }
    }

    /// Fails the queries that are still running, and takes no more.
    pub fn fail_queries(&self) {
        self.draining.store(true, Ordering::Release);
        for query in self.live_queries() {
            query.cancel(shutting_down());
        }
    }

    /// A failed write is cleared away after its client has been answered, so a stop waits for that.
    pub async fn wait_for_writes(&self) {
        self.writes.close();
        self.writes.wait().await;
    }

    /// It stays a member of its group, which goes on without it.
    pub async fn close_store(&self) {
        self.flush_history().await;
        if let Some(replica) = self.store.replica() {
            replica.stop().await;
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
            self.record(&query).await;
        });
    }
}

pub(crate) fn shutting_down() -> Error {
    Error::new(ErrorCode::ServerShuttingDown, "The server is shutting down")
}

fn id_suffix() -> String {
    let character = |_| char::from_digit(rand::random_range(0..36), 36);
    (0..5).filter_map(character).collect()
}
