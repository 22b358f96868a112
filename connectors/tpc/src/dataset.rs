//! What the connector needs to know of a benchmark's tables.

use std::fmt::Debug;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use tributary_spi::{Column, ColumnEstimate, Error, Result, Scan, Value};

pub(crate) trait Dataset: Debug + Send + Sync {
    /// The scale factors whose schemas are listed, besides `tiny`.
    fn listed_scales(&self) -> &'static [u32];

    fn tables(&self) -> Vec<&'static str>;

    fn columns(&self, table: &str) -> Option<Vec<Column>>;

    fn extent(&self, table: &str, scale: f64) -> Result<Extent>;

    fn estimate_column(&self, column: &str, scale: f64) -> ColumnEstimate;

    /// May block for seconds, to build what the generators share.
    fn generator(&self, scan: &Scan, scale: f64, part: Part) -> Result<Box<dyn Generator>>;
}

pub(crate) trait Generator: Send {
    /// The scan's columns of at most `rows` more rows; a batch without rows at the end.
    fn next_batch(&mut self, rows: usize) -> Result<RecordBatch>;
}

/// A table's size at one scale. Generators can skip to any *unit*: a row, or a parent such as an
/// order that yields several.
pub(crate) struct Extent {
    pub units: u64,
    /// On average.
    pub rows_per_unit: f64,
    pub key: Option<Key>,
}

impl Extent {
    pub(crate) fn rows(&self) -> u64 {
        (self.units as f64 * self.rows_per_unit) as u64
    }
}

/// A column that is never NULL and grows with the unit, so that a filter on it drops splits.
#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub column: usize,
    /// The value in a unit, counted from 0.
    pub of_unit: fn(i64) -> i64,
}

/// One of `count` runs of a table's units.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Part {
    pub index: u32,
    pub count: u32,
}

impl Part {
    /// Divides as tpchgen does: the last part takes the remainder.
    pub(crate) fn units(self, total: u64) -> Range<u64> {
        let each = total / u64::from(self.count);
        let start = each * u64::from(self.index);
        start..if self.index + 1 == self.count {
            total
        } else {
            start + each
        }
    }
}

/// A column that holds `distinct` values between two integers or dates.
pub(crate) fn spread(min: i64, max: i64, distinct: u64) -> ColumnEstimate {
    ColumnEstimate {
        min: Some(Value::Integer(min)),
        max: Some(Value::Integer(max)),
        ..choices(distinct)
    }
}

/// A column that holds every value between two integers or dates.
pub(crate) fn dense(min: i64, max: i64) -> ColumnEstimate {
    spread(min, max, min.abs_diff(max) + 1)
}

pub(crate) fn choices(distinct: u64) -> ColumnEstimate {
    ColumnEstimate {
        distinct: Some(distinct),
        ..ColumnEstimate::default()
    }
}

pub(crate) fn batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

/// For a table or column that this connector never handed out.
pub(crate) fn unknown(name: impl std::fmt::Display) -> Error {
    Error::internal(format!("There is no generator for {name}"))
}
