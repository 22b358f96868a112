//! The connector's contract, each part of which another module does.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, stream};
use itertools::Itertools;
use tributary_lake::Piece;
use tributary_spi::{
    AsOf, BatchStream, Column, Connector, DELETED_COLUMN, Domain, Error, ErrorCode, Estimate,
    Finding, Grouping, Handle, Landing, LiveConstraint, PropertyList, ReadRequest, Result, Scan,
    Session, SessionProperty, Split, SplitStream, SqlType, StoredFiles, Table, TableChange,
    TableDetails, TableName, WriteLayout, WriteTarget,
};

use crate::table::{Shown, TableHandle};
use crate::write::{Fragment, Write};
use crate::{Iceberg, alter, changes, inspect, properties, statistics, types, upkeep};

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

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>> {
        if session
            .step
            .as_ref()
            .is_some_and(|it| matches!(it.landing, Landing::Upsert(_)))
        {
            let flag = vec![Column::new(DELETED_COLUMN, SqlType::Boolean)];
            return self
                .find(name)
                .await?
                .map(|it| it.into_table(name.clone(), flag))
                .transpose();
        }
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
        // The least and the greatest value would tell of the rows.
        let handle: TableHandle = scan.table.handle.decode()?;
        if self.dropped_as(&handle.name).is_some() {
            return Ok(Estimate::default());
        }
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

    async fn drop_table(&self, session: &Session, table: &Table) -> Result<()> {
        let open = self.open(TableHandle::changeable(table)?).await?;
        match self
            .config
            .bin_schema
            .as_ref()
            .filter(|it| **it != table.name.schema)
        {
            Some(schema) => self.move_to_bin(session, &open, schema).await,
            None => self.drop_with_files(&open).await,
        }
    }

    async fn alter_table(
        &self,
        session: &Session,
        table: &Table,
        change: TableChange,
    ) -> Result<()> {
        if let TableChange::Rename(new) = &change {
            self.allow_renaming(&table.name, new)?;
        }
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
            alter::ROLLBACK => Some(&["snapshot_id", "from_snapshot_id"]),
            other => upkeep::parameters(other),
        }
    }

    async fn rows_to_rewrite(
        &self,
        _: &Session,
        table: &Table,
        procedure: &str,
        arguments: PropertyList,
    ) -> Result<Option<Table>> {
        let open = self.open(TableHandle::changeable(table)?).await?;
        self.rewritten(table, open, procedure, arguments).await
    }

    fn reports(&self, procedure: &str, arguments: PropertyList) -> bool {
        upkeep::reports(procedure, arguments)
    }

    async fn tend(
        &self,
        session: &Session,
        table: &Table,
        procedure: &str,
        arguments: PropertyList,
        running_since: i64,
    ) -> Result<Vec<Finding>> {
        let open = self.open(TableHandle::changeable(table)?).await?;
        self.run_upkeep(session, &open, procedure, arguments, running_since)
            .await
    }

    async fn growth(&self, table: &Table, earlier: &Handle) -> Result<tributary_spi::Growth> {
        self.growth_since(table, earlier).await
    }

    fn takes_jobs(&self) -> bool {
        true
    }

    async fn checkpoint(&self, table: &Table, key: &str) -> Result<Option<String>> {
        let open = self.open(TableHandle::changeable(table)?).await?;
        Ok(open.metadata.properties().get(key).cloned())
    }

    fn inserts_overwrite(&self, session: &Session, _: &Table) -> bool {
        session
            .step
            .as_ref()
            .is_some_and(|it| it.landing != Landing::Append)
    }

    fn row_identity(&self, table: &Table) -> Result<Vec<usize>> {
        TableHandle::changeable(table)?;
        Ok((table.visible_columns().count()..table.columns.len()).collect())
    }

    fn keeps_statistics(&self) -> bool {
        true
    }

    async fn begin_write(&self, session: &Session, target: WriteTarget) -> Result<Handle> {
        Handle::new(&self.start_write(session, target).await?)
    }

    fn write_layout(&self, write: &Handle) -> Result<WriteLayout> {
        match write.decode()? {
            Write::Rows(_, layout) => layout.for_engine(),
            Write::Statistics(..) => Ok(WriteLayout::default()),
        }
    }

    fn write_groups(&self, write: &Handle) -> Result<Grouping> {
        match write.decode()? {
            Write::Rows(_, layout) => layout.dealing(),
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
                self.commit_statistics(session, &self.open(*table).await?, fragments)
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
