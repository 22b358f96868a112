//! The `postgresql` connector.
//!
//! Start at [`connector`]. The work is done by `tributary_remote_sql`; this crate is PostgreSQL's
//! dialect, its type map (`types`), what is safe to push to it (`pushdown`,
//! `operations`), and its driver.
//!
//! Only built-in types cross the wire: enums and the like are cast at the source.

mod database;
mod decode;
mod dialect;
mod encode;
mod operations;
mod pushdown;
mod statistics;
mod transport;
mod types;

use std::sync::Arc;

use tributary_config::Properties;
use tributary_remote_sql::{RemoteConnector, SourceConfig, UrlSyntax, choice};
use tributary_spi::{CatalogDefinition, Connector, Error, Result};

use crate::dialect::PostgreSql;
use crate::transport::PostgreSqlTransport;
use crate::types::ArrayMapping;

/// Reads the catalog's keys. It connects to nothing until a query needs it.
pub fn connector(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    let mut properties = Properties::new(&definition.file, definition.properties.clone());
    let arrays = array_mapping(&mut properties).map_err(Error::configuration)?;
    properties.ignore(&[
        "postgresql.experimental.enable-string-pushdown-with-collate",
        "postgresql.fetch-size",
        "postgresql.include-system-tables",
    ]);
    let config = SourceConfig::read(properties, &UrlSyntax::POSTGRESQL, &definition.base_dir)
        .map_err(Error::configuration)?;
    let transport = Box::new(PostgreSqlTransport::new(config.login.clone()));
    Ok(Arc::new(RemoteConnector::new(
        &definition.name,
        PostgreSql { arrays },
        transport,
        config,
    )?))
}

fn array_mapping(properties: &mut Properties) -> tributary_config::Result<ArrayMapping> {
    let words = [
        ("DISABLED", ArrayMapping::Disabled),
        ("AS_ARRAY", ArrayMapping::AsArray),
        ("AS_JSON", ArrayMapping::AsJson),
    ];
    let trinos = choice(properties, "postgresql.array-mapping", &words)?;
    let openlookengs = choice(properties, "postgresql.experimental.array-mapping", &words)?;
    Ok(trinos.or(openlookengs).unwrap_or(ArrayMapping::AsArray))
}
