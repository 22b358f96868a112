//! A node's settings: `config.properties` and `node.properties`.

use crate::history::{AdvisorConfig, HistoryConfig};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use url::Url;

use crate::foreign_node_keys::FOREIGN_NODE_KEYS;
use crate::jvm::JvmOptions;
use crate::{
    CheckConfig, DataCacheConfig, DataSize, IndexConfig, LogFormat, Properties, Result,
    RetryPolicy, SecurityConfig, SessionConfig, TimeSpan, foreign_files, named_file,
    resource_groups,
};

#[derive(Clone)]
pub struct NodeConfig {
    pub coordinator: bool,
    /// Whether this node runs scans and joins.
    pub worker: bool,
    pub node_id: Option<String>,
    pub environment: String,
    pub bind_ip: IpAddr,
    /// The host by which other nodes reach this one.
    pub internal_address: String,
    pub http_port: u16,
    pub grpc_port: u16,
    /// Where a coordinator serves PostgreSQL's protocol; `None` turns it off.
    pub postgres_port: Option<u16>,
    /// The coordinators. Workers announce themselves to them, and two or more form a group.
    pub discovery: Vec<Url>,
    pub shared_secret: Option<String>,
    /// Where relative paths start.
    pub base_dir: PathBuf,
    pub catalog_dir: PathBuf,
    /// The catalogs whose files are not read.
    pub disabled_catalogs: Vec<String>,
    /// Whether catalogs may be created and dropped, if the config says.
    pub dynamic_catalogs: Option<bool>,
    pub security: SecurityConfig,
    pub session: SessionConfig,
    pub check: CheckConfig,
    pub history: HistoryConfig,
    pub advisor: AdvisorConfig,
    /// Resource groups, as JSON in Trino's format.
    pub resource_groups: Option<PathBuf>,
    /// These two make the one group of a coordinator that has no such file.
    pub max_concurrent_queries: usize,
    pub max_queued_queries: usize,
    /// Holds the stored state; with `None` that is kept in memory.
    pub data_dir: Option<PathBuf>,
    /// `None` turns spilling off.
    pub spill_dir: Option<PathBuf>,
    pub max_spill_per_node: u64,
    pub node_memory: u64,
    pub query_memory_per_node: u64,
    pub query_memory: Option<u64>,
    pub threads: usize,
    pub client_timeout: Duration,
    pub max_run_time: Option<Duration>,
    pub max_execution_time: Option<Duration>,
    pub max_queued_time: Option<Duration>,
    pub max_history: usize,
    /// The bytes that one round of upkeep may write anew, for all tables together.
    pub compaction_budget: u64,
    pub retry_policy: RetryPolicy,
    pub retry_attempts: usize,
    /// How long a node that is told to stop waits for its queries.
    pub shutdown_grace: Duration,
    pub indexes: IndexConfig,
    pub data_cache: DataCacheConfig,
    /// Whether workers keep each split's share of an aggregation, unless a session says otherwise.
    pub aggregate_cache: bool,
    pub aggregate_cache_memory: u64,
    /// Whether cubes answer queries, unless a session says otherwise.
    pub cubes: bool,
}

impl NodeConfig {
    /// Reads `DIR/config.properties` and `DIR/node.properties`; a missing file sets no key.
    pub fn load(dir: &Path) -> Result<Self> {
        let mut files = Files {
            config: Properties::load_if_present(&dir.join("config.properties"))?,
            node: Properties::load_if_present(&dir.join("node.properties"))?,
            jvm: JvmOptions::load(dir)?,
        };
        foreign_files::warn(dir);
        let mut config = Self {
            resource_groups: resource_groups::file(dir)?,
            ..Self::from_files(&mut files, dir)?
        };
        let security = &mut config.security;
        security.read_files(&mut files.config, dir)?;
        let is_guarded = security.has_sign_in() || security.has_rules();
        let named = files.config.text("audit-log.path").map(|it| dir.join(it));
        let is_audited = files.config.flag("audit-log.enabled")?;
        if is_audited.unwrap_or(is_guarded || named.is_some()) {
            security.audit_log = named.or(config.data_dir.as_ref().map(|it| it.join("audit.log")));
        }
        LogFormat::take(&mut files.config)?;
        files.jvm.warn(&files.config);
        for properties in [files.config, files.node] {
            properties.finish_with(&[&FOREIGN_NODE_KEYS])?;
        }
        Ok(config)
    }

    /// The settings of a node with no files.
    pub fn defaults(dir: &Path) -> Result<Self> {
        let empty = || Properties::new(dir, BTreeMap::new());
        Self::from_files(
            &mut Files {
                config: empty(),
                node: empty(),
                jvm: JvmOptions::default(),
            },
            dir,
        )
    }

    /// Refuses to serve in a way that would let a stranger in, unless the config says to.
    pub fn check_for_serving(&self) -> Result<()> {
        let (security, is_reachable) = (&self.security, !self.bind_ip.is_loopback());
        let has_sign_in = security.has_sign_in();
        let (key, problem) = if has_sign_in
            && self.shared_secret.as_ref().is_none_or(String::is_empty)
        {
            (
                "internal-communication.shared-secret",
                "is required with sign-in: without it anyone could pose as a node",
            )
        } else if self.coordinator && is_reachable && !has_sign_in && !security.is_insecure {
            (
                "http-server.authentication.type",
                "is required when node.bind-ip is not a loopback address. Set it to PASSWORD or JWT, or to INSECURE to let anyone run queries as any user",
            )
        } else if has_sign_in
            && is_reachable
            && security.https_port.is_none()
            && !security.trusts_proxy
            && !security.takes_plain_credentials
        {
            (
                "http-server.https.enabled",
                "must be true for sign-in beyond loopback, unless a proxy ends TLS and http-server.process-forwarded is set",
            )
        } else {
            return Ok(());
        };
        let file = Properties::new(self.base_dir.join("config.properties"), BTreeMap::new());
        Err(file.invalid(key, problem))
    }

    /// The HTTP or HTTPS address by which other nodes reach this one.
    pub fn own_address(&self) -> (&'static str, u16) {
        (self.security.https_port).map_or(("http", self.http_port), |port| ("https", port))
    }

    fn from_files(files: &mut Files, dir: &Path) -> Result<Self> {
        let bind_ip: Option<IpAddr> = files.either("node.bind-ip")?;
        if bind_ip.is_none() && files.jvm.is_present() {
            tracing::warn!(
                "Unlike Trino, a node listens on loopback alone until 'node.bind-ip' is set"
            );
        }
        let bind_ip = bind_ip.unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST));
        let internal_address: Option<String> = files.either("node.internal-address")?;
        let node_id = files.either("node.id")?;
        let environment = files
            .either("node.environment")?
            .unwrap_or_else(|| "production".to_owned());
        let data_dir = dir.join(
            files
                .either("node.data-dir")?
                .unwrap_or_else(|| PathBuf::from("var")),
        );
        let catalog_dir: Option<String> = files.either("catalog.config-dir")?;
        let catalog_dir = named_file(dir, catalog_dir.as_deref().unwrap_or("catalog"));
        let disabled: Option<String> = files.either("catalog.disabled-catalogs")?;
        let disabled = disabled.unwrap_or_default().to_lowercase();
        let node_memory = match files.either("node.max-memory")? {
            Some(DataSize(bytes)) => bytes,
            None => files.jvm.heap(machine_memory())? / 10 * 7,
        };

        let dynamic_enabled = (files.config.flag("catalog.dynamic-enabled")?)
            .or(files.node.flag("catalog.dynamic-enabled")?);

        let config = &mut files.config;
        let management =
            config.choice("catalog.management", [("static", false), ("dynamic", true)])?;
        let coordinator = config.flag("coordinator")?.unwrap_or(true);
        let worker = config
            .flag("node-scheduler.include-coordinator")?
            .unwrap_or(true)
            || !coordinator;
        let http_port: Option<u16> = config.parsed("http-server.http.port")?;
        let security = SecurityConfig::take(config, dir, http_port.is_some())?;
        let http_port = http_port.unwrap_or(8080);
        let first_port =
            (security.https_port.filter(|_| !security.serves_plain_http)).unwrap_or(http_port);
        let grpc_port = match config.parsed("grpc.port")? {
            Some(port) => port,
            None if first_port == 0 => 0,
            None => first_port.checked_add(1).ok_or_else(|| {
                config.invalid("grpc.port", "is required when the HTTP port is 65535")
            })?,
        };
        let shared_secret = config.text("internal-communication.shared-secret");
        if shared_secret.as_ref().is_none_or(String::is_empty) && !bind_ip.is_loopback() {
            let problem = "is required when node.bind-ip is not a loopback address: whoever reaches the gRPC port without it could read any data";
            return Err(config.invalid("internal-communication.shared-secret", problem));
        }
        let spill = [
            config.flag("spill-enabled")?,
            config.flag("experimental.spill-enabled")?,
        ];
        let spill_path = [
            config.text("spiller-spill-path"),
            config.text("experimental.spiller-spill-path"),
        ];
        // Trino takes several folders, with commas between.
        let spill_dir = spill_path
            .iter()
            .flatten()
            .find_map(|paths| paths.split(',').next())
            .map_or_else(|| data_dir.join("spill"), |path| dir.join(path));
        let size =
            |config: &mut Properties, key| Ok(config.parsed(key)?.map(|DataSize(bytes)| bytes));
        let span = |config: &mut Properties, key| {
            Ok(config.parsed(key)?.map(|TimeSpan(duration)| duration))
        };
        Ok(Self {
            coordinator,
            worker,
            node_id,
            environment,
            bind_ip,
            internal_address: internal_address.unwrap_or_else(|| default_address(bind_ip)),
            http_port,
            grpc_port,
            postgres_port: config.parsed("postgres.port")?,
            discovery: discovery(config)?,
            shared_secret,
            base_dir: dir.to_owned(),
            catalog_dir,
            disabled_catalogs: disabled.split(',').map(|it| it.trim().to_owned()).collect(),
            dynamic_catalogs: management.or(dynamic_enabled),
            security,
            session: SessionConfig::take(config)?,
            check: CheckConfig::take(config, dir)?,
            history: HistoryConfig::take(config)?,
            advisor: AdvisorConfig::take(config)?,
            resource_groups: None,
            max_concurrent_queries: (config.parsed("query.max-concurrent-queries")?)
                .map_or(256, NonZeroUsize::get),
            max_queued_queries: config.parsed("query.max-queued-queries")?.unwrap_or(4000),
            data_cache: DataCacheConfig::take(config, dir, &data_dir, node_memory)?,
            data_dir: Some(data_dir),
            spill_dir: spill
                .into_iter()
                .flatten()
                .next()
                .unwrap_or(true)
                .then_some(spill_dir),
            max_spill_per_node: size(config, "max-spill-per-node")?.unwrap_or(100 << 30),
            node_memory,
            query_memory_per_node: size(config, "query.max-memory-per-node")?
                .unwrap_or(node_memory / 4 * 3),
            query_memory: size(config, "query.max-memory")?,
            threads: match config.parsed::<NonZeroUsize>("task.concurrency")? {
                Some(threads) => threads.get(),
                None => std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            },
            client_timeout: span(config, "query.client.timeout")?
                .unwrap_or(Duration::from_secs(300)),
            max_run_time: span(config, "query.max-run-time")?,
            max_execution_time: span(config, "query.max-execution-time")?,
            max_queued_time: span(config, "query.max-queued-time")?,
            retry_policy: config.parsed("retry-policy")?.unwrap_or_default(),
            retry_attempts: config.parsed("query-retry-attempts")?.unwrap_or(4),
            shutdown_grace: span(config, "shutdown.grace-period")?
                .unwrap_or(Duration::from_secs(3600)),
            indexes: IndexConfig::take(config, dir, node_memory)?,
            aggregate_cache: config.flag("aggregate-cache.enabled")?.unwrap_or(false),
            aggregate_cache_memory: (config.parsed("aggregate-cache.max-memory")?)
                .map_or(node_memory / 16, |DataSize(bytes)| bytes),
            cubes: (config.flag("optimizer.enable-star-tree-index")?).unwrap_or(true),
            compaction_budget: (config.parsed("jobs.compaction-budget")?)
                .map_or(10 << 30, |DataSize(bytes)| bytes),
            max_history: config.parsed("query.max-history")?.unwrap_or(100),
        })
    }
}

struct Files {
    config: Properties,
    node: Properties,
    jvm: JvmOptions,
}

impl Files {
    /// Trino reads a node's own keys from either file.
    fn either<T: std::str::FromStr<Err: std::fmt::Display>>(
        &mut self,
        key: &str,
    ) -> Result<Option<T>> {
        Ok(self.config.parsed(key)?.or(self.node.parsed(key)?))
    }
}

fn discovery(config: &mut Properties) -> Result<Vec<Url>> {
    let uris = config
        .text("discovery.uri")
        .unwrap_or_else(|| "http://127.0.0.1:8080".to_owned());
    uris.split(',')
        .map(|uri| {
            Url::parse(uri.trim())
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
                .ok_or_else(|| {
                    config.invalid(
                        "discovery.uri",
                        "must list addresses such as http://127.0.0.1:8080",
                    )
                })
        })
        .collect()
}

fn default_address(bind_ip: IpAddr) -> String {
    match bind_ip {
        ip if ip.is_unspecified() => {
            sysinfo::System::host_name().unwrap_or_else(|| "localhost".to_owned())
        }
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    }
}

/// The machine's memory, or the container's if that is less.
fn machine_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system
        .cgroup_limits()
        .map_or(system.total_memory(), |limits| limits.total_memory)
}
