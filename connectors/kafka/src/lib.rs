//! Kafka topics as tables.
//!
//! Start at [`connector`]. A `description` gives a topic its columns, `splits` finds the offsets that
//! a scan needs, the `client` fetches `batches` of records, and `decode` makes `cells` of them.
//!
//! It joins no consumer group and stores no offset in Kafka. Only committed records are read.

mod batches;
mod cells;
mod client;
mod connector;
mod decode;
mod description;
mod read;
mod splits;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tributary_config::{ConfigError, Properties, TimeSpan, hosts_with_ports, named_file};
use tributary_spi::{CatalogDefinition, Connector, Error, ErrorCode, Result};

use crate::client::Client;

const NODES: &str = "kafka.nodes";
const DEFAULT_PORT: u16 = 9092;

pub fn connector(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(
        Kafka::new(definition).map_err(Error::configuration)?,
    ))
}

#[derive(Debug, Clone)]
struct Kafka {
    catalog: String,
    client: Arc<Client>,
    default_schema: String,
    /// Topics that need no description.
    table_names: Vec<String>,
    descriptions: PathBuf,
    base_dir: PathBuf,
    hides_internal_columns: bool,
    internal_prefix: String,
    records_per_split: i64,
    /// Whether no record has an earlier time than one before it.
    has_ordered_times: bool,
}

impl Kafka {
    fn new(definition: &CatalogDefinition) -> Result<Self, ConfigError> {
        let mut keys = Properties::new(&definition.file, definition.properties.clone());
        let nodes = hosts_with_ports(&keys.required(NODES)?, DEFAULT_PORT);
        if nodes.is_empty() || nodes.iter().any(|it| it.contains(['/', '@'])) {
            return Err(keys.invalid(NODES, "must list brokers as host:port"));
        }
        keys.choice("kafka.security-protocol", [("plaintext", ())])?;
        keys.choice("kafka.table-description-supplier", [("file", ())])?;
        keys.ignore(&["kafka.buffer-size"]);
        let timeout = keys.parsed("kafka.connect-timeout")?;
        let timeout = timeout.map_or(Duration::from_secs(10), |TimeSpan(time)| time);
        let folder = keys.text("kafka.table-description-dir");
        let per_split = keys.parsed::<std::num::NonZeroU32>("kafka.messages-per-split")?;
        let kafka = Self {
            catalog: definition.name.clone(),
            client: Arc::new(Client::new(nodes, timeout)),
            default_schema: keys
                .text("kafka.default-schema")
                .unwrap_or_else(|| "default".to_owned()),
            table_names: listed(&keys.text("kafka.table-names").unwrap_or_default()).collect(),
            descriptions: named_file(&definition.base_dir, folder.as_deref().unwrap_or("kafka")),
            base_dir: definition.base_dir.clone(),
            hides_internal_columns: keys.flag("kafka.hide-internal-columns")?.unwrap_or(true),
            internal_prefix: keys
                .text("kafka.internal-column-prefix")
                .unwrap_or_else(|| "_".to_owned()),
            records_per_split: per_split.map_or(100_000, |it| it.get().into()),
            has_ordered_times: keys
                .flag("kafka.timestamp-upper-bound-force-push-down-enabled")?
                .unwrap_or(false),
        };
        keys.finish_with(&[]).map(|()| kafka)
    }
}

fn listed(text: &str) -> impl Iterator<Item = String> {
    text.split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .map(str::to_owned)
}

fn broker_error(problem: impl Display) -> Error {
    Error::new(ErrorCode::KafkaSplitError, problem.to_string())
}
