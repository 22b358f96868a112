//! The queries that have tasks on this node.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tonic::{Request, Response, Status};
use tributary_exec::{Engine, QueryContext, Task, TaskHost, TaskTicket};
use tributary_proto::worker_server::{self, WorkerServer};
use tributary_proto::{EndQueryRequest, QueryReport};
use tributary_spi::{Catalog, CatalogDefinition, Catalogs, ConnectorFactory, Error, Result};
use url::Url;

use crate::coordinator_link::CoordinatorLink;

pub struct Worker {
    pub(crate) node_id: String,
    pub(crate) engine: Arc<Engine>,
    connectors: ConnectorFactory,
    /// The version last used with each coordinator. Its connectors keep their pools and caches.
    catalogs: Mutex<HashMap<Url, Fetched>>,
    queries: Mutex<HashMap<String, HostedQuery>>,
}

struct Fetched {
    catalogs: Arc<Catalogs>,
    definitions: Vec<CatalogDefinition>,
}

impl Fetched {
    fn same_as(&self, definition: &CatalogDefinition) -> Option<Catalog> {
        let catalog = self.catalogs.get(&definition.name);
        catalog.filter(|_| self.definitions.contains(definition))
    }
}

struct HostedQuery {
    context: Arc<QueryContext>,
    coordinator: Url,
}

impl Worker {
    pub fn new(node_id: String, engine: Arc<Engine>, connectors: ConnectorFactory) -> Self {
        Self {
            node_id,
            engine,
            connectors,
            catalogs: Default::default(),
            queries: Mutex::default(),
        }
    }

    pub(crate) fn reports_for(&self, coordinator: &Url) -> Vec<QueryReport> {
        let queries = self.queries.lock();
        let theirs = queries
            .values()
            .filter(|query| query.coordinator == *coordinator);
        theirs
            .map(|query| query.context.report(&self.node_id, false))
            .collect()
    }

    pub(crate) fn end_query(&self, query_id: &str, with_operators: bool) -> QueryReport {
        let Some(HostedQuery { context, .. }) = self.queries.lock().remove(query_id) else {
            return QueryReport::default();
        };
        let report = context.report(&self.node_id, with_operators);
        // Freeing a large hash table takes time that calls between nodes must not wait for.
        self.engine.cpu.spawn(async move { context.close() });
        report
    }

    pub(crate) fn forget_catalogs_of(&self, coordinator: &Url) {
        self.catalogs.lock().remove(coordinator);
    }

    async fn catalogs(&self, coordinator: &CoordinatorLink, version: u64) -> Result<Arc<Catalogs>> {
        if let Some(Fetched { catalogs, .. }) = self.catalogs.lock().get(&coordinator.url)
            && catalogs.version() == version
        {
            return Ok(Arc::clone(catalogs));
        }
        // With no lock held, since a coordinator that hangs must not hold up the tasks of others.
        let definitions = coordinator.catalogs(version).await?;
        let mut known = self.catalogs.lock();
        let catalog = |definition: &CatalogDefinition| {
            if let Some(kept) = known.values().find_map(|it| it.same_as(definition)) {
                return Ok(kept);
            }
            Ok(Catalog {
                name: definition.name.clone(),
                connector: (self.connectors)(definition)?,
            })
        };
        let catalogs: Vec<_> = definitions.iter().map(catalog).collect::<Result<_>>()?;
        let catalogs = Arc::new(Catalogs::new(version, catalogs));
        let fetched = Fetched {
            catalogs: Arc::clone(&catalogs),
            definitions,
        };
        known.insert(coordinator.url.clone(), fetched);
        Ok(catalogs)
    }
}

#[async_trait]
impl TaskHost for Worker {
    async fn open_task(&self, ticket: &TaskTicket) -> Result<Task> {
        let coordinator = CoordinatorLink::new(
            &self.engine.peers,
            Url::parse(&ticket.coordinator).map_err(Error::internal)?,
        )?;
        let catalogs = self.catalogs(&coordinator, ticket.catalog_version).await?;
        let mut queries = self.queries.lock();
        let context = match queries.get(&ticket.session.query_id) {
            Some(query) => Arc::clone(&query.context),
            None => {
                let context = self
                    .engine
                    .open_query(Arc::clone(&ticket.session), catalogs)?;
                let query = HostedQuery {
                    context: Arc::clone(&context),
                    coordinator: coordinator.url.clone(),
                };
                queries.insert(ticket.session.query_id.clone(), query);
                context
            }
        };
        Ok(self
            .engine
            .open_task(context, Arc::new(coordinator), ticket.stage, ticket.index))
    }
}

pub fn control_service(worker: Arc<Worker>) -> WorkerServer<Worker> {
    WorkerServer::from_arc(worker)
}

#[async_trait]
impl worker_server::Worker for Worker {
    async fn end_query(
        &self,
        request: Request<EndQueryRequest>,
    ) -> Result<Response<QueryReport>, Status> {
        let request = request.into_inner();
        Ok(Response::new(
            self.end_query(&request.query_id, request.with_operators),
        ))
    }
}
