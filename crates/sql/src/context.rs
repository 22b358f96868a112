//! What the analyzer is given beside a statement: the session, the catalogs and the engine's records.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::TableSource;
use futures::future::BoxFuture;
use tributary_spi::{
    Catalog, Catalogs, Identity, MaterializedView, Merge, Privilege, Result, Session, Table,
    TableName, TableRights,
};

use crate::Usage;

/// Makes the leaf of a plan. The schema has one field for each of the table's columns, in order,
/// under names that no other column of the plan has.
pub type TableSourceFactory = fn(Catalog, Arc<Table>, SchemaRef) -> Arc<dyn TableSource>;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub session: &'a Session,
    pub catalogs: &'a Catalogs,
    pub table_source: TableSourceFactory,
    pub records: &'a dyn Records,
    pub reader: Reader<'a>,
    pub usage: &'a Usage,
}

/// Whose rights count. Inside a view that may be another than the session's user.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub identity: &'a Identity,
    /// Whether it reads on behalf of someone else.
    pub(crate) lends: bool,
}

impl<'a> Reader<'a> {
    pub fn of(session: &'a Session) -> Self {
        Self {
            identity: &session.identity,
            lends: false,
        }
    }
}

impl Context<'_> {
    /// A cube's own table holds its source's values, so it is only for those who may read them all.
    pub fn rights_on(&self, catalog: &str, name: &TableName) -> TableRights {
        let inherited = |catalog: &str, name: &TableName| {
            self.records
                .inherited_rights(self.reader.identity, catalog, name)
        };
        let on = |catalog: &str, name: &TableName| {
            let rights = (self.catalogs.rights()).on_table(self.reader.identity, catalog, name);
            match inherited(catalog, name) {
                // The administrator's own mask for a column comes first.
                Some(mut more) => {
                    more.masks
                        .retain(|column, _| !rights.masks.contains_key(column));
                    rights.and(more)
                }
                None => rights,
            }
        };
        let base = name
            .table
            .rsplit_once('$')
            .map(|(base, _)| TableName::new(&name.schema, base));
        // `orders$files` and its like tell of the values in `orders`.
        if base
            .as_ref()
            .is_some_and(|base| inherited(catalog, base).is_some())
        {
            return TableRights::default();
        }
        let source = self
            .records
            .table_of_cube(catalog, base.as_ref().unwrap_or(name));
        match source.map(|(catalog, source)| on(&catalog, &source)) {
            Some(source) if !source.reads_whole() => {
                let mut rights = on(catalog, name);
                rights.privileges.retain(|it| *it == Privilege::Ownership);
                rights
            }
            Some(source) if !source.has(Privilege::GrantSelect) && self.reader.lends => {
                TableRights::default()
            }
            _ => on(catalog, name),
        }
    }
}

/// What the engine itself has made of tables. Each answer is a catalog and a table in it.
pub trait Records: Sync {
    fn table_of_index(&self, index: &str) -> Option<(String, TableName)>;

    fn table_of_cube(&self, catalog: &str, cube: &TableName) -> Option<(String, TableName)>;

    fn materialized_view(&self, catalog: &str, name: &TableName) -> Option<MaterializedView>;

    /// Set for a materialized view whose table is not to be read as it is.
    fn stand_in<'a>(
        &'a self,
        context: Context<'a>,
        catalog: &'a Catalog,
        table: &'a Table,
    ) -> BoxFuture<'a, Result<Option<StandIn>>>;

    /// What the user's rights on other tables leave of one that was written from them.
    fn inherited_rights(
        &self,
        who: &Identity,
        catalog: &str,
        name: &TableName,
    ) -> Option<TableRights>;
}

#[derive(Debug, Clone)]
pub enum StandIn {
    Query(MaterializedView),
    /// The table, with the rows of each group merged.
    Merged(Vec<Merge>),
}
