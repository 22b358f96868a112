//! Why the state could not be read or changed.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tributary_spi::ErrorCode;

use crate::Record;
use crate::command::MAX_RECORD_BYTES;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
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
        action: String,
        path: PathBuf,
        cause: String,
    },
    #[error("A record of the kind '{kind}' is not valid: {cause}")]
    InvalidRecord { kind: String, cause: String },
    #[error(
        "A record of the kind '{kind}' may have {MAX_RECORD_BYTES} bytes, and this has {bytes}"
    )]
    TooLarge { kind: String, bytes: usize },
    #[error(
        "The state in {} belongs to a server. Send this change to that server",
        .0.display()
    )]
    HeldByServer(PathBuf),
    #[error(
        "Nothing was changed: the coordinators have no quorum, since fewer than a majority of them can reach each other"
    )]
    NoQuorum,
    #[error(
        "The change may or may not take effect: the active coordinator was lost before it confirmed it"
    )]
    Unconfirmed,
    #[error("Nothing was changed: this coordinator is no longer the active one")]
    Deposed,
    #[error("Cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: String },
    /// A request that would harm the group, or that was meant for another.
    #[error("{0}")]
    Refused(String),
    #[error("Work on the stored state was interrupted: {0}")]
    Interrupted(String),
}

impl Error {
    pub(crate) fn storage(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::Storage {
            action: action.to_owned(),
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn invalid<R: Record>(cause: serde_json::Error) -> Self {
        Self::InvalidRecord {
            kind: R::KIND.to_owned(),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn interrupted(cause: impl Display) -> Self {
        Self::Interrupted(cause.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(cause: tokio::task::JoinError) -> Self {
        Self::interrupted(cause)
    }
}

impl From<Error> for tributary_spi::Error {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::NoQuorum | Error::Deposed => ErrorCode::NoQuorum,
            Error::Unconfirmed => ErrorCode::OutcomeUnknown,
            Error::TooLarge { .. } => ErrorCode::GenericUserError,
            Error::HeldByServer(_) => ErrorCode::NotSupported,
            _ => ErrorCode::GenericInternalError,
        };
        Self::new(code, error.to_string())
    }
}
