//! The catalogs as queries see them here, and as workers fetch them.

use std::sync::{Arc, Weak};

use tributary_spi::{Catalog, CatalogDefinition, Catalogs, Connector, Error, Result};

use crate::Coordinator;
use crate::information_schema::WithInformationSchema;
use crate::system::SystemConnector;

pub const SYSTEM_CATALOG: &str = "system";

pub(crate) struct CatalogRegistry {
    current: Arc<Catalogs>,
    definitions: Vec<CatalogDefinition>,
}

impl CatalogRegistry {
    pub fn new(
        definitions: Vec<CatalogDefinition>,
        connectors: Vec<Arc<dyn Connector>>,
        coordinator: Weak<Coordinator>,
    ) -> Self {
        let names = definitions.iter().map(|definition| definition.name.clone());
        let system = (
            SYSTEM_CATALOG.to_owned(),
            Arc::new(SystemConnector(coordinator)) as _,
        );
        let catalogs = names
            .zip(connectors)
            .chain([system])
            .map(|(name, connector)| Catalog {
                connector: Arc::new(WithInformationSchema(Catalog {
                    name: name.clone(),
                    connector,
                })),
                name,
            });
        // Drawn at random, so that a worker never takes what it fetched before a restart for this.
        Self {
            current: Arc::new(Catalogs::new(rand::random(), catalogs)),
            definitions,
        }
    }

    /// The version for a new query to keep to.
    pub fn pin(&self) -> Arc<Catalogs> {
        Arc::clone(&self.current)
    }

    /// The `connector.name` of a catalog that users see.
    pub fn connector_name(&self, catalog: &str) -> &str {
        let defined = self
            .definitions
            .iter()
            .find(|definition| definition.name == catalog);
        defined.map_or(SYSTEM_CATALOG, |definition| &definition.connector)
    }

    pub fn definitions(&self, version: u64) -> Result<&[CatalogDefinition]> {
        if version == self.current.version() {
            Ok(&self.definitions)
        } else {
            Err(Error::internal(
                "The coordinator no longer has the catalogs that this query began with",
            ))
        }
    }
}
