//! The remote cluster's catalogs, tables and statistics, asked for in ordinary SQL.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tributary_exec::between_clusters::decode_type;
use tributary_proto::RemoteColumn;
use tributary_remote_sql::{Abilities, Dialect, Select, Term, quote, sample_value};
use tributary_spi::{
    Column, ColumnEstimate, ErrorCode, Estimate, Handle, Placement, Result, Scan, Session, Table,
    TableName,
};

use crate::cache::Cache;
use crate::config::Config;
use crate::dialect::TrinoSql;
use crate::native::Native;
use crate::remote::{Protocol, Remote, TextRow};
use crate::trino::Http;

/// A site that moves from Trino to Tributary is noticed this soon. Until then HTTP serves it too.
const PROTOCOL_KEPT: Duration = Duration::from_secs(600);
const STATISTICS_KEPT: Duration = Duration::from_secs(60);
const BYTES_PER_VIEW: u64 = 16;

/// The user, the route and the SQL. An answer to another route would hide a cycle of clusters.
type Question = (String, Vec<String>, String);

pub struct Cluster {
    pub config: Arc<Config>,
    pub native: Native,
    pub http: Http,
    protocol: Cache<(), Protocol>,
    rows: Cache<Question, Arc<[TextRow]>>,
    statistics: Cache<Question, Arc<[TextRow]>>,
    columns: Cache<Question, Arc<[RemoteColumn]>>,
}

impl Cluster {
    pub fn new(config: Config) -> Result<Self> {
        let (ttl, config) = (config.metadata_ttl, Arc::new(config));
        Ok(Self {
            native: Native::new(Arc::clone(&config))?,
            http: Http::new(Arc::clone(&config))?,
            config,
            protocol: Cache::new(PROTOCOL_KEPT),
            rows: Cache::new(ttl),
            statistics: Cache::new(if ttl.is_zero() { ttl } else { STATISTICS_KEPT }),
            columns: Cache::new(ttl),
        })
    }

    pub async fn protocol(&self) -> Result<Protocol> {
        if let Some(protocol) = self.config.protocol {
            return Ok(protocol);
        }
        let detect = async {
            match self.http.announced_protocol().await? {
                Protocol::Native if let Err(error) = self.native.probe().await => {
                    tracing::warn!(catalog = self.config.catalog, %error, "gRPC does not reach the remote cluster, so HTTP is used");
                    Ok(Protocol::Trino)
                }
                protocol => Ok(protocol),
            }
        };
        self.protocol.get((), detect).await
    }

    /// It is known once a table has been looked up.
    pub fn known_protocol(&self) -> Option<Protocol> {
        self.config.protocol.or_else(|| self.protocol.fresh(&()))
    }

    async fn remote(&self) -> Result<Box<dyn Remote>> {
        Ok(match self.protocol().await? {
            Protocol::Native => Box::new(self.native.clone()),
            protocol => Box::new(self.http.speaking(protocol == Protocol::Presto)),
        })
    }

    fn question(&self, session: &Session, sql: &str) -> Question {
        (
            self.config.user(session).to_owned(),
            session.route.clone(),
            format!("{} {sql}", session.zone_name()),
        )
    }

    async fn rows(
        &self,
        cache: &Cache<Question, Arc<[TextRow]>>,
        session: &Session,
        sql: &str,
    ) -> Result<Arc<[TextRow]>> {
        let fetch = async { Ok(self.remote().await?.rows(session, sql).await?.into()) };
        cache.get(self.question(session, sql), fetch).await
    }

    /// What a `SHOW` lists. Nothing, if its schema does not exist.
    pub async fn names(&self, session: &Session, show: &str) -> Result<Vec<String>> {
        match self.rows(&self.rows, session, show).await {
            Err(error) if error.code == ErrorCode::SchemaNotFound => Ok(Vec::new()),
            rows => Ok(rows?
                .iter()
                .filter_map(|row| row.first()?.clone())
                .collect()),
        }
    }

    pub async fn table(
        &self,
        session: &Session,
        catalog: &str,
        name: &TableName,
    ) -> Result<Option<Table>> {
        let relation = [catalog, &name.schema, &name.table]
            .map(quote::<TrinoSql>)
            .join(".");
        // Once, and not for each of the questions below.
        self.protocol().await?;
        let describe = format!("DESCRIBE {relation}");
        let is_stored = self.is_stored(session, catalog, name);
        let (table, described) = tokio::join!(
            self.relation(session, name, relation, is_stored),
            self.rows(&self.rows, session, &describe)
        );
        let mut table = match table {
            Err(error)
                if matches!(
                    error.code,
                    ErrorCode::SchemaNotFound | ErrorCode::TableNotFound
                ) =>
            {
                return Ok(None);
            }
            table => table?,
        };
        for row in described.iter().flat_map(|rows| rows.iter()) {
            let text = |position: usize| row.get(position)?.clone().filter(|text| !text.is_empty());
            let name = text(0);
            if let Some(column) = table
                .columns
                .iter_mut()
                .find(|column| Some(&column.name) == name.as_ref())
            {
                (column.extra, column.comment) = (text(2), text(3));
            }
        }
        Ok(Some(table))
    }

    /// Whether it is known to be no view. Another Tributary need not be asked: it keeps the filters
    /// of a view ahead of ours by itself.
    async fn is_stored(&self, session: &Session, catalog: &str, name: &TableName) -> bool {
        let [schema, table] = [&name.schema, &name.table].map(|name| TrinoSql::text_literal(name));
        let views = format!("{}.information_schema.views", quote::<TrinoSql>(catalog));
        let sql = format!(
            "SELECT table_name FROM {views} WHERE table_schema = {schema} AND table_name = {table}"
        );
        self.protocol()
            .await
            .is_ok_and(|protocol| protocol != Protocol::Native)
            && self
                .rows(&self.rows, session, &sql)
                .await
                .is_ok_and(|views| views.is_empty())
    }

    /// A column of a type that we lack is left out.
    pub async fn relation(
        &self,
        session: &Session,
        name: &TableName,
        from: String,
        is_stored: impl Future<Output = bool>,
    ) -> Result<Table> {
        let (all, is_stored) = tokio::join!(self.columns_of(session, &from), is_stored);
        let all = all?;
        let known = all
            .iter()
            .filter_map(|column| Some((&column.name, decode_type(column)?)));
        let (columns, terms) = known
            .map(|(name, ty)| {
                (
                    Column::new(name.to_lowercase(), ty.clone()),
                    Term::new(quote::<TrinoSql>(name), ty, ()),
                )
            })
            .unzip();
        let protocol = self.protocol().await?;
        let abilities = Abilities {
            any_text: true,
            windows: true,
            all_functions: protocol != Protocol::Presto,
            keeps_guards: protocol == Protocol::Native,
            joins_by_index_only: false,
        };
        let names: Vec<_> = all.iter().map(|column| column.name.clone()).collect();
        let select = Select::<TrinoSql>::new(from, &names, terms, abilities)
            .of_table(name.clone(), is_stored);
        Ok(Table {
            name: name.clone(),
            columns,
            handle: Handle::new(&select)?,
            version: None,
            placement: Placement::AnyWorker,
        })
    }

    async fn columns_of(&self, session: &Session, from: &str) -> Result<Arc<[RemoteColumn]>> {
        let fetch = async { Ok(self.remote().await?.columns(session, from).await?.into()) };
        self.columns.get(self.question(session, from), fetch).await
    }

    /// A query as a relation in which every column can be selected by its name.
    pub async fn subquery(&self, session: &Session, sql: &str) -> Result<String> {
        let from = format!("({sql}\n) AS q");
        let columns = self.columns_of(session, &from).await?;
        let (mut names, mut taken, mut are_own) = (Vec::new(), HashSet::new(), true);
        for (position, column) in columns.iter().enumerate() {
            // What a result calls a column that has no name. A query cannot refer to it so.
            let stand_in = format!("_col{position}");
            let is_own = taken.insert(column.name.to_lowercase()) && column.name != stand_in;
            are_own &= is_own;
            names.push(quote::<TrinoSql>(if is_own {
                &column.name
            } else {
                &stand_in
            }));
        }
        Ok(match are_own {
            true => from,
            false => format!("{from} ({})", names.join(", ")),
        })
    }

    /// What `SHOW STATS` says there: a row for each column, in order, and then one for the whole.
    pub async fn estimate(&self, session: &Session, scan: &Scan) -> Result<Estimate> {
        let sql = format!(
            "SHOW STATS FOR ({})",
            Select::<TrinoSql>::of_scan(&Scan {
                limit: None,
                ..scan.clone()
            })?
            .sql()
        );
        let stats = self.rows(&self.statistics, session, &sql).await.unwrap_or_else(|error| {
            tracing::debug!(table = %scan.table.name, %error, "The remote cluster gave no statistics");
            Arc::default()
        });
        let number = |row: &TextRow, position: usize| {
            row.get(position)?
                .as_ref()?
                .parse::<f64>()
                .ok()
                .filter(|it| it.is_finite())
        };
        let Some(rows) = stats.iter().find_map(|row| number(row, 4)) else {
            return Ok(Estimate::default());
        };
        let wanted = || {
            scan.columns
                .iter()
                .filter_map(|column| scan.table.columns.get(*column))
        };
        let columns = wanted().map(|column| {
            let is_named = |row: &&TextRow| {
                row.first()
                    .is_some_and(|name| name.as_ref() == Some(&column.name))
            };
            let row = stats.iter().find(is_named).cloned().unwrap_or_default();
            let value = |position: usize| sample_value(row.get(position)?.as_ref()?, &column.ty);
            ColumnEstimate {
                bytes: number(&row, 1).map(|bytes| bytes as u64),
                distinct: number(&row, 2).map(|distinct| distinct as u64),
                nulls: number(&row, 3).map(|share| (share * rows) as u64),
                min: value(5),
                max: value(6),
                counted: false,
            }
        });
        let (columns, rows): (Vec<_>, _) = (columns.collect(), rows as u64);
        let sizes = wanted().zip(&columns).map(|(column, known)| {
            let width = column
                .ty
                .arrow_type()
                .primitive_width()
                .map_or(BYTES_PER_VIEW, |width| width as u64);
            rows.saturating_mul(width)
                .saturating_add(known.bytes.unwrap_or(0))
        });
        Ok(Estimate {
            rows: Some(rows),
            bytes: Some(sizes.fold(0, u64::saturating_add)),
            columns,
        })
    }
}
