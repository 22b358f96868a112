//! Every connector, by its `connector.name`.

use std::sync::Arc;

use tributary_spi::{CatalogDefinition, Connector, Error, Result};

type Constructor = fn(&CatalogDefinition) -> Result<Arc<dyn Connector>>;

const CONNECTORS: &[(&str, Constructor)] = &[
    ("files", tributary_files::connector),
    ("memory", tributary_memory::connector),
    ("mysql", tributary_mysql::connector),
    ("postgresql", tributary_postgresql::connector),
    ("tpcds", tributary_tpc::tpcds),
    ("tpch", tributary_tpc::tpch),
];

pub fn built_in(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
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
