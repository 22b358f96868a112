//! Asks connectors about the tables of a plan, and answers the optimizer from that.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tributary_optimizer::{RemoteScan, Tables};
use tributary_spi::{Catalog, Estimate, Scan, Session, Site, Table};
use tributary_sql::TableSourceFactory;

use crate::QueryContext;
use crate::shared_results::{SHARED_CATALOG, shared_table};
use crate::table_source::{ConnectorTable, table_source};

const CONCURRENT_ESTIMATES: usize = 16;

/// What `ANALYZE` has found.
pub trait StoredStatistics: Debug + Send + Sync {
    /// Improves what the connector said of a scan. There is an entry for each of its columns.
    fn refine(&self, catalog: &str, scan: &Scan, estimate: &mut Estimate);
}

pub(crate) fn with_table<T>(
    scan: &TableScan,
    read: impl FnOnce(&ConnectorTable) -> T,
) -> Option<T> {
    with_source(&scan.source, read)
}

pub(crate) fn remote_scan(scan: &TableScan) -> Option<RemoteScan> {
    with_table(scan, |table| RemoteScan {
        catalog: table.catalog.clone(),
        scan: table.as_scan(scan.projection.as_ref(), &scan.filters, scan.fetch),
        is_query: table.is_query,
    })
}

fn with_source<T>(
    source: &Arc<dyn TableSource>,
    read: impl FnOnce(&ConnectorTable) -> T,
) -> Option<T> {
    source_as_provider(source).ok()?.downcast_ref().map(read)
}

/// Leaves an estimate with each table of the plan.
pub(crate) fn fetch(
    plan: &LogicalPlan,
    session: &Arc<Session>,
    statistics: &Arc<dyn StoredStatistics>,
) -> Result<BoxFuture<'static, tributary_spi::Result<()>>> {
    let mut asked = Vec::new();
    plan.apply(|node| {
        if let LogicalPlan::TableScan(node) = node {
            asked.extend(with_table(node, |table| {
                let scan = table.as_scan(node.projection.as_ref(), &node.filters, node.fetch);
                let (catalog, known) = (table.catalog.clone(), Arc::clone(&table.known));
                let (session, statistics) = (Arc::clone(session), Arc::clone(statistics));
                async move {
                    let estimate = catalog.connector.estimate(&session, &scan).await;
                    let mut estimate = estimate.map_err(|error| catalog.blame(error))?;
                    estimate
                        .columns
                        .resize(scan.columns.len(), Default::default());
                    statistics.refine(&catalog.name, &scan, &mut estimate);
                    known.lock().learn(&scan.columns, estimate);
                    Ok(())
                }
                .boxed()
            }));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(stream::iter(asked)
        .buffer_unordered(CONCURRENT_ESTIMATES)
        .try_collect()
        .boxed())
}

/// What is known of the rows that a query wants of a table.
#[derive(Debug, Default)]
pub(crate) struct Known {
    estimate: Estimate,
    /// The position in the table of each of the estimate's columns.
    columns: Vec<usize>,
}

impl Known {
    fn learn(&mut self, columns: &[usize], mut estimate: Estimate) {
        self.columns.splice(..0, columns.iter().copied());
        estimate.columns.append(&mut self.estimate.columns);
        self.estimate = estimate;
    }

    pub fn of(&self, columns: &[usize]) -> Estimate {
        let column = |column: &usize| {
            let position = self.columns.iter().position(|known| known == column)?;
            self.estimate.columns.get(position).cloned()
        };
        Estimate {
            columns: columns
                .iter()
                .map(|index| column(index).unwrap_or_default())
                .collect(),
            ..self.estimate
        }
    }
}

pub(crate) struct PlanTables {
    shared: Catalog,
    source: TableSourceFactory,
}

impl PlanTables {
    pub fn of(query: &QueryContext) -> tributary_spi::Result<Self> {
        Ok(Self {
            shared: query.catalog(SHARED_CATALOG)?,
            source: table_source(&query.settings),
        })
    }
}

impl Tables for PlanTables {
    fn estimate(&self, scan: &TableScan) -> Estimate {
        let of_table = |table: &ConnectorTable| {
            table
                .known
                .lock()
                .of(&table.columns(scan.projection.as_ref()))
        };
        with_table(scan, of_table).unwrap_or_default()
    }

    fn are_same(&self, one: &TableScan, other: &TableScan) -> bool {
        let identity = |table: &ConnectorTable| {
            // Each read of a shared result has its own names for the columns.
            let (name, handle, version) =
                (&table.table.name, &table.table.handle, &table.table.version);
            let types: Vec<_> = table
                .table
                .columns
                .iter()
                .map(|column| column.ty.clone())
                .collect();
            (
                table.catalog.name.clone(),
                name.clone(),
                handle.clone(),
                version.clone(),
                types,
            )
        };
        with_table(one, identity).is_some_and(|one| with_table(other, identity) == Some(one))
    }

    fn shared(
        &self,
        number: usize,
        schema: SchemaRef,
        estimate: Estimate,
    ) -> Result<Arc<dyn TableSource>> {
        let table = Arc::new(shared_table(number, &schema)?);
        let source = ConnectorTable::new(self.shared.clone(), table, schema, true);
        source.known.lock().learn(&source.columns(None), estimate);
        Ok(provider_as_source(Arc::new(source)))
    }

    fn site(&self, scan: &TableScan) -> Option<Site> {
        with_table(scan, ConnectorTable::site)?
    }

    fn identity(&self, scan: &TableScan) -> u64 {
        with_table(scan, ConnectorTable::identity).unwrap_or_default()
    }

    fn remote(&self, scan: &TableScan) -> Option<RemoteScan> {
        remote_scan(scan)
    }

    fn table(
        &self,
        catalog: Catalog,
        table: Arc<Table>,
        schema: SchemaRef,
    ) -> Arc<dyn TableSource> {
        (self.source)(catalog, table, schema)
    }

    fn query(
        &self,
        catalog: Catalog,
        table: Arc<Table>,
        schema: SchemaRef,
        estimate: Estimate,
    ) -> Arc<dyn TableSource> {
        let mut source = ConnectorTable::new(catalog, table, schema, true);
        source.is_query = true;
        source.known.lock().learn(&source.columns(None), estimate);
        provider_as_source(Arc::new(source))
    }

    fn explain(&self, leaf: &Arc<dyn TableSource>, kept: Option<String>) {
        with_source(leaf, |table| *table.kept.lock() = kept);
    }
}
