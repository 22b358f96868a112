//! `pg_catalog` as DataFusion sees it.
//!
//! datafusion-pg-catalog supplies `pg_type`, the keywords, and the columns of the tables that have
//! no rows here: Tributary has no indexes, keys, triggers, policies or stored functions.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int32Type, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProviderList, MemoryCatalogProviderList, SchemaProvider, Session, TableFunctionImpl,
    TableProvider,
};
use datafusion::datasource::{MemTable, TableType};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::scalar::ScalarValue;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::pg_catalog::{
    PG_CATALOG_TABLES, PgCatalogSchemaProvider, PgCatalogStaticTables,
};
use tributary_spi::Error;

use super::directory::Directory;
use super::tables::Listing;
use crate::postgres::values::SCALAR_TYPES;

const PG_TYPE: &str = "pg_type";

/// Unpacked by the first query that needs them.
static STOCK: LazyLock<Result<Arc<PgCatalogStaticTables>, Error>> =
    LazyLock::new(|| Ok(Arc::new(PgCatalogStaticTables::try_new()?)));

pub fn keywords() -> Result<Arc<dyn TableFunctionImpl>> {
    Ok(Arc::clone(&STOCK.clone()?.pg_get_keywords) as _)
}

pub fn is_always_empty(table: &str) -> bool {
    PG_CATALOG_TABLES.contains(&table) && table != PG_TYPE && Listing::named(table).is_none()
}

#[derive(Debug)]
pub struct PgCatalog(pub Arc<Directory>);

#[async_trait]
impl SchemaProvider for PgCatalog {
    fn table_names(&self) -> Vec<String> {
        PG_CATALOG_TABLES.iter().map(ToString::to_string).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some(listing) = Listing::named(name) {
            let directory = Arc::clone(&self.0);
            return Ok(Some(Arc::new(Listed { listing, directory })));
        }
        let stock = STOCK.clone()?;
        let batches = match name {
            PG_TYPE => stock
                .pg_type
                .data()
                .iter()
                .map(spoken_types)
                .collect::<Result<_>>()?,
            _ => Vec::new(),
        };
        let no_catalogs: Arc<dyn CatalogProviderList> = Arc::new(MemoryCatalogProviderList::new());
        let stock = PgCatalogSchemaProvider::try_new(no_catalogs, stock, EmptyContextProvider)?;
        let Some(table) = stock.build_table_by_name(name)? else {
            return Ok(None);
        };
        Ok(Some(Arc::new(MemTable::try_new(
            table.schema(),
            vec![batches],
        )?)))
    }

    fn table_exist(&self, name: &str) -> bool {
        PG_CATALOG_TABLES.contains(&name)
    }
}

fn spoken_types(types: &RecordBatch) -> Result<RecordBatch> {
    let oids = types
        .column_by_name("oid")
        .and_then(|oids| oids.as_primitive_opt::<Int32Type>());
    let oids = oids.ok_or_else(|| Error::internal("pg_type has no object ids"))?;
    let spoken = BooleanArray::from_unary(oids, |oid| {
        let mut types = SCALAR_TYPES
            .iter()
            .flat_map(|(scalar, array, _)| [scalar, array]);
        types.any(|ty| ty.oid() as i32 == oid)
    });
    Ok(filter_record_batch(types, &spoken)?)
}

#[derive(Debug)]
struct Listed {
    listing: Listing,
    directory: Arc<Directory>,
}

#[async_trait]
impl TableProvider for Listed {
    fn schema(&self) -> SchemaRef {
        self.listing.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut tables = self
            .listing
            .table_key()
            .and_then(|key| allowed(filters, key));
        // Only columns have comments, and these are numbered from 1.
        if allowed(filters, "objsubid").is_some_and(|numbers| numbers.iter().all(|n| *n < 1)) {
            tables = Some(BTreeSet::new());
        }
        let batch = self.listing.batch(&self.directory, tables.as_ref()).await?;
        let rows = MemTable::try_new(batch.schema(), vec![vec![batch]])?;
        rows.scan(state, projection, &[], None).await
    }
}

/// The values that the filters leave to a column of ids, if they list them.
fn allowed(filters: &[Expr], column: &str) -> Option<BTreeSet<i32>> {
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(found) if found.name == column);
    let number = |expr: &Expr| match expr {
        Expr::Literal(ScalarValue::Int32(number), _) => *number,
        _ => None,
    };
    let listed = filters.iter().filter_map(|filter| match filter {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Eq,
            right,
        }) if is_column(left) => Some(BTreeSet::from([number(right)?])),
        Expr::InList(list) if !list.negated && is_column(&list.expr) => {
            list.list.iter().map(number).collect()
        }
        _ => None,
    });
    listed.reduce(|some, others| &some & &others)
}
