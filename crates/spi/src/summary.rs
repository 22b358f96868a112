//! A stored aggregation of a table, such as a cube, from which queries on that table can be answered.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::Expr;

use crate::{Catalog, Conjunction, Table};

/// Each stored row stands for one or more rows of the source that agree in all keys. Expressions
/// name the columns of either table by [`Summary::column`].
#[derive(Debug, Clone)]
pub struct Summary {
    pub source_catalog: String,
    /// As the query reads it.
    pub source: Arc<Table>,
    pub catalog: Catalog,
    pub table: Arc<Table>,
    pub rows: u64,
    /// Columns of the source, each with its value in a stored row.
    pub keys: Vec<(usize, Expr)>,
    pub subtotals: Vec<Subtotal>,
    /// It stands for the rows of the source that pass this and one of the `parts`.
    pub filter: Conjunction,
    /// Each is on keys alone.
    pub parts: Vec<Conjunction>,
}

#[derive(Debug, Clone)]
pub struct Subtotal {
    /// An aggregate function, by its name in a plan.
    pub function: String,
    /// In the columns of the source.
    pub argument: Expr,
    /// The call's result, in the stored columns.
    pub value: Expr,
}

impl Summary {
    pub fn column(position: usize) -> Column {
        Column::new_unqualified(format!("#{position}"))
    }
}
