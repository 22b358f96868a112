//! The catalogs as the pre-check sees them, for one user.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::sql::sqlparser::ast::Expr;
use tributary_check::{LiveTable, Metadata, Size};
use tributary_exec::{Settings, StoredStatistics};
use tributary_spi::{
    Catalog, Catalogs, Constraint, Domain, Result, Scan, Session, SqlType, Table, TableName,
    TableRights, Value,
};
use tributary_sql::{Context, Reader, Usage};

use crate::Coordinator;

pub(super) struct LiveCatalogs<'a> {
    coordinator: &'a Coordinator,
    context: Context<'a>,
    /// Those that analysis has looked up already, some of them with the rights of a view's owner.
    analysed: BTreeMap<(String, TableName), (Catalog, Arc<Table>)>,
}

impl<'a> LiveCatalogs<'a> {
    pub fn new(
        coordinator: &'a Coordinator,
        catalogs: &'a Catalogs,
        session: &'a Session,
        usage: &'a Usage,
    ) -> Self {
        let context = Context {
            session,
            catalogs,
            table_source: tributary_exec::table_source(&Settings::default()),
            records: coordinator,
            reader: Reader::of(session),
            usage,
        };
        Self {
            coordinator,
            context,
            analysed: usage.tables(),
        }
    }
}

#[async_trait]
impl Metadata for LiveCatalogs<'_> {
    fn has_catalog(&self, name: &str) -> bool {
        self.context.catalogs.get(name).is_some()
    }

    async fn table(&self, catalog: &str, name: &TableName) -> Result<Option<LiveTable>> {
        let rights: TableRights = self.context.rights_on(catalog, name);
        if let Some((catalog, table)) = self
            .analysed
            .get(&(catalog.to_owned(), name.clone()))
            .cloned()
        {
            return Ok(Some(LiveTable {
                catalog,
                table,
                rights,
                is_read_anyway: true,
            }));
        }
        let Some(catalog) = self
            .context
            .catalogs
            .get(catalog)
            .filter(|_| rights.is_visible)
        else {
            return Ok(None);
        };
        let table = catalog.connector.table(self.context.session, name).await;
        let table = table.map_err(|error| catalog.blame(error))?.map(Arc::new);
        let is_same = |table: &Arc<Table>| {
            table.name == *name || self.context.rights_on(&catalog.name, &table.name) == rights
        };
        Ok(table.filter(is_same).map(|table| LiveTable {
            catalog: catalog.clone(),
            table,
            rights: rights.clone(),
            is_read_anyway: false,
        }))
    }

    async fn tables(&self, catalog: &str, schema: &str) -> Vec<String> {
        match self.context.catalogs.get(catalog) {
            Some(catalog) => catalog
                .connector
                .tables(self.context.session, schema)
                .await
                .unwrap_or_default(),
            None => Vec::new(),
        }
    }

    async fn size(
        &self,
        live: &LiveTable,
        columns: Vec<usize>,
        filters: Vec<(usize, Domain)>,
    ) -> Size {
        let (LiveTable { catalog, table, .. }, session) = (live, self.context.session);
        let mut scan = Scan::new(Arc::clone(table), columns);
        for (column, domain) in filters {
            match catalog.connector.enforces(table, column, &domain) {
                true => scan.enforced.push((column, domain)),
                false => {
                    scan.constraint = scan.constraint.and(&Constraint::on_column(column, domain))
                }
            }
        }
        let mut estimate = catalog
            .connector
            .estimate(session, &scan)
            .await
            .unwrap_or_default();
        self.coordinator
            .statistics
            .refine(&catalog.name, &scan, &mut estimate);
        self.coordinator
            .gather_missing_statistics(live, session, &estimate);
        Size {
            rows: estimate.rows,
            bytes: estimate.bytes,
        }
    }

    fn constant(&self, expr: &Expr, ty: &SqlType) -> Option<Value> {
        tributary_sql::typing::constant(expr, ty, self.context)
    }
}
