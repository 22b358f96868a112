//! What coordinators tell each other of caches: which tables' data to keep, and when to forget
//! the listings that have no version.
//!
//! The records are a stored format, which `docs/caches.md` describes.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use tributary_spi::{Constraint, Result, Table, TableName};
use tributary_state::{Record, Store, key_of_table};

use crate::column_values::ColumnValues;

/// What `CACHE TABLE` has asked for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CachedTable {
    pub catalog: String,
    pub table: TableName,
    /// `None` for the whole table.
    pub partitions: Option<ColumnValues>,
}

impl Record for CachedTable {
    const KIND: &'static str = "cached-table";

    fn key(&self) -> String {
        key_of_table(&self.catalog, &self.table)
    }
}

#[derive(Serialize, Deserialize)]
struct LastWrite {
    mark: u32,
}

impl Record for LastWrite {
    const KIND: &'static str = "last-write";

    fn key(&self) -> String {
        String::new()
    }
}

pub(crate) struct Caches {
    store: Store,
    /// They count here even while the store takes no change.
    own_writes: AtomicU64,
}

impl Caches {
    pub fn new(store: Store) -> Self {
        let own_writes = AtomicU64::new(0);
        Self { store, own_writes }
    }

    /// Differs after each write through any coordinator.
    pub fn write_epoch(&self) -> u64 {
        let last = self.store.get::<LastWrite>("").ok().flatten();
        self.own_writes.load(Ordering::Acquire) << 32 | last.map_or(0, |it| u64::from(it.mark))
    }

    pub async fn note_write(&self) -> Result<()> {
        self.own_writes.fetch_add(1, Ordering::Release);
        let mark = rand::random();
        Ok(self.store.put(&LastWrite { mark }).await?)
    }

    pub fn all(&self) -> Vec<CachedTable> {
        self.store.all()
    }

    pub fn find(&self, catalog: &str, table: &TableName) -> Result<Option<CachedTable>> {
        Ok(self.store.get(&key_of_table(catalog, table))?)
    }

    pub async fn put(&self, cached: &CachedTable) -> Result<()> {
        Ok(self.store.put(cached).await?)
    }

    pub async fn remove(&self, catalog: &str, table: &TableName) -> Result<()> {
        Ok(self
            .store
            .remove::<CachedTable>(&key_of_table(catalog, table))
            .await?)
    }

    /// What the splits pass whose data workers are to keep.
    pub fn wanted(&self, catalog: &str, table: &Table) -> Constraint {
        let of_partitions = |partitions: ColumnValues| {
            let column = table
                .columns
                .iter()
                .position(|it| it.name == partitions.column)?;
            Some(Constraint::on_column(column, partitions.values))
        };
        let cached = self.find(catalog, &table.name).ok().flatten();
        let wanted =
            cached.and_then(|it| it.partitions.map_or(Some(Constraint::all()), of_partitions));
        wanted.unwrap_or_else(Constraint::none)
    }
}
