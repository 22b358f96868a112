//! Column statistics from histograms, which exist only where someone asked for them, and from indexes.

use serde::Deserialize;
use serde_json::Value;
use tributary_remote_sql::{ColumnStatistics, Dialect, Record};
use tributary_spi::TableName;

use crate::dialect::MySql;

/// MySQL runs only the first comment and MariaDB only the second. Names stay outside of both, since
/// one could end a comment.
const HISTOGRAMS_OF_SCHEMA: &str = "SELECT column_name AS name,
     /*!80003 histogram AS histogram FROM information_schema.column_statistics WHERE schema_name */
     /*M! min_value AS low, max_value AS high, nulls_ratio AS null_fraction,
          avg_length AS average_bytes, (1e0 - nulls_ratio) / avg_frequency AS distinct_share
          FROM mysql.column_stats WHERE db_name */";

/// An index tells of its first column, if it holds all of that.
const INDEXES_OF_SCHEMA: &str =
    "SELECT MAX(CASE WHEN seq_in_index = 1 AND sub_part IS NULL THEN column_name END) AS name,
            MAX(CASE WHEN seq_in_index = 1 THEN cardinality END) AS distinct_count,
            CASE WHEN COUNT(*) = 1 AND MAX(non_unique) = 0 THEN 1 END AS distinct_share
     FROM information_schema.statistics
     WHERE index_type IN ('BTREE', 'HASH') AND table_schema";

pub fn queries(table: &TableName) -> Vec<String> {
    let schema = MySql::text_literal(&table.schema);
    let table = MySql::text_literal(&table.table);
    vec![
        format!("{HISTOGRAMS_OF_SCHEMA} = {schema} AND table_name = {table}"),
        format!("{INDEXES_OF_SCHEMA} = {schema} AND table_name = {table} GROUP BY index_name"),
    ]
}

pub fn read(record: &Record) -> ColumnStatistics {
    if let Some(json) = record.get("histogram") {
        return serde_json::from_str(json)
            .map(of_histogram)
            .unwrap_or_default();
    }
    let number = |field: &str| record.required::<f64>(field).ok();
    let ends = [record.get("low"), record.get("high")];
    ColumnStatistics {
        distinct: number("distinct_count"),
        distinct_share: number("distinct_share"),
        null_fraction: number("null_fraction"),
        average_bytes: number("average_bytes"),
        samples: ends.into_iter().flatten().map(str::to_owned).collect(),
    }
}

#[derive(Deserialize)]
struct Histogram {
    /// Each is `[value, frequency]` or `[low, high, frequency, distinct values]`.
    buckets: Vec<Vec<Value>>,
    #[serde(rename = "null-values")]
    null_fraction: Option<f64>,
}

fn of_histogram(histogram: Histogram) -> ColumnStatistics {
    let spell = |value: &Value| match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let (mut distinct, mut samples) = (0.0, Vec::new());
    for bucket in &histogram.buckets {
        match bucket.as_slice() {
            [value, _] => {
                distinct += 1.0;
                samples.push(spell(value));
            }
            [low, high, _, count] => {
                distinct += count.as_f64().unwrap_or(1.0);
                samples.extend([spell(low), spell(high)]);
            }
            _ => return ColumnStatistics::default(),
        }
    }
    ColumnStatistics {
        distinct: Some(distinct),
        null_fraction: histogram.null_fraction,
        samples,
        ..ColumnStatistics::default()
    }
}
