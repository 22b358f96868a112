//! Adds `information_schema` to a catalog, and leaves out of its listings what the user may not see.

mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::logical_expr::{Join, LogicalPlan};
use tributary_security::Access;
use tributary_spi::{
    Action, AsOf, BatchStream, Catalog, ChangeLog, Connector, Declined, Domain, Error, Estimate,
    Finding, Grouping, Handle, LiveConstraint, Offsets, PropertyList, ReadRequest, Result, Rights,
    Scan, Session, SessionProperty, Site, Split, SplitStream, SqlType, StoredFiles, Table,
    TableChange, TableDetails, TableName, View, WriteLayout, WriteTarget,
};

use self::tables::{HIDDEN, TABLES, find};
use crate::rows::{self, Cell};
use crate::system::listing::Listing;
use crate::system::{ScanFilter, Source};

const SCHEMA: &str = "information_schema";

#[derive(Debug, Clone)]
pub(crate) struct WithInformationSchema(pub Catalog, pub Arc<Access>);

fn refuse_changes(schema: &str) -> Result<()> {
    if schema == SCHEMA {
        Err(Error::not_supported("information_schema cannot be changed"))
    } else {
        Ok(())
    }
}

impl WithInformationSchema {
    async fn rows(self, request: ReadRequest) -> Result<Vec<Vec<Cell>>> {
        let source = find(&request.scan.table.name).map(|table| table.source);
        let Some(Source::Listing { depth, names, rows }) = source else {
            return Ok(Vec::new());
        };
        let access = Arc::clone(&self.1);
        let catalog = Catalog {
            name: self.0.name.clone(),
            connector: Arc::new(self),
        };
        let listing = Listing {
            session: &request.session,
            filter: &ScanFilter::new(&request, names),
            depth,
            rights: &*access,
        };
        Ok(listing
            .of_catalog(&catalog)
            .await?
            .iter()
            .flat_map(rows)
            .collect())
    }

    fn shows(&self, session: &Session, schema: &str, table: &str) -> bool {
        let name = TableName::new(schema, table);
        self.1
            .on_table(&session.identity, &self.0.name, &name)
            .is_visible
    }

    fn inner(&self) -> &dyn Connector {
        self.0.connector.as_ref()
    }
}

fn is_ours(table: &Table) -> bool {
    table.name.schema == SCHEMA
}

#[async_trait]
#[deny(
    clippy::missing_trait_methods,
    reason = "a default would hide the connector's own"
)]
impl Connector for WithInformationSchema {
    async fn schemas(&self, session: &Session) -> Result<Vec<String>> {
        let mut schemas = self.inner().schemas(session).await?;
        schemas.push(SCHEMA.to_owned());
        schemas.retain(|name| {
            self.1
                .allows(&session.identity, Action::SeeSchema(&self.0.name, name))
        });
        schemas.sort();
        schemas.dedup();
        Ok(schemas)
    }

    fn nested(&self, name: &str) -> Option<Arc<dyn Connector>> {
        Some(Arc::new(Self(
            Catalog {
                connector: self.inner().nested(name)?,
                name: format!("{}.{name}", self.0.name),
            },
            Arc::clone(&self.1),
        )))
    }

    async fn nested_names(&self, session: &Session) -> Result<Vec<String>> {
        self.inner().nested_names(session).await
    }

    async fn tables(&self, session: &Session, schema: &str) -> Result<Vec<String>> {
        let mut tables = match schema {
            SCHEMA => TABLES.iter().map(|table| table.name.to_owned()).collect(),
            _ => self.inner().tables(session, schema).await?,
        };
        tables.retain(|table| self.shows(session, schema, table));
        Ok(tables)
    }

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>> {
        if name.schema == SCHEMA {
            let mut table = find(name).map(|table| rows::table(name, table.columns));
            for column in table.iter_mut().flat_map(|table| &mut table.columns) {
                column.hidden = HIDDEN.contains(&column.name.as_str());
            }
            return Ok(table);
        }
        self.inner().table(session, name).await
    }

    async fn table_as_of(
        &self,
        session: &Session,
        name: &TableName,
        as_of: AsOf,
    ) -> Result<Option<Table>> {
        self.inner().table_as_of(session, name, as_of).await
    }

    fn table_function_parameters(&self, name: &TableName) -> Option<&'static [&'static str]> {
        self.inner().table_function_parameters(name)
    }

    async fn table_function(
        &self,
        session: &Session,
        name: &TableName,
        arguments: PropertyList,
    ) -> Result<Table> {
        self.inner().table_function(session, name, arguments).await
    }

    async fn details(&self, session: &Session, table: &Table) -> Result<TableDetails> {
        if is_ours(table) {
            return Ok(TableDetails::default());
        }
        self.inner().details(session, table).await
    }

    fn view_of(&self, table: &Table) -> Result<Option<View>> {
        if is_ours(table) {
            return Ok(None);
        }
        self.inner().view_of(table)
    }

    async fn views(&self, session: &Session, schema: &str) -> Result<BTreeMap<String, View>> {
        self.inner().views(session, schema).await
    }

    async fn estimate(&self, session: &Session, scan: &Scan) -> Result<Estimate> {
        if is_ours(&scan.table) {
            Ok(Estimate::default())
        } else {
            self.inner().estimate(session, scan).await
        }
    }

    fn enforces(&self, table: &Table, column: usize, domain: &Domain) -> bool {
        !is_ours(table) && self.inner().enforces(table, column, domain)
    }

    fn site(&self, table: &Table) -> Option<Site> {
        self.inner().site(table).filter(|_| !is_ours(table))
    }

    fn push_down(&self, node: &LogicalPlan, inputs: &[Scan]) -> Result<Table, Declined> {
        self.inner().push_down(node, inputs)
    }

    fn joins_by_key(&self, join: &Join, inputs: &[Scan]) -> bool {
        self.inner().joins_by_key(join, inputs)
    }

    fn fills_missing_columns(&self) -> bool {
        self.inner().fills_missing_columns()
    }

    fn is_immutable(&self) -> bool {
        self.inner().is_immutable()
    }

    fn describe(&self, scan: &Scan) -> Option<String> {
        if is_ours(&scan.table) {
            None
        } else {
            self.inner().describe(scan)
        }
    }

    fn stored_files(&self, table: &Table) -> Option<Arc<dyn StoredFiles>> {
        self.inner().stored_files(table).filter(|_| !is_ours(table))
    }

    async fn pinned(&self, session: &Session, table: &Table) -> Result<Option<Table>> {
        match is_ours(table) {
            true => Ok(None),
            false => self.inner().pinned(session, table).await,
        }
    }

    fn partition_columns(&self, table: &Table) -> Vec<usize> {
        match is_ours(table) {
            true => Vec::new(),
            false => self.inner().partition_columns(table),
        }
    }

    fn would_distort(&self, table: &Table, origin: &Table) -> Option<String> {
        self.inner().would_distort(table, origin)
    }

    fn inserts_overwrite(&self, session: &Session, table: &Table) -> bool {
        self.inner().inserts_overwrite(session, table)
    }

    fn caches_metadata(&self) -> bool {
        self.inner().caches_metadata()
    }

    fn splits(
        &self,
        session: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        readers: usize,
    ) -> SplitStream {
        if is_ours(&scan.table) {
            rows::one_split()
        } else {
            self.inner().splits(session, scan, constraint, readers)
        }
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        if !is_ours(&request.scan.table) {
            return self.inner().read(request, split);
        }
        rows::read(
            Arc::clone(&request.scan),
            self.clone().rows(request.clone()),
        )
    }

    async fn create_schema(
        &self,
        session: &Session,
        schema: &str,
        properties: PropertyList,
    ) -> Result<()> {
        refuse_changes(schema)?;
        self.inner()
            .create_schema(session, schema, properties)
            .await
    }

    async fn drop_schema(&self, session: &Session, schema: &str) -> Result<()> {
        refuse_changes(schema)?;
        self.inner().drop_schema(session, schema).await
    }

    async fn create_view(
        &self,
        session: &Session,
        name: &TableName,
        view: View,
        replace: bool,
    ) -> Result<()> {
        refuse_changes(&name.schema)?;
        self.inner().create_view(session, name, view, replace).await
    }

    async fn drop_table(&self, session: &Session, table: &Table) -> Result<()> {
        refuse_changes(&table.name.schema)?;
        self.inner().drop_table(session, table).await
    }

    async fn begin_write(&self, session: &Session, target: WriteTarget) -> Result<Handle> {
        refuse_changes(&target.name().schema)?;
        self.inner().begin_write(session, target).await
    }

    fn write_beside(&self, write: &Handle, reads: &[Arc<Table>]) -> Result<Handle> {
        self.inner().write_beside(write, reads)
    }

    fn writes_early(&self, write: &Handle) -> bool {
        self.inner().writes_early(write)
    }

    fn write_layout(&self, write: &Handle) -> Result<WriteLayout> {
        self.inner().write_layout(write)
    }

    fn write_groups(&self, write: &Handle) -> Result<Grouping> {
        self.inner().write_groups(write)
    }

    async fn write(
        &self,
        session: &Session,
        write: &Handle,
        rows: BatchStream,
    ) -> Result<Vec<Bytes>> {
        self.inner().write(session, write, rows).await
    }

    async fn commit_write(
        &self,
        session: &Session,
        write: &Handle,
        fragments: Vec<Bytes>,
        reads: Vec<Arc<Scan>>,
    ) -> Result<()> {
        self.inner()
            .commit_write(session, write, fragments, reads)
            .await
    }

    async fn abort_write(&self, write: &Handle, fragments: Vec<Bytes>) {
        self.inner().abort_write(write, fragments).await;
    }

    async fn alter_table(
        &self,
        session: &Session,
        table: &Table,
        change: TableChange,
    ) -> Result<()> {
        refuse_changes(&table.name.schema)?;
        self.inner().alter_table(session, table, change).await
    }

    fn procedure_parameters(&self, name: &TableName) -> Option<&'static [&'static str]> {
        self.inner().procedure_parameters(name)
    }

    async fn call(
        &self,
        session: &Session,
        name: &TableName,
        arguments: PropertyList,
    ) -> Result<()> {
        self.inner().call(session, name, arguments).await
    }

    fn table_procedure_parameters(&self, name: &str) -> Option<&'static [&'static str]> {
        self.inner().table_procedure_parameters(name)
    }

    async fn rows_to_rewrite(
        &self,
        session: &Session,
        table: &Table,
        procedure: &str,
        arguments: PropertyList,
    ) -> Result<Option<Table>> {
        refuse_changes(&table.name.schema)?;
        self.inner()
            .rows_to_rewrite(session, table, procedure, arguments)
            .await
    }

    fn reports(&self, procedure: &str, arguments: PropertyList) -> bool {
        self.inner().reports(procedure, arguments)
    }

    async fn tend(
        &self,
        session: &Session,
        table: &Table,
        procedure: &str,
        arguments: PropertyList,
        running_since: i64,
    ) -> Result<Vec<Finding>> {
        refuse_changes(&table.name.schema)?;
        self.inner()
            .tend(session, table, procedure, arguments, running_since)
            .await
    }

    fn takes_jobs(&self) -> bool {
        self.inner().takes_jobs()
    }

    async fn growth(&self, table: &Table, earlier: &Handle) -> Result<tributary_spi::Growth> {
        self.inner().growth(table, earlier).await
    }

    async fn checkpoint(&self, table: &Table, key: &str) -> Result<Option<String>> {
        refuse_changes(&table.name.schema)?;
        self.inner().checkpoint(table, key).await
    }

    fn has_topics(&self) -> bool {
        self.inner().has_topics()
    }

    async fn offsets(&self, table: &Table) -> Result<Offsets> {
        refuse_changes(&table.name.schema)?;
        self.inner().offsets(table).await
    }

    fn change_log(&self, table: &Table) -> Result<Arc<dyn ChangeLog>> {
        refuse_changes(&table.name.schema)?;
        self.inner().change_log(table)
    }

    fn row_identity(&self, table: &Table) -> Result<Vec<usize>> {
        refuse_changes(&table.name.schema)?;
        self.inner().row_identity(table)
    }

    fn keeps_statistics(&self) -> bool {
        self.inner().keeps_statistics()
    }

    fn stored_type(&self, ty: &SqlType) -> SqlType {
        self.inner().stored_type(ty)
    }

    fn session_properties(&self) -> Vec<SessionProperty> {
        self.inner().session_properties()
    }
}
