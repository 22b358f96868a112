//! How large a statement may be. Each limit bounds a recursion, or work that grows faster than the
//! text. `docs/sql.md` lists them.

use tributary_spi::{Error, ErrorCode, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit {
    pub max: usize,
    what: &'static str,
}

pub(crate) const TEXT_LENGTH: usize = 1_000_000;
pub(crate) const GROUPING_SETS: usize = 2048;

pub(crate) const NESTING: Limit = Limit::new(100, "levels of nesting");
/// DataFusion takes cubic time over nested calls.
pub(crate) const OPERATOR_CHAIN: Limit = Limit::new(200, "chained operators");
pub(crate) const SET_OPERATIONS: Limit = Limit::new(5_000, "set operations");
pub(crate) const NAMED_QUERIES: Limit = Limit::new(1_000, "WITH queries");
pub(crate) const SELECT_COLUMNS: Limit = Limit::new(2_000, "columns in a row");

// These count each reference to a WITH query anew.
pub(crate) const QUERY_DEPTH: Limit = Limit::new(200, "levels of queries and WITH references");
pub(crate) const JOINS: Limit = Limit::new(300, "joins and subqueries");
pub(crate) const RELATIONS: Limit = Limit::new(20_000, "tables and queries in its plan");
pub(crate) const COLUMNS: Limit = Limit::new(200_000, "columns in its plan");
pub(crate) const EXPRESSIONS: Limit = Limit::new(1_000_000, "terms in its plan");

impl Limit {
    const fn new(max: usize, what: &'static str) -> Self {
        Self { max, what }
    }

    pub fn check(self, count: usize) -> Result<()> {
        if count <= self.max {
            Ok(())
        } else {
            Err(self.exceeded())
        }
    }

    pub fn exceeded(self) -> Error {
        Error::new(
            ErrorCode::QueryTextTooLarge,
            format!(
                "The statement is too large: it has more than {} {}",
                self.max, self.what
            ),
        )
    }
}

/// A running count against a limit.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: Limit,
    spent: usize,
}

impl Budget {
    pub fn new(limit: Limit) -> Self {
        Self { limit, spent: 0 }
    }

    pub fn spend(&mut self, amount: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(amount);
        self.limit.check(self.spent)
    }
}
