//! The trait that every connector implements.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::logical_expr::{Join, LogicalPlan};
use futures::stream::BoxStream;

use crate::{
    AsOf, Column, Declined, Domain, Error, Estimate, Handle, LiveConstraint, PropertyList,
    ReadRequest, Result, Scan, Session, SessionProperty, Site, Split, SqlType, StoredFiles, Table,
    TableChange, TableDetails, TableName, Version, View, WriteLayout, WriteTarget,
};

pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;
pub type SplitStream = BoxStream<'static, Result<Split>>;
/// Gives values for each written row, such as its partition and bucket.
pub type Grouping = Box<dyn Fn(&RecordBatch) -> Result<Vec<ArrayRef>> + Send + Sync>;

/// One catalog's data source. Every node has its own instance, and making one does no I/O.
///
/// Streams do nothing until polled, and dropping one cancels its work. The engine adds the
/// catalog's name to external errors. Abilities with a default are optional and refuse by name.
#[async_trait]
pub trait Connector: Debug + Send + Sync {
    async fn schemas(&self, session: &Session) -> Result<Vec<String>>;

    /// The catalog that users call `this.name`, if this one holds catalogs. It need not exist.
    fn nested(&self, _name: &str) -> Option<Arc<dyn Connector>> {
        None
    }

    async fn nested_names(&self, _session: &Session) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Empty for a schema that does not exist.
    async fn tables(&self, session: &Session, schema: &str) -> Result<Vec<String>>;

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>>;

    async fn table_as_of(
        &self,
        _session: &Session,
        _name: &TableName,
        _as_of: AsOf,
    ) -> Result<Option<Table>> {
        Err(refuse("versioned tables"))
    }

    /// The names of a table function's parameters in order, if it has that function.
    fn table_function_parameters(&self, _name: &TableName) -> Option<&'static [&'static str]> {
        None
    }

    async fn table_function(
        &self,
        _session: &Session,
        _name: &TableName,
        _arguments: PropertyList,
    ) -> Result<Table> {
        Err(refuse("table functions"))
    }

    async fn details(&self, _session: &Session, _table: &Table) -> Result<TableDetails> {
        Ok(TableDetails::default())
    }

    fn session_properties(&self) -> Vec<SessionProperty> {
        Vec::new()
    }

    /// The type of a new column that is to hold values of `ty`.
    fn stored_type(&self, ty: &SqlType) -> SqlType {
        ty.clone()
    }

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

    /// The columns on which a filter leaves out whole partitions.
    fn partition_columns(&self, table: &Table) -> Vec<usize> {
        let columns = table.columns.iter().enumerate();
        let keys = columns.filter(|(_, it)| it.extra.as_deref() == Some(Column::PARTITION_KEY));
        keys.map(|(position, _)| position).collect()
    }

    /// Set if the table's source can be asked to [`Connector::push_down`] more than filters.
    fn site(&self, _table: &Table) -> Option<Site> {
        None
    }

    /// A table that holds just the rows of `node`, in any order, given a scan at this site in the
    /// place of each of its inputs. Their constraints do not count. A column of the type `unknown`
    /// cannot be read, and only serves the next such step.
    fn push_down(&self, _node: &LogicalPlan, _inputs: &[Scan]) -> Result<Table, Declined> {
        Err(Declined::because("the source runs no queries"))
    }

    /// Whether the source would find the matches of a join that it takes by their keys, and not by
    /// comparing each row with every other.
    fn joins_by_key(&self, join: &Join, _inputs: &[Scan]) -> bool {
        !join.on.is_empty()
    }

    /// Set if the table is made of files, which its listing of splits shows to the constraint's
    /// [`crate::FilePruner`]. It can then have indexes.
    fn stored_files(&self, _table: &Table) -> Option<Arc<dyn StoredFiles>> {
        None
    }

    /// Whether it keeps anything in a [`crate::Expiring`], and so must hear of writes.
    fn caches_metadata(&self) -> bool {
        false
    }

    /// The table with a version, such that each read gives the rows that it has now. `None` if
    /// its changes cannot be told.
    async fn pinned(&self, _session: &Session, table: &Table) -> Result<Option<Table>> {
        let constant = || self.is_immutable().then(|| Version(String::new()));
        let version = table.version.clone().or_else(constant);
        Ok(version.is_some().then(|| Table {
            version,
            ..table.clone()
        }))
    }

    /// `earlier` is a handle that a table of this name has had, perhaps in an earlier release.
    async fn growth(&self, _table: &Table, _earlier: &Handle) -> Result<crate::Growth> {
        Ok(crate::Growth::Unknown)
    }

    /// Why values that are copied from `origin` and added to `table` might be read as others.
    fn would_distort(&self, _table: &Table, _origin: &Table) -> Option<String> {
        None
    }

    /// Whether a plain `INSERT` may take the place of earlier rows.
    fn inserts_overwrite(&self, _session: &Session, _table: &Table) -> bool {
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

    async fn create_schema(
        &self,
        _session: &Session,
        _schema: &str,
        _properties: PropertyList,
    ) -> Result<()> {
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

    async fn alter_table(
        &self,
        _session: &Session,
        _table: &Table,
        _change: TableChange,
    ) -> Result<()> {
        Err(refuse("altering tables"))
    }

    /// The names of a procedure's parameters in order, if it has that procedure.
    fn procedure_parameters(&self, _name: &TableName) -> Option<&'static [&'static str]> {
        None
    }

    async fn call(
        &self,
        _session: &Session,
        _name: &TableName,
        _arguments: PropertyList,
    ) -> Result<()> {
        Err(refuse("procedures"))
    }

    /// The same for a procedure of `ALTER TABLE … EXECUTE`.
    fn table_procedure_parameters(&self, _name: &str) -> Option<&'static [&'static str]> {
        None
    }

    /// For an `ALTER TABLE … EXECUTE` that writes rows anew: the table narrowed to those rows.
    /// Changes nothing. `None` leaves the procedure to [`Connector::alter_table`].
    async fn rows_to_rewrite(
        &self,
        _session: &Session,
        _table: &Table,
        _procedure: &str,
        _arguments: PropertyList,
    ) -> Result<Option<Table>> {
        Ok(None)
    }

    /// Whether that call of a table procedure is for [`Connector::tend`], after any rewrite.
    fn reports(&self, _procedure: &str, _arguments: PropertyList) -> bool {
        false
    }

    /// It spares all that a statement could need which has run since that time, in milliseconds.
    async fn tend(
        &self,
        _session: &Session,
        _table: &Table,
        _procedure: &str,
        _arguments: PropertyList,
        _running_since: i64,
    ) -> Result<Vec<crate::Finding>> {
        Err(refuse("table procedures"))
    }

    /// Whether its writes honour a [`Session::step`].
    fn takes_jobs(&self) -> bool {
        false
    }

    /// What a job's step has last stored with the table.
    async fn checkpoint(&self, _table: &Table, _key: &str) -> Result<Option<String>> {
        Err(refuse("being the target of a job"))
    }

    /// Whether its tables have [`Connector::offsets`], and honour a [`crate::Slice`].
    fn has_topics(&self) -> bool {
        false
    }

    /// Those of the records that it has now.
    async fn offsets(&self, _table: &Table) -> Result<crate::Offsets> {
        Err(refuse("ingesting its tables"))
    }

    fn change_log(&self, _table: &Table) -> Result<Arc<dyn crate::ChangeLog>> {
        Err(refuse("replicating its tables"))
    }

    /// The hidden columns that together tell a row from all others, none of them ever NULL.
    fn row_identity(&self, _table: &Table) -> Result<Vec<usize>> {
        Err(refuse("modifying table rows"))
    }

    /// Whether `ANALYZE` is a write to [`WriteTarget::Statistics`]. If not, the engine keeps them.
    fn keeps_statistics(&self) -> bool {
        false
    }

    /// Whether the source has defaults for the columns that an `INSERT` leaves out. If so, the
    /// table of a [`WriteTarget::Existing`] has only the listed ones. If not, the others get NULL.
    fn fills_missing_columns(&self) -> bool {
        false
    }

    /// Starts a write, on the coordinator. `CREATE TABLE` is a write with no rows.
    async fn begin_write(&self, _session: &Session, target: WriteTarget) -> Result<Handle> {
        Err(refuse(target.ability()))
    }

    /// The write as its writers get it, when its rows are made from these tables of any catalog.
    fn write_beside(&self, write: &Handle, _reads: &[Arc<Table>]) -> Result<Handle> {
        Ok(write.clone())
    }

    /// Whether those writers may change the source before the commit. Such a statement is never
    /// run a second time.
    fn writes_early(&self, _write: &Handle) -> bool {
        false
    }

    fn write_layout(&self, _write: &Handle) -> Result<WriteLayout> {
        Ok(WriteLayout::default())
    }

    /// For a grouped layout, on a worker.
    fn write_groups(&self, _write: &Handle) -> Result<Grouping> {
        Err(refuse("grouping written rows"))
    }

    /// Writes some of the rows, on a worker, where no reader sees them yet. The columns of the
    /// batches have no meaningful names. Returns fragments that tell the commit what was written.
    async fn write(
        &self,
        _session: &Session,
        _write: &Handle,
        _rows: BatchStream,
    ) -> Result<Vec<Bytes>> {
        Err(refuse("modifying table rows"))
    }

    /// Makes every fragment visible at once, on the coordinator, after all writers ended cleanly.
    /// `reads` are the statement's scans in this catalog, which tell whether what others have
    /// committed meanwhile would have changed its outcome.
    async fn commit_write(
        &self,
        _session: &Session,
        _write: &Handle,
        _fragments: Vec<Bytes>,
        _reads: Vec<Arc<Scan>>,
    ) -> Result<()> {
        Err(refuse("modifying table rows"))
    }

    /// Clears away what it can of a write whose commit was never tried, on the coordinator.
    async fn abort_write(&self, _write: &Handle, _fragments: Vec<Bytes>) {}
}

/// The error for an ability that a connector lacks.
pub fn refuse(ability: &str) -> Error {
    Error::not_supported(format!("This connector does not support {ability}"))
}
