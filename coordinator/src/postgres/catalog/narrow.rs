//! Tells a scan of `pg_attribute` which tables the other side of its join will ask for:
//! `Join(a, Scan)` => `Join(a, Scan[attrelid IN (the keys of a)])`, and likewise `pg_description`.
//!
//! Drivers filter on the names in `pg_class`, and without this the columns of one table would cost a
//! look-up of every table in the source. Safe because the join drops the scan's other rows.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, ident, lit};
use futures::FutureExt;
use futures::future::BoxFuture;
use tributary_spi::Result;

use super::collect;
use super::tables::Listing;

pub fn narrow(plan: LogicalPlan, state: &SessionState) -> BoxFuture<'_, Result<LogicalPlan>> {
    async move {
        let originals: Vec<_> = plan.inputs().into_iter().cloned().collect();
        let mut inputs = Vec::new();
        for input in originals {
            inputs.push(narrow(input, state).await?);
        }
        let mut inputs = inputs.into_iter();
        let plan = plan.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?;
        match plan.data {
            LogicalPlan::Join(join) => Ok(LogicalPlan::Join(narrow_join(join, state).await?)),
            other => Ok(other),
        }
    }
    .boxed()
}

async fn narrow_join(mut join: Join, state: &SessionState) -> Result<Join> {
    let is_inner = join.join_type == JoinType::Inner;
    for (left_key, right_key) in join.on.clone() {
        if (is_inner || join.join_type == JoinType::Left) && is_table_key(&join.right, &right_key) {
            join.right = restrict(&join.right, &join.left, left_key, state).await?;
            break;
        }
        if is_inner && is_table_key(&join.left, &left_key) {
            join.left = restrict(&join.left, &join.right, right_key, state).await?;
            break;
        }
    }
    Ok(join)
}

/// Whether the key comes unchanged from the id of a table in a scan, through nodes that keep the
/// rows of one table apart from those of another.
fn is_table_key(plan: &LogicalPlan, key: &Expr) -> bool {
    let Expr::Column(column) = key else {
        return false;
    };
    let passes = |expr: &Expr| matches!(expr, Expr::Column(passed) if passed.name == column.name);
    match plan {
        LogicalPlan::TableScan(scan) => {
            let listing = Listing::named(scan.table_name.table());
            listing.and_then(Listing::table_key) == Some(column.name.as_str())
        }
        LogicalPlan::SubqueryAlias(alias) => is_table_key(&alias.input, key),
        LogicalPlan::Filter(filter) => is_table_key(&filter.input, key),
        LogicalPlan::Projection(node) => {
            node.expr.iter().any(passes) && is_table_key(&node.input, key)
        }
        LogicalPlan::Aggregate(node) => {
            node.group_expr.iter().any(passes) && is_table_key(&node.input, key)
        }
        _ => false,
    }
}

async fn restrict(
    costly: &Arc<LogicalPlan>,
    other: &Arc<LogicalPlan>,
    other_key: Expr,
    state: &SessionState,
) -> Result<Arc<LogicalPlan>> {
    let keys = LogicalPlanBuilder::from(Arc::clone(other))
        .project([other_key])?
        .build()?;
    let mut oids = std::collections::BTreeSet::new();
    for batch in collect(&keys, state).await? {
        for array in batch.columns() {
            let array = arrow::compute::cast(array, &DataType::Int32)?;
            oids.extend(array.as_primitive::<Int32Type>().iter().flatten());
        }
    }
    let restricted = LogicalPlan::clone(costly).transform_up(|node| {
        let LogicalPlan::TableScan(mut scan) = node else {
            return Ok(Transformed::no(node));
        };
        let key = Listing::named(scan.table_name.table()).and_then(Listing::table_key);
        let list = oids.iter().copied().map(lit).collect();
        scan.filters
            .extend(key.map(|key| ident(key).in_list(list, false)));
        Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
    })?;
    Ok(Arc::new(restricted.data))
}
