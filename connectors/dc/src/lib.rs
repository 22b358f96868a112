//! The `dc` connector: the catalogs of a cluster in another data centre, which computes what it can
//! so that little crosses the link.
//!
//! Start at [`connector`]. `dialect` is Trino's SQL for `tributary_remote_sql`. A `remote` speaks one
//! of two protocols: `native`, to another Tributary, or `trino`, to whatever has Trino's.
//!
//! It only reads. A row is delivered once or the query fails, whatever happens to the link.

mod cache;
mod config;
mod connector;
mod dialect;
mod metadata;
mod native;
mod remote;
mod trino;

use std::sync::Arc;

use tributary_spi::{CatalogDefinition, Connector, Error, Result};

use crate::config::Config;
use crate::connector::RemoteCatalog;
use crate::metadata::Cluster;

/// Reads the catalog's keys. It connects to nothing until a query needs it.
pub fn connector(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    let config = Config::read(definition).map_err(Error::configuration)?;
    Ok(Arc::new(RemoteCatalog {
        cluster: Arc::new(Cluster::new(config)?),
        name: None,
    }))
}
