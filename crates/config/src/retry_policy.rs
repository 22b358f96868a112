//! When a query that has lost a worker runs again.

use std::str::FromStr;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RetryPolicy {
    None,
    /// As long as its client has no row.
    #[default]
    BeforeRows,
    /// Always, since its rows are held until all are made.
    Query,
}

impl FromStr for RetryPolicy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_uppercase().as_str() {
            "NONE" => Ok(Self::None),
            "BEFORE_ROWS" => Ok(Self::BeforeRows),
            // Trino's TASK promises the same to a client, and repeats less work.
            "QUERY" | "TASK" => Ok(Self::Query),
            _ => Err("expected NONE, BEFORE_ROWS or QUERY"),
        }
    }
}
