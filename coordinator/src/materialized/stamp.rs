//! The state that a table was in, and how it has changed since.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tributary_spi::{Catalog, FullName, Growth, Handle, Result, Table, TableName, Version};

use crate::cubes::Versions;

/// Those that a statement has found, as `Usage` gives them.
pub(crate) type Tables = BTreeMap<(String, TableName), (Catalog, Arc<Table>)>;

/// A part of a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub table: FullName,
    version: Version,
    /// Where its connector can tell what has happened since.
    handle: Option<Handle>,
}

impl Stamp {
    /// With the table such that each read gives the rows that it has now. `None` if its changes cannot be told.
    pub async fn of(
        versions: Versions<'_>,
        catalog: &Catalog,
        table: &Table,
    ) -> Result<Option<(Self, Table)>> {
        let pinned = match catalog.connector.view_of(table)? {
            Some(view) => Some((table.clone(), Version::of(&view)?)),
            None => versions.try_pin(catalog, table).await?,
        };
        Ok(pinned.map(|(pinned, version)| {
            let handle = catalog
                .connector
                .takes_jobs()
                .then(|| pinned.handle.clone());
            (
                Self {
                    table: FullName::new(&catalog.name, &table.name),
                    version,
                    handle,
                },
                pinned,
            )
        }))
    }

    /// Any new state of the table then counts as a change.
    pub fn strict(self) -> Self {
        Self {
            handle: None,
            ..self
        }
    }

    pub async fn growth(
        &self,
        versions: Versions<'_>,
        catalog: &Catalog,
        table: &Table,
    ) -> Result<Growth> {
        if let Some(handle) = &self.handle {
            if *handle == table.handle {
                return Ok(Growth::Same);
            }
            return catalog
                .connector
                .growth(table, handle)
                .await
                .map_err(|error| catalog.blame(error));
        }
        let now = Self::of(versions, catalog, table).await?;
        Ok(if now.is_some_and(|(now, _)| now.version == self.version) {
            Growth::Same
        } else {
            Growth::Unknown
        })
    }

    pub async fn fits(
        &self,
        versions: Versions<'_>,
        catalog: &Catalog,
        table: &Table,
    ) -> Result<bool> {
        Ok(matches!(
            self.growth(versions, catalog, table).await?,
            Growth::Same
        ))
    }

    /// Whether the table is still so, as it is among those that are `known` or else as it is now.
    pub async fn holds(&self, versions: Versions<'_>, known: &Tables) -> Result<bool> {
        let FullName { catalog, name } = &self.table;
        match known.get(&(catalog.clone(), name.clone())) {
            Some((catalog, table)) => self.fits(versions, catalog, table).await,
            None => match versions.find(catalog, name).await? {
                Some((catalog, table)) => self.fits(versions, &catalog, &table).await,
                None => Ok(false),
            },
        }
    }
}
