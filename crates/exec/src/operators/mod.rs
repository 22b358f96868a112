//! Our own operators.

mod borrowed;
mod cached_aggregate;
mod compact;
mod group_top;
mod index_entries;
mod join;
mod opaque;
mod scan;
mod scan_filters;
mod sharing;
mod shortcut;
mod split_supply;
mod streams;
mod task_root;
mod write_groups;
mod writer;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use tributary_spi::Error;

pub(crate) use borrowed::BorrowedExec;
pub(crate) use cached_aggregate::{AggregateCache, CachedAggregateExec};
pub(crate) use compact::CompactExec;
pub(crate) use group_top::GroupTopExec;
pub(crate) use join::{JoinExec, column_sources, true_rows};
pub(crate) use opaque::{Hidden, OpaqueExec};
pub use scan::PlannedScan;
pub(crate) use scan::ScanExec;
pub(crate) use sharing::SharingExec;
pub(crate) use shortcut::{Rank, Rollup, ShortcutExec};
pub(crate) use task_root::{TaskRootExec, stopped};
pub(crate) use write_groups::{WriteGroupsExec, lay_out};
pub(crate) use writer::WriterExec;
pub use writer::WrittenRows;

pub(crate) fn only_child(children: &[Arc<dyn ExecutionPlan>]) -> Result<Arc<dyn ExecutionPlan>> {
    match children {
        [child] => Ok(Arc::clone(child)),
        _ => Err(Error::internal("An operator takes exactly one input").into()),
    }
}

/// The methods of `ExecutionPlan` that are alike for an operator with one `input` and no expressions.
macro_rules! unary_operator {
    ($name:expr) => {
        fn name(&self) -> &str {
            $name
        }

        fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
            vec![&self.input]
        }

        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(
                &Arc<dyn datafusion::physical_expr::PhysicalExpr>,
            ) -> Result<datafusion::common::tree_node::TreeNodeRecursion>,
        ) -> Result<datafusion::common::tree_node::TreeNodeRecursion> {
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }
    };
}
use unary_operator;

/// For an operator of which a plan shows only the name.
macro_rules! shown_by_name {
    ($operator:ty) => {
        impl datafusion::physical_plan::DisplayAs for $operator {
            fn fmt_as(
                &self,
                _: datafusion::physical_plan::DisplayFormatType,
                f: &mut std::fmt::Formatter<'_>,
            ) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
use shown_by_name;
