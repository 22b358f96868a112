//! Every connector, by its `connector.name`.

use std::sync::Arc;

use tributary_spi::{CatalogDefinition, Connector, ConnectorFactory, Error, PATH_CATALOG, Result};
use tributary_state::Store;

type Constructor = fn(&CatalogDefinition) -> Result<Arc<dyn Connector>>;

const CONNECTORS: &[(&str, Constructor)] = &[
    ("dc", tributary_dc::connector),
    ("files", tributary_files::connector),
    ("hive", tributary_hive::connector),
    ("hive-hadoop2", tributary_hive::connector),
    ("iceberg", tributary_iceberg::connector),
    ("kafka", tributary_kafka::connector),
    ("memory", tributary_memory::connector),
    ("mysql", tributary_mysql::connector),
    ("postgresql", tributary_postgresql::connector),
    ("tpcds", tributary_tpc::tpcds),
    ("tpch", tributary_tpc::tpch),
];

type WithStore = fn(&CatalogDefinition, Store) -> Result<Arc<dyn Connector>>;

/// These keep records in the state store, for which a worker never asks.
const STORING: &[(&str, WithStore)] = &[
    ("hbase", tributary_hbase::connector),
    ("hbase-connector", tributary_hbase::connector),
    ("vdm", tributary_vdm::connector),
];

fn named<C: Copy>(all: &[(&str, C)], definition: &CatalogDefinition) -> Option<C> {
    let found = all.iter().find(|(name, _)| *name == definition.connector);
    found.map(|(_, construct)| *construct)
}

pub fn with_store(connectors: ConnectorFactory, store: Store) -> ConnectorFactory {
    Arc::new(move |definition| match named(STORING, definition) {
        Some(construct) => construct(definition, store.clone()),
        None => connectors(definition),
    })
}

pub fn built_in(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    if definition.name == PATH_CATALOG {
        return Ok(tributary_files::path_connector());
    }
    if let Some(construct) = named(CONNECTORS, definition) {
        return construct(definition);
    }
    if let Some(construct) = named(STORING, definition) {
        return construct(definition, Store::in_memory());
    }
    let storing = STORING.iter().map(|(name, _)| *name);
    let mut names = Vec::from_iter(CONNECTORS.iter().map(|(name, _)| *name).chain(storing));
    names.sort_unstable();
    let (file, name) = (definition.file.display(), &definition.connector);
    Err(Error::configuration(format!(
        "{file}: 'connector.name' cannot be '{name}': it must be one of {}",
        names.join(", ")
    ))
    .suggest(name, names))
}
