//! A source that runs SQL of its own, at the far end of a link.

use std::fmt;

/// What the optimizer knows of such a source.
#[derive(Debug, Clone, PartialEq)]
pub struct Site {
    /// Tables whose sites have the same name can be read by one query there.
    pub name: String,
    /// What it takes to fetch one narrow row, in the time that a row takes to probe a hash table.
    pub row_cost: f64,
    /// The most keys of a join that can be sent there as a filter.
    pub most_keys: usize,
}

/// Why a part of a plan cannot go to a source, as `EXPLAIN` gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Declined(pub String);

impl Declined {
    pub fn because(reason: impl fmt::Display) -> Self {
        Self(reason.to_string())
    }
}
