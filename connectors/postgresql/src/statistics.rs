//! Column statistics from `pg_stats`, which shows only the columns that the user may read.

use tributary_remote_sql::{ColumnStatistics, Dialect, Record};
use tributary_spi::TableName;

use crate::database::RELATIONS;
use crate::dialect::PostgreSql;

/// A scan reads a table's children too, so the statistics that include them win. The histogram
/// leaves out the most common values, so a range needs both. Only numbers and times have one.
pub fn query(table: &TableName) -> String {
    format!(
        "SELECT DISTINCT ON (s.attname) s.attname AS name, s.n_distinct, s.null_frac, s.avg_width,
                CASE WHEN t.typcategory IN ('N', 'D')
                     THEN concat(s.histogram_bounds::text, s.most_common_vals::text) END AS samples
         FROM {RELATIONS}
         JOIN pg_attribute a ON a.attrelid = c.oid
         JOIN pg_type t ON t.oid = a.atttypid
         JOIN pg_stats s
           ON s.schemaname = n.nspname AND s.tablename = c.relname AND s.attname = a.attname
         WHERE s.schemaname = {} AND s.tablename = {}
         ORDER BY s.attname, s.inherited DESC",
        PostgreSql::text_literal(&table.schema),
        PostgreSql::text_literal(&table.table)
    )
}

pub fn read(record: &Record) -> ColumnStatistics {
    let number = |field: &str| record.required::<f64>(field).ok();
    let samples = record.get("samples").unwrap_or_default();
    ColumnStatistics {
        distinct: number("n_distinct").filter(|count| *count > 0.0),
        distinct_share: number("n_distinct")
            .filter(|count| *count < 0.0)
            .map(f64::abs),
        null_fraction: number("null_frac"),
        // A short value is stored behind one byte of length.
        average_bytes: number("avg_width").map(|width| (width - 1.0).max(0.0)),
        samples: samples
            .split(['{', '}', ',', '"'])
            .filter(|sample| !sample.is_empty())
            .map(str::to_owned)
            .collect(),
    }
}
