//! Evaluates a window function with all of a partition at hand, so that offsets and defaults may
//! differ from row to row and NULLs may be skipped.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::PartitionEvaluator;
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, Result};

use super::by_place::Place;
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::invalid_argument;

#[derive(Debug)]
pub(super) struct WholePartition {
    place: Place,
    ignores_nulls: bool,
    /// The rows that count, in order, once they are known.
    candidates: Option<Vec<usize>>,
    /// Frames come in the order of their rows; this is the row of the next.
    row: usize,
}

impl WholePartition {
    pub fn new(place: Place, ignores_nulls: bool) -> Self {
        Self {
            place,
            ignores_nulls,
            candidates: None,
            row: 0,
        }
    }

    fn candidates(&mut self, values: &dyn Array) -> &[usize] {
        let ignores_nulls = self.ignores_nulls;
        self.candidates
            .get_or_insert_with(|| match values.logical_nulls() {
                Some(nulls) if ignores_nulls => nulls.valid_indices().collect(),
                _ => (0..values.len()).collect(),
            })
    }

    fn shift(&mut self, args: &Arguments) -> Result<ArrayRef> {
        let (values, offsets) = (args.array(0)?, args.optional(1, Arguments::integers)?);
        if args.array(1).is_ok_and(|offsets| offsets.null_count() > 0) {
            return Err(invalid_argument("Offset must not be null"));
        }
        let defaults = match args.array(2) {
            Ok(defaults) => defaults.clone(),
            Err(_) => new_null_array(values.data_type(), args.rows()),
        };
        let looks_back = self.place == Place::Before;
        let candidates = self.candidates(values);
        let source = |row: usize| {
            let offset = offsets.as_ref().map_or(1, |offsets| offsets.at(row));
            let found = match usize::try_from(offset) {
                Err(_) => return Err(invalid_argument("Offset must be at least 0")),
                Ok(0) => return Ok((0, row)),
                Ok(offset) if looks_back => candidates
                    .partition_point(|&other| other < row)
                    .checked_sub(offset),
                Ok(offset) => candidates
                    .partition_point(|&other| other <= row)
                    .checked_add(offset - 1),
            };
            let found = found.and_then(|index| candidates.get(index));
            Ok(found.map_or((1, row), |&found| (0, found)))
        };
        let sources = (0..args.rows()).map(source).collect::<Result<Vec<_>>>()?;
        Ok(interleave(&[values.as_ref(), defaults.as_ref()], &sources)?)
    }
}

/// The first tiles are one row larger, if the rows do not divide evenly.
fn tiles(args: &Arguments) -> Result<ArrayRef> {
    let (counts, rows) = (args.integers(0)?, args.rows() as i64);
    args.map_numbers(|row| {
        let (count, row) = (counts.at(row), row as i64);
        if count < 1 {
            return Err(invalid_argument("Buckets must be at least 1"));
        }
        let (size, larger) = (rows / count, rows % count);
        Ok(if row < larger * (size + 1) {
            row / (size + 1) + 1
        } else {
            (row - larger) / size + 1
        })
    })
}

/// How many rows `nth_value` skips, unless its offset is NULL.
fn rows_to_skip(offsets: &dyn Array, row: usize) -> Result<Option<usize>> {
    match ScalarValue::try_from_array(offsets, row)? {
        ScalarValue::Int64(Some(offset @ 1..)) => Ok(usize::try_from(offset - 1).ok()),
        ScalarValue::Int64(Some(_)) => Err(invalid_argument("Offset must be at least 1")),
        _ => Ok(None),
    }
}

impl PartitionEvaluator for WholePartition {
    fn uses_window_frame(&self) -> bool {
        matches!(self.place, Place::First | Place::Last | Place::Nth)
    }

    fn evaluate_all(&mut self, args: &[ArrayRef], rows: usize) -> DataFusionResult<ArrayRef> {
        let args = Arguments::new(args.to_vec(), rows, DataType::Int64);
        Ok(match self.place {
            Place::Tile => tiles(&args)?,
            _ => self.shift(&args)?,
        })
    }

    fn evaluate(
        &mut self,
        args: &[ArrayRef],
        frame: &Range<usize>,
    ) -> DataFusionResult<ScalarValue> {
        let [values, others @ ..] = args else {
            return Err(Error::internal("A window function was given no values").into());
        };
        let (place, row) = (self.place, self.row);
        self.row += 1;
        let candidates = self.candidates(values);
        let index_of = |bound| candidates.partition_point(|&row| row < bound);
        let in_frame = candidates
            .get(index_of(frame.start)..index_of(frame.end))
            .unwrap_or_default();
        let found = match (place, others) {
            _ if frame.is_empty() => None,
            (Place::Last, _) => in_frame.last(),
            (Place::Nth, [offsets, ..]) => {
                rows_to_skip(offsets, row)?.and_then(|skipped| in_frame.get(skipped))
            }
            _ => in_frame.first(),
        };
        match found {
            Some(&row) => ScalarValue::try_from_array(values, row),
            None => ScalarValue::try_from(values.data_type()),
        }
    }
}
