//! The expressions that stand outside any query: arguments, and the values of settings.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::create_physical_expr;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast;
use tributary_spi::Result;

use super::Analyzer;
use crate::analysis::Parameter;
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
        let Typed { expr, ty } = self.constant(expr)?;
        let physical = create_physical_expr(
            &simplified(&expr),
            &DFSchema::empty(),
            &ExecutionProps::new(),
            &Default::default(),
        )?;
        let one_row = RecordBatch::try_new_with_options(
            Arc::new(Schema::empty()),
            Vec::new(),
            &RecordBatchOptions::new().with_row_count(Some(1)),
        )?;
        let value = ScalarValue::try_from_array(&physical.evaluate(&one_row)?.into_array(1)?, 0)?;
        Ok(Parameter { value, ty })
    }
}

fn simplified(expr: &Expr) -> Expr {
    ExprSimplifier::new(SimplifyContext::default())
        .simplify(expr.clone())
        .unwrap_or_else(|_| expr.clone())
}
