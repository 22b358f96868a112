//! What analysis asks about the things that the engine itself has made of tables.

use futures::future::BoxFuture;
use tributary_spi::{Catalog, Identity, MaterializedView, Result, Table, TableName, TableRights};
use tributary_sql::{Context, Records, StandIn};

use crate::Coordinator;
use crate::cubes::Versions;

impl Records for Coordinator {
    fn table_of_index(&self, index: &str) -> Option<(String, TableName)> {
        let record = self.indexes.find(index).ok()??;
        Some((record.catalog, record.table))
    }

    fn table_of_cube(&self, catalog: &str, cube: &TableName) -> Option<(String, TableName)> {
        let record = self.cubes.find(catalog, cube).ok()??;
        Some((record.source_catalog, record.source))
    }

    fn materialized_view(&self, catalog: &str, name: &TableName) -> Option<MaterializedView> {
        Some(self.views.find(catalog, name)?.record.definition.clone())
    }

    fn stand_in<'a>(
        &'a self,
        context: Context<'a>,
        catalog: &'a Catalog,
        table: &'a Table,
    ) -> BoxFuture<'a, Result<Option<StandIn>>> {
        Box::pin(async move {
            let versions = Versions {
                registry: &self.catalogs,
                catalogs: context.catalogs,
                session: context.session,
            };
            match self.views.find(&catalog.name, &table.name) {
                Some(view) => view.record.stand_in(versions, catalog, table).await,
                None => Ok(None),
            }
        })
    }

    fn inherited_rights(
        &self,
        who: &Identity,
        catalog: &str,
        name: &TableName,
    ) -> Option<TableRights> {
        self.derivations.inherited(who, catalog, name)
    }
}
