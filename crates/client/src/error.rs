//! What can go wrong: the statement, or the way to the server.

use serde::Deserialize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server took the statement, and it failed.
    #[error(transparent)]
    Query(#[from] QueryError),
    /// The request could not be sent, or no reply came.
    #[error("{0}")]
    Transport(String),
    /// The reply is not one that the protocol allows.
    #[error("{0}")]
    Protocol(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, thiserror::Error)]
#[error("{name}: {message}")]
pub struct QueryError {
    /// Such as `SYNTAX_ERROR`.
    #[serde(rename = "errorName")]
    pub name: String,
    /// It begins with `line 1:8: ` when there is a location.
    #[serde(default)]
    pub message: String,
    #[serde(rename = "errorLocation")]
    pub location: Option<Location>,
}

/// A position in the statement, in characters counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct Location {
    #[serde(rename = "lineNumber")]
    pub line: usize,
    #[serde(rename = "columnNumber")]
    pub column: usize,
}
