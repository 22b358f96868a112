//! One running node: a coordinator, a worker or both.

mod connectors;
mod health;
mod in_process;
mod runtimes;
mod setup;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptorLayer;
use tonic::transport::server::TcpIncoming;
use tributary_client::Client;
use tributary_config::NodeConfig;
use tributary_coordinator::{Coordinator, Member, postgres, protocol};
use tributary_exec::{Engine, Limits, Peers};
use tributary_spi::{CatalogDefinition, ConnectorFactory, Error, PATH_CATALOG, Result};
use tributary_worker::{Discovery, Presence, Worker};
use url::Url;

use runtimes::Priority;
pub use setup::Setup;

/// For each step of a stop, once nothing more is waited for.
const LAST_WORDS: Duration = Duration::from_secs(1);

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
    pub fn embedded(setup: Setup) -> Result<Self> {
        let Setup {
            mut config,
            mut catalogs,
            connectors,
        } = setup;
        config.worker = true;
        catalogs.push(CatalogDefinition::built_in(PATH_CATALOG, PATH_CATALOG));
        let connectors: ConnectorFactory =
            Arc::new(move |definition| match definition.name.as_str() {
                PATH_CATALOG => Ok(tributary_files::path_connector()),
                _ => connectors(definition),
            });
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
        node.coordinate(
            Setup {
                config,
                catalogs,
                connectors,
            },
            this_node,
            engine,
        )?;
        Ok(node)
    }

    /// Returns once the ports are open. A worker joins its cluster in the background.
    pub fn serve(setup: Setup) -> Result<Self> {
        let config = setup.config.clone();
        let (mut node, engine) = Self::start(&config, Priority::Low)?;
        if config.coordinator {
            node.clients = Some(runtimes::for_clients(config.threads)?);
        }
        let clients = node.clients.as_ref().unwrap_or(&node.io).handle().clone();
        let (http, http_uri) =
            clients.block_on(listen(&config, "http-server.http.port", config.http_port))?;
        let (grpc, grpc_uri) = node
            .io
            .block_on(listen(&config, "grpc.port", config.grpc_port))?;
        let node_id = config.node_id.clone().unwrap_or_else(|| {
            format!(
                "{}-{}",
                config.internal_address,
                http_uri.port().unwrap_or(80)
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
            let listen = |port| clients.block_on(listen(&config, "postgres.port", port));
            let postgres = config.postgres_port.map(listen).transpose()?;
            let coordinator = node.coordinate(setup, this_node, Arc::clone(&engine))?;
            if let Some((listener, _)) = postgres {
                if let Ok(address) = listener.local_addr() {
                    tracing::info!("serving PostgreSQL's protocol on {address}");
                }
                clients.spawn(postgres::serve(Arc::clone(&coordinator), listener));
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
        node.router = node.router.merge(health.router());

        let secret = InterceptorLayer::new(move |request| engine.peers.admit(request));
        let mut services = Routes::from(services.into_axum_router().layer(secret));
        // Added after the layer, since clients do not have the cluster's secret.
        if let Some(coordinator) = &node.coordinator {
            let flight = tributary_coordinator::flight::service(Arc::clone(coordinator));
            services = services.add_service(flight);
        }
        node.io.spawn(
            Peers::server()
                .add_routes(services)
                .serve_with_incoming(TcpIncoming::from(grpc).with_nodelay(Some(true))),
        );
        let serving = protocol::serve(http, node.router.clone(), node.serving_http.stop.clone());
        node.serving_http.tasks.spawn_on(serving, &clients);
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
        let peers = Peers::new(io.handle().clone(), config.shared_secret.as_deref())?;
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
        setup: Setup,
        this_node: Member,
        engine: Arc<Engine>,
    ) -> Result<Arc<Coordinator>> {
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

async fn listen(config: &NodeConfig, key: &str, port: u16) -> Result<(TcpListener, Url)> {
    let address = SocketAddr::new(config.bind_ip, port);
    let refused = |error| {
        Error::configuration(format!(
            "config.properties: '{key}': cannot listen on {address}: {error}"
        ))
    };
    let listener = TcpListener::bind(address).await.map_err(refused)?;
    let url = Url::parse(&format!(
        "http://{}:{}",
        config.internal_address,
        listener.local_addr().map_err(refused)?.port()
    ));
    Ok((
        listener,
        url.map_err(|error| {
            Error::configuration(format!("'node.internal-address' is not a host: {error}"))
        })?,
    ))
}
