//! What a query may take from earlier work, and how its scans are set up for that.

use datafusion::common::tree_node::Transformed;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use tributary_spi::{Catalog, Summary, Table, TableName};

use crate::QueryContext;
use crate::estimates::with_table;
use crate::operators::{CachedAggregateExec, ScanExec};
use crate::rules::rewrite;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Default)]
pub struct Reuse<'a> {
    /// Its text and the revision of the store, if its plan may be kept.
    pub plan: Option<(&'a str, u64)>,
    pub aggregates: bool,
    /// The caller finds out whether those that the plan reads are fresh.
    pub summaries: &'a [Summary],
    /// Those whose data workers keep though they do not for the whole catalog, each with that catalog's name.
    pub cached_tables: Vec<(String, TableName)>,
}

impl Reuse<'_> {
    /// Whether equal rows are sure to give an equal result.
    pub fn is_deterministic(plan: &LogicalPlan) -> Result<bool> {
        let is_volatile = |node: &LogicalPlan| {
            let stop_at_one = |expr: &Expr| match expr.is_volatile() {
                true => Ok(TreeNodeRecursion::Stop),
                false => Ok(TreeNodeRecursion::Continue),
            };
            Ok(node.apply_expressions(stop_at_one)? == TreeNodeRecursion::Stop)
        };
        Ok(!plan.exists(is_volatile)?)
    }

    /// One for each scan.
    pub fn tables_of(plan: &LogicalPlan) -> Result<Vec<(Catalog, Arc<Table>)>> {
        let mut tables = Vec::new();
        plan.apply(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                tables.extend(with_table(scan, |it| {
                    (it.catalog.clone(), Arc::clone(&it.table))
                }));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(tables)
    }

    /// The plan with other states of its tables, which must have the same columns.
    pub fn with_tables(
        plan: LogicalPlan,
        settings: &crate::Settings,
        other: impl Fn(&Catalog, &Table) -> Option<Arc<Table>>,
    ) -> Result<LogicalPlan> {
        let replace = |mut node: LogicalPlan| {
            let LogicalPlan::TableScan(scan) = &mut node else {
                return Ok(Transformed::no(node));
            };
            if let Some((catalog, table)) = with_table(scan, |it| {
                Some((it.catalog.clone(), other(&it.catalog, &it.table)?))
            })
            .flatten()
            {
                scan.source = crate::table_source(settings)(catalog, table, scan.source.schema());
            }
            Ok(Transformed::yes(node))
        };
        Ok(plan.transform_up(replace)?.data)
    }

    /// Makes those scans steady of whose splits something is kept, or that some workers are nearer to.
    pub(crate) fn steady_scans(
        &self,
        plan: Plan,
        query: &QueryContext,
        workers: usize,
    ) -> Result<Plan> {
        let has_affinity = workers > 1 && query.settings.split_affinity;
        if !has_affinity && !self.aggregates {
            return Ok(plan);
        }
        let mut aggregated = Vec::new();
        plan.apply(|node| {
            let scan = CachedAggregateExec::scan_below(node).filter(|_| self.aggregates);
            aggregated.extend(scan.map(ScanExec::id));
            Ok(TreeNodeRecursion::Continue)
        })?;
        rewrite(plan, |node| {
            let Some(scan) = node.downcast_ref::<ScanExec>() else {
                return Ok(None);
            };
            let (catalog, table) = (query.catalog(scan.catalog())?, &scan.scan().table);
            let is_listed =
                |(own, name): &(String, TableName)| *own == catalog.name && *name == table.name;
            let is_steady = catalog.connector.stored_files(table).is_some_and(|files| {
                aggregated.contains(&scan.id())
                    || has_affinity
                        && (files.prefers_workers() || self.cached_tables.iter().any(is_listed))
            });
            Ok(is_steady.then(|| Arc::new(scan.clone().steady()) as Plan))
        })
    }
}
