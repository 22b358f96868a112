//! Reads one split, on a worker: what all formats share.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use async_stream::try_stream;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::batch_filter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::task::coop::consume_budget;
use tributary_spi::{BatchStream, Column, Error, ErrorCode, ReadRequest, Result, Split, Value};

use crate::options::{SAMPLE_FILES, SAMPLE_SIZE};
use crate::splits::FileSplit;
use crate::{DataFile, Format, Lake, parquet, text};

/// Some rows of the [`FileRead::stored_columns`].
pub(crate) struct Decoded {
    pub arrays: Vec<ArrayRef>,
    pub rows: usize,
}

pub(crate) type DecodedStream = BoxStream<'static, Result<Decoded>>;

/// A scan's read of one file.
pub(crate) struct FileRead {
    pub lake: Arc<Lake>,
    pub request: ReadRequest,
    pub file: DataFile,
}

impl Lake {
    /// Reads a split made by [`Lake::splits`].
    pub fn read(self: Arc<Self>, request: &ReadRequest, split: &Split) -> BatchStream {
        let FileSplit { file, row_groups } = match split.handle.decode() {
            Ok(split) => split,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let entry = file.entry.clone();
        let read = Arc::new(FileRead {
            lake: self,
            request: request.clone(),
            file,
        });
        let batches = try_stream! {
            if read.file.constants.is_empty() || !read.drops_all_rows_with(None) {
                let mut decoded = match read.file.format {
                    Format::Parquet => parquet::read(Arc::clone(&read), row_groups),
                    Format::Text(syntax, compression) => text::read(Arc::clone(&read), syntax, compression),
                };
                let schema = read.request.scan.schema();
                while let Some(Decoded { arrays, rows }) = decoded.try_next().await? {
                    // So that a long run of dropped rows still gives a cancel its turn.
                    if rows == 0 {
                        consume_budget().await;
                        continue;
                    }
                    let options = RecordBatchOptions::new().with_row_count(Some(rows));
                    yield RecordBatch::try_new_with_options(Arc::clone(&schema), read.with_constants(arrays, rows)?, &options)?;
                }
            }
        };
        AssertUnwindSafe(batches)
            .catch_unwind()
            .map(move |batch| batch.unwrap_or_else(|_| Err(entry.undecodable())))
            .boxed()
    }
}

impl FileRead {
    /// The scan's columns, each with its constant if it has one.
    fn columns(&self) -> impl Iterator<Item = (&Column, Option<&Option<Value>>)> {
        let scan = &self.request.scan;
        scan.columns.iter().filter_map(|index| {
            Some((
                scan.table.columns.get(*index)?,
                self.file.constants.get(index),
            ))
        })
    }

    /// The scan's columns that come from the file, and are NULL if it lacks them.
    pub fn stored_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns()
            .filter_map(|(column, constant)| constant.is_none().then_some(column))
    }

    /// The column at a position in the scan, unless it is a constant.
    pub fn stored_column(&self, position: usize) -> Option<&Column> {
        self.columns()
            .nth(position)
            .and_then(|(column, constant)| constant.is_none().then_some(column))
    }

    pub fn batch_size(&self) -> usize {
        self.request
            .batch_size
            .min(self.request.scan.limit.unwrap_or(usize::MAX))
            .max(1)
    }

    /// A scan of all columns must not leave out one that the table's sample did not show.
    pub fn check_is_in_table(&self, name: &str) -> Result<()> {
        let scan = &self.request.scan;
        if scan.columns.len() < scan.table.columns.len()
            || scan.table.columns.iter().any(|column| column.name == name)
        {
            return Ok(());
        }
        let problem = format!(
            "column '{name}' is not in the sample that gave the table its columns. \
             The catalog keys {SAMPLE_FILES} and {SAMPLE_SIZE} enlarge the sample"
        );
        Err(self
            .file
            .entry
            .error(ErrorCode::HivePartitionSchemaMismatch, problem))
    }

    fn with_constants(&self, stored: Vec<ArrayRef>, rows: usize) -> Result<Vec<ArrayRef>> {
        let mut stored = stored.into_iter();
        let array = |(column, constant): (&Column, Option<&Option<Value>>)| {
            let array = match constant {
                None => stored.next(),
                Some(None) => Some(new_null_array(&column.ty.arrow_type(), rows)),
                Some(Some(value)) => value
                    .to_scalar(&column.ty)
                    .map(|scalar| scalar.to_array_of_size(rows))
                    .transpose()?,
            };
            array.ok_or_else(|| {
                Error::internal(format!(
                    "A split has no values for column '{}'",
                    column.name
                ))
            })
        };
        self.columns().map(array).collect()
    }

    /// Whether the predicate drops every row that has the file's constants and, if given, this
    /// value in this column. The filters are run, so they may be any, such as `year(day) = 2024`.
    pub fn drops_all_rows_with(&self, given: Option<(&str, ArrayRef)>) -> bool {
        let Some(predicate) = &self.request.predicate else {
            return false;
        };
        let value = |column: &Column| {
            given
                .as_ref()
                .filter(|(name, _)| *name == column.name)
                .map(|(_, value)| Arc::clone(value))
        };
        let stored = self.stored_columns().map(|column| {
            value(column).unwrap_or_else(|| new_null_array(&column.ty.arrow_type(), 1))
        });
        let row = self
            .with_constants(stored.collect(), 1)
            .and_then(|arrays| Ok(RecordBatch::try_new(self.request.scan.schema(), arrays)?));
        let Ok(row) = row else { return false };
        let is_known = |position| {
            self.stored_column(position)
                .is_none_or(|column| value(column).is_some())
        };
        let rejects = |filter: &Arc<dyn PhysicalExpr>| {
            !is_volatile(filter)
                && collect_columns(filter)
                    .iter()
                    .all(|column| is_known(column.index()))
                && batch_filter(&row, filter).is_ok_and(|passed| passed.num_rows() == 0)
        };
        split_conjunction(predicate).into_iter().any(rejects)
    }
}
