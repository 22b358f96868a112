//! The NULLs and the range of a column in a new file whose own footer does not tell them.

use arrow::array::{Array, ArrayRef};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use datafusion::scalar::ScalarValue;
use tributary_spi::Result;

#[derive(Debug)]
pub struct ColumnSummary {
    pub nulls: usize,
    least: MinAccumulator,
    greatest: MaxAccumulator,
}

impl ColumnSummary {
    pub(super) fn new(values: &ArrayRef) -> Result<Self> {
        let layout = values.data_type();
        Ok(Self {
            nulls: 0,
            least: MinAccumulator::try_new(layout)?,
            greatest: MaxAccumulator::try_new(layout)?,
        })
    }

    pub(super) fn add(&mut self, values: &ArrayRef) -> Result<()> {
        self.nulls += values.logical_null_count();
        self.least.update_batch(std::slice::from_ref(values))?;
        Ok(self.greatest.update_batch(std::slice::from_ref(values))?)
    }

    /// Both are NULL if all values are, and either may be NaN.
    pub fn range(mut self) -> Option<[ScalarValue; 2]> {
        Some([self.least.evaluate().ok()?, self.greatest.evaluate().ok()?])
    }
}
