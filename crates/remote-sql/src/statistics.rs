//! What a source's own statistics say of a table's columns, remembered for a short while.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{NaiveDate, NaiveDateTime};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tributary_spi::{Column, ColumnEstimate, Scan, SqlType, Table, TableName, Value};

use crate::pool::Pool;
use crate::{Database, Record, Select, qualified};

const KEPT_FOR: Duration = Duration::from_secs(60);

/// One source's word on one column.
#[derive(Debug, Default)]
pub struct ColumnStatistics {
    pub distinct: Option<f64>,
    /// Distinct values for each row, where they grow with the table. It wins over `distinct`.
    pub distinct_share: Option<f64>,
    pub null_fraction: Option<f64>,
    /// Of a value that is not NULL.
    pub average_bytes: Option<f64>,
    /// Values as the source prints them, among which are the least and the greatest that it saw.
    pub samples: Vec<String>,
}

#[derive(Default)]
pub struct StatisticsCache {
    tables: Mutex<HashMap<TableName, Arc<Entry>>>,
}

struct Entry {
    table: Arc<Table>,
    made: Instant,
    statistics: OnceCell<TableStatistics>,
}

#[derive(Default)]
struct TableStatistics {
    /// Asked for only if a column has a `distinct_share`.
    rows: u64,
    /// By the engine's name for the column.
    columns: HashMap<String, Summary>,
}

#[derive(Default)]
struct Summary {
    /// Without its samples.
    figures: ColumnStatistics,
    range: Option<(Value, Value)>,
}

impl StatisticsCache {
    /// An estimate for each of the columns of a scan that yields `rows`.
    pub async fn estimate<D: Database>(
        &self,
        pool: &Arc<Pool>,
        scan: &Scan,
        rows: u64,
    ) -> Vec<ColumnEstimate> {
        let entry = self.entry(&scan.table);
        let statistics = entry
            .statistics
            .get_or_init(|| fetch::<D>(pool, &scan.table))
            .await;
        scan.columns
            .iter()
            .filter_map(|column| scan.table.columns.get(*column))
            .map(|column| statistics.estimate(column, rows))
            .collect()
    }

    fn entry(&self, table: &Arc<Table>) -> Arc<Entry> {
        let mut tables = self.tables.lock();
        if let Some(entry) = tables.get(&table.name)
            && entry.made.elapsed() < KEPT_FOR
            && entry.table == *table
        {
            return Arc::clone(entry);
        }
        tables.retain(|_, entry| entry.made.elapsed() < KEPT_FOR);
        let entry = Arc::new(Entry {
            table: Arc::clone(table),
            made: Instant::now(),
            statistics: OnceCell::new(),
        });
        tables.insert(table.name.clone(), Arc::clone(&entry));
        entry
    }
}

async fn fetch<D: Database>(pool: &Arc<Pool>, table: &Table) -> TableStatistics {
    let mut statistics = TableStatistics::default();
    let select = Select::<D>::decode(table).ok();
    let Some(remote) = select.as_ref().and_then(Select::plain_table) else {
        return statistics;
    };
    for query in D::statistics_queries(remote) {
        for record in ask(pool, table, &query).await {
            let name = record.get("name").unwrap_or_default().to_lowercase();
            if let Some(column) = table.columns.iter().find(|column| column.name == name) {
                let summary = statistics.columns.entry(name).or_default();
                summary.complete(D::column_statistics(&record), &column.ty);
            }
        }
    }
    let has_share = |summary: &Summary| summary.figures.distinct_share.is_some();
    let needs_rows = statistics.columns.values().any(has_share);
    if needs_rows {
        let query = format!("{} SELECT 1 FROM {}", D::EXPLAIN, qualified::<D>(remote));
        let plan = ask(pool, table, &query).await;
        statistics.rows = D::plan_size(&plan).map_or(0, |size| size.rows);
    }
    statistics
}

/// A user may be allowed to read a table and not its statistics.
async fn ask(pool: &Arc<Pool>, table: &Table, query: &str) -> Vec<Record> {
    pool.records(query).await.unwrap_or_else(|error| {
        tracing::debug!(table = %table.name, %error, "The source gave no statistics");
        Vec::new()
    })
}

impl TableStatistics {
    fn estimate(&self, column: &Column, rows: u64) -> ColumnEstimate {
        let unknown = Summary::default();
        let Summary { figures, range } = self.columns.get(&column.name).unwrap_or(&unknown);
        let times = |factor: f64, count: u64| (factor * count as f64).round() as u64;
        let nulls = if column.nullable {
            figures
                .null_fraction
                .map(|share| times(share, rows).min(rows))
        } else {
            Some(0)
        };
        let values = rows - nulls.unwrap_or(0);
        let distinct = match figures.distinct_share {
            Some(share) => Some(times(share, self.rows.max(rows))),
            None => figures.distinct.map(|distinct| distinct.round() as u64),
        };
        let varies_in_size = column.ty.is_text() || column.ty == SqlType::Varbinary;
        let average_bytes = figures.average_bytes.filter(|_| varies_in_size);
        let (min, max) = range.clone().unzip();
        ColumnEstimate {
            min,
            max,
            nulls,
            distinct: distinct.map(|distinct| distinct.min(values)),
            counted: distinct.is_some(),
            bytes: average_bytes.map(|bytes| times(bytes, values)),
        }
    }
}

impl Summary {
    /// Takes what is not known yet. A source writes zero for a count that it has not made.
    fn complete(&mut self, more: ColumnStatistics, ty: &SqlType) {
        let made = |count: Option<f64>| count.filter(|count| *count > 0.0);
        let known = &mut self.figures;
        known.distinct = known.distinct.or(made(more.distinct));
        known.distinct_share = known.distinct_share.or(made(more.distinct_share));
        known.null_fraction = known.null_fraction.or(more.null_fraction);
        known.average_bytes = known.average_bytes.or(more.average_bytes);
        if self.range.is_none() {
            let values = || {
                more.samples
                    .iter()
                    .filter_map(|text| sample_value(text, ty))
            };
            self.range = values().min().zip(values().max());
        }
    }
}

/// `None` for what is no value here, such as infinity, and for text, which sources order otherwise.
pub fn sample_value(text: &str, ty: &SqlType) -> Option<Value> {
    Some(match ty {
        _ if ty.is_integer() => Value::Integer(text.parse().ok()?),
        SqlType::Decimal { precision, scale } => {
            let digits = (text.parse::<f64>().ok()? * 10_f64.powi((*scale).into())).round();
            let fits = digits.abs() < 10_f64.powi((*precision).into());
            fits.then_some(Value::Decimal(digits as i128))?
        }
        SqlType::Date => {
            let date = NaiveDate::parse_from_str(text, "%Y-%m-%d").ok()?;
            Value::Integer(date.to_epoch_days().into())
        }
        SqlType::Timestamp(_) | SqlType::TimestampWithZone(..) => {
            let in_utc = text.trim_end_matches("+00").trim_end_matches(" UTC");
            let time = NaiveDateTime::parse_from_str(in_utc, "%Y-%m-%d %H:%M:%S%.f").ok()?;
            Value::Integer(time.and_utc().timestamp_micros())
        }
        _ => return None,
    })
}
