//! A read of one table, and the pieces it is cut into.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use serde::{Deserialize, Serialize};

use crate::{
    Column, Conjunction, Constraint, Domain, Handle, IndexMethod, Session, Sieve, SqlType, Table,
    Version,
};

const PLAIN_BATCH_SIZE: usize = 8192;

/// What a query wants of one table. Columns are named by their position in the table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    pub table: Arc<Table>,
    /// The columns to return, in this order. With none, batches carry only a row count.
    pub columns: Vec<usize>,
    /// Filters that the connector promised to apply exactly; nobody checks them again.
    pub enforced: Vec<(usize, Domain)>,
    /// The other filters and, when a split is read, the keys of joins. A connector may use this to skip data, or ignore it.
    pub constraint: Constraint,
    /// A split may stop after this many rows. Set only when every filter is enforced.
    pub limit: Option<usize>,
    /// If set, the engine gives for each file the index entry of the one column, and no rows.
    pub indexing: Option<IndexMethod>,
    /// Whether files are to be cut as every such scan cuts them, into splits that have a [`Home`].
    pub is_steady: bool,
}

impl Scan {
    /// Of every row.
    pub fn new(table: Arc<Table>, columns: Vec<usize>) -> Self {
        Self {
            table,
            columns,
            enforced: Vec::new(),
            constraint: Constraint::all(),
            limit: None,
            indexing: None,
            is_steady: false,
        }
    }

    /// All its filters, enforced or not.
    pub fn whole_constraint(&self) -> Constraint {
        let enforced = self.enforced.iter();
        enforced.fold(self.constraint.clone(), |all, (column, domain)| {
            all.and(&Constraint::on_column(*column, domain.clone()))
        })
    }

    /// The schema of the batches that a read returns.
    pub fn schema(&self) -> SchemaRef {
        if self.indexing.is_some() {
            return Column::schema([&Column::new("entry", SqlType::Varbinary)]);
        }
        Column::schema(
            self.columns
                .iter()
                .filter_map(|column| self.table.columns.get(*column)),
        )
    }
}

/// A piece of a scan that one worker reads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    pub handle: Handle,
    pub version: Option<Version>,
    /// What is known of every row, such as partition values. The coordinator drops the split
    /// if no such row can pass the constraint.
    pub known: Conjunction,
    /// The coordinator sets this if the worker is to keep what it reads from storage.
    pub is_cached: bool,
    #[serde(skip)]
    pub home: Home,
}

/// Tells the coordinator which worker is best placed to read a split.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Home {
    /// The same for the same part of a file, in any query.
    pub key: u64,
    /// The names and addresses of the machines that store it.
    pub hosts: Vec<String>,
}

impl Split {
    pub fn new(handle: Handle) -> Self {
        Self {
            handle,
            version: None,
            known: Conjunction::new(),
            is_cached: false,
            home: Home::default(),
        }
    }
}

/// All that a connector needs to read the splits of a scan on a worker.
#[derive(Debug, Clone)]
pub struct ReadRequest {
    pub session: Arc<Session>,
    pub scan: Arc<Scan>,
    /// Rows for which this is not true will be dropped later, so a reader may skip them. It reads
    /// the columns of [`Scan::schema`], and may hold dynamic filters that tighten over time.
    pub predicate: Option<Arc<dyn PhysicalExpr>>,
    /// Tests that a reader may drop rows with, before it decodes their other columns.
    pub sieves: Vec<Arc<Sieve>>,
    /// Whether it may use a decoder that leaves out the rows which they drop.
    pub selective: bool,
    /// Whether to read through the node's data cache; `None` leaves that to the catalog.
    pub is_cached: Option<bool>,
    pub batch_size: usize,
    /// Bytes read from storage or received from the source.
    pub physical_bytes: Counter,
    /// For the reader's own figures in `EXPLAIN ANALYZE`.
    pub metrics: ExecutionPlanMetricsSet,
}

impl ReadRequest {
    /// A plain read, which counts toward no query's figures.
    pub fn new(session: Arc<Session>, scan: Arc<Scan>) -> Self {
        Self {
            session,
            scan,
            predicate: None,
            sieves: Vec::new(),
            selective: false,
            is_cached: None,
            batch_size: PLAIN_BATCH_SIZE,
            physical_bytes: Counter::default(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
