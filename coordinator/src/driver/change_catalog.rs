//! `CREATE CATALOG` and `DROP CATALOG`.

use tributary_spi::{Error, ErrorCode, Result};
use tributary_sql::CatalogChange;

use super::Driver;
use crate::catalogs::StoredCatalog;

impl Driver<'_> {
    /// Returns Trino's name for the statement.
    pub(super) async fn change_catalog(&self, change: CatalogChange) -> Result<&'static str> {
        let registry = &self.coordinator.catalogs;
        self.begin_commit().await?;
        match change {
            CatalogChange::Create {
                name,
                if_not_exists,
                connector,
                properties,
            } => {
                let catalog = StoredCatalog::new(name, connector, properties);
                if registry.create(&catalog).await? || if_not_exists {
                    return Ok("CREATE CATALOG");
                }
                let message = format!("Catalog '{}' already exists", catalog.name);
                Err(Error::new(ErrorCode::AlreadyExists, message))
            }
            CatalogChange::Drop { name, if_exists } => {
                if registry.remove(&name).await? || if_exists {
                    return Ok("DROP CATALOG");
                }
                let message = format!("Catalog '{name}' does not exist");
                let error = Error::new(ErrorCode::CatalogNotFound, message);
                Err(error.suggest(
                    &name,
                    self.catalogs.visible_names(&self.context.session.identity),
                ))
            }
        }
    }
}
