//! The trait that every connector implements.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use crate::{
    Column, Domain, Error, Estimate, Handle, LiveConstraint, ReadRequest, Result, Scan, Session,
    Split, Table, TableName, View,
};

pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;
pub type SplitStream = BoxStream<'static, Result<Split>>;

/// Where the rows of a write go.
#[derive(Debug, Clone)]
pub enum WriteTarget {
    /// The table appears only when the write commits.
    NewTable {
        name: TableName,
        columns: Vec<Column>,
    },
    Existing(Arc<Table>),
}

/// One catalog's data source. Every node has its own instance, and making one does no I/O.
///
/// Streams do nothing until polled, and dropping one cancels its work. The engine adds the
/// catalog's name to external errors. Abilities with a default are optional and refuse by name.
#[async_trait]
pub trait Connector: Debug + Send + Sync {
    async fn schemas(&self, session: &Session) -> Result<Vec<String>>;

    /// Empty for a schema that does not exist.
    async fn tables(&self, session: &Session, schema: &str) -> Result<Vec<String>>;

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>>;

    /// The definition, if one of its tables is a view for the engine to expand.
    fn view_of(&self, _table: &Table) -> Result<Option<View>> {
        Ok(None)
    }

    /// Those of the schema's tables that are such views, by name.
    async fn views(&self, _session: &Session, _schema: &str) -> Result<BTreeMap<String, View>> {
        Ok(BTreeMap::new())
    }

    async fn estimate(&self, session: &Session, scan: &Scan) -> Result<Estimate>;

    /// Whether reads will return exactly the rows in `domain`, when it is in [`Scan::enforced`].
    fn enforces(&self, _table: &Table, _column: usize, _domain: &Domain) -> bool {
        false
    }

    /// Whether its tables never change, so that they can be read at any isolation level.
    fn is_immutable(&self) -> bool {
        false
    }

    /// What a read will ask of the source, for `EXPLAIN`.
    fn describe(&self, _scan: &Scan) -> Option<String> {
        None
    }

    /// Lists the splits, on the coordinator; each call starts from the beginning.
    /// `readers` is how many will be read at once.
    fn splits(
        &self,
        session: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        readers: usize,
    ) -> SplitStream;

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream;

    async fn create_schema(&self, _session: &Session, _schema: &str) -> Result<()> {
        Err(refuse("creating schemas"))
    }

    async fn drop_schema(&self, _session: &Session, _schema: &str) -> Result<()> {
        Err(refuse("dropping schemas"))
    }

    async fn create_view(
        &self,
        _session: &Session,
        _name: &TableName,
        _view: View,
        _replace: bool,
    ) -> Result<()> {
        Err(refuse("creating views"))
    }

    /// Drops a view too.
    async fn drop_table(&self, _session: &Session, _table: &Table) -> Result<()> {
        Err(refuse("dropping tables"))
    }

    /// Starts a write, on the coordinator. `CREATE TABLE` is a write with no rows.
    async fn begin_write(&self, _session: &Session, target: WriteTarget) -> Result<Handle> {
        Err(refuse(match target {
            WriteTarget::NewTable { .. } => "creating tables",
            WriteTarget::Existing(_) => "modifying table rows",
        }))
    }

    /// Writes some of the rows, on a worker, where no reader sees them yet. The batches have all
    /// of the table's columns. Returns fragments that tell the commit what was written.
    async fn write(
        &self,
        _session: &Session,
        _write: &Handle,
        _rows: BatchStream,
    ) -> Result<Vec<Bytes>> {
        Err(refuse("modifying table rows"))
    }

    /// Makes every fragment visible at once, on the coordinator, after all writers ended cleanly.
    async fn commit_write(
        &self,
        _session: &Session,
        _write: &Handle,
        _fragments: Vec<Bytes>,
    ) -> Result<()> {
        Err(refuse("modifying table rows"))
    }
}

fn refuse(ability: &str) -> Error {
    Error::not_supported(format!("This connector does not support {ability}"))
}
