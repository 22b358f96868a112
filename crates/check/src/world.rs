//! The tables that a script's statements know: those of live catalogs, as the script has changed them.

mod names;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Ident, Query};
use futures::StreamExt;
use itertools::Itertools;
use tributary_spi::{Column, PATH_CATALOG, Result, TableName, nearest_name};

use self::names::{names_in, tables_in};
use crate::read::read;
use crate::text::UNDEFINED;
use crate::tree::{Body, Name, fold};
use crate::{Dialect, LiveTable, Metadata, Size};

const CONCURRENT_LOOKUPS: usize = 16;
const MOST_SUGGESTED_FROM: usize = 2000;
/// Hive's, where a script names none.
const DEFAULT_SCHEMA: &str = "default";

/// A table's full name. The catalog is empty where nothing names one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Path {
    pub catalog: String,
    pub name: TableName,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.catalog.as_str(), self.name.schema.as_str()) {
            (PATH_CATALOG, _) | ("", DEFAULT_SCHEMA) => f.write_str(&self.name.table),
            ("", _) => self.name.fmt(f),
            (catalog, _) => write!(f, "{catalog}.{}", self.name),
        }
    }
}

/// The catalog and the schema of names that state none.
#[derive(Clone, Default)]
pub(crate) struct Place {
    pub catalog: Option<String>,
    pub schema: Option<String>,
}

impl Place {
    pub fn path(&self, parts: &[Ident]) -> Path {
        let (mut catalog, mut schema) = (self.catalog.clone(), self.schema.clone());
        let table = match parts {
            [file] if file.quote_style == Some('\'') => {
                (catalog, schema) = (Some(PATH_CATALOG.to_owned()), Some(String::new()));
                file.value.clone()
            }
            [outer @ .., named, table] => {
                schema = Some(fold(named));
                catalog = outer
                    .first()
                    .map(|_| outer.iter().map(fold).join("."))
                    .or(catalog);
                fold(table)
            }
            _ => parts.iter().map(fold).collect(),
        };
        Path {
            catalog: catalog.unwrap_or_default(),
            name: TableName::new(schema.unwrap_or_else(|| DEFAULT_SCHEMA.to_owned()), table),
        }
    }
}

#[derive(Clone)]
pub(crate) struct KnownTable {
    pub path: Path,
    pub columns: Vec<Column>,
    /// It may have columns beyond those.
    pub is_open: bool,
    pub partition_keys: Vec<String>,
    /// Columns that an `INSERT` leaves out.
    pub virtual_columns: Vec<String>,
    pub view: Option<Arc<ViewQuery>>,
    pub live: Option<LiveTable>,
    /// As its definition states it.
    pub size: Size,
}

pub(crate) struct ViewQuery {
    pub query: Box<Query>,
    pub place: Place,
    pub dialect: Dialect,
}

impl KnownTable {
    /// One of which only the name is known.
    pub fn open(path: Path) -> Self {
        Self {
            path,
            columns: Vec::new(),
            is_open: true,
            partition_keys: Vec::new(),
            virtual_columns: Vec::new(),
            view: None,
            live: None,
            size: Size::default(),
        }
    }

    fn of_live(path: Path, live: LiveTable) -> Result<Self> {
        let (connector, table) = (&live.catalog.connector, &live.table);
        let view = connector.view_of(table)?.and_then(|view| {
            let Body::Query(query) = read(&view.sql, Dialect::Trino).ok()?.pop()?.body else {
                return None;
            };
            let (catalog, schema, dialect) = (view.catalog, view.schema, Dialect::Trino);
            let place = Place { catalog, schema };
            Some(Arc::new(ViewQuery {
                query,
                place,
                dialect,
            }))
        });
        let keys = connector.partition_columns(table).into_iter();
        let shown = table
            .columns
            .iter()
            .filter(|it| live.is_read_anyway || live.rights.shows_column(&it.name));
        Ok(Self {
            columns: shown.cloned().collect(),
            is_open: false,
            partition_keys: keys
                .filter_map(|it| Some(table.columns.get(it)?.name.clone()))
                .collect(),
            view,
            live: Some(live.clone()),
            ..Self::open(path)
        })
    }

    /// For a message, which must not name a table that the user knows only through a view.
    pub fn label(&self) -> String {
        match self.live.as_ref().is_none_or(|it| it.rights.is_visible) {
            true => format!("'{}'", self.path),
            false => "a table of this view".to_owned(),
        }
    }

    pub fn qualifier(&self) -> Vec<String> {
        let Path { catalog, name } = &self.path;
        let catalog = catalog.split('.').filter(|it| !it.is_empty());
        catalog
            .chain([&*name.schema, &name.table])
            .map(str::to_owned)
            .collect()
    }

    /// Those that an `INSERT` with no list fills.
    pub fn written_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns
            .iter()
            .filter(|it| !it.hidden && !self.virtual_columns.contains(&it.name))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }
}

#[derive(Clone)]
pub(crate) enum Lookup {
    Found(Arc<KnownTable>),
    /// Nothing can be said of it, and nothing need be.
    Unknowable,
    Missing(Absence),
}

#[derive(Clone)]
pub(crate) enum Absence {
    /// With the nearest name that there is.
    NotFound(Option<String>),
    Dropped,
    /// No catalog and no DDL was given that could have it.
    NoMetadata(Option<String>),
    Unreachable(String),
    /// The script names no catalog, and several have it.
    Ambiguous(Vec<String>),
}

const FILE_FORMATS: &[&str] = &["parquet", "orc", "json", "csv", "avro", "text", "delta"];

/// A column of a table.
pub(crate) type ColumnPath = (String, String);

#[derive(Default)]
pub(crate) struct World {
    pub place: Place,
    pub variables: BTreeMap<String, String>,
    /// Whether a table that is not known does not exist.
    pub is_complete: bool,
    /// By name, and then by catalog.
    tables: BTreeMap<TableName, BTreeMap<String, Lookup>>,
    temporary: HashMap<String, Arc<KnownTable>>,
    /// By table and column, the columns that its values have come from in the end.
    pub roots: HashMap<String, HashMap<String, BTreeSet<ColumnPath>>>,
    /// The tables that each has gone into.
    pub feeds: HashMap<String, BTreeSet<String>>,
}

impl World {
    pub fn find(&self, place: &Place, parts: &[Ident]) -> (Path, Lookup) {
        let path = place.path(parts);
        let temporary = match parts {
            [_] => self.temporary.get(&path.name.table),
            [schema, _] if fold(schema) == "global_temp" => self.temporary.get(&path.name.table),
            _ => None,
        };
        let lookup = match temporary {
            Some(table) => Lookup::Found(Arc::clone(table)),
            // Spark's parquet.`/a/path`.
            None if FILE_FORMATS.contains(&path.name.schema.as_str())
                && path.name.table.contains('/') =>
            {
                Lookup::Unknowable
            }
            None if parts.iter().any(|it| it.value.contains(UNDEFINED))
                && self.known(&path).is_none() =>
            {
                Lookup::Unknowable
            }
            None => self.known(&path).unwrap_or_else(|| self.absent(&path)),
        };
        match &lookup {
            Lookup::Found(table) => (table.path.clone(), lookup),
            _ => (path, lookup),
        }
    }

    /// The table's own `view`, for as long as the world is borrowed.
    pub fn view_query(&self, table: &Arc<KnownTable>) -> Option<&ViewQuery> {
        table.view.as_ref()?;
        let stored =
            self.tables
                .get(&table.path.name)
                .and_then(|it| match it.get(&table.path.catalog)? {
                    Lookup::Found(stored) => Some(stored),
                    _ => None,
                });
        let mut candidates = stored
            .into_iter()
            .chain(self.temporary.get(&table.path.name.table));
        candidates
            .find(|it| Arc::ptr_eq(it, table))?
            .view
            .as_deref()
    }

    /// A name with no catalog is one in any catalog.
    fn known(&self, path: &Path) -> Option<Lookup> {
        let by_catalog = self.tables.get(&path.name)?;
        let is_defined = |it: &&Lookup| matches!(it, Lookup::Found(table) if table.live.is_none());
        let unplaced = by_catalog.get("").filter(is_defined);
        match by_catalog.get(&path.catalog) {
            Some(Lookup::Missing(Absence::NotFound(_))) if unplaced.is_some() => unplaced.cloned(),
            Some(exact) => Some(exact.clone()),
            None if !path.catalog.is_empty() => unplaced.cloned(),
            None => match by_catalog
                .iter()
                .filter(|(_, it)| is_defined(it))
                .exactly_one()
            {
                Ok((_, only)) => Some(only.clone()),
                Err(several) => {
                    let catalogs = Vec::from_iter(several.map(|(catalog, _)| catalog.clone()));
                    (!catalogs.is_empty()).then_some(Lookup::Missing(Absence::Ambiguous(catalogs)))
                }
            },
        }
    }

    fn absent(&self, path: &Path) -> Lookup {
        let of_schema = self.tables.range(TableName::new(&path.name.schema, "")..);
        let of_schema = of_schema.take_while(|(name, _)| name.schema == path.name.schema);
        let present = of_schema
            .take(MOST_SUGGESTED_FROM)
            .filter(|(_, all)| all.values().any(|it| matches!(it, Lookup::Found(_))));
        let names = present
            .map(|(name, _)| &name.table)
            .chain(self.temporary.keys().take(MOST_SUGGESTED_FROM));
        let nearest = nearest_name(&path.name.table, names);
        Lookup::Missing(
            match self.is_complete && !path.to_string().contains(UNDEFINED) {
                true => Absence::NotFound(nearest),
                false => Absence::NoMetadata(nearest),
            },
        )
    }

    pub fn define(&mut self, table: KnownTable, is_temporary: bool) {
        let (path, table) = (table.path.clone(), Arc::new(table));
        match is_temporary || self.is_temporary(&path) {
            true => drop(self.temporary.insert(path.name.table, table)),
            false => self.set(path, Lookup::Found(table)),
        }
    }

    pub fn remove(&mut self, path: Path) {
        self.roots.remove(&path.to_string());
        match self.is_temporary(&path) {
            true => drop(self.temporary.remove(&path.name.table)),
            false => self.set(path, Lookup::Missing(Absence::Dropped)),
        }
    }

    pub fn remove_schema(&mut self, catalog: &str, schema: &str) {
        let of_schema = self.tables.range_mut(TableName::new(schema, "")..);
        for (_, by_catalog) in of_schema.take_while(|(name, _)| name.schema == schema) {
            if let Some(lookup) = by_catalog.get_mut(catalog) {
                *lookup = Lookup::Missing(Absence::Dropped);
            }
        }
    }

    fn is_temporary(&self, path: &Path) -> bool {
        self.temporary
            .get(&path.name.table)
            .is_some_and(|it| it.path == *path)
    }

    fn set(&mut self, path: Path, lookup: Lookup) {
        self.tables
            .entry(path.name)
            .or_default()
            .insert(path.catalog, lookup);
    }

    /// Asks the catalogs for the tables that a statement may name, and those that views among them do.
    pub async fn load(&mut self, body: &Body, metadata: &dyn Metadata) {
        let mut wanted = Vec::from_iter(names_in(body).iter().map(|name| self.place.path(name)));
        let mut seen = HashSet::new();
        while !wanted.is_empty() {
            wanted.retain(|path| seen.insert(path.clone()));
            let is_new = |path: &&Path| {
                let by_catalog = self.tables.get(&path.name);
                metadata.has_catalog(&path.catalog)
                    && by_catalog.is_none_or(|it| !it.contains_key(&path.catalog))
            };
            let lookups = Vec::from_iter(
                wanted
                    .iter()
                    .filter(is_new)
                    .map(|path| look_up(path.clone(), metadata)),
            );
            let found: Vec<_> = futures::stream::iter(lookups)
                .buffered(CONCURRENT_LOOKUPS)
                .collect()
                .await;
            found
                .into_iter()
                .for_each(|(path, lookup)| self.set(path, lookup));
            let views = std::mem::take(&mut wanted).into_iter().filter_map(|path| {
                match self.known(&path)? {
                    Lookup::Found(table) if table.live.is_some() => table.view.clone(),
                    _ => None,
                }
            });
            for view in views {
                wanted.extend(
                    tables_in(&view.query)
                        .iter()
                        .map(|name| view.place.path(name)),
                );
            }
        }
    }
}

async fn look_up(path: Path, metadata: &dyn Metadata) -> (Path, Lookup) {
    let table = metadata.table(&path.catalog, &path.name).await;
    let table = table.and_then(|it| {
        it.map(|live| KnownTable::of_live(path.clone(), live))
            .transpose()
    });
    let lookup = match table {
        Ok(Some(table)) => Lookup::Found(Arc::new(table)),
        Ok(None) => {
            let names = metadata.tables(&path.catalog, &path.name.schema).await;
            Lookup::Missing(Absence::NotFound(nearest_name(&path.name.table, names)))
        }
        Err(error) => Lookup::Missing(Absence::Unreachable(error.message)),
    };
    (path, lookup)
}

pub(crate) fn parts_of(name: &datafusion::sql::sqlparser::ast::ObjectName) -> Name {
    name.0
        .iter()
        .filter_map(|part| part.as_ident().cloned())
        .collect()
}
