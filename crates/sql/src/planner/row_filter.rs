//! The `WHERE` of a statement that reads no rows, and only names some.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Expr;
use tributary_spi::Result;

use super::expression::{Block, Clause};
use super::scope::{Environment, Scope};
use super::{Planner, ResolvedTable, simplified_on};
use crate::analysis::RowFilter;

impl Planner<'_> {
    pub fn row_filter(&mut self, table: ResolvedTable, condition: &Expr) -> Result<RowFilter> {
        let (relation, mut block) = (self.scan(table)?, Block::default());
        let scope = Scope::new(&relation.fields, Environment::default());
        let mut translator = self.translator(scope, &mut block, Clause::Scalar("WHERE"));
        let predicate = translator.predicate(condition, "WHERE clause")?;
        let schema = relation.plan.schema();
        Ok(RowFilter {
            predicate: simplified_on(&predicate, schema),
            schema: Arc::clone(schema.inner()),
        })
    }
}
