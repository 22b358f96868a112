//! Parquet. Flat columns are read by `selective`, and all else through DataFusion's reader.
//!
//! That reader is given the file's own schema and no file statistics. Matching columns to the
//! table's is done here, as is the choice of which filters its statistics may be trusted with.

mod bloom;
mod footer;
mod pruning;
mod reader;
mod schema;
mod selective;
mod skipping;
mod source;
mod statistics;

pub use footer::Footer;
pub(crate) use reader::read;
