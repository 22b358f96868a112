//! HBase tables as SQL tables.
//!
//! Start at [`connector`]. A `mapping` in the state store says which cell each column is, and its
//! `encoding`. `pushdown` turns filters on the row key into spans of bytes, which `read` fetches
//! through the `client`.
//!
//! Every HBase row is a row of its SQL table, whichever columns a query asks for.

mod alter;
mod client;
mod config;
mod connector;
mod encoding;
mod estimate;
mod mapping;
mod metadata;
mod properties;
mod pushdown;
mod read;
mod unfinished;
mod write;

use std::sync::Arc;

use tributary_spi::{CatalogDefinition, Connector, Error, ErrorCode, Result};
use tributary_state::Store;

use crate::client::{Client, Fault};
use crate::config::Config;

pub fn connector(definition: &CatalogDefinition, store: Store) -> Result<Arc<dyn Connector>> {
    let config = Config::new(definition).map_err(Error::configuration)?;
    Ok(Arc::new(HBase {
        catalog: definition.name.clone(),
        client: Arc::new(Client::new(config.client)),
        null_text: config.null_text.map(Arc::from),
        store,
        sizes: estimate::Sizes::default(),
        unfinished: Arc::default(),
    }))
}

#[derive(Debug)]
struct HBase {
    catalog: String,
    client: Arc<Client>,
    null_text: Option<Arc<str>>,
    store: Store,
    sizes: estimate::Sizes,
    unfinished: Arc<unfinished::Unfinished>,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let codes = [
            ("AccessDeniedException", ErrorCode::PermissionDenied),
            ("NamespaceExistException", ErrorCode::SchemaAlreadyExists),
            ("NamespaceNotFoundException", ErrorCode::SchemaNotFound),
            ("TableExistsException", ErrorCode::TableAlreadyExists),
        ];
        let known = codes.into_iter().find(|(class, _)| fault.is(class));
        let code = known.map_or(ErrorCode::HBaseError, |(_, code)| code);
        Self::new(code, fault.message)
    }
}
