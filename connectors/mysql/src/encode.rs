//! Rows as `INSERT` statements. `LOAD DATA` would turn a bad value into a warning.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::ArrayFormatter;
use tributary_remote_sql::{Destination, Dialect, formatter, source_error};
use tributary_spi::Result;

use crate::dialect::MySql;

/// A statement ends with the row that takes it past this, which is within any `max_allowed_packet`.
const STATEMENT_BYTES: usize = 512 << 10;

pub fn statements(into: &Destination, rows: &RecordBatch) -> Result<Vec<String>> {
    // The server reads a float as a double, and would round its shortest digits twice.
    let widened = |values: &ArrayRef| match values.data_type() {
        DataType::Float32 => cast(values, &DataType::Float64),
        _ => Ok(values.clone()),
    };
    let columns = rows
        .columns()
        .iter()
        .map(widened)
        .collect::<Result<Vec<_>, _>>()?;
    let formatters = columns
        .iter()
        .map(|values| formatter(values))
        .collect::<Result<Vec<_>>>()?;
    let mut statements: Vec<String> = Vec::new();
    for row in 0..rows.num_rows() {
        let mut sql = match statements.pop_if(|last| last.len() < STATEMENT_BYTES) {
            Some(begun) => begun + ",",
            None => format!("INSERT INTO {} ({}) VALUES ", into.relation, into.columns),
        };
        for (position, (values, formatter)) in columns.iter().zip(&formatters).enumerate() {
            sql.push(if position == 0 { '(' } else { ',' });
            write(&mut sql, values, formatter, row)?;
        }
        statements.push(sql + ")");
    }
    Ok(statements)
}

fn write(
    sql: &mut String,
    values: &ArrayRef,
    formatter: &ArrayFormatter<'_>,
    row: usize,
) -> Result<()> {
    let (before, after) = match values.data_type() {
        _ if values.is_null(row) => {
            sql.push_str("NULL");
            return Ok(());
        }
        DataType::Utf8View => {
            sql.push_str(&MySql::text_literal(values.as_string_view().value(row)));
            return Ok(());
        }
        DataType::Float64 if !values.as_primitive::<Float64Type>().value(row).is_finite() => {
            return Err(source_error("MySQL cannot hold NaN or infinity"));
        }
        DataType::Binary => ("X'", "'"),
        DataType::Date32 => ("DATE '", "'"),
        layout if layout.is_temporal() => ("'", "'"),
        _ => ("", ""),
    };
    sql.push_str(before);
    formatter.value(row).write(sql)?;
    sql.push_str(after);
    Ok(())
}
