//! What a check gives. This is also the JSON of `--format json` and of `POST /v1/check`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::lineage::Lineage;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// The result may be wrong, or data be lost.
    Quality,
    Performance,
    Style,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Quality => "quality",
            Self::Performance => "performance",
            Self::Style => "style",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Off,
    #[default]
    Warn,
    Block,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// Whether any finding blocks.
    pub blocked: bool,
    pub findings: Vec<Finding>,
    /// How many warnings of each rule comments have suppressed.
    pub suppressed: BTreeMap<String, u64>,
    pub statements: Vec<StatementReport>,
}

/// Lines and columns are counted from 1, in characters. The end is just past the last one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub rule: String,
    pub class: Class,
    pub level: Level,
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub end_line: usize,
    pub end_column: usize,
    pub message: String,
    pub fix: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StatementReport {
    pub file: String,
    pub line: usize,
    /// Such as `INSERT OVERWRITE`.
    pub kind: String,
    /// Absent if it scans nothing.
    pub cost: Option<Cost>,
    pub lineage: Option<Lineage>,
}

/// A total is `None` unless it is known for every scan.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cost {
    #[serde(flatten)]
    pub size: Size,
    pub price: Option<f64>,
    pub currency: Option<String>,
    pub scans: Vec<ScanCost>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScanCost {
    pub table: String,
    #[serde(flatten)]
    pub size: Size,
}
