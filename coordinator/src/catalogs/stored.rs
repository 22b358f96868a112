//! The catalogs that clients create and drop.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tributary_spi::{CatalogDefinition, Error, ErrorCode, Result};
use tributary_state::Record;

use super::{CatalogRegistry, Loaded};

const MAX_NAME_LENGTH: usize = 128;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredCatalog {
    pub name: String,
    /// Tells it from an earlier one of the same name and properties.
    id: String,
    connector: String,
    /// With any `${ENV:NAME}` as it was written, so that such a secret is stored nowhere.
    properties: BTreeMap<String, String>,
}

impl Record for StoredCatalog {
    const KIND: &'static str = "catalog";

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl StoredCatalog {
    pub fn new(name: String, connector: String, properties: BTreeMap<String, String>) -> Self {
        Self {
            name,
            id: uuid::Uuid::new_v4().simple().to_string(),
            connector,
            properties,
        }
    }
}

impl CatalogRegistry {
    pub fn check_changes_allowed(&self) -> Result<()> {
        // With access rules, they say who may.
        if (self.config.dynamic_catalogs).unwrap_or(self.config.security.has_rules()) {
            return Ok(());
        }
        Err(Error::not_supported(
            "Catalogs cannot be changed while the server runs, unless it has catalog.management=dynamic",
        ))
    }

    /// Returns false if the name is taken.
    pub async fn create(&self, catalog: &StoredCatalog) -> Result<bool> {
        self.check(catalog)?;
        if self.is_fixed(&catalog.name) {
            return Ok(false);
        }
        self.store.insert(catalog).await.map_err(Error::from)
    }

    /// Returns false if there is no such catalog.
    pub async fn replace(&self, catalog: &StoredCatalog) -> Result<bool> {
        self.check(catalog)?;
        self.refuse_fixed(&catalog.name)?;
        self.store.update(catalog).await.map_err(Error::from)
    }

    /// Returns false if there is no such catalog. Queries that have begun go on with it.
    pub async fn remove(&self, name: &str) -> Result<bool> {
        self.check_changes_allowed()?;
        self.refuse_fixed(name)?;
        let removed = self.store.delete::<StoredCatalog>(name).await;
        removed.map_err(Error::from)
    }

    pub(super) fn load(&self, catalog: &StoredCatalog) -> Result<Loaded> {
        let origin = format!("Catalog '{}'", catalog.name);
        let fill = |(key, value): (&String, &String)| {
            let filled = tributary_config::with_environment(value)
                .map_err(|problem| Error::configuration(format!("{origin}: '{key}' {problem}")))?;
            Ok((key.clone(), filled))
        };
        let properties: BTreeMap<_, _> =
            catalog.properties.iter().map(fill).collect::<Result<_>>()?;
        let definition = CatalogDefinition {
            name: catalog.name.clone(),
            connector: catalog.connector.clone(),
            file: origin.into(),
            base_dir: self.config.base_dir.clone(),
            properties: properties.clone(),
        };
        Loaded::new(definition, &self.connectors, &self.access).map_err(|mut error| {
            // The error may quote a value, and the client must not learn the server's environment.
            for (filled, written) in properties.values().zip(catalog.properties.values()) {
                if filled != written && !filled.is_empty() {
                    error.message = error.message.replace(filled, written);
                }
            }
            error
        })
    }

    fn check(&self, catalog: &StoredCatalog) -> Result<()> {
        self.check_changes_allowed()?;
        let invalid = |message: String| Error::new(ErrorCode::GenericUserError, message);
        let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let name = &catalog.name;
        if !(1..=MAX_NAME_LENGTH).contains(&name.chars().count()) || !name.chars().all(is_plain) {
            return Err(invalid(format!(
                "A catalog's name must be 1 to {MAX_NAME_LENGTH} letters, digits, '_' or '-'"
            )));
        }
        match self.load(catalog) {
            Ok(_) => Ok(()),
            Err(error) => Err(invalid(error.message)),
        }
    }

    fn refuse_fixed(&self, name: &str) -> Result<()> {
        if !self.is_fixed(name) {
            return Ok(());
        }
        Err(Error::not_supported(format!(
            "Catalog '{name}' is built in or comes from a properties file, so a client cannot change it"
        )))
    }
}
