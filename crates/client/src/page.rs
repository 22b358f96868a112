//! The protocol's result document.

use serde::Deserialize;

use crate::QueryError;

pub type Row = Vec<serde_json::Value>;

/// One reply of the server. Many hold statistics and no rows.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    #[serde(rename = "id")]
    pub query_id: String,
    /// Absent until the statement is planned, and present on every page with rows.
    pub columns: Option<Vec<Column>>,
    #[serde(default, rename = "data")]
    pub rows: Vec<Row>,
    pub stats: Stats,
    /// What a statement other than a query does, such as `INSERT`.
    pub update_type: Option<String>,
    pub update_count: Option<u64>,
    /// All so far.
    #[serde(default)]
    pub warnings: Vec<Warning>,
    pub(crate) next_uri: Option<String>,
    pub(crate) error: Option<QueryError>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Column {
    pub name: String,
    /// Trino's spelling, such as `decimal(12,2)`.
    #[serde(rename = "type")]
    pub ty: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stats {
    pub state: String,
    pub nodes: u64,
    pub total_splits: u64,
    pub completed_splits: u64,
    pub elapsed_time_millis: u64,
    pub processed_rows: u64,
    pub processed_bytes: u64,
    pub physical_input_bytes: u64,
}

#[derive(Debug, Deserialize)]
pub struct Warning {
    pub message: String,
}
