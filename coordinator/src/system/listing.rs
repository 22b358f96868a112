//! Walks catalogs for their schemas, tables and columns, asking a source only about wanted names.

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tributary_spi::{
    Catalog, Catalogs, Column, Error, ErrorCode, ErrorType, Result, Rights, Session, TableName,
    View,
};

use super::jdbc_types::TABLE_TYPES;
use crate::rows::Cell;

const CONCURRENT_LOOKUPS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    Schemas,
    Tables,
    /// Tables, each with its comment.
    Comments,
    /// Tables, each with its columns.
    Columns,
}

/// A schema, or a table in it.
pub(crate) struct Entry {
    pub catalog: String,
    pub schema: String,
    pub table: Option<String>,
    pub view: Option<View>,
    /// A table's own. That of a view is in the view.
    comment: Option<String>,
    /// Without the hidden ones.
    pub columns: Vec<Column>,
}

impl Entry {
    /// As JDBC and Flight SQL name it.
    pub fn table_type(&self) -> &'static str {
        let [table, view] = TABLE_TYPES;
        self.view.as_ref().map_or(table, |_| view)
    }

    pub fn comment(&self) -> Cell {
        let comment = self.view.as_ref().map_or(&self.comment, |it| &it.comment);
        comment.clone().into()
    }

    /// Its names, from the catalog down, and then `rest`.
    pub fn row(&self, rest: impl IntoIterator<Item = Cell>) -> Vec<Cell> {
        let names = [&self.catalog, &self.schema].into_iter().chain(&self.table);
        names
            .map(|name| Cell::from(name.as_str()))
            .chain(rest)
            .collect()
    }
}

/// Says which names are worth a visit. It may keep too many, but never too few.
pub(crate) trait NameFilter: Sync {
    /// Of catalogs when there are no `parents`, of a catalog's schemas, or of a schema's tables.
    fn keep(&self, parents: &[&str], names: Vec<String>) -> Vec<String>;

    /// The only schemas that can pass, if they are known by name.
    fn named_schemas(&self) -> Option<Vec<String>> {
        None
    }
}

pub(crate) struct Listing<'a> {
    pub session: &'a Session,
    pub filter: &'a dyn NameFilter,
    pub depth: Depth,
    pub rights: &'a dyn Rights,
}

impl Listing<'_> {
    /// Of several catalogs, one whose source fails is left out, so that the others can be browsed.
    pub async fn of_all(&self, catalogs: &Catalogs) -> Result<Vec<Entry>> {
        let names = self
            .filter
            .keep(&[], catalogs.all_names(self.session).await);
        let wanted: Vec<_> = names.iter().filter_map(|name| catalogs.get(name)).collect();
        let walks: Vec<_> = wanted
            .iter()
            .map(|catalog| self.of_catalog(catalog))
            .collect();
        let mut entries = Vec::new();
        for (listed, catalog) in join_all(walks).await.into_iter().zip(&wanted) {
            match listed {
                Ok(listed) => entries.extend(listed),
                Err(error)
                    if wanted.len() > 1 && error.code.error_type() != ErrorType::Internal =>
                {
                    tracing::warn!(catalog = catalog.name, %error, "a catalog is left out of a listing");
                }
                Err(error) => return Err(catalog.blame(error)),
            }
        }
        Ok(entries)
    }

    pub async fn of_catalog(&self, catalog: &Catalog) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for schema in self.schemas(catalog).await? {
            let views = match self.depth {
                Depth::Schemas => Default::default(),
                _ => catalog.connector.views(self.session, &schema).await?,
            };
            let entry = |table: Option<String>| Entry {
                view: table.as_ref().and_then(|name| views.get(name)).cloned(),
                catalog: catalog.name.clone(),
                schema: schema.clone(),
                table,
                comment: None,
                columns: Vec::new(),
            };
            if self.depth == Depth::Schemas {
                entries.push(entry(None));
                continue;
            }
            let tables = catalog.connector.tables(self.session, &schema).await?;
            let tables = self.filter.keep(&[&catalog.name, &schema], tables);
            if self.depth == Depth::Tables {
                entries.extend(tables.into_iter().map(|table| entry(Some(table))));
                continue;
            }
            let several = tables.len() > 1;
            let lookups: Vec<_> = tables
                .into_iter()
                .map(|table| self.look_up(catalog, entry(Some(table)), several))
                .collect();
            let found: Vec<Option<Entry>> = stream::iter(lookups)
                .buffered(CONCURRENT_LOOKUPS)
                .try_collect()
                .await?;
            entries.extend(found.into_iter().flatten());
        }
        Ok(entries)
    }

    /// Adds a table's columns or its comment, as the depth says. `None` leaves the table out.
    async fn look_up(
        &self,
        catalog: &Catalog,
        mut entry: Entry,
        among_others: bool,
    ) -> Result<Option<Entry>> {
        let name = match &entry.table {
            Some(table) => TableName::new(&entry.schema, table),
            None => return Ok(Some(entry)),
        };
        if self.depth == Depth::Columns {
            let found =
                listed_columns(catalog, self.session, self.rights, name, among_others).await?;
            return Ok(found.map(|columns| Entry { columns, ..entry }));
        }
        if entry.view.is_some() {
            return Ok(Some(entry));
        }
        match table_comment(catalog, self.session, &name).await {
            Ok(comment) => entry.comment = comment,
            Err(error) if among_others && is_of_one_table(&error) => {
                tracing::warn!(catalog = catalog.name, table = %name, %error, "a table is listed without its comment");
            }
            Err(error) => return Err(error),
        }
        Ok(Some(entry))
    }

    async fn schemas(&self, catalog: &Catalog) -> Result<Vec<String>> {
        if self.filter.keep(&[], vec![catalog.name.clone()]).is_empty() {
            return Ok(Vec::new());
        }
        // A schema that the query names is read even if the connector does not list it, as `tpch.sf2`.
        let schemas = match self.filter.named_schemas() {
            Some(named) if self.depth != Depth::Schemas => named,
            _ => catalog.connector.schemas(self.session).await?,
        };
        Ok(self.filter.keep(&[&catalog.name], schemas))
    }
}

async fn table_comment(
    catalog: &Catalog,
    session: &Session,
    name: &TableName,
) -> Result<Option<String>> {
    let Some(table) = catalog.connector.table(session, name).await? else {
        return Ok(None);
    };
    Ok(catalog.connector.details(session, &table).await?.comment)
}

fn is_of_one_table(error: &Error) -> bool {
    error.code != ErrorCode::JdbcError && error.code.error_type() != ErrorType::Internal
}

/// One table that cannot be read must not hide the others from a tool that browses them.
pub(crate) async fn listed_columns(
    catalog: &Catalog,
    session: &Session,
    rights: &dyn Rights,
    name: TableName,
    among_others: bool,
) -> Result<Option<Vec<Column>>> {
    let rights = rights.on_table(&session.identity, &catalog.name, &name);
    match catalog.connector.table(session, &name).await {
        Ok(table) => Ok(table.map(|table| {
            table
                .columns
                .into_iter()
                .filter(|column| !column.hidden && rights.shows_column(&column.name))
                .collect()
        })),
        Err(error) if among_others && is_of_one_table(&error) => {
            tracing::warn!(catalog = catalog.name, table = %name, %error, "a table is left out of a listing");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
