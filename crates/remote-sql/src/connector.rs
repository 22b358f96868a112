//! The connector contract, over a dialect and a transport.

use std::sync::Arc;
use std::{any, fmt};

use async_stream::try_stream;
use async_trait::async_trait;
use futures::{StreamExt, stream};
use tributary_spi::{
    BatchStream, Connector, Constraint, Domain, Estimate, Handle, LiveConstraint, ReadRequest,
    Result, Scan, Session, Split, SplitStream, SqlType, Table, TableName,
};

use crate::metadata::Metadata;
use crate::pool::Pool;
use crate::select::Select;
use crate::statistics::StatisticsCache;
use crate::{BatchBuilder, Dialect, Progress, SourceConfig, Transport};

pub struct RemoteConnector<D> {
    metadata: Metadata<D>,
    pool: Arc<Pool>,
    statistics: Option<StatisticsCache>,
}

impl<D: Dialect> RemoteConnector<D> {
    /// Does no I/O. Cancellations will run on the runtime that this is called in.
    pub fn new(dialect: D, transport: Box<dyn Transport>, config: SourceConfig) -> Result<Self> {
        let pool = Pool::new(transport, config.pool)?;
        let metadata = Metadata {
            dialect,
            rules: config.types,
            pool: Arc::clone(&pool),
        };
        Ok(Self {
            metadata,
            pool,
            statistics: config.statistics.then(StatisticsCache::default),
        })
    }

    fn sql(scan: &Scan) -> Result<String> {
        Select::<D>::from(&scan.table)?.sql(scan)
    }
}

impl<D> fmt::Debug for RemoteConnector<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(any::type_name::<Self>())
    }
}

#[async_trait]
impl<D: Dialect> Connector for RemoteConnector<D> {
    async fn schemas(&self, _session: &Session) -> Result<Vec<String>> {
        self.metadata.schemas().await
    }

    async fn tables(&self, _session: &Session, schema: &str) -> Result<Vec<String>> {
        self.metadata.tables(schema).await
    }

    async fn table(&self, _session: &Session, name: &TableName) -> Result<Option<Table>> {
        self.metadata.table(name).await
    }

    /// Asks the source's planner, which has its statistics and can see through its views.
    async fn estimate(&self, _session: &Session, scan: &Scan) -> Result<Estimate> {
        let enforced_only = Scan {
            constraint: Constraint::all(),
            limit: None,
            ..scan.clone()
        };
        let explain = format!("{} {}", D::EXPLAIN, Self::sql(&enforced_only)?);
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
        Select::<D>::from(table).is_ok_and(|select| select.exact_filter(column, domain).is_some())
    }

    fn describe(&self, scan: &Scan) -> Option<String> {
        Self::sql(scan).ok()
    }

    fn splits(
        &self,
        _: Arc<Session>,
        _: Arc<Scan>,
        _: LiveConstraint,
        _readers: usize,
    ) -> SplitStream {
        stream::iter([Ok(Split::new(Handle::default()))]).boxed()
    }

    fn read(&self, request: &ReadRequest, _split: Split) -> BatchStream {
        let pool = Arc::clone(&self.pool);
        let request = request.clone();
        Box::pin(try_stream! {
            let sql = Self::sql(&request.scan)?;
            let mut batch = BatchBuilder::new(&request)?;
            let mut lease = pool.lease().await?;
            lease.connection()?.start(&sql).await?;
            while lease.connection()?.fill(&mut batch).await? == Progress::More {
                yield batch.take()?;
            }
            // Before the last batch, after which a LIMIT drops this stream without polling it again.
            lease.release();
            let last = batch.take()?;
            if last.num_rows() > 0 {
                yield last;
            }
        })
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
