//! The `mysql` connector, for MySQL and MariaDB.
//!
//! Start at [`connector`]. The work is done by `tributary_remote_sql`; this crate is MySQL's
//! dialect, its type map (`types`), what is safe to push to it (`pushdown`,
//! `operations`), its driver, and the `binlog` that jobs follow.
//!
//! Collations never decide an answer: text is compared byte by byte, as in Trino.

mod binlog;
mod database;
mod decode;
mod describe;
mod dialect;
mod encode;
mod operations;
mod pushdown;
mod statistics;
mod transport;
mod types;

use std::sync::Arc;

use tributary_config::Properties;
use tributary_remote_sql::{RemoteConnector, SourceConfig, UrlSyntax};
use tributary_spi::{CatalogDefinition, Connector, Error, Result};

use crate::dialect::MySql;
use crate::transport::MySqlTransport;

/// Reads the catalog's keys. It connects to nothing until a query needs it.
pub fn connector(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    let mut properties = Properties::new(&definition.file, definition.properties.clone());
    properties.ignore(&[
        "mysql.auto-reconnect",
        "mysql.jdbc.use-information-schema",
        "mysql.max-reconnects",
    ]);
    let config = SourceConfig::read(properties, &UrlSyntax::MYSQL, &definition.base_dir)
        .map_err(Error::configuration)?;
    let transport = Box::new(MySqlTransport::new(config.login.clone()));
    let for_logs = Arc::new(MySqlTransport::new(config.login.clone()));
    let logs = move |table| {
        Arc::new(binlog::Binlog {
            transport: Arc::clone(&for_logs),
            table,
        }) as _
    };
    let connector = RemoteConnector::new(&definition.name, MySql, transport, config)?;
    Ok(Arc::new(connector.with_logs(Box::new(logs))))
}
