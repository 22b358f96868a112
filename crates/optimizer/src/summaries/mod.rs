//! Reads a stored [`Summary`] in the place of its tables: for an aggregation's subtotals, for its
//! results, or for the rows of a join.
//!
//! `fit` finds out whether a summary holds what is needed. Whether it is fresh is for the caller to know.

mod aggregations;
mod fit;
mod outline;

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::utils::COUNT_STAR_EXPANSION;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, TableScan, TableScanBuilder, lit};
use itertools::Itertools;
use tributary_spi::{Summary, Table};

pub use self::aggregations::Aggregation;
use self::fit::Fit;
pub use self::outline::Outlined;
use crate::Optimizer;
use crate::block::Block;
use crate::plans::{rewrite_inputs, unaliased};
use crate::subtotals::{Maker, Placed, Wanted, place};

/// A table that is read several times can stand for a source in several ways.
const MOST_PAIRINGS: usize = 64;

/// A value for each column that is needed, if the summary has them all.
type Values = Result<Option<Vec<(Column, Expr)>>>;

impl Optimizer<'_> {
    pub(crate) fn read_summaries(
        &self,
        plan: &LogicalPlan,
        summaries: &[Summary],
    ) -> Result<Option<LogicalPlan>> {
        Stored {
            optimizer: self,
            summaries,
        }
        .rewrite(plan)
    }
}

/// Whether DataFusion's rule that splits such a call in two would hide a match.
pub(crate) fn has_distinct_call(summary: &Summary) -> bool {
    let mut results = summary
        .outline
        .groups
        .iter()
        .flat_map(|it| it.results.iter().flatten());
    results.any(|(call, _)| matches!(call, Expr::AggregateFunction(call) if call.params.distinct))
}

struct Stored<'a> {
    optimizer: &'a Optimizer<'a>,
    summaries: &'a [Summary],
}

impl Maker for Stored<'_> {
    fn make(&self, plan: &LogicalPlan, wanted: &Wanted) -> Result<Placed> {
        let rolls_up = |it: &Summary| {
            it.outline
                .groups
                .as_ref()
                .is_some_and(|it| !it.is_grand_total)
        };
        self.read_smallest(plan, rolls_up, &|fit| fit.subtotals(wanted))
    }

    fn prefers_left(&self, left: &LogicalPlan, _: &LogicalPlan) -> bool {
        let mut sources = self.summaries.iter().flat_map(|it| &it.outline.sources);
        sources.any(|source| {
            let reads = |node: &LogicalPlan| {
                Ok(matches!(node, LogicalPlan::TableScan(scan) if self.reads(scan, source)))
            };
            left.exists(reads).unwrap_or(false)
        })
    }
}

impl Stored<'_> {
    /// The highest place at which a summary serves spares the most.
    fn rewrite(&self, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let shorter = match plan {
            LogicalPlan::Aggregate(node) => self.aggregated(node)?,
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::TableScan(_) => {
                let columns = plan.schema().columns();
                let read = self.read_smallest(plan, |it| it.outline.groups.is_none(), &|fit| {
                    fit.keys(&columns)
                })?;
                read.map(|(plan, _)| plan)
            }
            _ => None,
        };
        let below = rewrite_inputs(shorter.as_ref().unwrap_or(plan), &|input| {
            self.rewrite(input)
        })?;
        Ok(below.or(shorter))
    }

    fn aggregated(&self, node: &Aggregate) -> Result<Option<LogicalPlan>> {
        let has_results = |it: &Summary| {
            it.outline
                .groups
                .as_ref()
                .is_some_and(|it| it.results.is_some())
        };
        let finished = self.read_smallest(&node.input, has_results, &|fit| fit.results(node))?;
        let rolled_up = match self.optimizer.steps_of(node)? {
            Some(steps) => {
                place(self, &node.input, steps.wanted.clone())?.map(|placed| (steps, placed))
            }
            None => None,
        };
        match (finished, rolled_up) {
            (finished, Some((steps, (input, rows))))
                if finished.as_ref().is_none_or(|it| rows < it.1) =>
            {
                steps.finish(node, input).map(Some)
            }
            (finished, _) => Ok(finished.map(|(plan, _)| plan)),
        }
    }

    fn read_smallest(
        &self,
        plan: &LogicalPlan,
        is_wanted: fn(&Summary) -> bool,
        values: &dyn Fn(&Fit<'_>) -> Values,
    ) -> Result<Placed> {
        let wanted = self
            .summaries
            .iter()
            .filter(|it| is_wanted(it))
            .sorted_by_key(|it| it.rows);
        if wanted.len() == 0 {
            return Ok(None);
        }
        let block = Block::of(plan)?;
        for summary in wanted {
            for leaves in self.pairings(summary, &block) {
                let numbered = block.numbered(&leaves)?;
                if let Some(fit) = Fit::of(&summary.outline, &numbered)?
                    && let Some(values) = values(&fit)?
                {
                    return Ok(Some((
                        fit.read(self.scan(summary)?, values)?,
                        summary.rows as f64,
                    )));
                }
            }
        }
        Ok(None)
    }

    /// The ways to choose a leaf for each of its sources.
    fn pairings(&self, summary: &Summary, block: &Block<'_>) -> Vec<Vec<usize>> {
        let sources = &summary.outline.sources;
        // One table is better replaced where it is read, which moves no condition.
        if block.leaves.len() < sources.len() || (sources.len() == 1 && block.leaves.len() > 1) {
            return Vec::new();
        }
        let leaves_of = |source| {
            let reads = |leaf: &usize| {
                block
                    .scan(*leaf)
                    .is_some_and(|scan| self.reads(scan, source))
            };
            Vec::from_iter((0..block.leaves.len()).filter(reads))
        };
        let all = sources
            .iter()
            .map(leaves_of)
            .multi_cartesian_product()
            .take(MOST_PAIRINGS);
        all.filter(|leaves| leaves.iter().all_unique()).collect()
    }

    fn reads(&self, scan: &TableScan, (catalog, table): &(String, Arc<Table>)) -> bool {
        scan.table_name.table() == table.name.table
            && (self.optimizer.tables.remote(scan))
                .is_some_and(|read| read.catalog.name == *catalog && read.scan.table == *table)
    }

    fn scan(&self, summary: &Summary) -> Result<LogicalPlan> {
        let fields = summary.table.columns.iter().map(|column| {
            let name = self.optimizer.new_column(&column.name).name;
            Field::new(name, column.ty.arrow_type(), true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let (catalog, table) = (summary.catalog.clone(), Arc::clone(&summary.table));
        let name = TableReference::bare(table.name.table.as_str());
        let source = self.optimizer.tables.table(catalog, table, schema);
        Ok(LogicalPlan::TableScan(
            TableScanBuilder::new(name, source).build()?,
        ))
    }
}

/// The name and the one argument of a call.
fn parts_of(call: &Expr) -> Option<(String, Expr)> {
    let Expr::AggregateFunction(call) = call else {
        return None;
    };
    let argument = match (
        call.func.name(),
        unaliased(call.params.args.iter().exactly_one().ok()?),
    ) {
        ("count", Expr::Literal(value, _)) if !value.is_null() => lit(COUNT_STAR_EXPANSION),
        (_, argument) => argument.clone(),
    };
    Some((call.func.name().to_owned(), argument))
}
