//! Folders of Parquet, CSV and JSON files as tables, with no metastore.
//!
//! Start at [`connector`]. Each folder under the root is a schema, each file or folder in that is
//! a table, and `key=value` folders below it are partitions.
//!
//! A name is only ever compared with what a listing shows, so none can lead out of the root.
//! This crate finds tables and their files; `tributary-lake` reads them.

mod connector;
mod metadata;
mod partitions;
mod snapshot;

use std::sync::Arc;
use std::time::Duration;

use tributary_config::{Properties, TimeSpan};
use tributary_lake::{Lake, Location};
use tributary_spi::{CatalogDefinition, Connector, Error, Result};

use crate::connector::Files;

const ROOT: &str = "files.root";

pub fn connector(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    let configure = || {
        let mut properties = Properties::new(&definition.file, definition.properties.clone());
        let root = Location::parse(&properties.required(ROOT)?, &definition.base_dir)
            .map_err(|problem| properties.invalid(ROOT, problem))?;
        let lake = Lake::inferring(&mut properties, &definition.base_dir)?;
        let lifetime = properties.parsed("files.listing-cache-ttl")?;
        let lifetime = lifetime.map_or(Duration::ZERO, |TimeSpan(time)| time);
        properties
            .finish_with(&[])
            .map(|()| Files::new(lake, Some(root), lifetime))
    };
    Ok(Arc::new(configure().map_err(Error::configuration)?))
}

/// Answers `FROM 'path/to/file'`: a table's name is the path of a file or folder, from the working
/// directory. It can read whatever the process can, so on a server each path is a right.
pub fn path_connector() -> Arc<dyn Connector> {
    Arc::new(Files::new(Lake::default(), None, Duration::ZERO))
}
