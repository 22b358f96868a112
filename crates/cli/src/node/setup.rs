//! What a node is made from: a config folder, or the defaults.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tributary_config::{NodeConfig, Properties, SecurityConfig};
use tributary_coordinator::SYSTEM_CATALOG;
use tributary_spi::{CatalogDefinition, ConnectorFactory, Error, Result};

use super::connectors;

/// Those of Trino and openLooKeng that are not here. A file that names one does not stop the start.
const FOREIGN_CONNECTORS: &[&str] = &[
    "accumulo",
    "ai",
    "atop",
    "bigquery",
    "blackhole",
    "carbondata",
    "cassandra",
    "clickhouse",
    "dameng",
    "delta-lake",
    "delta_lake",
    "druid",
    "duckdb",
    "elasticsearch",
    "example-http",
    "example_http",
    "exasol",
    "faker",
    "greenplum",
    "gsheets",
    "hana",
    "hudi",
    "ignite",
    "jmx",
    "kinesis",
    "kudu",
    "kylin",
    "lakehouse",
    "local_file",
    "localfile",
    "loki",
    "mariadb",
    "mongodb",
    "omnidata-openlookeng",
    "opengauss",
    "opensearch",
    "oracle",
    "phoenix5",
    "pinot",
    "presto-thrift",
    "prometheus",
    "raptor_legacy",
    "redis",
    "redshift",
    "singledata",
    "singlestore",
    "snowflake",
    "sqlserver",
    "trino_thrift",
    "vertica",
];

#[derive(Clone)]
pub struct Setup {
    pub config: NodeConfig,
    pub catalogs: Vec<CatalogDefinition>,
    pub connectors: ConnectorFactory,
}

impl Setup {
    pub fn load(dir: &Path) -> Result<Self> {
        let unreadable =
            |dir: &Path, error| Error::configuration(format!("{}: {error}", dir.display()));
        let dir = dir
            .canonicalize()
            .and_then(|dir| dir.read_dir().map(|_| dir))
            .map_err(|error| unreadable(dir, error))?;
        let mut config = NodeConfig::load(&dir).map_err(Error::configuration)?;
        let mut catalogs = BTreeMap::new();
        if config.catalog_dir.exists() {
            for entry in config
                .catalog_dir
                .read_dir()
                .map_err(|error| unreadable(&config.catalog_dir, error))?
            {
                let file = entry
                    .map_err(|error| unreadable(&config.catalog_dir, error))?
                    .path();
                let Some(name) = catalog_name(&file) else {
                    continue;
                };
                if config.disabled_catalogs.contains(&name) {
                    continue;
                }
                if name == SYSTEM_CATALOG || catalogs.contains_key(&name) {
                    return Err(Error::configuration(format!(
                        "{}: there already is a catalog '{name}'",
                        file.display()
                    )));
                }
                let catalog = read_catalog(name.clone(), file, &dir, &mut config.security)?;
                if FOREIGN_CONNECTORS.contains(&catalog.connector.as_str()) {
                    tracing::warn!(
                        "{}: the catalog is left out, since Tributary has no connector '{}'",
                        catalog.file.display(),
                        catalog.connector
                    );
                    continue;
                }
                catalogs.insert(name, catalog);
            }
        }
        Ok(Self {
            config,
            catalogs: catalogs.into_values().collect(),
            connectors: Arc::new(connectors::built_in),
        })
    }

    /// The default settings, with the catalogs that need no source.
    pub fn sample() -> Result<Self> {
        let mut config = NodeConfig::defaults(Path::new(".")).map_err(Error::configuration)?;
        config.spill_dir = Some(std::env::temp_dir());
        (config.data_dir, config.data_cache.max_disk) = (None, 0);
        let catalogs = ["memory", "tpcds", "tpch"]
            .map(|name| CatalogDefinition::built_in(name, name))
            .to_vec();
        Ok(Self {
            config,
            catalogs,
            connectors: Arc::new(connectors::built_in),
        })
    }
}

fn catalog_name(file: &Path) -> Option<String> {
    let name = file.file_name()?.to_str()?.to_lowercase();
    name.strip_suffix(".properties")
        .filter(|name| !name.is_empty() && !name.starts_with('.'))
        .map(str::to_owned)
}

fn read_catalog(
    name: String,
    file: PathBuf,
    base_dir: &Path,
    security: &mut SecurityConfig,
) -> Result<CatalogDefinition> {
    let mut properties = Properties::load(&file).map_err(Error::configuration)?;
    let connector = properties
        .required("connector.name")
        .map_err(Error::configuration)?;
    (security.take_catalog_rules(&name, &mut properties, base_dir))
        .map_err(Error::configuration)?;
    properties.log_asked();
    Ok(CatalogDefinition {
        name,
        connector,
        file,
        base_dir: base_dir.to_owned(),
        properties: properties.into_rest(),
    })
}
