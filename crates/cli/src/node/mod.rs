//! One running node: a coordinator, a worker or both.

mod connectors;
mod gate;
mod health;
mod in_process;
mod ports;
mod runtimes;
mod setup;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::any_service;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptorLayer;
use tonic::transport::server::TcpIncoming;
use tributary_client::Client;
use tributary_config::NodeConfig;
use tributary_coordinator::{
    Coordinator, Entrance, Member, encrypted_connections, postgres, protocol,
};
use tributary_exec::{Engine, Limits, Peers};
use tributary_security::tls::Certificates;
use tributary_spi::{CatalogDefinition, Error, PATH_CATALOG, Result};
use tributary_worker::{Discovery, Presence, Worker};
use url::Url;

use ports::{Port, Ports};
use runtimes::Priority;
pub use setup::Setup;

/// For each step of a stop, once nothing more is waited for.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// For the sources to clear away what failed writes have left in them.
const LAST_WRITES: Duration = Duration::from_secs(3);
/// For pages that are made, and still on their way to a slow client.
const LAST_PAGES: Duration = Duration::from_secs(15);

pub struct Node {
    /// A coordinator's HTTP and PostgreSQL clients. However many wait here, its peers hear from it.
    clients: Option<Runtime>,
    /// Connections between nodes, and upkeep. It stops before `cpu`: a task dropped while its
    /// connection stays open would look to its consumer like one that ended.
    io: Runtime,
    cpu: Runtime,
    router: Router,
    url: Option<Url>,
    coordinator: Option<Arc<Coordinator>>,
    shutdown_grace: Duration,
    /// A worker's announcements, which end when no coordinator needs it any more.
    announcing: Background,
    serving_http: Background,
}

/// Tasks that end by themselves some time after they are told to.
#[derive(Default)]
struct Background {
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Background {
    async fn finish(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Node {
    /// A coordinator that does all the work itself, opens no socket and can query `'path/to/file'`.
    pub fn embedded(mut setup: Setup) -> Result<Self> {
        setup.config.worker = true;
        setup.config.dynamic_catalogs.get_or_insert(true);
        // It would hardly outlive the check that starts it.
        setup.config.check.analyzes = false;
        let config = setup.config.clone();
        let entrance = Entrance::new(&config, true)?;
        let (mut node, engine) = Self::start(&config, Priority::Usual)?;
        let this_node = member(
            &config,
            config
                .node_id
                .clone()
                .unwrap_or_else(|| "embedded".to_owned()),
            None,
            None,
        );
        node.coordinate(setup, this_node, engine, &entrance)?;
        node.router = entrance.guard(node.router);
        Ok(node)
    }

    /// Returns once the ports are open. A worker joins its cluster in the background.
    pub fn serve(setup: Setup) -> Result<Self> {
        let config = setup.config.clone();
        config.check_for_serving().map_err(Error::configuration)?;
        let entrance = Entrance::new(&config, false)?;
        let (mut node, engine) = Self::start(&config, Priority::Low)?;
        if config.coordinator {
            node.clients = Some(runtimes::for_clients(config.threads)?);
        }
        let clients = node.clients.as_ref().unwrap_or(&node.io).handle().clone();
        let load = |_| {
            Certificates::load(
                config.security.keystore.as_ref(),
                engine.peers.cluster_key()?,
            )
        };
        let ports = Ports {
            config: &config,
            certificates: config.security.https_port.map(load).transpose()?,
        };
        let (http, grpc) = (
            clients.block_on(ports.http())?,
            node.io.block_on(ports.grpc())?,
        );
        let http_uri = http.first().map(|port| port.url.clone());
        let http_uri = http_uri.ok_or_else(|| Error::internal("No HTTP port is open"))?;
        let grpc_uri = grpc.url.clone();
        let node_id = config.node_id.clone().unwrap_or_else(|| {
            format!(
                "{}-{}",
                config.internal_address,
                http.last()
                    .and_then(|it| it.url.port_or_known_default())
                    .unwrap_or_default()
            )
        });
        let this_node = member(
            &config,
            node_id.clone(),
            Some(http_uri.clone()),
            Some(grpc_uri.clone()),
        );
        let presence = Arc::new(Presence {
            incarnation: this_node.incarnation.clone(),
            http_uri: http_uri.clone(),
            grpc_uri: grpc_uri.clone(),
            environment: config.environment.clone(),
            joined: Default::default(),
            leaving: node.announcing.stop.clone(),
        });

        let mut services = Routes::default();
        let connectors = Arc::clone(&setup.connectors);
        let mut coordinators: Vec<_> = config
            .discovery
            .iter()
            .cloned()
            .map(Discovery::Http)
            .collect();
        if config.coordinator {
            let listen = |port| clients.block_on(ports.postgres(port));
            let postgres = config.postgres_port.map(listen).transpose()?;
            let coordinator = node.coordinate(setup, this_node, Arc::clone(&engine), &entrance)?;
            if let Some(Port { listener, tls, .. }) = postgres {
                if let Ok(address) = listener.local_addr() {
                    tracing::info!("serving PostgreSQL's protocol on {address}");
                }
                clients.spawn(postgres::serve(Arc::clone(&coordinator), listener, tls));
            }
            services = services
                .add_service(tributary_coordinator::peer_service(Arc::clone(
                    &coordinator,
                )))
                .add_service(tributary_coordinator::cluster_service(coordinator));
            // It learns of the group's other coordinators from this one.
            coordinators = vec![Discovery::Grpc(grpc_uri)];
        }
        if config.worker {
            let worker = Arc::new(Worker::new(
                node_id.clone(),
                Arc::clone(&engine),
                connectors,
            ));
            services = services
                .add_service(tributary_exec::task_service(
                    Arc::clone(&engine),
                    Arc::clone(&worker) as _,
                ))
                .add_service(tributary_worker::control_service(Arc::clone(&worker)));
            let announcing = worker.stay_joined(coordinators, Arc::clone(&presence));
            node.announcing.tasks.spawn_on(announcing, node.io.handle());
        }
        let health = health::Health {
            node_id: node_id.clone(),
            started: Instant::now(),
            engine: Arc::clone(&engine),
            presence,
            coordinator: node.coordinator.clone(),
        };
        node.router = entrance.guard(node.router.merge(health.router()));

        let gate = InterceptorLayer::new(gate::Gate::new(engine));
        let mut services = services.into_axum_router().layer(gate);
        // Added after the layer, since clients do not have the cluster's secret.
        if let Some(coordinator) = &node.coordinator {
            let flight = tributary_coordinator::flight::service(Arc::clone(coordinator));
            let path = "/arrow.flight.protocol.FlightService/{call}";
            let flight = entrance.guard(Router::new().route_service(path, flight));
            services = services.route(path, any_service(flight));
        }
        let server = Peers::server().add_routes(Routes::from(services));
        match grpc.tls {
            Some(tls) => node
                .io
                .spawn(server.serve_with_incoming(encrypted_connections(grpc.listener, tls))),
            None => node
                .io
                .spawn(server.serve_with_incoming(
                    TcpIncoming::from(grpc.listener).with_nodelay(Some(true)),
                )),
        };
        for Port { listener, tls, .. } in http {
            let (router, stop) = (node.router.clone(), node.serving_http.stop.clone());
            (node.serving_http.tasks)
                .spawn_on(protocol::serve(listener, tls, router, stop), &clients);
        }
        tracing::info!(
            node = node_id,
            coordinator = config.coordinator,
            worker = config.worker,
            "listening on {http_uri}"
        );
        node.url = Some(http_uri);
        Ok(node)
    }

    fn start(config: &NodeConfig, priority: Priority) -> Result<(Self, Arc<Engine>)> {
        tributary_lake::set_up_data_cache(&config.data_cache);
        let io = runtimes::for_peers(config.threads)?;
        let cpu = runtimes::for_queries(config.threads, priority)?;
        let limits = Limits {
            threads: config.threads,
            node_memory: config.node_memory,
            query_memory: config.query_memory_per_node,
            spill_dir: config.spill_dir.clone(),
            max_spill: config.max_spill_per_node,
            aggregate_cache: config.aggregate_cache_memory,
        };
        let peers = Peers::new(
            io.handle().clone(),
            config.shared_secret.as_deref(),
            config.security.encrypts_peers,
        )?;
        let engine = Arc::new(Engine::new(limits, cpu.handle().clone(), peers)?);
        Ok((
            Self {
                clients: None,
                io,
                cpu,
                router: Router::new(),
                url: None,
                coordinator: None,
                shutdown_grace: config.shutdown_grace,
                announcing: Background::default(),
                serving_http: Background::default(),
            },
            engine,
        ))
    }

    fn coordinate(
        &mut self,
        mut setup: Setup,
        this_node: Member,
        engine: Arc<Engine>,
        entrance: &Arc<Entrance>,
    ) -> Result<Arc<Coordinator>> {
        (setup.catalogs).push(CatalogDefinition::built_in(PATH_CATALOG, PATH_CATALOG));
        let peers = Arc::clone(&engine.peers);
        let store = (self.io).block_on(tributary_coordinator::open_store(
            &setup.config,
            &this_node,
            peers,
        ))?;
        let _on_io = self.io.enter();
        let coordinator = Coordinator::new(
            setup.config,
            this_node,
            engine,
            Arc::clone(entrance),
            store.clone(),
            setup.catalogs,
            connectors::with_store(setup.connectors, store),
        )?;
        self.router = protocol::router(Arc::clone(&coordinator));
        self.coordinator = Some(Arc::clone(&coordinator));
        Ok(coordinator)
    }

    /// A client that reaches this node without a socket.
    pub fn client(&self) -> Client {
        Client::new(
            in_process::InProcess(self.router.clone()),
            self.url.clone().unwrap_or_else(in_process::url),
        )
    }

    pub fn url(&self) -> Option<Url> {
        self.url.clone()
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.io.block_on(future)
    }

    /// Takes no new work, and waits for the queries that this node runs or works on.
    pub async fn drain(&self) {
        let drained = async {
            // Its queued queries may yet need its own worker.
            if let Some(coordinator) = &self.coordinator {
                coordinator.drain().await;
            }
            self.announcing.finish().await;
            // It may have taken over a query meanwhile.
            if let Some(coordinator) = &self.coordinator {
                coordinator.drain().await;
                let _ = timeout(LAST_PAGES, self.serving_http.finish()).await;
            }
        };
        if timeout(self.shutdown_grace, drained).await.is_err() {
            tracing::warn!("stopping although queries still use this node");
        }
    }

    /// Fails whatever still runs here.
    pub fn shutdown(self) {
        self.io.block_on(async {
            if let Some(coordinator) = &self.coordinator {
                coordinator.fail_queries();
            }
            let _ = timeout(LAST_WORDS, self.announcing.finish()).await;
            let _ = timeout(LAST_WORDS, self.serving_http.finish()).await;
            if let Some(coordinator) = &self.coordinator {
                if timeout(LAST_WRITES, coordinator.wait_for_writes())
                    .await
                    .is_err()
                {
                    tracing::warn!("stopping although a write has not been cleared away");
                }
                coordinator.close_store().await;
            }
        });
        drop((self.router, self.coordinator));
        for runtime in self.clients.into_iter().chain([self.io, self.cpu]) {
            runtime.shutdown_timeout(LAST_WORDS);
        }
    }
}

fn member(
    config: &NodeConfig,
    node_id: String,
    http_uri: Option<Url>,
    grpc_uri: Option<Url>,
) -> Member {
    Member {
        node_id,
        http_uri,
        grpc_uri,
        incarnation: uuid::Uuid::new_v4().simple().to_string(),
        coordinates: config.coordinator,
        works: config.worker,
        threads: config.threads,
        leaving: false,
        load: Default::default(),
    }
}
