//! The connector's contract, each part of which another module does.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, stream};
use itertools::Itertools;
use tributary_lake::{OPTIMIZE_PARAMETERS, Piece, merge_threshold};
use tributary_spi::{
    AsOf, BatchStream, Connector, Domain, Error, ErrorCode, Estimate, Grouping, Handle,
    LiveConstraint, PropertyList, ReadRequest, Result, Scan, Session, SessionProperty, Split,
    SplitStream, SqlType, StoredFiles, Table, TableChange, TableDetails, TableName, WriteLayout,
    WriteTarget,
};

use crate::table::{Shown, TableHandle};
use crate::write::{Fragment, Write};
use crate::{Iceberg, alter, changes, inspect, properties, statistics, types};

const OPTIMIZE: &str = "optimize";

fn lower_case(names: Vec<String>) -> Vec<String> {
    names
        .iter()
        .map(|it| it.to_lowercase())
        .sorted()
        .dedup()
        .collect()
}

#[async_trait]
impl Connector for Iceberg {
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        self.catalog.schemas().await.map(lower_case)
    }

    async fn tables(&self, _: &Session, schema: &str) -> Result<Vec<String>> {
        self.catalog
            .tables(&self.schema_named(schema).await?)
            .await
            .map(lower_case)
    }

    async fn table(&self, _: &Session, name: &TableName) -> Result<Option<Table>> {
        self.find_table(name, None).await
    }

    async fn table_as_of(
        &self,
        _: &Session,
        name: &TableName,
        as_of: AsOf,
    ) -> Result<Option<Table>> {
        self.find_table(name, Some(as_of)).await
    }

    fn table_function_parameters(&self, name: &TableName) -> Option<&'static [&'static str]> {
        (*name == TableName::new("system", "table_changes")).then_some(changes::PARAMETERS)
    }

    async fn table_function(
        &self,
        _: &Session,
        _: &TableName,
        arguments: PropertyList,
    ) -> Result<Table> {
        self.changes_table(arguments).await
    }

    async fn details(&self, _: &Session, table: &Table) -> Result<TableDetails> {
        Ok(properties::details(
            &self.open(table.handle.decode()?).await?,
        ))
    }

    fn session_properties(&self) -> Vec<SessionProperty> {
        vec![self.config.count_from_metadata.clone()]
    }

    fn stored_type(&self, ty: &SqlType) -> SqlType {
        types::stored_type(ty)
    }

    async fn estimate(&self, _: &Session, scan: &Scan) -> Result<Estimate> {
        self.guess(scan).await
    }

    fn enforces(&self, table: &Table, column: usize, _: &Domain) -> bool {
        table
            .handle
            .decode::<TableHandle>()
            .is_ok_and(|it| it.constant_columns.contains(&column))
    }

    fn partition_columns(&self, table: &Table) -> Vec<usize> {
        let handle = table.handle.decode::<TableHandle>();
        handle.map(|it| it.partition_columns).unwrap_or_default()
    }

    fn stored_files(&self, table: &Table) -> Option<Arc<dyn StoredFiles>> {
        let shown = table.handle.decode::<TableHandle>().ok()?.shown;
        matches!(shown, Shown::Present | Shown::Past).then(|| Arc::clone(&self.lake) as _)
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
        // Only the splits of the tables about a table are of no file.
        if split.version.is_none() {
            return stream::iter([inspect::read(&request.scan, &split)]).boxed();
        }
        let (iceberg, request) = (self.clone(), request.clone());
        Piece::read_all(&split, move |piece| {
            iceberg.read_piece(request.clone(), piece)
        })
    }

    async fn create_schema(
        &self,
        session: &Session,
        schema: &str,
        mut properties: PropertyList,
    ) -> Result<()> {
        self.config.allow_changes()?;
        let location = properties
            .text("location")?
            .map(|it| self.config.warehouse.location_from_sql(&it));
        properties.finish()?;
        self.catalog
            .create_schema(
                schema,
                location.transpose()?.as_ref(),
                &session.identity.user,
            )
            .await
    }

    async fn drop_schema(&self, _: &Session, schema: &str) -> Result<()> {
        self.config.allow_changes()?;
        let name = self.schema_named(schema).await?;
        if !self.catalog.tables(&name).await?.is_empty() {
            return Err(Error::new(
                ErrorCode::SchemaNotEmpty,
                format!("Cannot drop non-empty schema '{schema}'"),
            ));
        }
        self.catalog.drop_schema(&name).await
    }

    async fn drop_table(&self, _: &Session, table: &Table) -> Result<()> {
        self.drop_with_files(&self.open(TableHandle::changeable(table)?).await?)
            .await
    }

    async fn alter_table(
        &self,
        session: &Session,
        table: &Table,
        change: TableChange,
    ) -> Result<()> {
        self.alter(
            session,
            &self.open(TableHandle::changeable(table)?).await?,
            change,
        )
        .await
    }

    fn procedure_parameters(&self, name: &TableName) -> Option<&'static [&'static str]> {
        alter::procedure_parameters(name)
    }

    async fn call(
        &self,
        session: &Session,
        name: &TableName,
        arguments: PropertyList,
    ) -> Result<()> {
        self.run_procedure(session, &name.table, arguments).await
    }

    fn table_procedure_parameters(&self, name: &str) -> Option<&'static [&'static str]> {
        match name {
            OPTIMIZE => Some(OPTIMIZE_PARAMETERS),
            alter::ROLLBACK => Some(&["snapshot_id"]),
            _ => None,
        }
    }

    async fn rows_to_rewrite(
        &self,
        _: &Session,
        table: &Table,
        procedure: &str,
        arguments: PropertyList,
    ) -> Result<Option<Table>> {
        if procedure != OPTIMIZE {
            return Ok(None);
        }
        let mut open = self.open(TableHandle::changeable(table)?).await?;
        open.handle.shown = Shown::FilesBelow(merge_threshold(arguments)?);
        open.with_columns(table.name.clone(), table.columns.clone())
            .map(Some)
    }

    fn row_identity(&self, table: &Table) -> Result<Vec<usize>> {
        TableHandle::changeable(table)?;
        Ok((table.visible_columns().count()..table.columns.len()).collect())
    }

    fn keeps_statistics(&self) -> bool {
        true
    }

    async fn begin_write(&self, _: &Session, target: WriteTarget) -> Result<Handle> {
        Handle::new(&self.start_write(target).await?)
    }

    fn write_layout(&self, write: &Handle) -> Result<WriteLayout> {
        match write.decode()? {
            Write::Rows(_, layout) => layout.for_engine(),
            Write::Statistics(..) => Ok(WriteLayout::default()),
        }
    }

    fn write_groups(&self, write: &Handle) -> Result<Grouping> {
        match write.decode()? {
            Write::Rows(_, layout) => layout.grouping(),
            Write::Statistics(..) => Err(Error::internal("Measured rows have no groups")),
        }
    }

    async fn write(&self, _: &Session, write: &Handle, rows: BatchStream) -> Result<Vec<Bytes>> {
        let fragments = match write.decode()? {
            Write::Rows(target, layout) => self.write_files(&target, &layout, rows).await?,
            Write::Statistics(_, columns) => statistics::sketch(&columns, rows).await?,
        };
        fragments.iter().map(Fragment::encode).collect()
    }

    async fn commit_write(
        &self,
        session: &Session,
        write: &Handle,
        fragments: Vec<Bytes>,
        reads: Vec<Arc<Scan>>,
    ) -> Result<()> {
        let fragments = Fragment::decode_all(&fragments)?;
        match write.decode()? {
            Write::Rows(target, _) => self.commit_rows(session, &target, fragments, &reads).await,
            Write::Statistics(table, _) => {
                self.commit_statistics(session, &self.open(table).await?, fragments)
                    .await
            }
        }
    }

    async fn abort_write(&self, _: &Handle, fragments: Vec<Bytes>) {
        let path = |fragment| match fragment {
            Fragment::File(file) => Some(file.path),
            _ => None,
        };
        let files: Vec<_> = Fragment::decode_all(&fragments)
            .into_iter()
            .flatten()
            .filter_map(path)
            .collect();
        self.files.discard(&files).await;
    }
}
