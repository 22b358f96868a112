//! What a summary would have to hold to serve each aggregation of a plan.

use std::cell::RefCell;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use itertools::Itertools;
use tributary_spi::Summary;

use crate::Optimizer;
use crate::block::{Block, is_all_numbered};
use crate::pushdown::RemoteScan;
use crate::subtotals::{Maker, Placed, Wanted, place};

/// Its expressions number the columns of its tables as a [`Summary`] does.
#[derive(Clone)]
pub struct Aggregation {
    /// In the order of their names, each with its estimated rows.
    pub tables: Vec<(RemoteScan, u64)>,
    pub terms: Vec<Expr>,
    /// The columns that are needed above.
    pub keys: Vec<usize>,
    pub subtotals: Vec<Expr>,
    /// For each column of its tables, how many values it is estimated to have.
    pub distinct: Vec<Option<u64>>,
}

impl Optimizer<'_> {
    /// `plan` is one that has been prepared.
    pub fn aggregations(&self, plan: &LogicalPlan) -> Result<Vec<Aggregation>> {
        let mut all = Vec::new();
        plan.apply(|node| {
            if let LogicalPlan::Aggregate(node) = node
                && let Some(steps) = self.steps_of(node)?
            {
                let finder = Finder {
                    optimizer: self,
                    highest: RefCell::default(),
                };
                place(&finder, &node.input, steps.wanted)?;
                all.extend(finder.highest.into_inner());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(all)
    }
}

/// Only notes what it is asked for.
struct Finder<'a> {
    optimizer: &'a Optimizer<'a>,
    highest: RefCell<Option<Aggregation>>,
}

impl Maker for Finder<'_> {
    fn make(&self, plan: &LogicalPlan, wanted: &Wanted) -> Result<Placed> {
        if self.highest.borrow().is_none() {
            self.highest.replace(self.need(plan, wanted)?);
        }
        Ok(None)
    }

    fn prefers_left(&self, _: &LogicalPlan, _: &LogicalPlan) -> bool {
        true
    }
}

impl Finder<'_> {
    fn need(&self, plan: &LogicalPlan, wanted: &Wanted) -> Result<Option<Aggregation>> {
        let (block, tables) = (Block::of(plan)?, self.optimizer.tables);
        let scans = (0..block.leaves.len()).filter_map(|leaf| {
            let scan = block.scan(leaf)?;
            Some((
                leaf,
                (
                    tables.remote(scan)?,
                    tables.estimate(scan).rows.unwrap_or_default(),
                ),
            ))
        });
        let scans = scans
            .sorted_by_key(|(_, (it, _))| (it.catalog.name.clone(), it.scan.table.name.clone()));
        let (leaves, tables): (Vec<_>, Vec<_>) = scans.unzip();
        let chosen = leaves.iter().filter_map(|leaf| block.scan(*leaf));
        let distinct = chosen.flat_map(|scan| self.distinct_values(scan)).collect();
        let block = block.numbered(&leaves)?;
        let subtotals: Vec<_> = wanted
            .subtotals
            .iter()
            .map(|(_, call)| block.resolve(call))
            .try_collect()?;
        if leaves.is_empty() || !subtotals.iter().all(is_all_numbered) {
            return Ok(None);
        }
        let (terms, mut above): (Vec<_>, Vec<_>) = block
            .terms
            .iter()
            .unique()
            .cloned()
            .partition(is_all_numbered);
        for key in &wanted.keys {
            above.push(block.resolve(&Expr::Column(key.clone()))?);
        }
        let keys = above
            .iter()
            .flat_map(Expr::column_refs)
            .filter_map(Summary::position);
        Ok(Some(Aggregation {
            tables,
            terms,
            keys: keys.sorted().dedup().collect(),
            subtotals,
            distinct,
        }))
    }

    /// For all the columns of its table, of which it may read only some.
    fn distinct_values(&self, scan: &TableScan) -> Vec<Option<u64>> {
        let read = self.optimizer.tables.estimate(scan).columns;
        let of = |column: usize| {
            let position = match &scan.projection {
                Some(projection) => projection.iter().position(|it| *it == column)?,
                None => column,
            };
            read.get(position)?.distinct
        };
        (0..scan.source.schema().fields().len()).map(of).collect()
    }
}
