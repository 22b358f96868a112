//! Iceberg tables, formats 1 and 2.
//!
//! Start at [`connector`]. A `catalog` points at a table's `metadata`; `plan` finds in its
//! `manifest`s the files that a scan needs, `tributary-lake` reads them, and `deletes` drops the
//! rows that are gone. Workers `write` files that nothing refers to, until one `commit` does.
//!
//! A feature that would change what is read is honoured, or refused by name.

mod alter;
mod catalog;
mod changes;
mod commit;
mod config;
mod conflicts;
mod connector;
mod datum;
mod deletes;
mod describe;
mod dropped;
mod estimate;
mod foreign_keys;
mod growth;
mod inspect;
mod layout;
mod manifest;
mod metadata;
mod metrics;
mod partitioning;
mod plan;
mod properties;
mod pruning;
mod removal;
mod snapshot;
mod splits;
mod statistics;
mod table;
mod transform;
mod types;
mod upkeep;
mod upsert;
mod write;

use std::fmt::Display;
use std::sync::Arc;

use tributary_lake::Lake;
use tributary_spi::{CatalogDefinition, Connector, Error, ErrorCode, Result};

use crate::catalog::Catalog;
use crate::commit::Turns;
use crate::config::Config;
use crate::metadata::MetadataFiles;

pub fn connector(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(
        Iceberg::new(definition).map_err(Error::configuration)?,
    ))
}

#[derive(Debug, Clone)]
struct Iceberg {
    lake: Arc<Lake>,
    files: MetadataFiles,
    catalog: Arc<dyn Catalog>,
    config: Arc<Config>,
    turns: Arc<Turns>,
}

fn invalid_metadata(problem: impl Display) -> Error {
    Error::new(ErrorCode::IcebergInvalidMetadata, problem.to_string())
}

/// For a change that Iceberg's own rules forbid.
fn against_rules(error: iceberg::Error) -> Error {
    Error::not_supported(error.message())
}
