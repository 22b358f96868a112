//! What a plan is to do otherwise, because of how earlier runs went.

use serde::{Deserialize, Serialize};
use tributary_optimizer::Measures;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tuning {
    pub measures: Measures,
    /// For the largest scan, and at most for any other.
    pub tasks: Option<usize>,
    pub split_size: SplitSize,
    pub has_one_writer: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SplitSize {
    Smaller,
    #[default]
    Usual,
    Larger,
}

impl SplitSize {
    /// Files are cut by the number of readers, so this is the number to claim.
    pub fn readers(self, actual: usize) -> usize {
        match self {
            Self::Smaller => actual * 4,
            Self::Usual => actual,
            Self::Larger => actual.div_ceil(4),
        }
    }
}
