//! The schemas, tables and rows of one catalog.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use tributary_spi::{
    Column, Error, ErrorCode, Handle, Placement, Result, Table, TableName, Version,
};
use uuid::Uuid;

/// A table as it stood at one moment.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// Tells a table from an earlier one of the same name.
    id: String,
    pub chunks: usize,
}

/// `memory.max-data-per-node`, and how much of it is taken.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Budget {
    limit: u64,
    used: u64,
}

impl Budget {
    pub(crate) fn spend(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.limit.saturating_sub(self.used) {
            let message = format!(
                "Memory limit [{}] for memory connector exceeded. Drop tables or raise memory.max-data-per-node",
                self.limit
            );
            return Err(Error::new(ErrorCode::MemoryLimitExceeded, message));
        }
        self.used += bytes;
        Ok(())
    }
}

/// The rows of one split, in buffers of their own.
type Chunk = RecordBatch;

fn total_bytes(chunks: &[Chunk]) -> u64 {
    chunks
        .iter()
        .map(|chunk| chunk.get_array_memory_size() as u64)
        .sum()
}

struct StoredTable {
    id: String,
    columns: Vec<Column>,
    chunks: Vec<Chunk>,
}

type Tables = BTreeMap<String, StoredTable>;

pub(crate) struct Store {
    schemas: BTreeMap<String, Tables>,
    budget: Budget,
}

impl fmt::Debug for Store {
    /// Leaves out the rows.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}

impl Store {
    pub(crate) fn new(limit: u64) -> Self {
        Self {
            schemas: BTreeMap::from([("default".to_owned(), Tables::new())]),
            budget: Budget { limit, used: 0 },
        }
    }

    pub(crate) fn budget(&self) -> Budget {
        self.budget
    }

    pub(crate) fn schema_names(&self) -> Vec<String> {
        self.schemas.keys().cloned().collect()
    }

    pub(crate) fn table_names(&self, schema: &str) -> Vec<String> {
        self.schemas
            .get(schema)
            .into_iter()
            .flat_map(Tables::keys)
            .cloned()
            .collect()
    }

    pub(crate) fn snapshot(&self, name: &TableName) -> Result<Option<Table>> {
        let Some(stored) = self.find(name) else {
            return Ok(None);
        };
        let snapshot = Snapshot {
            id: stored.id.clone(),
            chunks: stored.chunks.len(),
        };
        Ok(Some(Table {
            name: name.clone(),
            columns: stored.columns.clone(),
            handle: Handle::new(&snapshot)?,
            version: Some(Version(format!("{}/{}", snapshot.id, snapshot.chunks))),
            placement: Placement::Coordinator,
        }))
    }

    /// The chunks that the table had when it was looked up.
    pub(crate) fn chunks(&self, table: &Table) -> Result<&[Chunk]> {
        let snapshot: Snapshot = table.handle.decode()?;
        self.find(&table.name)
            .filter(|stored| stored.id == snapshot.id)
            .and_then(|stored| stored.chunks.get(..snapshot.chunks))
            .ok_or_else(|| dropped(&table.name))
    }

    pub(crate) fn chunk(&self, table: &Table, index: usize) -> Result<&Chunk> {
        self.chunks(table)?
            .get(index)
            .ok_or_else(|| Error::internal(format!("{} has no chunk {index}", table.name)))
    }

    pub(crate) fn create_schema(&mut self, schema: &str) -> Result<()> {
        let Entry::Vacant(entry) = self.schemas.entry(schema.to_owned()) else {
            return Err(Error::schema_exists(schema));
        };
        entry.insert(Tables::new());
        Ok(())
    }

    pub(crate) fn drop_schema(&mut self, schema: &str) -> Result<()> {
        if !self.tables(schema)?.is_empty() {
            return Err(Error::new(
                ErrorCode::SchemaNotEmpty,
                format!("Cannot drop non-empty schema '{schema}'"),
            ));
        }
        self.schemas.remove(schema);
        Ok(())
    }

    /// Fails unless a table of this name can be made.
    pub(crate) fn check_vacant(&self, name: &TableName) -> Result<()> {
        if self.tables(&name.schema)?.contains_key(&name.table) {
            return Err(Error::table_exists(name));
        }
        Ok(())
    }

    pub(crate) fn create_table(
        &mut self,
        name: TableName,
        columns: Vec<Column>,
        chunks: Vec<Chunk>,
    ) -> Result<()> {
        self.check_vacant(&name)?;
        self.budget.spend(total_bytes(&chunks))?;
        let stored = StoredTable {
            id: Uuid::new_v4().to_string(),
            columns,
            chunks,
        };
        self.schemas
            .entry(name.schema)
            .or_default()
            .insert(name.table, stored);
        Ok(())
    }

    /// `written` are the columns as these rows have them, whose time zones the table takes on.
    pub(crate) fn append(
        &mut self,
        name: &TableName,
        snapshot: &Snapshot,
        written: &[Column],
        chunks: Vec<Chunk>,
    ) -> Result<()> {
        let stored = self
            .schemas
            .get_mut(&name.schema)
            .and_then(|tables| tables.get_mut(&name.table));
        let stored = stored
            .filter(|stored| stored.id == snapshot.id)
            .ok_or_else(|| dropped(name))?;
        self.budget.spend(total_bytes(&chunks))?;
        if !chunks.is_empty() {
            for (column, written) in stored.columns.iter_mut().zip(written) {
                column.ty = column.ty.merge_zones(&written.ty);
            }
        }
        stored.chunks.extend(chunks);
        Ok(())
    }

    pub(crate) fn drop_table(&mut self, table: &Table) -> Result<()> {
        // Not a later table of the same name.
        self.chunks(table)?;
        let stored = self
            .schemas
            .get_mut(&table.name.schema)
            .and_then(|tables| tables.remove(&table.name.table));
        self.budget.used -= stored.map_or(0, |stored| total_bytes(&stored.chunks));
        Ok(())
    }

    fn find(&self, name: &TableName) -> Option<&StoredTable> {
        self.schemas.get(&name.schema)?.get(&name.table)
    }

    fn tables(&self, schema: &str) -> Result<&Tables> {
        let missing = || Error::no_schema(schema);
        self.schemas.get(schema).ok_or_else(missing)
    }
}

fn dropped(name: &TableName) -> Error {
    Error::new(
        ErrorCode::TableNotFound,
        format!("Table '{name}' was dropped while the query ran"),
    )
}
