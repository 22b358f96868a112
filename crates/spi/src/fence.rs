//! The node above a row filter, which analysis puts in and the optimizer takes out.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// Gives the rows of its input. No expression that can fail may pass it, since an error would tell
/// of a row that the user may not see.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash)]
pub struct Fence(LogicalPlan);

impl Fence {
    pub fn around(input: LogicalPlan) -> LogicalPlan {
        let node = Arc::new(Self(input));
        LogicalPlan::Extension(Extension { node })
    }

    /// The input of `plan`, if that is a fence.
    pub fn inside(plan: &LogicalPlan) -> Option<&LogicalPlan> {
        match plan {
            LogicalPlan::Extension(it) => it.node.as_any().downcast_ref().map(|Self(input)| input),
            _ => None,
        }
    }
}

impl UserDefinedLogicalNodeCore for Fence {
    fn name(&self) -> &str {
        "Fence"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fence")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().map(Self);
        input.ok_or_else(|| internal_datafusion_err!("A fence has no input"))
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output_columns.to_vec()])
    }
}
