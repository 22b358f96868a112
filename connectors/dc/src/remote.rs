//! What the connector asks of a remote cluster, in either protocol.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tributary_exec::between_clusters::decode_failure;
use tributary_proto::{Failure, RemoteColumn};
use tributary_spi::{Error, ErrorCode, ErrorType, Result, Scan, Session};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Native,
    Trino,
    /// Trino's from before it had that name, which openLooKeng speaks.
    Presto,
}

/// The values of a row of a small result, as text.
pub type TextRow = Vec<Option<String>>;

#[async_trait]
pub trait Remote: Send + Sync {
    async fn rows(&self, session: &Session, sql: &str) -> Result<Vec<TextRow>>;

    /// Reads no rows.
    async fn columns(&self, session: &Session, relation: &str) -> Result<Vec<RemoteColumn>>;
}

/// A split's handle.
#[derive(Serialize, Deserialize)]
pub enum Part {
    /// One of the streams of a query that has been started.
    Stream {
        node: String,
        secret: String,
        number: u32,
    },
    /// The whole of a query that its reader starts.
    Statement { is_presto: bool },
}

pub fn link_error(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::RemoteClusterError, message.to_string())
}

/// It keeps its name, unless that would have this cluster look for the fault among its own nodes.
pub fn remote_error(failure: Failure) -> Error {
    let mut error = decode_failure(failure);
    if error.code.error_type() == ErrorType::Internal {
        error = link_error(format!("{} ({})", error.message, error.code.name()));
    }
    error.context("The remote cluster failed")
}

pub fn changed_type(column: &str) -> Error {
    link_error(format!(
        "The remote cluster sent another type for column '{column}'; has the table changed?"
    ))
}

/// A batch of a scan's columns. With none, it has only its count of rows.
pub fn batch(scan: &Scan, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        scan.schema(),
        columns,
        &options,
    )?)
}
