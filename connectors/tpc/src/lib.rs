//! The `tpch` and `tpcds` connectors: benchmark data, generated as it is read.
//!
//! Start at [`tpch`] or [`tpcds`]. Each describes its tables as a `Dataset`, and one connector
//! serves both. A schema's name is its scale factor.
//!
//! Names, types and rows are those of Trino's connectors. A split is generated from its position
//! alone, so any worker can read it and nothing is stored.

mod connector;
mod dataset;
mod tpcds;
mod tpch;

use std::sync::Arc;

use tributary_config::Properties;
use tributary_spi::{CatalogDefinition, Connector, Error, Result};

use crate::connector::GeneratedConnector;
use crate::dataset::Dataset;

pub fn tpch(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    configured(definition, tpch::configure)
}

pub fn tpcds(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    configured(definition, tpcds::configure)
}

fn configured(
    definition: &CatalogDefinition,
    configure: fn(&mut Properties) -> tributary_config::Result<Arc<dyn Dataset>>,
) -> Result<Arc<dyn Connector>> {
    let mut properties = Properties::new(&definition.file, definition.properties.clone());
    let dataset = configure(&mut properties).map_err(Error::configuration)?;
    properties.finish_with(&[]).map_err(Error::configuration)?;
    Ok(Arc::new(GeneratedConnector { dataset }))
}
