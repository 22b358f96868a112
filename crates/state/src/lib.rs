//! The small state that outlives a query, as typed records.
//!
//! Start at [`Store`], which holds each [`Record`] under its kind and key. A read comes from
//! memory. On a server a write goes through the [`Replica`], one member of a Raft group, and
//! returns once a majority has it on disk. A single server is a group of one. Other processes
//! write to a file in the same folder, from which the server takes their records in.
//!
//! Applying a command reads no clock and no random source, so the same commands give the same state
//! anywhere. This crate knows no SQL and no connector, and reaches other nodes only through a
//! [`Transport`]. Bulk belongs in files of its own.

mod command;
mod error;
mod file;
mod folder;
mod memory;
mod raft;
mod snapshot;
mod store;

pub use error::{Error, Result};
pub use raft::{Admin, Lease, Member, Replica, Setup, Status, Transport};
pub use store::{Record, Store, key_of_names, key_of_table, nested_key};
