//! What passes between a table's files and the indexes that are kept beside them.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::{BatchStream, Conjunction, Constraint, ReadRequest, Result, Split};

/// A digest of all that decides the values of one column in one file: the file's version, the
/// column's type, and how it is found there. What holds for a key holds for ever.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ColumnKey(pub [u8; 16]);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IndexKind {
    Bitmap,
    Bloom,
    Btree,
    Minmax,
}

impl IndexKind {
    pub const ALL: [Self; 4] = [Self::Bitmap, Self::Bloom, Self::Btree, Self::Minmax];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bitmap => "bitmap",
            Self::Bloom => "bloom",
            Self::Btree => "btree",
            Self::Minmax => "minmax",
        }
    }
}

/// How the entries of an index are made. It is stored with the index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexMethod {
    pub kind: IndexKind,
    /// A bloom filter passes one in this many of the values that it does not hold.
    pub false_positive_odds: u32,
}

/// One column of one file, with the rows that its table has deleted.
pub struct StoredColumn {
    pub key: ColumnKey,
    /// The rows of each row group or stripe.
    pub group_rows: Vec<u64>,
    pub values: BatchStream,
}

/// Reads files as they are stored.
pub trait StoredFiles: Send + Sync {
    /// Whether it matters which worker reads a file, as it may have kept or may store it.
    fn prefers_workers(&self) -> bool;

    /// The scan's one column, from each whole file of the split.
    fn stored_columns(
        self: Arc<Self>,
        request: &ReadRequest,
        split: &Split,
    ) -> BoxStream<'static, Result<StoredColumn>>;
}

/// A file that a scan is about to read.
pub struct ListedFile {
    /// One for each of [`FilePruner::columns`]; `None` where no index can describe it.
    pub keys: Vec<Option<ColumnKey>>,
    pub known: Conjunction,
}

/// For some row groups by their numbers, the rows to read, counted from the start of the group.
/// The runs are in order and apart. A group with no runs is read whole.
pub type RowRuns = BTreeMap<usize, Vec<Range<u64>>>;

/// What to read of a file.
#[derive(Debug, PartialEq, Eq)]
pub enum Selection {
    Nothing,
    Groups(RowRuns),
    All,
    /// All, in one split.
    Uncut,
}

/// Is shown each file of a scan before that is cut into splits, on the coordinator.
#[async_trait]
pub trait FilePruner: Debug + Send + Sync {
    /// By their positions in the table.
    fn columns(&self) -> &[usize];

    /// One for each file.
    async fn select(&self, files: &[ListedFile], constraint: &Constraint) -> Vec<Selection>;

    /// For `EXPLAIN`.
    fn describe(&self) -> Option<String> {
        None
    }

    /// How many files it has ruled out so far.
    fn skipped_files(&self) -> u64 {
        0
    }
}
