//! A test that drops rows early which an operator further up would drop anyway.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use datafusion::physical_plan::metrics::Count;

/// A test that passes more than this share of the rows does not pay.
const MAX_SHARE_PASSED: f64 = 0.7;
/// A test is judged on this many rows, since those of one batch may be much alike.
const TRIAL_ROWS: usize = 20_000;
/// One that keeps failing its trial is tried on one row in this many.
const LONGEST_REST: usize = 64;

/// Takes the sieve's columns, and gives the rows that may pass; `None` if it cannot tell.
pub type RowTest = Arc<dyn Fn(&[ArrayRef]) -> Option<BooleanBuffer> + Send + Sync>;

/// Leaving it out is always right, and it leaves itself out while it drops too little.
pub struct Sieve {
    /// Positions among the scan's columns.
    pub columns: Vec<usize>,
    test: RowTest,
    dropped: Count,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    tested: usize,
    passed: usize,
    /// As of the last trial.
    share_passed: f64,
    /// Rows still to let through untested.
    resting: usize,
    last_rest: usize,
}

impl Sieve {
    pub fn new(columns: Vec<usize>, test: RowTest, dropped: Count) -> Self {
        Self {
            columns,
            test,
            dropped,
            record: Mutex::default(),
        }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Zero until it has been tried.
    pub fn share_passed(&self) -> f64 {
        self.record().share_passed
    }

    /// Whether to test so many rows. If not, they count toward its rest.
    pub fn is_due(&self, rows: usize) -> bool {
        let mut record = self.record();
        let is_due = record.resting == 0;
        record.resting = record.resting.saturating_sub(rows);
        is_due
    }

    /// The rows to keep; `None` for all of them.
    pub fn test(&self, columns: &[ArrayRef]) -> Option<BooleanBuffer> {
        let rows = columns.first()?.len();
        let kept = (self.test)(columns);
        let passed = kept.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
        self.dropped.add(rows - passed);
        let mut record = self.record();
        record.tested += rows;
        record.passed += passed;
        if record.tested >= TRIAL_ROWS {
            let share_passed = record.passed as f64 / record.tested as f64;
            let last_rest = match share_passed > MAX_SHARE_PASSED {
                true => (record.last_rest * 4).clamp(1, LONGEST_REST),
                false => 0,
            };
            *record = Record {
                share_passed,
                resting: last_rest * TRIAL_ROWS,
                last_rest,
                ..Record::default()
            };
        }
        kept.filter(|_| passed < rows)
    }
}

impl fmt::Debug for Sieve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sieve({:?})", self.columns)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;

    use super::*;

    fn batches_tested(one_dropped_in: usize) -> usize {
        let test = move |_: &[ArrayRef]| {
            Some(BooleanBuffer::collect_bool(1000, |row| {
                row % one_dropped_in != 0
            }))
        };
        let sieve = Sieve::new(vec![0], Arc::new(test), Count::new());
        let column: ArrayRef = Arc::new(Int64Array::from(vec![0; 1000]));
        let due = (0..5000).filter(|_| sieve.is_due(1000));
        due.filter_map(|_| sieve.test(std::slice::from_ref(&column)))
            .count()
    }

    #[test]
    fn only_a_sieve_that_drops_little_turns_itself_off() {
        assert_eq!(batches_tested(2), 5000);
        assert!((20..250).contains(&batches_tested(10)));
    }
}
