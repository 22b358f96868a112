//! What a job asks of connectors: a stretch of a source, and a commit that says how far it has come.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{BatchStream, Handle, ReadRequest, Result, TableName};

/// A table in its catalog.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FullName {
    pub catalog: String,
    pub name: TableName,
}

impl FullName {
    pub fn new(catalog: &str, name: &TableName) -> Self {
        Self {
            catalog: catalog.to_owned(),
            name: name.clone(),
        }
    }
}

impl std::fmt::Display for FullName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.catalog, self.name)
    }
}

/// Makes an `INSERT` one step of a job. It never leaves the coordinator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobStep {
    pub source: FullName,
    pub reading: Reading,
    pub landing: Landing,
    pub checkpoint: Checkpoint,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reading {
    /// The table as any query sees it.
    Whole,
    Records(Slice),
    /// A [`Stretch::handle`]. The table has a row for each change, with the hidden columns
    /// [`SEQUENCE_COLUMN`] and [`DELETED_COLUMN`].
    Changes(Handle),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Landing {
    Append,
    Replace,
    /// Each row takes the place of the one with the same values in these columns. The table has a
    /// last column [`DELETED_COLUMN`], and a row in which that is true only removes.
    Upsert(Vec<String>),
}

pub const SEQUENCE_COLUMN: &str = "$sequence";
pub const DELETED_COLUMN: &str = "$deleted";

/// Stored with the table in the same commit as the rows, even if there are none. The commit fails
/// unless the table still has `previous`, so no step can land twice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    pub key: String,
    pub previous: Option<String>,
    pub next: String,
}

/// Offsets, by partition.
pub type Offsets = BTreeMap<i32, Range<i64>>;

/// Some records of a topic. Its table then also has the hidden [`Slice::COLUMNS`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    pub offsets: Offsets,
    pub selection: Wanted,
}

impl Slice {
    /// Where a record was, its bytes, and why it cannot be read.
    pub const COLUMNS: [&str; 6] = [
        "$partition",
        "$offset",
        "$timestamp",
        "$key",
        "$message",
        "$error",
    ];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    /// One that cannot be read fails the scan, with [`crate::ErrorCode::KafkaBadRecord`].
    Strict,
    Readable,
    Unreadable,
}

/// A place between two transactions in a database's log. Jobs store it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    pub server: String,
    pub file: String,
    pub offset: u64,
}

#[derive(Debug, Clone)]
pub struct Stretch {
    pub handle: Handle,
    pub end: LogPosition,
    /// Whether the log goes on after it.
    pub has_more: bool,
}

/// The changes of one table of a database. What it cannot follow is a user's error, with the cause.
#[async_trait]
pub trait ChangeLog: Send + Sync {
    /// The columns of the primary key, given that the table can be followed at all.
    async fn key(&self) -> Result<Vec<String>>;

    /// A place such that any later query sees all changes before it.
    async fn start(&self) -> Result<LogPosition>;

    /// `None` if the log ends there.
    async fn after(&self, position: &LogPosition) -> Result<Option<Stretch>>;

    /// Fails with [`crate::ErrorCode::SnapshotNeeded`] at a change of rows that the log lacks.
    fn read(&self, request: &ReadRequest, stretch: Handle) -> BatchStream;
}

/// A line of what a table procedure has done, or would do.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Finding {
    pub action: &'static str,
    pub item: String,
    pub files: u64,
    pub bytes: u64,
    /// For compaction: the mean squared gap between its files' sizes and the target, from 0 to 1.
    pub score: Option<f64>,
}
