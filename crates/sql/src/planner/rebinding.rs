//! Rewrites expressions to run above a node that keeps only some values of its input.

use std::collections::HashSet;

use datafusion::common::Column as Symbol;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, lit};
use tributary_spi::Result;

use super::deferred::Deferred;
use super::nodes::{Assignment, column};
use crate::semantics;

pub(super) struct Rebinding {
    pub available: Vec<Assignment>,
    /// The columns that are gone unless available; `None` is all.
    pub gone: Option<HashSet<Symbol>>,
}

impl Rebinding {
    pub fn only(available: Vec<Assignment>) -> Self {
        Self {
            available,
            gone: None,
        }
    }

    /// Returns whether every column that they use is still there.
    pub fn apply<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
        deferred: &'e mut [Deferred],
    ) -> Result<bool> {
        let mut is_valid = deferred
            .iter()
            .flat_map(Deferred::correlated)
            .all(|symbol| self.has(&symbol));
        for expr in exprs
            .into_iter()
            .chain(deferred.iter_mut().filter_map(Deferred::expr_mut))
        {
            *expr = self.rewrite(std::mem::replace(expr, lit(false)))?;
            is_valid &= expr
                .column_refs()
                .into_iter()
                .all(|symbol| self.has(symbol));
        }
        Ok(is_valid)
    }

    fn has(&self, symbol: &Symbol) -> bool {
        self.gone
            .as_ref()
            .is_some_and(|gone| !gone.contains(symbol))
            || self
                .available
                .iter()
                .any(|(available, _)| available == symbol)
    }

    fn rewrite(&self, expr: Expr) -> Result<Expr> {
        let rewritten = expr.transform_down(|expr| {
            // A constant stays one, since some functions need that of an argument.
            let found = self.available.iter().find(|(_, value)| *value == expr);
            Ok(
                match found.filter(|_| expr.any_column_refs() || expr.is_volatile()) {
                    Some((symbol, _)) => {
                        Transformed::new(column(symbol), true, TreeNodeRecursion::Jump)
                    }
                    None => match semantics::rewrite_lambda(&expr, |body| self.rewrite(body))? {
                        Some(closure) => Transformed::new(closure, true, TreeNodeRecursion::Jump),
                        None => Transformed::no(expr),
                    },
                },
            )
        })?;
        Ok(rewritten.data)
    }
}
