//! One running node: a coordinator, a worker or both.

mod connectors;
mod in_process;
mod info;
mod setup;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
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

pub use setup::Setup;

/// Planning recurses as deep as the SQL nests. Only the pages that a thread touches cost memory.
const QUERY_STACK: usize = 64 << 20;
/// How long a worker that is told to stop waits for the queries that use it.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Node {
    /// Connections, announcements and cancels. It stops before `cpu`: a task dropped while its
    /// connection stays open would look to its consumer like one that ended.
    io: Runtime,
    cpu: Runtime,
    router: Router,
    url: Option<Url>,
    coordinator: Option<Arc<Coordinator>>,
    membership: Option<(Arc<Presence>, JoinSet<()>)>,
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
        let (mut node, engine) = Self::start(&config)?;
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
        let (mut node, engine) = Self::start(&config)?;
        let (http, http_uri) =
            node.io
                .block_on(listen(&config, "http-server.http.port", config.http_port))?;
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
        let presence = Arc::new(Presence {
            http_uri: http_uri.clone(),
            grpc_uri: grpc_uri.clone(),
            environment: config.environment.clone(),
            joined: Default::default(),
            leaving: Default::default(),
        });

        let mut services = Routes::default();
        let mut announcers = JoinSet::new();
        let connectors = Arc::clone(&setup.connectors);
        let mut coordinators: Vec<_> = config
            .discovery
            .iter()
            .cloned()
            .map(Discovery::Http)
            .collect();
        if config.coordinator {
            let this_node = member(
                &config,
                node_id.clone(),
                Some(http_uri.clone()),
                Some(grpc_uri.clone()),
            );
            let coordinator = node.coordinate(setup, this_node, Arc::clone(&engine))?;
            if let Some(port) = config.postgres_port {
                let (listener, _) = node.io.block_on(listen(&config, "postgres.port", port))?;
                if let Ok(address) = listener.local_addr() {
                    tracing::info!("serving PostgreSQL's protocol on {address}");
                }
                node.io
                    .spawn(postgres::serve(Arc::clone(&coordinator), listener));
            }
            services = services.add_service(tributary_coordinator::cluster_service(coordinator));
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
            for coordinator in coordinators {
                announcers.spawn_on(
                    Arc::clone(&worker).stay_joined(coordinator, Arc::clone(&presence)),
                    node.io.handle(),
                );
            }
        }
        node.router = node.router.merge(info::router(
            node_id.clone(),
            config.coordinator,
            Arc::clone(&presence),
        ));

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
        node.io.spawn(protocol::serve(http, node.router.clone()));
        tracing::info!(
            node = node_id,
            coordinator = config.coordinator,
            worker = config.worker,
            "listening on {http_uri}"
        );
        node.url = Some(http_uri);
        node.membership = Some((presence, announcers));
        Ok(node)
    }

    fn start(config: &NodeConfig) -> Result<(Self, Arc<Engine>)> {
        let runtime = |name, threads, stack| {
            Builder::new_multi_thread()
                .thread_name(name)
                .worker_threads(threads)
                .thread_stack_size(stack)
                .enable_all()
                .build()
        };
        let io = runtime("tributary-io", config.threads.div_ceil(4), 8 << 20)
            .map_err(Error::internal)?;
        let cpu =
            runtime("tributary-query", config.threads, QUERY_STACK).map_err(Error::internal)?;
        let limits = Limits {
            threads: config.threads,
            node_memory: config.node_memory,
            query_memory: config.query_memory_per_node,
            spill_dir: config.spill_dir.clone(),
            max_spill: config.max_spill_per_node,
        };
        let peers = Peers::new(io.handle().clone(), config.shared_secret.as_deref())?;
        let engine = Arc::new(Engine::new(limits, cpu.handle().clone(), peers)?);
        Ok((
            Self {
                io,
                cpu,
                router: Router::new(),
                url: None,
                coordinator: None,
                membership: None,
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
        let _on_io = self.io.enter();
        let coordinator = Coordinator::new(
            setup.config,
            this_node,
            engine,
            setup.catalogs,
            &setup.connectors,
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

    /// A coordinator fails its running queries. A worker first lets those that use it finish.
    pub fn shutdown(self) {
        let Self {
            io,
            cpu,
            router,
            coordinator,
            membership,
            ..
        } = self;
        if let Some(coordinator) = coordinator {
            coordinator.shut_down();
        }
        if let Some((presence, announcers)) = membership {
            presence.leaving.cancel();
            if io
                .block_on(async {
                    tokio::time::timeout(DRAIN_TIMEOUT, announcers.join_all()).await
                })
                .is_err()
            {
                tracing::warn!("stopping although queries still use this worker");
            }
        }
        drop(router);
        io.shutdown_timeout(Duration::from_secs(1));
        cpu.shutdown_timeout(Duration::from_secs(1));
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
