//! What a database's driver must do.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use tributary_spi::{Error, ErrorCode, Result};

use crate::{BatchBuilder, Destination};

pub fn source_error(message: impl Display) -> Error {
    Error::new(ErrorCode::JdbcError, message.to_string())
}

#[async_trait]
pub trait Transport: Send + Sync {
    /// Opens a session in UTC. The caller bounds how long that may take.
    async fn connect(&self) -> Result<Box<dyn Connection>>;
}

/// After a call that was dropped half-way only [`Connection::abort`] is called, and after an error
/// only that and [`Connection::is_alive`].
#[async_trait]
pub trait Connection: Send {
    async fn is_alive(&mut self) -> bool;

    /// Runs a statement with a small result, or with none.
    async fn records(&mut self, sql: &str) -> Result<Vec<Record>>;

    /// The columns of one query, which is not run, as [`crate::Database::columns_query`] gives a table's.
    async fn describe(&mut self, sql: &str) -> Result<Vec<Record>>;

    /// Adds the rows in bulk. A value that its column would change is an error.
    async fn insert(&mut self, into: &Destination, rows: &RecordBatch) -> Result<()>;

    /// Starts a query whose rows [`Connection::fill`] reads.
    async fn start(&mut self, sql: &str) -> Result<()>;

    /// Reads until the batch is full or the rows end.
    async fn fill(&mut self, batch: &mut BatchBuilder) -> Result<Progress>;

    /// Stops whatever runs at the source and closes the connection, without reading what is left.
    async fn abort(self: Box<Self>);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    More,
    Done,
}

/// A row of a catalog query: the text of the fields that are not NULL, by name.
#[derive(Debug)]
pub struct Record(pub HashMap<String, String>);

impl Record {
    pub fn get(&self, field: &str) -> Option<&str> {
        self.0.get(field).map(String::as_str)
    }

    pub fn required<T: FromStr>(&self, field: &str) -> Result<T> {
        let value = self.get(field).and_then(|text| text.parse().ok());
        value.ok_or_else(|| source_error(format!("The source's catalog gave no valid '{field}'")))
    }
}
