//! Why the state could not be read or changed.

use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{} has format version {found}, and this Tributary reads up to {known}. Use a newer Tributary",
        .path.display()
    )]
    NewerFormat {
        path: PathBuf,
        found: u64,
        known: u64,
    },
    #[error(
        "{} is damaged: {cause}. Restore it, or move it away to start with no stored state",
        .path.display()
    )]
    Damaged { path: PathBuf, cause: String },
    #[error("{} is locked by another process, which did not let go in time", .path.display())]
    Locked { path: PathBuf },
    #[error("Cannot {action} {}: {cause}", .path.display())]
    Storage {
        action: &'static str,
        path: PathBuf,
        cause: String,
    },
    #[error("A record of the kind '{kind}' is not valid: {cause}")]
    InvalidRecord {
        kind: &'static str,
        cause: serde_json::Error,
    },
    #[error("Work on the stored state was interrupted: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
}
