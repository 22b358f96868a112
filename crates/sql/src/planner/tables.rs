//! From the names of tables to the tables. This is the only part of planning that waits for I/O.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Query, TableFactor, Visit, Visitor};
use futures::future::try_join_all;
use tributary_spi::{Catalog, Error, ErrorCode, PATH_CATALOG, Result, Table, TableName, View};

use super::Planner;
use super::table_reference::{Reference, TableKey, Wanted, Written};
use super::views::{Definition, blame};
use crate::analysis::Context;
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
        if self.0.catalogs.get(PATH_CATALOG).is_none() {
            return Err(Error::not_supported(format!(
                "Reading '{path}' by its path is not supported here. \
                 Use a catalog of the files connector, or double quotes for a table's name"
            )));
        }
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
            .suggest(name, self.0.catalogs.names())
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
        let table = catalog.connector.table(self.0.session, &path.name).await;
        let table = table.map_err(|error| catalog.blame(error))?;
        Ok(table.map(|table| ResolvedTable {
            catalog,
            table: Arc::new(table),
        }))
    }

    pub async fn table(self, path: &TablePath) -> Result<ResolvedTable> {
        if let Some(table) = self.find_table(path).await? {
            return Ok(table);
        }
        let error = table_not_found(path);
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

    /// Looks up these tables, and those that views among them read.
    pub async fn tables_of(self, references: References) -> Result<Tables> {
        let mut tables = Tables::new();
        let mut views = self.look_up(references, &mut tables).await?;
        while let Some((path, view)) = views.pop() {
            let below = async {
                let references = self.references_of(&view)?;
                self.look_up(references, &mut tables).await
            };
            views.extend(below.await.map_err(|error| blame(&path, error))?);
            limits::RELATIONS.check(tables.len())?;
        }
        Ok(tables)
    }

    /// Adds those that `tables` lacks, and returns the views among them.
    async fn look_up(
        self,
        References(mut references): References,
        tables: &mut Tables,
    ) -> Result<Vec<(TablePath, View)>> {
        references.retain(|reference| !tables.contains_key(&reference.key));
        let mut views = Vec::new();
        for references in references.chunks(CONCURRENT_LOOKUPS) {
            let mut lookups = Vec::new();
            for Reference { key, wanted, at } in references {
                lookups.push(async move {
                    let table = self.wanted_table(&key.path, wanted).await;
                    Ok::<_, Error>((key.clone(), table.map_err(|error| error.at(*at))?))
                });
            }
            for (key, table) in try_join_all(lookups).await? {
                views.extend(table.view()?.map(|view| (key.path.clone(), view)));
                tables.insert(key, table);
            }
        }
        Ok(views)
    }

    async fn wanted_table(self, path: &TablePath, wanted: &Wanted) -> Result<ResolvedTable> {
        let (catalog, session) = (self.catalog(&path.catalog)?, self.0.session);
        let connector = &catalog.connector;
        let table = match wanted {
            Wanted::Current => return self.table(path).await,
            Wanted::AsOf(as_of) => {
                connector
                    .table_as_of(session, &path.name, as_of.clone())
                    .await
            }
            Wanted::Function(arguments) => {
                let table = connector.table_function(session, &path.name, arguments.clone());
                table.await.map(Some)
            }
        };
        let table = table.map_err(|error| catalog.blame(error))?;
        let table = Arc::new(table.ok_or_else(|| table_not_found(path))?);
        Ok(ResolvedTable { catalog, table })
    }

    fn references_of(self, view: &View) -> Result<References> {
        let definition = Definition::new(view, self.0.session)?;
        definition.planner(self.0).references(definition.query()?)
    }
}

/// The tables that some syntax reads.
pub(crate) struct References(Vec<Reference>);

impl Planner<'_> {
    pub fn references(self, syntax: &impl Visit) -> Result<References> {
        let mut finder = ReferenceFinder {
            planner: self,
            visible: Vec::new(),
            marks: Vec::new(),
            definitions: HashMap::new(),
            seen: HashSet::new(),
            references: Vec::new(),
        };
        match syntax.visit(&mut finder) {
            ControlFlow::Continue(()) => Ok(References(finder.references)),
            ControlFlow::Break(error) => Err(error),
        }
    }
}

fn table_not_found(path: &TablePath) -> Error {
    Error::new(
        ErrorCode::TableNotFound,
        format!("Table '{path}' does not exist"),
    )
}

pub(crate) fn schema_not_found(schema: &str, schemas: &[String]) -> Error {
    Error::new(
        ErrorCode::SchemaNotFound,
        format!("Schema '{schema}' does not exist"),
    )
    .suggest(schema, schemas)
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

/// Finds the names in `FROM` clauses that are not those of `WITH` queries.
struct ReferenceFinder<'a> {
    planner: Planner<'a>,
    visible: Vec<String>,
    /// The length of `visible` on entering each query that is being visited.
    marks: Vec<usize>,
    /// The name that a query defines, which becomes visible after it, and whether inside it too.
    definitions: HashMap<*const Query, (String, bool)>,
    seen: HashSet<TableKey>,
    references: Vec<Reference>,
}

impl ReferenceFinder<'_> {
    fn add(&mut self, written: &Written<'_>) -> Result<()> {
        let name = simple_name(&written.name).filter(|_| written.is_bare());
        if name.is_some_and(|name| self.visible.iter().rev().any(|cte| *cte == name)) {
            return Ok(());
        }
        let reference = self.planner.reference(written)?;
        if self.seen.insert(reference.key.clone()) {
            self.references.push(reference);
        }
        Ok(())
    }
}

impl Visitor for ReferenceFinder<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        self.marks.push(self.visible.len());
        if let Some((name, true)) = self.definitions.get(&std::ptr::from_ref(query)) {
            self.visible.push(name.clone());
        }
        if let Some(with) = &query.with {
            for cte in &with.cte_tables {
                self.definitions
                    .insert(cte.query.as_ref(), (fold(&cte.alias.name), with.recursive));
            }
        }
        match limits::NAMED_QUERIES.check(self.definitions.len()) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        }
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        self.visible.truncate(self.marks.pop().unwrap_or_default());
        let definition = self.definitions.get(&std::ptr::from_ref(query));
        self.visible
            .extend(definition.map(|(name, _)| name.clone()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        if let Some(written) = Written::of(factor)
            && let Err(error) = self.add(&written)
        {
            return ControlFlow::Break(error.at(written.location()));
        }
        ControlFlow::Continue(())
    }
}
