//! Sparse indexes: what is known of one column in each row group of a file, kept apart from it.
//!
//! Start at [`Entry`]. A worker makes one for each file with an [`EntryBuilder`]. The coordinator
//! stores them in segments, which a [`Manifest`] lists, and has [`select`] choose what a scan reads.
//!
//! An entry describes one [`tributary_spi::ColumnKey`], so it is never out of date, only unused. It
//! may keep rows that do not match, and never drops one that does. This crate does no I/O.

mod build;
mod entry;
mod format;
mod manifest;
mod select;
#[cfg(test)]
mod tests;

pub use build::EntryBuilder;
pub use entry::Entry;
pub use format::Unreadable;
pub use manifest::{Manifest, Place, Segment};
pub use select::select;
