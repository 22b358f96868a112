//! A node that tells the physical planner how to run what is below it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, SortExpr, UserDefinedLogicalNodeCore,
};

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd)]
pub enum Advice {
    /// For the join just below.
    Join {
        builds_right: bool,
        /// One table serves all of the other side, which then needs no shuffle.
        broadcasts: bool,
    },
    /// A row may be dropped if its group has this many that come strictly before it.
    TopOfGroups {
        groups: Vec<Expr>,
        order: Vec<SortExpr>,
        rows: usize,
    },
}

/// Passes its input through. Hints are added last, since no rule would rewrite their expressions.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd)]
pub struct Hint {
    pub advice: Advice,
    input: LogicalPlan,
}

impl Advice {
    pub(crate) fn above(self, input: LogicalPlan) -> LogicalPlan {
        let node = Arc::new(Hint {
            advice: self,
            input,
        });
        LogicalPlan::Extension(Extension { node })
    }
}

impl UserDefinedLogicalNodeCore for Hint {
    fn name(&self) -> &str {
        "Hint"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.advice)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let advice = self.advice.clone();
        match inputs.pop() {
            Some(input) => Ok(Self { advice, input }),
            None => internal_err!("A hint has no input"),
        }
    }
}
