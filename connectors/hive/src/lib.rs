//! Hive tables: folders of files that a metastore describes.
//!
//! Start at [`connector`]. `partitions` and `files` find what a scan needs, and `tributary-lake`
//! reads it. A write is staged in a hidden folder and moved into place under a `journal`, so that
//! readers here see all of it or none.
//!
//! A format or a setting that would change how files are read is honoured, or refused by name.

mod alter;
mod buckets;
mod cached_listing;
mod commit;
mod config;
mod connector;
mod estimate;
mod files;
mod foreign_keys;
mod format;
mod journal;
mod optimize;
mod partitions;
mod pinning;
mod procedures;
mod properties;
mod table;
mod types;
mod views;
mod write;

use std::sync::Arc;

use tributary_lake::Lake;
use tributary_metastore::Metastore;
use tributary_spi::{CatalogDefinition, Connector, Error, Result};

use crate::cached_listing::Caches;
use crate::config::Config;

pub fn connector(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(
        Hive::new(definition).map_err(Error::configuration)?,
    ))
}

#[derive(Debug, Clone)]
struct Hive {
    lake: Arc<Lake>,
    metastore: Arc<dyn Metastore>,
    config: Arc<Config>,
    caches: Arc<Caches>,
}
