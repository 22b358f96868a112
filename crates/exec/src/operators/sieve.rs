//! Drops rows at a scan that a join further up would drop anyway.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::error::ArrowError;
use datafusion::physical_expr::PhysicalExpr;

/// A filter that keeps dropping too little is tried on one batch in this many.
const LONGEST_REST: u32 = 64;

/// A join's dynamic filter. The join tests every row itself, so leaving this out is always right.
pub(super) struct Sieve {
    filter: Arc<dyn PhysicalExpr>,
    /// Batches still to let through untested, and how many after the next test that fails to pay.
    resting: u32,
    next_rest: u32,
}

impl Sieve {
    pub fn new(filter: Arc<dyn PhysicalExpr>) -> Self {
        Self {
            filter,
            resting: 0,
            next_rest: 1,
        }
    }

    pub fn apply(&mut self, batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
        if batch.num_rows() == 0 {
            return Ok(batch);
        }
        if self.resting > 0 {
            self.resting -= 1;
            return Ok(batch);
        }
        match self.test(&batch) {
            Some(passed) if passed.true_count() * 2 <= batch.num_rows() => {
                self.next_rest = 1;
                filter_record_batch(&batch, &passed)
            }
            _ => {
                self.resting = self.next_rest;
                self.next_rest = (self.next_rest * 2).min(LONGEST_REST);
                Ok(batch)
            }
        }
    }

    /// A key may fail on a row that would never reach the join, so its error is not the query's.
    fn test(&self, batch: &RecordBatch) -> Option<BooleanArray> {
        let passed = self.filter.evaluate(batch).ok()?;
        passed
            .into_array(batch.num_rows())
            .ok()?
            .as_boolean_opt()
            .cloned()
    }
}
