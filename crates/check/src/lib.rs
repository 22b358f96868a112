//! Checks SQL before it runs, and traces where each of its columns comes from.
//!
//! Start at [`check`]. `script` cuts a file into statements, `read` makes one tree of any dialect,
//! `bind` resolves its names against the `world` of known tables, and each of the `rules` looks at
//! the facts that come of that.
//!
//! The binder is not the engine's: it goes on after a fault, and takes what it does not know, such
//! as another engine's function, for a value of unknown type. A rule that lacks the facts stays
//! silent. Nothing is executed, and this crate names no connector.

mod bind;
mod checker;
mod conversions;
mod cost;
#[cfg(test)]
mod fuzz;
mod lineage;
mod metadata;
pub mod output;
mod policy;
mod read;
mod report;
mod rules;
mod script;
mod text;
mod tree;
mod units;
mod world;

pub use checker::{Environment, MAX_REQUEST_BYTES, Purpose, Request, Source, check};
pub use metadata::{LiveTable, Metadata, Size};
pub use policy::Policy;
pub use read::Dialect;
pub use report::{Class, Cost, Finding, Level, Report, StatementReport};
