//! The connector's contract, each part of which another module does.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, stream};
use tributary_lake::{Location, OPTIMIZE_PARAMETERS};
use tributary_spi::{
    BatchStream, Connector, Domain, Error, ErrorCode, Estimate, Grouping, Handle, LiveConstraint,
    PropertyList, ReadRequest, Result, Scan, Session, SessionProperty, Split, SplitStream, SqlType,
    StoredFiles, Table, TableChange, TableDetails, TableName, View, WriteLayout, WriteTarget,
};

use crate::table::{Content, PARTITION_KEY, TableHandle};
use crate::write::Write;
use crate::{Hive, partitions, procedures, properties, types, views};

#[async_trait]
impl Connector for Hive {
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        self.metastore.databases().await
    }

    async fn tables(&self, _: &Session, schema: &str) -> Result<Vec<String>> {
        self.metastore.table_names(schema).await
    }

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>> {
        self.find_table(session, name).await
    }

    async fn details(&self, _: &Session, table: &Table) -> Result<TableDetails> {
        Ok(properties::details(&TableHandle::of(table)?.record))
    }

    fn session_properties(&self) -> Vec<SessionProperty> {
        self.config.session_properties()
    }

    fn stored_type(&self, ty: &SqlType) -> SqlType {
        types::stored_type(ty, self.config.timestamp_digits)
    }

    fn view_of(&self, table: &Table) -> Result<Option<View>> {
        views::view_of(&TableHandle::of(table)?.record)
    }

    async fn views(&self, _: &Session, schema: &str) -> Result<BTreeMap<String, View>> {
        let records = self.metastore.tables(schema).await?.into_iter();
        Ok(records
            .filter_map(|it| Some((it.name.table.clone(), views::view_of(&it).ok()??)))
            .collect())
    }

    async fn estimate(&self, session: &Session, scan: &Scan) -> Result<Estimate> {
        self.guess(session, scan).await
    }

    /// These are the same for all rows of a file.
    fn enforces(&self, table: &Table, column: usize, _: &Domain) -> bool {
        let column = table.columns.get(column);
        column.is_some_and(|it| it.hidden || it.extra.as_deref() == Some(PARTITION_KEY))
    }

    fn stored_files(&self, table: &Table) -> Option<Arc<dyn StoredFiles>> {
        let content = TableHandle::of(table).ok()?.content;
        matches!(content, Content::Rows).then(|| Arc::clone(&self.lake) as _)
    }

    async fn pinned(&self, session: &Session, table: &Table) -> Result<Option<Table>> {
        self.pin(session, table).await
    }

    fn would_distort(&self, table: &Table, origin: &Table) -> Option<String> {
        self.distortion(table, origin)
    }

    fn inserts_overwrite(&self, session: &Session, table: &Table) -> bool {
        self.config.existing_partitions.value(session) == "OVERWRITE"
            && TableHandle::of(table).is_ok_and(|it| !it.record.partition_keys.is_empty())
    }

    fn caches_metadata(&self) -> bool {
        self.caches.is_on()
    }

    fn splits(
        &self,
        session: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        readers: usize,
    ) -> SplitStream {
        self.clone()
            .list_splits(session, scan, constraint, readers)
            .try_flatten_stream()
            .boxed()
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        // Only the splits of `"table$partitions"` are of no file.
        if split.version.is_some() {
            return Arc::clone(&self.lake).read(request, &split);
        }
        let rows = split.handle.decode::<Vec<_>>();
        stream::iter([rows.and_then(|rows| partitions::as_rows(&request.scan, &rows))]).boxed()
    }

    async fn create_schema(
        &self,
        session: &Session,
        schema: &str,
        mut properties: PropertyList,
    ) -> Result<()> {
        self.config.allow("create-schema")?;
        let location = properties
            .text("location")?
            .map(|it| self.config.warehouse.location_from_sql(&it));
        properties.finish()?;
        self.metastore
            .create_database(
                schema,
                location.transpose()?.as_ref(),
                &session.identity.user,
            )
            .await
    }

    async fn drop_schema(&self, _: &Session, schema: &str) -> Result<()> {
        self.config.allow("drop-schema")?;
        if !self.metastore.table_names(schema).await?.is_empty() {
            return Err(Error::new(
                ErrorCode::SchemaNotEmpty,
                format!("Cannot drop non-empty schema '{schema}'"),
            ));
        }
        let folder = self.metastore.database_location(schema).await?;
        self.metastore.drop_database(schema).await?;
        self.lake
            .storage()
            .delete_empty_folder(&Location::in_metadata(&folder)?)
            .await
    }

    async fn create_view(
        &self,
        session: &Session,
        name: &TableName,
        view: View,
        replace: bool,
    ) -> Result<()> {
        self.store_view(session, name, view, replace).await
    }

    async fn drop_table(&self, _: &Session, table: &Table) -> Result<()> {
        let record = TableHandle::changeable(table)?;
        self.config.allow(if record.view_text.is_some() {
            "drop-view"
        } else {
            "drop-table"
        })?;
        self.metastore.drop_table(&record).await
    }

    async fn alter_table(
        &self,
        session: &Session,
        table: &Table,
        change: TableChange,
    ) -> Result<()> {
        self.alter(session, &TableHandle::changeable(table)?.name, change)
            .await
    }

    fn procedure_parameters(&self, name: &TableName) -> Option<&'static [&'static str]> {
        procedures::parameters(name)
    }

    async fn call(&self, _: &Session, name: &TableName, arguments: PropertyList) -> Result<()> {
        self.run_procedure(&name.table, arguments).await
    }

    fn table_procedure_parameters(&self, name: &str) -> Option<&'static [&'static str]> {
        (name == "optimize").then_some(OPTIMIZE_PARAMETERS)
    }

    async fn rows_to_rewrite(
        &self,
        session: &Session,
        table: &Table,
        _: &str,
        arguments: PropertyList,
    ) -> Result<Option<Table>> {
        self.small_files(session, table, arguments).await.map(Some)
    }

    fn row_identity(&self, _: &Table) -> Result<Vec<usize>> {
        Err(Error::not_supported(
            "DELETE, UPDATE and MERGE are not supported on Hive tables. INSERT OVERWRITE replaces whole partitions",
        ))
    }

    async fn begin_write(&self, session: &Session, target: WriteTarget) -> Result<Handle> {
        Handle::new(&self.start_write(session, target).await?)
    }

    fn write_layout(&self, write: &Handle) -> Result<WriteLayout> {
        self.layout(&write.decode()?)
    }

    fn write_groups(&self, write: &Handle) -> Result<Grouping> {
        write.decode::<Write>()?.grouping()
    }

    async fn write(&self, _: &Session, write: &Handle, rows: BatchStream) -> Result<Vec<Bytes>> {
        self.stage(write.decode()?, rows).await
    }

    async fn commit_write(
        &self,
        session: &Session,
        write: &Handle,
        fragments: Vec<Bytes>,
        _: Vec<Arc<Scan>>,
    ) -> Result<()> {
        self.commit(session, write.decode()?, fragments).await
    }

    async fn abort_write(&self, write: &Handle, _: Vec<Bytes>) {
        if let Err(error) = async { self.discard_staged(&write.decode()?).await }.await {
            tracing::warn!(%error, "staged files are left behind");
        }
    }
}
