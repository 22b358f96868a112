//! `SHOW STATS`: the optimizer's estimate of a query, in Trino's layout.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringViewArray};
use tributary_spi::{Column, ColumnEstimate, Estimate, Result, SqlType, Value, Zone};
use tributary_sql::{Analysis, QueryPlan, text};

use super::Driver;

impl Driver<'_> {
    pub(super) async fn show_stats(&self, query: QueryPlan) -> Result<()> {
        let QueryPlan { plan, columns } = query;
        let statistics = Arc::clone(&self.coordinator.statistics);
        let engine = &self.coordinator.engine;
        let estimate = engine.estimate(plan, &self.context, statistics).await?;
        let layout = Analysis::stats_columns();
        let batch = RecordBatch::try_new(Column::schema(&layout), arrays(&columns, estimate))?;
        self.query.describe_result(layout, None)?;
        self.query.emit(batch).await;
        Ok(())
    }
}

#[derive(Default)]
struct Row {
    column_name: Option<String>,
    data_size: Option<f64>,
    distinct_values_count: Option<f64>,
    nulls_fraction: Option<f64>,
    row_count: Option<f64>,
    low_value: Option<String>,
    high_value: Option<String>,
}

fn arrays(columns: &[Column], mut estimate: Estimate) -> Vec<ArrayRef> {
    estimate
        .columns
        .resize(columns.len(), ColumnEstimate::default());
    let mut rows: Vec<Row> = std::iter::zip(columns, &estimate.columns)
        .map(|(column, known)| column_row(column, known, estimate.rows))
        .collect();
    rows.push(Row {
        row_count: estimate.rows.map(|rows| rows as f64),
        ..Row::default()
    });
    let texts = |field: fn(&Row) -> Option<String>| -> ArrayRef {
        Arc::new(rows.iter().map(field).collect::<StringViewArray>())
    };
    let numbers = |field: fn(&Row) -> Option<f64>| -> ArrayRef {
        Arc::new(rows.iter().map(field).collect::<Float64Array>())
    };
    vec![
        texts(|row| row.column_name.clone()),
        numbers(|row| row.data_size),
        numbers(|row| row.distinct_values_count),
        numbers(|row| row.nulls_fraction),
        numbers(|row| row.row_count),
        texts(|row| row.low_value.clone()),
        texts(|row| row.high_value.clone()),
    ]
}

fn column_row(column: &Column, known: &ColumnEstimate, rows: Option<u64>) -> Row {
    let column_name = Some(column.name.clone());
    // As in Trino, a column of no rows counts as all NULL.
    if rows == Some(0) {
        return Row {
            column_name,
            data_size: Some(0.0),
            distinct_values_count: Some(0.0),
            nulls_fraction: Some(1.0),
            ..Row::default()
        };
    }
    let fraction = |(nulls, rows): (u64, u64)| (nulls as f64 / rows as f64).min(1.0);
    let spelt = |value: &Value| spell(value, &column.ty);
    Row {
        column_name,
        data_size: known.bytes.map(|bytes| bytes as f64),
        distinct_values_count: known.distinct.map(|distinct| distinct as f64),
        nulls_fraction: known.nulls.zip(rows).map(fraction),
        row_count: None,
        low_value: known.min.as_ref().and_then(spelt),
        high_value: known.max.as_ref().and_then(spelt),
    }
}

/// `None` for a type whose range Trino does not show.
fn spell(value: &Value, ty: &SqlType) -> Option<String> {
    let mut out = String::new();
    match (value, ty) {
        (Value::Boolean(flag), _) => out = flag.to_string(),
        (Value::Integer(number), _) if ty.is_integer() => out = number.to_string(),
        (Value::Integer(days), SqlType::Date) => {
            text::write_date(&mut out, i32::try_from(*days).ok()?);
        }
        (Value::Integer(micros), SqlType::Timestamp(digits)) => {
            text::write_timestamp(&mut out, *micros, *digits);
        }
        (Value::Integer(micros), SqlType::TimestampWithZone(digits, _)) => {
            text::write_timestamp_with_zone(&mut out, *micros, (*digits).min(3), Zone::UTC);
        }
        (Value::Decimal(digits), SqlType::Decimal { scale, .. }) => {
            let nearest: f64 = format!("{digits}e-{scale}").parse().ok()?;
            text::write_java_float(&mut out, nearest, false);
        }
        _ => return None,
    }
    Some(out)
}
