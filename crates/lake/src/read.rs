//! Reads one split, on a worker: what all formats share.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, new_null_array};
use async_stream::try_stream;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::batch_filter;
use datafusion::physical_plan::metrics::{MetricBuilder, MetricValue};
use datafusion::scalar::ScalarValue;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::task::coop::consume_budget;
use tributary_spi::{
    BatchStream, Column, Error, ErrorCode, ReadRequest, Result, RowRuns, Split, SqlType, Value,
};

use crate::conform::cast;
use crate::matching::{FieldIndex, Matching, Wanted};
use crate::options::{SAMPLE_FILES, SAMPLE_SIZE};
use crate::splits::{Part, Piece};
use crate::storage::OpenFile;
use crate::{DataFile, Format, Lake, lines, orc, parquet, text};

/// Some rows of the [`FileRead::stored_columns`].
pub(crate) struct Decoded {
    pub arrays: Vec<ArrayRef>,
    pub rows: usize,
    /// From [`FileRead::positions`].
    pub positions: Option<ArrayRef>,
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
        let request = request.clone();
        Piece::read_all(split, move |piece| {
            Arc::clone(&self).read_piece(request.clone(), piece)
        })
    }

    pub fn read_piece(
        self: Arc<Self>,
        request: ReadRequest,
        Piece { file, part }: Piece,
    ) -> BatchStream {
        let entry = file.entry.clone();
        let read = Arc::new(FileRead {
            lake: self,
            request,
            file,
        });
        let batches = try_stream! {
            if read.file.constants.is_empty() || (read.request.scan.constraint.may_match(&read.file.known()) && !read.drops_all_rows_with(None)) {
                let mut decoded = Arc::clone(&read).decode(part);
                let schema = read.request.scan.schema();
                while let Some(decoded) = decoded.try_next().await? {
                    // So that a long run of dropped rows still gives a cancel its turn.
                    if decoded.rows == 0 {
                        consume_budget().await;
                        continue;
                    }
                    let options = RecordBatchOptions::new().with_row_count(Some(decoded.rows));
                    yield RecordBatch::try_new_with_options(Arc::clone(&schema), read.all_columns(decoded)?, &options)?;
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
    fn decode(self: Arc<Self>, part: Part) -> DecodedStream {
        let (row_groups, bytes) = match part {
            Part::Whole => match self.file.rows_in_place_of_content(&self.request.scan) {
                Some(rows) => return self.count(rows),
                None => (None, None),
            },
            Part::RowGroups(groups) => (Some(groups), None),
            Part::Bytes(range) => (None, Some(range)),
        };
        match self.file.format.clone() {
            Format::Parquet => parquet::read(self, row_groups),
            Format::Orc => orc::read(self, row_groups),
            Format::Text(syntax, compression) => text::read(self, syntax, compression),
            Format::Lines(format, compression) => lines::read(self, format, compression, bytes),
        }
    }

    fn count(self: Arc<Self>, rows: u64) -> DecodedStream {
        let step = self.batch_size();
        let batches = (0..rows).step_by(step).map(move |start| {
            let end = rows.min(start + step as u64);
            Ok(Decoded {
                arrays: Vec::new(),
                rows: (end - start) as usize,
                positions: self.positions(start..end),
            })
        });
        stream::iter(batches).boxed()
    }

    pub async fn open(&self) -> Result<OpenFile> {
        let bytes_read = self.request.physical_bytes.clone();
        self.lake
            .storage
            .open_data(&self.file.entry, bytes_read, self.request.is_cached)
            .await
    }

    /// Fails on a file that is not as its table describes it.
    pub fn check_file(&self, columns: &FieldIndex, rows: u64) -> Result<()> {
        let entry = &self.file.entry;
        match self.file.rows {
            Some(counted) if counted != rows => Err(entry.bad_data(format_args!(
                "it has {rows} rows, where its table says {counted}"
            ))),
            _ => self.file.matching.check(entry, columns),
        }
    }

    fn columns(&self) -> impl Iterator<Item = Wanted<'_>> {
        let (scan, matching) = (&self.request.scan, &self.file.matching);
        let columns = scan.columns.iter();
        columns.filter_map(|index| Some(matching.wanted(*index, scan.table.columns.get(*index)?)))
    }

    /// The scan's columns that come from the file, and are NULL if it lacks them.
    pub fn stored_columns(&self) -> impl Iterator<Item = Wanted<'_>> {
        self.columns().filter(|it| self.file.stores(it.index))
    }

    /// The column at a position in the scan, if it comes from the file.
    pub fn stored_column(&self, position: usize) -> Option<Wanted<'_>> {
        self.columns()
            .nth(position)
            .filter(|it| self.file.stores(it.index))
    }

    pub fn wants_positions(&self) -> bool {
        let column = self.file.position_column;
        column.is_some_and(|column| self.request.scan.columns.contains(&column))
    }

    /// `None` unless the scan wants them.
    pub fn positions(&self, rows: impl Iterator<Item = u64>) -> Option<ArrayRef> {
        let array = || Arc::new(Int64Array::from_iter_values(rows.map(|row| row as i64))) as _;
        self.wants_positions().then(array)
    }

    /// Adds to a figure of `EXPLAIN ANALYZE`, of which the scan has one however many its splits.
    pub fn count_skipped(&self, figure: &'static str, amount: usize) {
        if amount == 0 {
            return;
        }
        let metrics = &self.request.metrics;
        let registered = metrics
            .clone_inner()
            .iter()
            .find_map(|metric| match metric.value() {
                MetricValue::Count { name, count } if name == figure => Some(count.clone()),
                _ => None,
            });
        registered
            .unwrap_or_else(|| MetricBuilder::new(metrics).global_counter(figure))
            .add(amount);
    }

    /// Those rows of a row group that the split is for, in runs. Counts the others as skipped.
    pub fn chosen_rows(
        &self,
        chosen: Option<&RowRuns>,
        group: usize,
        rows: u64,
    ) -> Vec<Range<u64>> {
        let Some(runs) = chosen
            .and_then(|it| it.get(&group))
            .filter(|it| !it.is_empty())
        else {
            return Vec::from_iter(Some(0..rows));
        };
        let kept: u64 = runs.iter().map(|run| run.end - run.start).sum();
        self.count_skipped("rows_skipped_by_index", rows.saturating_sub(kept) as usize);
        runs.clone()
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
        if !matches!(*self.file.matching, Matching::Inferred)
            || scan.columns.len() < scan.table.columns.len()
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

    fn all_columns(
        &self,
        Decoded {
            arrays,
            rows,
            positions,
        }: Decoded,
    ) -> Result<Vec<ArrayRef>> {
        let mut stored = arrays.into_iter();
        let array = |wanted: Wanted<'_>| {
            let Column { name, ty, .. } = wanted.column;
            let array = match self.file.constants.get(&wanted.index) {
                None if self.file.stores(wanted.index) => stored.next(),
                None => positions.clone(),
                Some(None) => Some(new_null_array(&ty.arrow_type(), rows)),
                Some(Some(value)) => constant(value, ty)
                    .map(|scalar| scalar.to_array_of_size(rows))
                    .transpose()?,
            };
            array.ok_or_else(|| {
                Error::internal(format!("A split has no values for column '{name}'"))
            })
        };
        self.columns().map(array).collect()
    }

    /// Whether the predicate drops every row that has the file's constants and, if given, this
    /// value in this column of the table. The filters are run, so they may be any, such as
    /// `year(day) = 2024`.
    pub fn drops_all_rows_with(&self, given: Option<(usize, ArrayRef)>) -> bool {
        let Some(predicate) = &self.request.predicate else {
            return false;
        };
        let value = |index: usize| {
            given
                .as_ref()
                .filter(|(column, _)| *column == index)
                .map(|(_, value)| Arc::clone(value))
        };
        let stored = self.stored_columns().map(|wanted| {
            value(wanted.index).unwrap_or_else(|| new_null_array(&wanted.column.ty.arrow_type(), 1))
        });
        let row = Decoded {
            arrays: stored.collect(),
            rows: 1,
            positions: self.positions(0..1),
        };
        let row = self
            .all_columns(row)
            .and_then(|arrays| Ok(RecordBatch::try_new(self.request.scan.schema(), arrays)?));
        let Ok(row) = row else { return false };
        let is_known = |position: usize| {
            let index = self.request.scan.columns.get(position);
            index.is_some_and(|index| {
                self.file.constants.contains_key(index) || value(*index).is_some()
            })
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

/// One of a [`DataFile::constants`] in the layout of its type.
pub fn constant(value: &Value, ty: &SqlType) -> Option<ScalarValue> {
    match value {
        Value::Text(text) if ty.is_float() => {
            let array = cast(
                &ScalarValue::from(text.as_str()).to_array().ok()?,
                &ty.arrow_type(),
            );
            ScalarValue::try_from_array(&array.ok()?, 0).ok()
        }
        _ => value.to_scalar(ty),
    }
}
