//! Stored rows, such as a cube's or a materialized view's, from which queries on other tables can be answered.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::{Catalog, Conjunction, Table};

#[derive(Debug, Clone)]
pub struct Summary {
    pub catalog: Catalog,
    pub table: Arc<Table>,
    pub rows: u64,
    pub outline: Outline,
}

/// What stored rows stand for: those of the product of some tables that pass some tests.
///
/// Expressions name columns by [`Summary::column`]. Those of the sources are numbered on from one
/// table to the next.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    /// As the query reads them, each with the name of its catalog.
    pub sources: Vec<(String, Arc<Table>)>,
    /// The rows pass all of these, the `filter`, and one of the `parts`.
    pub terms: Vec<Expr>,
    pub filter: Conjunction,
    /// Each is on keys alone.
    pub parts: Vec<Conjunction>,
    /// Expressions of the sources, each with its value in a stored row.
    pub keys: Vec<(Expr, Expr)>,
    /// `None` if each stored row stands for one row.
    pub groups: Option<Groups>,
}

/// Each stored row stands for rows that agree in all keys.
#[derive(Debug, Clone, Default)]
pub struct Groups {
    pub subtotals: Vec<Subtotal>,
    /// Set if the keys are all that it groups by, and no group is in two rows. It has calls of any
    /// aggregate function, each with its stored result.
    pub results: Option<Vec<(Expr, Expr)>>,
    /// Whether it groups by nothing, and so has a row even for no rows.
    pub is_grand_total: bool,
}

#[derive(Debug, Clone)]
pub struct Subtotal {
    /// An aggregate function, by its name in a plan.
    pub function: String,
    /// In the columns of the sources.
    pub argument: Expr,
    /// The call's result, in the stored columns.
    pub value: Expr,
}

/// How a column of two rows of the same group becomes that of one. Materialized views store it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Merge {
    Key,
    Sum,
    Min,
    Max,
}

impl Summary {
    pub fn column(position: usize) -> Column {
        Column::new_unqualified(format!("#{position}"))
    }

    /// The inverse of [`Self::column`].
    pub fn position(column: &Column) -> Option<usize> {
        column.name.strip_prefix('#')?.parse().ok()
    }
}
