//! Takes an aggregation's subtotals from a stored [`Summary`], in the place of its table's rows.
//!
//! This finds out whether a summary holds what is needed. Whether it is fresh is for the caller to know.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{COUNT_STAR_EXPANSION, split_conjunction};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableScanBuilder, lit};
use itertools::Itertools;
use tributary_spi::{Constraint, Summary, region};

use crate::Optimizer;
use crate::domains::{constraint, exact_domain};
use crate::fallible::can_fail;
use crate::plans::{Definitions, assignments, filter, project, rewrite_up, substitute, unaliased};
use crate::subtotals::{Maker, Placed, Wanted, is_too_large, place};

impl Optimizer<'_> {
    pub(crate) fn read_summaries(
        &self,
        plan: &LogicalPlan,
        summaries: &[Summary],
    ) -> Result<Option<LogicalPlan>> {
        let stored = Stored {
            optimizer: self,
            summaries,
        };
        rewrite_up(plan, &|node| match node {
            LogicalPlan::Aggregate(node) if let Some(steps) = self.steps_of(node)? => {
                let placed = place(&stored, &node.input, steps.wanted.clone())?;
                placed
                    .map(|(input, _)| steps.finish(node, input))
                    .transpose()
            }
            _ => Ok(None),
        })
    }
}

struct Stored<'a> {
    optimizer: &'a Optimizer<'a>,
    summaries: &'a [Summary],
}

impl Maker for Stored<'_> {
    fn make(&self, plan: &LogicalPlan, wanted: &Wanted) -> Result<Placed> {
        let Some(reading) = Reading::of(plan)? else {
            return Ok(None);
        };
        for summary in self.of(reading.scan).sorted_by_key(|it| it.rows) {
            if let Some(plan) = self.read(summary, &reading, wanted)? {
                return Ok(Some((plan, summary.rows as f64)));
            }
        }
        Ok(None)
    }

    fn prefers_left(&self, left: &LogicalPlan, _: &LogicalPlan) -> bool {
        let has_summary = |node: &LogicalPlan| {
            Ok(matches!(node, LogicalPlan::TableScan(scan) if self.of(scan).next().is_some()))
        };
        left.exists(has_summary).unwrap_or(false)
    }
}

impl Stored<'_> {
    fn of(&self, scan: &TableScan) -> impl Iterator<Item = &Summary> {
        let read = self.optimizer.tables.remote(scan);
        self.summaries.iter().filter(move |summary| {
            read.as_ref().is_some_and(|read| {
                read.catalog.name == summary.source_catalog && read.scan.table == summary.source
            })
        })
    }

    fn read(
        &self,
        summary: &Summary,
        reading: &Reading<'_>,
        wanted: &Wanted,
    ) -> Result<Option<LogicalPlan>> {
        let scan = self.scan(summary)?;
        let stored = scan.schema().columns().into_iter().map(Expr::Column);
        let stored: Definitions = (0..).map(Summary::column).zip(stored).collect();
        let mut keys = Definitions::new();
        for (column, value) in &summary.keys {
            keys.insert(Summary::column(*column), substitute(value, &stored)?);
        }
        let from_keys = |value: &Expr| {
            let is_of_keys = value.column_refs().iter().all(|it| keys.contains_key(it));
            is_of_keys.then(|| substitute(value, &keys)).transpose()
        };

        let (source, mut terms, mut asked) = (reading.schema(), Vec::new(), Constraint::all());
        for term in reading.terms.iter().unique() {
            asked = asked.and(&constraint(term, &source));
            let was_applied = || {
                exact_domain(term, &source).is_some_and(|(column, passing)| {
                    (summary.filter.get(&column)).is_some_and(|held| held.is_within(&passing))
                })
            };
            match from_keys(term)? {
                Some(term) => terms.push(term),
                None if was_applied() => {}
                None => return Ok(None),
            }
        }
        let held = summary.parts.iter();
        let held = Vec::from_iter(held.map(|part| region::intersection(part, &summary.filter)));
        if !(asked.alternatives().iter()).all(|rows| region::is_covered(rows, &held)) {
            return Ok(None);
        }

        let mut values = Vec::new();
        for key in &wanted.keys {
            let value = substitute(&Expr::Column(key.clone()), &reading.columns)?;
            values.push((key.clone(), from_keys(&value)?));
        }
        for (name, call) in &wanted.subtotals {
            let Some((function, argument)) = parts_of(&substitute(call, &reading.columns)?) else {
                return Ok(None);
            };
            let mut subtotals = summary.subtotals.iter();
            let value =
                match subtotals.find(|it| it.function == function && it.argument == argument) {
                    Some(subtotal) => Some(substitute(&subtotal.value, &stored)?),
                    // It would be computed for rows that the join drops.
                    None if wanted.is_below_join
                        && can_fail(&argument, &DFSchema::try_from(source.clone())?) =>
                    {
                        None
                    }
                    None if matches!(&*function, "min" | "max") => from_keys(&argument)?,
                    None => None,
                };
            values.push((name.clone(), value));
        }
        let values = values.into_iter().map(|(name, value)| Some((name, value?)));
        (values.collect::<Option<Vec<_>>>())
            .map(|values| project(filter(scan, terms)?, values))
            .transpose()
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

/// A scan with the filters and projections above it, all in the columns of its table.
struct Reading<'a> {
    scan: &'a TableScan,
    /// Lowest first.
    terms: Vec<Expr>,
    columns: Definitions,
}

impl<'a> Reading<'a> {
    fn of(plan: &'a LogicalPlan) -> Result<Option<Self>> {
        match plan {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                let mut reading = Self {
                    scan,
                    terms: Vec::new(),
                    columns: Definitions::new(),
                };
                for (position, field) in scan.source.schema().fields().iter().enumerate() {
                    let name = Column::new(Some(scan.table_name.clone()), field.name());
                    (reading.columns).insert(name, Expr::Column(Summary::column(position)));
                }
                scan.filters
                    .iter()
                    .try_fold(reading, Self::filtered)
                    .map(Some)
            }
            LogicalPlan::Filter(node) => (Self::of(&node.input)?)
                .map(|reading| reading.filtered(&node.predicate))
                .transpose(),
            LogicalPlan::Projection(node) if let Some(reading) = Self::of(&node.input)? => {
                let mut columns = Definitions::new();
                for (name, value) in assignments(node) {
                    let value = substitute(value, &reading.columns)?;
                    if is_too_large(&value)? {
                        return Ok(None);
                    }
                    columns.insert(name, value);
                }
                Ok(Some(Self { columns, ..reading }))
            }
            _ => Ok(None),
        }
    }

    fn filtered(mut self, condition: &Expr) -> Result<Self> {
        for term in split_conjunction(condition) {
            self.terms
                .push(substitute(term, &self.columns)?.unalias_nested().data);
        }
        Ok(self)
    }

    fn schema(&self) -> Schema {
        let table = self.scan.source.schema();
        let fields = table.fields().iter().enumerate();
        Schema::new(Vec::from_iter(fields.map(|(position, field)| {
            Field::clone(field).with_name(Summary::column(position).name)
        })))
    }
}
