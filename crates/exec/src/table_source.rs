//! A connector's table as a leaf of a logical plan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session as PlannerSession, TableProvider};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableSource, TableType};
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;
use tributary_optimizer::{constraint, exact_domain};
use tributary_spi::{Catalog, Domain, Error, Placement, Scan, Site, Table};
use tributary_sql::TableSourceFactory;

use crate::Settings;
use crate::estimates::Known;
use crate::operators::ScanExec;
use crate::plan::Planning;

/// More than this makes a source's SQL too long to be worth sending.
const MAX_ENFORCED_RANGES: usize = 1000;

pub fn table_source(settings: &Settings) -> TableSourceFactory {
    fn source<const PUSHDOWN: bool>(
        catalog: Catalog,
        table: Arc<Table>,
        schema: SchemaRef,
    ) -> Arc<dyn TableSource> {
        // Only a filter on its name finds a schema that its connector does not list.
        let pushdown = PUSHDOWN || table.placement == Placement::System;
        provider_as_source(Arc::new(ConnectorTable::new(
            catalog, table, schema, pushdown,
        )))
    }
    if settings.pushdown {
        source::<true>
    } else {
        source::<false>
    }
}

#[derive(Debug)]
pub(crate) struct ConnectorTable {
    pub catalog: Catalog,
    pub table: Arc<Table>,
    pub known: Arc<Mutex<Known>>,
    /// Whether the optimizer had it made of a subquery.
    pub is_query: bool,
    /// What its source was not asked to do, and why.
    pub kept: Mutex<Option<String>>,
    schema: SchemaRef,
    pushdown: bool,
}

impl ConnectorTable {
    pub fn new(catalog: Catalog, table: Arc<Table>, schema: SchemaRef, pushdown: bool) -> Self {
        Self {
            catalog,
            table,
            known: Arc::default(),
            is_query: false,
            kept: Mutex::default(),
            schema,
            pushdown,
        }
    }

    pub fn identity(&self) -> u64 {
        tributary_optimizer::Digest::of(&Arc::as_ptr(&self.known)).0
    }

    pub fn site(&self) -> Option<Site> {
        self.catalog
            .connector
            .site(&self.table)
            .filter(|_| self.pushdown)
    }

    pub fn columns(&self, projection: Option<&Vec<usize>>) -> Vec<usize> {
        projection
            .cloned()
            .unwrap_or_else(|| (0..self.table.columns.len()).collect())
    }

    pub fn as_scan(
        &self,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Scan {
        let mut scan = Scan {
            limit: limit.filter(|_| self.pushdown),
            ..Scan::new(Arc::clone(&self.table), self.columns(projection))
        };
        for filter in filters {
            match self.enforced(filter) {
                Some(enforced) => scan.enforced.push(enforced),
                None => {
                    scan.constraint = scan.constraint.and(&constraint(filter, &self.schema));
                    scan.limit = None;
                }
            }
        }
        scan
    }

    fn enforced(&self, filter: &Expr) -> Option<(usize, Domain)> {
        exact_domain(filter, &self.schema).filter(|(column, domain)| {
            domain.ranges().len() <= MAX_ENFORCED_RANGES
                && self
                    .catalog
                    .connector
                    .enforces(&self.table, *column, domain)
        })
    }
}

#[async_trait]
impl TableProvider for ConnectorTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.pushdown {
            false => TableProviderFilterPushDown::Unsupported,
            true if self.enforced(filter).is_some() => TableProviderFilterPushDown::Exact,
            true => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn PlannerSession,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let planning: Arc<Planning> = state
            .config()
            .get_extension()
            .ok_or_else(|| Error::internal("A scan is planned outside a query"))?;
        let scan = self.as_scan(projection, filters, limit);
        let estimate = self.known.lock().of(&[]);
        let schema = Arc::new(self.schema.project(&scan.columns)?);
        let partitions = state.config().target_partitions();
        let scan = ScanExec::new(
            planning.next_scan_id(),
            self.catalog.name.clone(),
            Arc::new(scan),
            schema,
            partitions,
        );
        Ok(Arc::new(
            scan.with_origin(
                self.identity(),
                self.catalog.connector.stored_files(&self.table).is_some(),
            )
            .with_estimate(estimate)
            .with_kept(self.kept.lock().clone())
            .with_hints_accepted(self.pushdown),
        ))
    }
}
