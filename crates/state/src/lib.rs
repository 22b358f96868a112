//! The small state that outlives a query, as typed records.
//!
//! Start at [`Store`], which holds each [`Record`] under its kind and key. A read comes from
//! memory. A write is a [`Command`], and returns once that is on disk.
//!
//! Applying a command reads no clock and no random source, so the same commands give the same state
//! anywhere. This crate knows no SQL and no connector. Bulk belongs in files of its own.

mod command;
mod error;
mod file;
mod store;

pub use command::Command;
pub use error::{Error, Result};
pub use store::{Record, Store};
