//! From the names of tables to the tables. This is the only part of planning that waits for I/O.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use futures::future::try_join_all;
use tributary_spi::{
    Action, Catalog, Error, ErrorCode, PATH_CATALOG, Result, Table, TableName, View, denied,
};

use super::guard;
use super::references::References;
use super::table_reference::{Reference, TableKey, Wanted};
use super::views::{self, Definition};
use crate::context::{Context, StandIn};
use crate::limits;
use crate::syntax::{fold, fold_name};

const CONCURRENT_LOOKUPS: usize = 16;

/// A table's full name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct TablePath {
    pub catalog: String,
    pub name: TableName,
}

impl fmt::Display for TablePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.catalog.as_str() {
            PATH_CATALOG => f.write_str(&self.name.table),
            catalog => write!(f, "{catalog}.{}", self.name),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct ResolvedTable {
    pub catalog: Catalog,
    pub table: Arc<Table>,
}

impl ResolvedTable {
    pub fn path(&self) -> TablePath {
        TablePath {
            catalog: self.catalog.name.clone(),
            name: self.table.name.clone(),
        }
    }

    pub fn view(&self) -> Result<Option<View>> {
        self.catalog.connector.view_of(&self.table)
    }
}

pub(crate) type Tables = HashMap<TableKey, ResolvedTable>;

/// Resolves every name of a catalog, schema or table.
#[derive(Clone, Copy)]
pub(crate) struct RelationPlanner<'a>(pub Context<'a>);

impl RelationPlanner<'_> {
    /// Completes a name from the session. All but its last two parts name the catalog.
    pub fn table_path(self, parts: &[Ident]) -> Result<TablePath> {
        let (catalog, schema, table) = match parts {
            [path] if path.quote_style == Some('\'') => return self.file_path(&path.value),
            [table] => (None, self.session_schema()?, table),
            [schema, table] => (None, fold(schema), table),
            [catalog @ .., schema, table] if self.may_name_catalog(catalog) => {
                (Some(fold_name(catalog)), fold(schema), table)
            }
            _ => return Err(too_many_dots("table", parts)),
        };
        let catalog = catalog.map_or_else(|| self.session_catalog(), Ok)?;
        Ok(TablePath {
            catalog,
            name: TableName::new(schema, fold(table)),
        })
    }

    /// The catalog and the schema that a name, or else the session, stands for.
    pub fn schema_path(self, parts: &[Ident]) -> Result<(String, String)> {
        match parts {
            [] => Ok((self.session_catalog()?, self.session_schema()?)),
            [schema] => Ok((self.session_catalog()?, fold(schema))),
            [catalog @ .., schema] if self.may_name_catalog(catalog) => {
                Ok((fold_name(catalog), fold(schema)))
            }
            _ => Err(too_many_dots("schema", parts)),
        }
    }

    fn may_name_catalog(self, parts: &[Ident]) -> bool {
        parts.len() <= 2 || self.0.catalogs.get(&fold_name(parts)).is_some()
    }

    fn file_path(self, path: &str) -> Result<TablePath> {
        self.0
            .catalogs
            .rights()
            .require(self.0.reader.identity, Action::ReadPath(path))
            .map_err(|mut error| {
                error.message += ". A 'paths' rule in the access rules grants that. A table's name takes double quotes";
                error
            })?;
        Ok(TablePath {
            catalog: PATH_CATALOG.to_owned(),
            name: TableName::new("", path),
        })
    }

    pub fn session_catalog(self) -> Result<String> {
        self.0
            .session
            .catalog
            .as_deref()
            .map(str::to_lowercase)
            .ok_or_else(|| {
                let message = "Catalog must be specified when session catalog is not set";
                Error::new(ErrorCode::MissingCatalogName, message)
            })
    }

    fn session_schema(self) -> Result<String> {
        self.0
            .session
            .schema
            .as_deref()
            .map(str::to_lowercase)
            .ok_or_else(|| {
                let message = "Schema must be specified when session schema is not set";
                Error::new(ErrorCode::MissingSchemaName, message)
            })
    }

    pub fn catalog(self, name: &str) -> Result<Catalog> {
        self.0.catalogs.get(name).ok_or_else(|| {
            Error::new(
                ErrorCode::CatalogNotFound,
                format!("Catalog '{name}' does not exist"),
            )
            .suggest(
                name,
                self.0.catalogs.visible_names(&self.0.session.identity),
            )
        })
    }

    pub async fn schemas(self, catalog: &Catalog) -> Result<Vec<String>> {
        catalog
            .connector
            .schemas(self.0.session)
            .await
            .map_err(|error| catalog.blame(error))
    }

    pub async fn require_schema(self, catalog: &Catalog, schema: &str) -> Result<()> {
        let schemas = self.schemas(catalog).await?;
        if schemas.iter().any(|name| name == schema) {
            return Ok(());
        }
        // A connector need not list them all: `tpch` has one for every scale.
        match catalog.connector.tables(self.0.session, schema).await {
            Ok(tables) if !tables.is_empty() => Ok(()),
            _ => Err(schema_not_found(schema, &schemas)),
        }
    }

    pub async fn find_table(self, path: &TablePath) -> Result<Option<ResolvedTable>> {
        let catalog = self.catalog(&path.catalog)?;
        self.require_visible(path)?;
        let table = catalog.connector.table(self.0.session, &path.name).await;
        let table = table.map_err(|error| catalog.blame(error))?;
        table
            .map(|table| self.resolved(catalog, path, table))
            .transpose()
    }

    /// Whether or not it exists, so that the answer does not tell.
    fn require_visible(self, path: &TablePath) -> Result<()> {
        match self.rights(path).is_visible {
            true => Ok(()),
            false if path.catalog == PATH_CATALOG => Err(guard::cannot_select(path)),
            false => Err(denied(format_args!("access table {path}"))),
        }
    }

    pub fn require_function(self, path: &TablePath) -> Result<()> {
        let action = Action::CallTableFunction(&path.catalog, &path.name);
        (self.0.catalogs.rights()).require(self.0.reader.identity, action)
    }

    fn resolved(self, catalog: Catalog, asked: &TablePath, table: Table) -> Result<ResolvedTable> {
        let table = Arc::new(table);
        self.0.usage.note_table(&catalog, &asked.name, &table);
        let found = ResolvedTable { catalog, table };
        // Rules go by names, so another name for a table must not lead round them.
        if found.table.name != asked.name
            && asked.catalog != PATH_CATALOG
            && self.rights(&found.path()) != self.rights(asked)
        {
            return Err(denied(format_args!(
                "access table {} by another name",
                found.path()
            )));
        }
        Ok(found)
    }

    pub async fn table(self, path: &TablePath) -> Result<ResolvedTable> {
        if let Some(table) = self.find_table(path).await? {
            return Ok(table);
        }
        let error = Error::no_table(path);
        if path.catalog == PATH_CATALOG {
            return Err(error);
        }
        let catalog = self.catalog(&path.catalog)?;
        self.require_schema(&catalog, &path.name.schema).await?;
        let tables = catalog
            .connector
            .tables(self.0.session, &path.name.schema)
            .await;
        Err(error.suggest(
            &path.name.table,
            tables.map_err(|error| catalog.blame(error))?,
        ))
    }

    /// Looks up these tables, and those that views among them, and their filters and masks, read.
    pub async fn tables_of(self, references: References) -> Result<Tables> {
        let (mut tables, mut seen) = (Tables::new(), HashSet::new());
        let mut pending = self.look_up(references, &mut tables, &mut seen).await?;
        while let Some((path, definition, blame)) = pending.pop() {
            let below = async {
                let references = definition.planner(self.0).references(definition.query()?)?;
                let names = RelationPlanner(definition.context(self.0));
                names.look_up(references, &mut tables, &mut seen).await
            };
            pending.extend(below.await.map_err(|error| blame(&path, error))?);
            limits::RELATIONS.check(seen.len())?;
        }
        Ok(tables)
    }

    /// Adds those that `tables` lacks. Returns what more there is to read of those that are new to
    /// this reader, who may have other filters on them than another.
    async fn look_up(
        self,
        References(mut references): References,
        tables: &mut Tables,
        seen: &mut HashSet<(TableKey, String)>,
    ) -> Result<Vec<(TablePath, Definition, Blame)>> {
        let user = &self.0.reader.identity.user;
        references.retain(|reference| seen.insert((reference.key.clone(), user.clone())));
        for references in references.chunks(CONCURRENT_LOOKUPS) {
            let mut lookups = Vec::new();
            for Reference { key, wanted, at } in references {
                if !tables.contains_key(key) {
                    lookups.push(async move {
                        let table = self.wanted_table(&key.path, wanted).await;
                        Ok::<_, Error>((key.clone(), table.map_err(|error| error.at(*at))?))
                    });
                }
            }
            tables.extend(try_join_all(lookups).await?);
        }
        let mut below = Vec::new();
        for Reference { key, wanted, at } in references {
            let (view, path) = (tables.get(&key).map(ResolvedTable::view), key.path);
            if matches!(wanted, Wanted::Function(_)) {
                continue;
            }
            let rights = self.rights_to_read(&path).map_err(|error| error.at(at))?;
            for rule in rights.filters.iter().chain(rights.masks.values()) {
                let definition = Definition::of_rule(rule, &path, self.0)?;
                below.push((path.clone(), definition, guard::blame as Blame));
            }
            if let Some(StandIn::Query(view)) = self.0.usage.stand_in(&path) {
                let definition = Definition::of_materialized(&view, self.0);
                let definition = definition.map_err(|error| views::blame(&path, error))?;
                below.push((path, definition, views::blame));
            } else if let Some(view) = view.transpose()?.flatten() {
                let definition = Definition::of_view(&view, self.0);
                let definition = definition.map_err(|error| views::blame(&path, error))?;
                below.push((path, definition, views::blame));
            }
        }
        Ok(below)
    }

    async fn wanted_table(self, path: &TablePath, wanted: &Wanted) -> Result<ResolvedTable> {
        let (catalog, session) = (self.catalog(&path.catalog)?, self.0.session);
        let connector = &catalog.connector;
        match wanted {
            Wanted::Current => {
                let found = self.table(path).await?;
                if let Some(stand_in) = self
                    .0
                    .records
                    .stand_in(self.0, &found.catalog, &found.table)
                    .await?
                {
                    self.0.usage.note_stand_in(path, stand_in);
                }
                Ok(found)
            }
            Wanted::AsOf(as_of) => {
                self.require_visible(path)?;
                let table = connector
                    .table_as_of(session, &path.name, as_of.clone())
                    .await;
                let table = table.map_err(|error| catalog.blame(error))?;
                self.resolved(catalog, path, table.ok_or_else(|| Error::no_table(path))?)
            }
            Wanted::Function(arguments) => {
                self.require_function(path)?;
                let table = connector.table_function(session, &path.name, arguments.clone());
                let table = Arc::new(table.await.map_err(|error| catalog.blame(error))?);
                Ok(ResolvedTable { catalog, table })
            }
        }
    }
}

/// Says whose definition has failed.
type Blame = fn(&TablePath, Error) -> Error;

pub(crate) fn schema_not_found(schema: &str, schemas: &[String]) -> Error {
    Error::no_schema(schema).suggest(schema, schemas)
}

fn too_many_dots(kind: &str, parts: &[Ident]) -> Error {
    Error::new(
        ErrorCode::SyntaxError,
        format!("Too many dots in {kind} name: {}", fold_name(parts)),
    )
}

pub(super) fn name_parts(name: &ObjectName) -> Vec<Ident> {
    name.0
        .iter()
        .filter_map(|part| part.as_ident().cloned())
        .collect()
}

/// The name, if it could be that of a `WITH` query.
pub(super) fn simple_name(parts: &[Ident]) -> Option<String> {
    match parts {
        [name] if name.quote_style != Some('\'') => Some(fold(name)),
        _ => None,
    }
}
