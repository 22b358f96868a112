//! Parts of a plan as one query in a source's SQL.
//!
//! `select` holds the query so far, and `nodes` adds one node of the plan to it at a time. The table
//! that results has the query as its handle, so it is read, and built upon, like any other.

mod aggregates;
mod comparisons;
mod expressions;
pub mod filter;
mod join_keys;
mod nodes;
pub mod numbers;
mod select;

pub use join_keys::joins_by_key;
pub use nodes::{Allowed, push_down};
pub use select::Select;

type Sent<T> = Result<T, tributary_spi::Declined>;

fn decline<T>(reason: impl std::fmt::Display) -> Sent<T> {
    Err(tributary_spi::Declined::because(reason))
}
