//! Finds the versions that tables have now, for cubes and materialized views.

use tributary_spi::{Catalog, Catalogs, Error, Result, Session, Table, TableName, Version};

use crate::catalogs::CatalogRegistry;

#[derive(Clone, Copy)]
pub(crate) struct Versions<'a> {
    pub registry: &'a CatalogRegistry,
    pub catalogs: &'a Catalogs,
    pub session: &'a Session,
}

impl Versions<'_> {
    pub async fn find(self, catalog: &str, name: &TableName) -> Result<Option<(Catalog, Table)>> {
        self.catalogs.find_table(self.session, catalog, name).await
    }

    /// As [`Self::try_pin`], for a cube.
    pub async fn pin(self, catalog: &Catalog, table: &Table) -> Result<(Table, Version)> {
        self.try_pin(catalog, table).await?.ok_or_else(|| {
            Error::not_supported(format!(
                "Catalog '{}' cannot tell when '{}' changes, so a cube can be neither of it nor in it",
                catalog.name, table.name
            ))
        })
    }

    /// The table as it now is and will be read. The version is of all that decides its values.
    pub async fn try_pin(
        self,
        catalog: &Catalog,
        table: &Table,
    ) -> Result<Option<(Table, Version)>> {
        let pinned = catalog.connector.pinned(self.session, table).await;
        let Some(pinned) = pinned.map_err(|error| catalog.blame(error))? else {
            return Ok(None);
        };
        let definitions = self.registry.definitions(self.catalogs.version())?;
        let definition = definitions.iter().find(|it| it.name == catalog.name);
        let columns = pinned
            .columns
            .iter()
            .map(|it| (&it.name, it.ty.to_string()));
        let keys = definition.map(|it| (&it.connector, &it.properties));
        let version = Version::of(&(&pinned.version, Vec::from_iter(columns), keys))?;
        Ok(Some((pinned, version)))
    }

    /// The table, pinned, if it exists and has this version.
    pub async fn unchanged(
        self,
        catalog: &str,
        name: &TableName,
        version: &Version,
    ) -> Result<Option<(Catalog, Table)>> {
        let Some((catalog, table)) = self.find(catalog, name).await? else {
            return Ok(None);
        };
        let (pinned, now) = self.pin(&catalog, &table).await?;
        Ok((now == *version).then_some((catalog, pinned)))
    }
}
