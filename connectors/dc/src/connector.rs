//! The connector contract, for the remote cluster and for each of its catalogs.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, stream};
use tributary_exec::ResultFilter;
use tributary_remote_sql::{
    Allowed, Dialect, MAX_LISTED_KEYS, Select, holding, passed_query, push_down, quote,
};
use tributary_spi::{
    BatchStream, Connector, Declined, Domain, Estimate, LiveConstraint, PropertyList, ReadRequest,
    Result, Scan, Session, Site, Split, SplitStream, Table, TableName,
};

use crate::dialect::TrinoSql;
use crate::metadata::Cluster;
use crate::native::Started;
use crate::remote::{Part, Protocol};

/// A link of 100 Mbit/s takes about this many times as long for a row as we take to probe with it.
const ROW_COST: f64 = 300.0;
/// As many as a bloom filter of the greatest size holds.
const MOST_KEYS: usize = 4 << 20;

pub struct RemoteCatalog {
    pub cluster: Arc<Cluster>,
    /// `None` for the cluster itself, which holds catalogs and no schemas.
    pub name: Option<String>,
}

impl fmt::Debug for RemoteCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RemoteCatalog({:?})", self.name)
    }
}

#[async_trait]
impl Connector for RemoteCatalog {
    fn nested(&self, name: &str) -> Option<Arc<dyn Connector>> {
        let inner = Self {
            cluster: Arc::clone(&self.cluster),
            name: Some(name.to_owned()),
        };
        self.name.is_none().then(|| Arc::new(inner) as _)
    }

    async fn nested_names(&self, session: &Session) -> Result<Vec<String>> {
        self.cluster.names(session, "SHOW CATALOGS").await
    }

    async fn schemas(&self, session: &Session) -> Result<Vec<String>> {
        let Some(catalog) = self.name.as_deref().map(quote::<TrinoSql>) else {
            return Ok(Vec::new());
        };
        self.cluster
            .names(session, &format!("SHOW SCHEMAS FROM {catalog}"))
            .await
    }

    async fn tables(&self, session: &Session, schema: &str) -> Result<Vec<String>> {
        let Some(catalog) = self.name.as_deref().map(quote::<TrinoSql>) else {
            return Ok(Vec::new());
        };
        self.cluster
            .names(
                session,
                &format!("SHOW TABLES FROM {catalog}.{}", quote::<TrinoSql>(schema)),
            )
            .await
    }

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>> {
        match &self.name {
            Some(catalog) => self.cluster.table(session, catalog, name).await,
            None => Ok(None),
        }
    }

    fn table_function_parameters(&self, name: &TableName) -> Option<&'static [&'static str]> {
        passed_query::parameters(name)
    }

    async fn table_function(
        &self,
        session: &Session,
        name: &TableName,
        arguments: PropertyList,
    ) -> Result<Table> {
        let sql = passed_query::text(arguments)?;
        let from = match self.name.as_deref().map(quote::<TrinoSql>) {
            Some(catalog) => format!(
                "TABLE({catalog}.system.query(query => {}))",
                TrinoSql::text_literal(&sql)
            ),
            None => self.cluster.subquery(session, &sql).await?,
        };
        self.cluster
            .relation(session, name, from, async { false })
            .await
    }

    async fn estimate(&self, session: &Session, scan: &Scan) -> Result<Estimate> {
        self.cluster.estimate(session, scan).await
    }

    fn enforces(&self, table: &Table, column: usize, domain: &Domain) -> bool {
        Select::<TrinoSql>::decode(table)
            .is_ok_and(|select| select.exact_filter(column, domain).is_some())
    }

    fn site(&self, _: &Table) -> Option<Site> {
        let takes_only_lists = self
            .cluster
            .known_protocol()
            .is_some_and(|it| it != Protocol::Native);
        let most_keys = if takes_only_lists {
            MAX_LISTED_KEYS
        } else {
            MOST_KEYS
        };
        Some(Site {
            name: self.cluster.config.catalog.clone(),
            row_cost: ROW_COST,
            most_keys,
        })
    }

    fn push_down(&self, node: &LogicalPlan, inputs: &[Scan]) -> Result<Table, Declined> {
        push_down::<TrinoSql>(
            node,
            inputs,
            self.cluster.config.pushdown.then_some(Allowed::ALL),
        )
    }

    fn describe(&self, scan: &Scan) -> Option<String> {
        Some(
            Select::<TrinoSql>::narrowed(scan, &scan.constraint)
                .ok()?
                .sql(),
        )
    }

    fn splits(
        &self,
        session: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        readers: usize,
    ) -> SplitStream {
        let cluster = Arc::clone(&self.cluster);
        holding(async move { start(&cluster, &session, &scan, &constraint, readers).await })
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        match split.handle.decode() {
            Ok(Part::Stream {
                node,
                secret,
                number,
            }) => self.cluster.native.read(request, node, secret, number),
            Ok(Part::Statement { is_presto }) => {
                self.cluster.http.speaking(is_presto).read(request)
            }
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }
}

/// A join asks for no split of its probe side before it has told its keys, so they are all here.
async fn start(
    cluster: &Cluster,
    session: &Session,
    scan: &Scan,
    constraint: &LiveConstraint,
    readers: usize,
) -> Result<(Vec<Part>, Option<Started>)> {
    let (constraint, protocol) = (constraint.current(), cluster.protocol().await?);
    if constraint.is_none() {
        return Ok((Vec::new(), None));
    }
    if protocol != Protocol::Native {
        return Ok((
            vec![Part::Statement {
                is_presto: protocol == Protocol::Presto,
            }],
            None,
        ));
    }
    let filters = constraint.keys().filter_map(|(column, keys)| {
        let column = scan.columns.iter().position(|read| *read == column)?;
        Some(ResultFilter {
            column,
            keys: Arc::new(keys.clone()),
        })
    });
    let sql = Select::<TrinoSql>::narrowed(scan, &scan.constraint)?.sql();
    let started = cluster
        .native
        .start(session, sql, &filters.collect::<Vec<_>>())
        .await?;
    let streams = readers.clamp(1, cluster.config.streams.into());
    Ok((
        (0..streams as u32)
            .map(|number| started.stream(number))
            .collect(),
        Some(started),
    ))
}
