//! The schemas, tables and columns of the session's catalog, asked for at most once in a query.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tributary_security::Access;
use tributary_spi::{Catalog, Column, Error, ErrorCode, Result, Session, TableName};

use super::SCHEMA;
use crate::Coordinator;
use crate::postgres::settings::Settings;
use crate::system::listing::listed_columns;

/// Those below belong to PostgreSQL's own objects.
const FIRST_OID: i32 = 16_384;
const PG_CATALOG_OID: i32 = 11;
const CONCURRENT_LOOKUPS: usize = 4;

pub struct Directory {
    pub catalog: Catalog,
    pub catalog_names: Vec<String>,
    pub settings: Settings,
    access: Arc<Access>,
    schemas: OnceCell<BTreeMap<i32, String>>,
    tables: OnceCell<BTreeMap<i32, Relation>>,
    columns: Mutex<HashMap<i32, Arc<[Column]>>>,
}

pub struct Relation {
    pub name: TableName,
    pub schema_oid: i32,
}

impl fmt::Debug for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Directory({})", self.catalog.name)
    }
}

/// An object's id comes from its name, so it is the same in every connection and after a restart.
/// Of two names with the same hash, the later one takes the next free id.
pub fn add_object<T>(objects: &mut BTreeMap<i32, T>, name: impl Hash, object: T) {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    let mut oid = FIRST_OID + (hasher.finish() % 2_000_000_000) as i32;
    while objects.contains_key(&oid) {
        oid += 1;
    }
    objects.insert(oid, object);
}

impl Directory {
    pub fn new(coordinator: &Coordinator, settings: Settings) -> Result<Self> {
        let catalogs = coordinator.catalogs.pin();
        let name = settings.session.catalog.as_deref().unwrap_or_default();
        let catalog = catalogs.get(name).ok_or_else(|| {
            let message = format!("Catalog '{name}' does not exist");
            Error::new(ErrorCode::CatalogNotFound, message)
        })?;
        Ok(Self {
            catalog,
            catalog_names: catalogs
                .visible_names(&settings.session.identity)
                .map(str::to_owned)
                .collect(),
            settings,
            access: Arc::clone(&coordinator.entrance.access),
            schemas: OnceCell::new(),
            tables: OnceCell::new(),
            columns: Mutex::default(),
        })
    }

    pub fn session(&self) -> &Session {
        &self.settings.session
    }

    pub async fn schemas(&self) -> Result<&BTreeMap<i32, String>> {
        let list = async {
            let names = self.catalog.connector.schemas(self.session()).await;
            let names = names.map_err(|error| self.catalog.blame(error))?;
            let mut schemas = BTreeMap::from([(PG_CATALOG_OID, SCHEMA.to_owned())]);
            for name in names.iter().filter(|name| *name != SCHEMA) {
                add_object(&mut schemas, (&self.catalog.name, name), name.clone());
            }
            Ok(schemas)
        };
        self.schemas.get_or_try_init(|| list).await
    }

    pub async fn listing(&self) -> Result<&BTreeMap<i32, Relation>> {
        let list = async {
            let schemas = self.schemas().await?.range(FIRST_OID..);
            let lookups: Vec<_> = schemas
                .map(|(oid, name)| self.tables_of(*oid, name))
                .collect();
            let lookups = stream::iter(lookups).buffered(CONCURRENT_LOOKUPS);
            let found: Vec<Vec<Relation>> = lookups.try_collect().await?;
            let mut tables = BTreeMap::new();
            for table in found.into_iter().flatten() {
                add_object(&mut tables, (&self.catalog.name, table.name.clone()), table);
            }
            Ok(tables)
        };
        self.tables.get_or_try_init(|| list).await
    }

    async fn tables_of(&self, schema_oid: i32, schema: &str) -> Result<Vec<Relation>> {
        let names = self.catalog.connector.tables(self.session(), schema).await;
        let names = names.map_err(|error| self.catalog.blame(error))?;
        let relation = |table| Relation {
            name: TableName::new(schema, table),
            schema_oid,
        };
        Ok(names.into_iter().map(relation).collect())
    }

    /// Empty until [`Directory::listing`] has run.
    pub fn listed_schemas(&self) -> impl Iterator<Item = (&i32, &String)> {
        self.schemas.get().into_iter().flatten()
    }

    /// `None` until [`Directory::listing`] has run.
    pub fn listed_tables(&self) -> Option<&BTreeMap<i32, Relation>> {
        self.tables.get()
    }

    /// The columns of the tables with these ids, or of all.
    pub async fn columns(
        &self,
        wanted: Option<&BTreeSet<i32>>,
    ) -> Result<Vec<(i32, Arc<[Column]>)>> {
        let among_others = wanted.is_none_or(|oids| oids.len() > 1);
        let mut lookups = Vec::new();
        for (oid, table) in self.listing().await? {
            if wanted.is_none_or(|oids| oids.contains(oid)) {
                lookups.push(self.columns_of(*oid, &table.name, among_others));
            }
        }
        let lookups = stream::iter(lookups).buffered(CONCURRENT_LOOKUPS);
        lookups.try_collect().await
    }

    async fn columns_of(
        &self,
        oid: i32,
        name: &TableName,
        among_others: bool,
    ) -> Result<(i32, Arc<[Column]>)> {
        let known = self.columns.lock().get(&oid).cloned();
        if let Some(columns) = known {
            return Ok((oid, columns));
        }
        let found = listed_columns(
            &self.catalog,
            self.session(),
            &*self.access,
            name.clone(),
            among_others,
        )
        .await;
        let found = found.map_err(|error| self.catalog.blame(error))?;
        let columns: Arc<[Column]> = found.unwrap_or_default().into();
        self.columns.lock().insert(oid, Arc::clone(&columns));
        Ok((oid, columns))
    }
}
