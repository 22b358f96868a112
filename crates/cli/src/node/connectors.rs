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
    // A worker never asks it anything. A coordinator's has the store, from `with_store`.
    ("vdm", |it| tributary_vdm::connector(it, Store::in_memory())),
];

pub fn with_store(connectors: ConnectorFactory, store: Store) -> ConnectorFactory {
    Arc::new(move |definition| match definition.connector.as_str() {
        "vdm" => tributary_vdm::connector(definition, store.clone()),
        _ => connectors(definition),
    })
}

pub fn built_in(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    if definition.name == PATH_CATALOG {
        return Ok(tributary_files::path_connector());
    }
    if let Some((_, construct)) = CONNECTORS
        .iter()
        .find(|(name, _)| *name == definition.connector)
    {
        return construct(definition);
    }
    let names: Vec<_> = CONNECTORS.iter().map(|(name, _)| *name).collect();
    let (file, name) = (definition.file.display(), &definition.connector);
    Err(Error::configuration(format!(
        "{file}: 'connector.name' cannot be '{name}': it must be one of {}",
        names.join(", ")
    ))
    .suggest(name, names))
}
