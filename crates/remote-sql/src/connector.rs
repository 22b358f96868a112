//! The connector contract, over a dialect and a transport.

use std::sync::Arc;
use std::{any, fmt};

use async_stream::try_stream;
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::logical_expr::{Join, LogicalPlan};
use tributary_spi::{
    BatchStream, ChangeLog, Connector, Declined, Domain, Error, ErrorCode, Estimate, Expiring,
    Handle, LiveConstraint, PropertyList, ReadRequest, Reading, Result, Scan, Session, Site, Split,
    SplitStream, SqlType, Table, TableName, WriteTarget, refuse,
};

use crate::changes::{Logs, is_of_changes, table_of_changes};
use crate::config::DROP_KEY;
use crate::metadata::Metadata;
use crate::pool::Pool;
use crate::query::joins_by_key;
use crate::splits::{self, Part};
use crate::statistics::StatisticsCache;
use crate::{
    Allowed, BatchBuilder, Database, MAX_LISTED_KEYS, Progress, Select, SourceConfig, Transport,
    passed_query, qualified, quote,
};

/// A database takes about this many times as long to send a row as we take to probe with it.
const ROW_COST: f64 = 50.0;
/// About what a column takes in memory, with its part of the handle.
const COLUMN_BYTES: usize = 512;

pub struct RemoteConnector<D> {
    catalog: String,
    metadata: Metadata<D>,
    tables: Expiring<TableName, Table>,
    pool: Arc<Pool>,
    statistics: Option<StatisticsCache>,
    pushdown: Option<Allowed>,
    reads_ranges: bool,
    drops_tables: bool,
    logs: Option<Logs>,
}

impl<D: Database> RemoteConnector<D> {
    /// Does no I/O. Cancellations will run on the runtime that this is called in.
    pub fn new(
        catalog: &str,
        dialect: D,
        transport: Box<dyn Transport>,
        config: SourceConfig,
    ) -> Result<Self> {
        let pool = Pool::new(transport, config.pool)?;
        let metadata = Metadata {
            dialect,
            rules: config.types,
            pool: Arc::clone(&pool),
        };
        Ok(Self {
            catalog: catalog.to_owned(),
            metadata,
            tables: Expiring::new("table_metadata", config.metadata_lifetime, |table| {
                table.columns.len() * COLUMN_BYTES
            }),
            pool,
            statistics: config.statistics.then(StatisticsCache::default),
            pushdown: config.pushdown,
            reads_ranges: config.reads_ranges,
            drops_tables: config.drops_tables,
            logs: None,
        })
    }

    pub fn with_logs(self, logs: Logs) -> Self {
        Self {
            logs: Some(logs),
            ..self
        }
    }

    fn log_of(&self, remote: TableName) -> Result<Arc<dyn ChangeLog>> {
        let logs = self
            .logs
            .as_ref()
            .ok_or_else(|| refuse("replicating its tables"))?;
        Ok(logs(remote))
    }

    fn remote_name(table: &Table) -> Result<TableName> {
        let select = Select::<D>::decode(table)?;
        select
            .plain_table()
            .cloned()
            .ok_or_else(|| refuse("replicating a query"))
    }

    async fn run(&self, statement: String) -> Result<()> {
        self.pool.records(&statement).await.map(drop)
    }
}

impl<D> fmt::Debug for RemoteConnector<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(any::type_name::<Self>())
    }
}

#[async_trait]
impl<D: Database> Connector for RemoteConnector<D> {
    async fn schemas(&self, _session: &Session) -> Result<Vec<String>> {
        self.metadata.schemas().await
    }

    async fn tables(&self, _session: &Session, schema: &str) -> Result<Vec<String>> {
        self.metadata.tables(schema).await
    }

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>> {
        let table = self
            .tables
            .get_or_ask(session, name, self.metadata.table(name))
            .await?;
        match (table, session.step.as_deref()) {
            (Some(table), Some(step)) if let Reading::Changes(stretch) = &step.reading => {
                let remote = Self::remote_name(&table)?;
                table_of_changes(table, &remote, stretch).map(Some)
            }
            (table, _) => Ok(table),
        }
    }

    fn change_log(&self, table: &Table) -> Result<Arc<dyn ChangeLog>> {
        self.log_of(Self::remote_name(table)?)
    }

    fn table_function_parameters(&self, name: &TableName) -> Option<&'static [&'static str]> {
        passed_query::parameters(name)
    }

    async fn table_function(
        &self,
        _: &Session,
        name: &TableName,
        arguments: PropertyList,
    ) -> Result<Table> {
        self.metadata
            .query(name, &passed_query::text(arguments)?)
            .await
    }

    /// Asks the source's planner, which has its statistics and can see through its views.
    async fn estimate(&self, _session: &Session, scan: &Scan) -> Result<Estimate> {
        if is_of_changes(&scan.table) {
            return Ok(Estimate::default());
        }
        let explain = format!(
            "{} {}",
            D::EXPLAIN,
            Select::<D>::of_scan(&Scan {
                limit: None,
                ..scan.clone()
            })?
            .sql()
        );
        // A user may be allowed to read a view and not to explain it.
        let plan = self.pool.records(&explain).await.inspect_err(|error| {
            tracing::debug!(table = %scan.table.name, %error, "The source gave no estimate");
        });
        let Some(size) = plan.ok().and_then(|plan| D::plan_size(&plan)) else {
            return Ok(Estimate::default());
        };
        let estimates = match &self.statistics {
            Some(statistics) if !scan.columns.is_empty() => {
                statistics.estimate::<D>(&self.pool, scan, size.rows).await
            }
            _ => Vec::new(),
        };
        let columns = scan
            .columns
            .iter()
            .filter_map(|column| scan.table.columns.get(*column));
        let row_bytes = match size.row_bytes {
            Some(bytes) if !scan.columns.is_empty() => bytes,
            _ => columns.map(|column| typical_bytes(&column.ty)).sum(),
        };
        Ok(Estimate {
            rows: Some(size.rows),
            bytes: Some(size.rows.saturating_mul(row_bytes)),
            columns: estimates,
        })
    }

    fn enforces(&self, table: &Table, column: usize, domain: &Domain) -> bool {
        Select::<D>::decode(table).is_ok_and(|select| select.exact_filter(column, domain).is_some())
    }

    fn site(&self, table: &Table) -> Option<Site> {
        (!is_of_changes(table)).then(|| Site {
            name: self.catalog.clone(),
            row_cost: ROW_COST,
            most_keys: MAX_LISTED_KEYS,
        })
    }

    fn push_down(&self, node: &LogicalPlan, inputs: &[Scan]) -> Result<Table, Declined> {
        crate::push_down::<D>(node, inputs, self.pushdown)
    }

    fn joins_by_key(&self, join: &Join, inputs: &[Scan]) -> bool {
        joins_by_key::<D>(join, inputs)
    }

    fn describe(&self, scan: &Scan) -> Option<String> {
        Some(Select::<D>::narrowed(scan, &scan.constraint).ok()?.sql())
    }

    fn caches_metadata(&self) -> bool {
        self.tables.is_on()
    }

    fn splits(
        &self,
        _: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        readers: usize,
    ) -> SplitStream {
        if is_of_changes(&scan.table) {
            return Box::pin(futures::stream::iter([Ok(Split::new(Handle::default()))]));
        }
        let readers = if self.reads_ranges { readers } else { 1 };
        splits::list::<D>(Arc::clone(&self.pool), scan, constraint, readers)
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        if is_of_changes(&request.scan.table) {
            let handle = request.scan.table.handle.decode();
            let changes = handle
                .and_then(|(remote, stretch)| Ok(self.log_of(remote)?.read(request, stretch)));
            return changes.unwrap_or_else(|error| Box::pin(futures::stream::iter([Err(error)])));
        }
        let pool = Arc::clone(&self.pool);
        let request = request.clone();
        Box::pin(try_stream! {
            let Part { filter, begin } = split.handle.decode()?;
            let select = Select::<D>::narrowed(&request.scan, &request.scan.constraint)?;
            let sql = filter.into_iter().fold(select, Select::with_filter).sql();
            let mut batch = BatchBuilder::new(&request)?;
            let mut lease = pool.lease().await?;
            if let Some(begin) = &begin {
                lease.connection()?.records(begin).await?;
            }
            lease.connection()?.start(&sql).await?;
            while lease.connection()?.fill(&mut batch).await? == Progress::More {
                yield batch.take()?;
            }
            if begin.is_some() {
                lease.connection()?.records("COMMIT").await?;
            }
            // Before the last batch, after which a LIMIT drops this stream without polling it again.
            lease.release();
            let last = batch.take()?;
            if last.num_rows() > 0 {
                yield last;
            }
        })
    }

    async fn create_schema(
        &self,
        _: &Session,
        schema: &str,
        properties: PropertyList,
    ) -> Result<()> {
        properties.finish()?;
        D::check_name(schema)?;
        self.run(format!("CREATE SCHEMA {}", quote::<D>(schema)))
            .await
    }

    async fn drop_schema(&self, _: &Session, schema: &str) -> Result<()> {
        let spelling = self.metadata.existing_schema(schema).await?;
        // MySQL would drop them with it.
        if let Some(table) = self
            .metadata
            .names(&D::tables_query(&spelling))
            .await?
            .first()
        {
            let message = format!("Schema '{schema}' still has tables, such as '{table}'");
            return Err(Error::new(ErrorCode::SchemaNotEmpty, message));
        }
        self.run(format!("DROP SCHEMA {}", quote::<D>(&spelling)))
            .await
    }

    async fn drop_table(&self, _: &Session, table: &Table) -> Result<()> {
        if !self.drops_tables {
            return Err(Error::not_supported(format!(
                "This catalog drops no tables, since '{DROP_KEY}' is false"
            )));
        }
        let select = Select::<D>::decode(table)?;
        let name = select
            .plain_table()
            .ok_or_else(|| refuse("dropping a query"))?;
        self.run(format!("DROP TABLE {}", qualified::<D>(name)))
            .await
    }

    fn fills_missing_columns(&self) -> bool {
        true
    }

    async fn begin_write(&self, _: &Session, target: WriteTarget) -> Result<Handle> {
        Handle::new(&self.metadata.begin_write(target).await?)
    }

    async fn write(&self, _: &Session, write: &Handle, rows: BatchStream) -> Result<Vec<Bytes>> {
        Ok(vec![self.metadata.write(&write.decode()?, rows).await?])
    }

    async fn commit_write(
        &self,
        _: &Session,
        write: &Handle,
        fragments: Vec<Bytes>,
        _: Vec<Arc<Scan>>,
    ) -> Result<()> {
        self.metadata
            .commit_write(&write.decode()?, &fragments)
            .await
    }

    async fn abort_write(&self, write: &Handle, _: Vec<Bytes>) {
        if let Ok(write) = write.decode() {
            self.metadata.drop_staging(&write).await;
        }
    }
}

fn typical_bytes(ty: &SqlType) -> u64 {
    const VIEW: u64 = 16;
    const LONG_VALUE: u64 = 100;
    match ty {
        SqlType::Boolean => 1,
        SqlType::Char(length) | SqlType::Varchar(Some(length)) => {
            VIEW + u64::from(length / 2).min(LONG_VALUE)
        }
        _ => ty
            .arrow_type()
            .primitive_width()
            .map_or(VIEW + LONG_VALUE, |width| width as u64),
    }
}
