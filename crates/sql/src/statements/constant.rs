//! The expressions that stand outside any query: arguments, and the values of settings.

use std::collections::HashMap;

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, Ident};
use tributary_spi::{PropertyList, PropertyOwner, Result};

use super::Analyzer;
use crate::analysis::Parameter;
use crate::planner::simplified;
use crate::syntax::fold;
use crate::typed::Typed;

impl Analyzer<'_> {
    /// A literal where that can be, so that `LIMIT ?` can read it. A failure waits until it is used.
    pub(super) fn constant(self, expr: &ast::Expr) -> Result<Typed> {
        let value = self.planner(HashMap::new()).constant(expr)?;
        Ok(match simplified(&value.expr) {
            expr @ Expr::Literal(..) => Typed { expr, ..value },
            _ => value,
        })
    }

    pub(super) fn evaluate(self, expr: &ast::Expr) -> Result<Parameter> {
        self.planner(HashMap::new()).evaluate(expr)
    }

    pub(super) fn property_list(
        self,
        owner: PropertyOwner,
        written: &[(Ident, ast::Expr)],
    ) -> Result<PropertyList> {
        let written = written
            .iter()
            .map(|(name, value)| (fold(name), Some(value)));
        self.planner(HashMap::new()).property_list(owner, written)
    }
}
