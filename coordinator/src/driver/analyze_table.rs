//! `ANALYZE`: runs its query, and stores the one row that comes of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use tributary_spi::{Catalog, Error, Result, Scan, Table, Value};
use tributary_sql::{Analysis, Measure, Survey};

use super::Driver;
use crate::Update;
use crate::statistics::{ColumnStatistics, TableStatistics};

impl Driver<'_> {
    pub(super) async fn analyze_table(&self, survey: Survey) -> Result<()> {
        let Survey {
            catalog,
            table,
            plan,
            measures,
        } = survey;
        let guessed_rows = self.guess_rows(&catalog, &table).await?;
        let plan = self.plan(plan, None).await?;
        let (_, batches) = self.execute(plan)?;
        let batches: Vec<RecordBatch> = batches.try_collect().await?;
        let mut results = only_row(&batches)?.into_iter();
        let rows = count(results.next().flatten());
        let counted = TableStatistics {
            catalog: catalog.name.clone(),
            table: table.name.clone(),
            version: table.version.clone(),
            rows,
            guessed_rows,
            columns: column_statistics(&table, rows, measures.into_iter().zip(results)),
        };
        self.commit(&catalog, self.coordinator.statistics.save(counted))
            .await?;
        let update = Update {
            kind: "ANALYZE",
            count: Some(rows),
            session_changes: Vec::new(),
        };
        self.answer(
            vec![Analysis::row_count_column()],
            vec![vec![rows.into()]],
            Some(update),
        )
        .await
    }

    async fn guess_rows(&self, catalog: &Catalog, table: &Arc<Table>) -> Result<Option<u64>> {
        let whole = Scan::new(Arc::clone(table), Vec::new());
        let estimate = catalog.connector.estimate(&self.context.session, &whole);
        Ok(estimate.await.map_err(|error| catalog.blame(error))?.rows)
    }
}

fn only_row(batches: &[RecordBatch]) -> Result<Vec<Option<Value>>> {
    let batch = batches
        .iter()
        .find(|batch| batch.num_rows() > 0)
        .ok_or_else(|| Error::internal("The query of ANALYZE gave no row"))?;
    let mut row = Vec::new();
    for array in batch.columns() {
        row.push(Value::from_scalar(&ScalarValue::try_from_array(array, 0)?));
    }
    Ok(row)
}

fn column_statistics(
    table: &Table,
    rows: u64,
    results: impl Iterator<Item = ((usize, Measure), Option<Value>)>,
) -> BTreeMap<String, ColumnStatistics> {
    let mut columns = BTreeMap::new();
    for ((position, measure), result) in results {
        let Some(column) = table.columns.get(position) else {
            continue;
        };
        let counted = columns
            .entry(column.name.clone())
            .or_insert_with(|| ColumnStatistics {
                ty: column.ty.to_string(),
                ..ColumnStatistics::default()
            });
        match measure {
            Measure::Values => counted.nulls = rows.saturating_sub(count(result)),
            Measure::Distinct => counted.distinct = Some(count(result)),
            Measure::Min => counted.min = result,
            Measure::Max => counted.max = result,
            Measure::Bytes => counted.bytes = Some(count(result)),
        }
    }
    // A sketch may find more distinct values than there are values.
    for counted in columns.values_mut() {
        let values = rows.saturating_sub(counted.nulls);
        counted.distinct = counted.distinct.map(|distinct| distinct.min(values));
    }
    columns
}

/// The sum of no values is NULL, and counts as zero.
fn count(result: Option<Value>) -> u64 {
    match result {
        Some(Value::Integer(number)) => number.try_into().unwrap_or(0),
        _ => 0,
    }
}
