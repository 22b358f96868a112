//! Computes a subplan once where a query has it several times, be it a `WITH` query or written out.
//!
//! Only one that ends in an aggregation or a window is shared: each copy would have read all of its
//! input anyway, whatever is done with its result.

mod fusion;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, TableScanBuilder, cast};
use itertools::Itertools;
use tributary_spi::SqlType;

use crate::Optimizer;
use crate::join_sides::weight;
use crate::plans::{project, rewrite_inputs, unaliased};

/// What keeping a row costs, and so does each reading of it.
const KEEPING_COST: f64 = 1.0;
/// Bounds the time that a plan with very many repeats takes.
const MAX_SHARED: usize = 32;
const MAX_UNLIKE_COPIES: usize = 32;

#[derive(Clone)]
pub struct Plans {
    /// Each with its number. One reads only those before it.
    pub shared: Vec<(usize, LogicalPlan)>,
    pub main: LogicalPlan,
}

/// A subplan that could be shared.
struct Candidate<'a> {
    plan: &'a LogicalPlan,
    /// The position of the plan that it is a part of.
    within: usize,
    /// Equal for subplans that may give the same rows.
    shape: u64,
    nodes: usize,
}

/// One plan that does the work of several, and its column for each of theirs.
struct Fused<'a> {
    plan: LogicalPlan,
    copies: Vec<(&'a Candidate<'a>, Vec<Column>)>,
}

type Replacements = HashMap<*const LogicalPlan, LogicalPlan>;

impl Optimizer<'_> {
    pub(crate) fn share(&self, main: LogicalPlan) -> Result<Plans> {
        let mut plans = Plans {
            shared: Vec::new(),
            main,
        };
        while self.switches.sharing
            && plans.shared.len() < MAX_SHARED
            && self.share_largest(&mut plans)?
        {}
        Ok(plans)
    }

    fn share_largest(&self, plans: &mut Plans) -> Result<bool> {
        let number = plans.shared.len();
        let mut all: Vec<_> = plans.shared.iter_mut().map(|(_, plan)| plan).collect();
        all.push(&mut plans.main);
        let mut candidates = Vec::new();
        for (position, plan) in all.iter().enumerate() {
            collect(plan, position, false, &mut candidates);
        }
        candidates.sort_by_key(|candidate| (std::cmp::Reverse(candidate.nodes), candidate.shape));
        let mut found = None;
        for alike in candidates.chunk_by(|a, b| a.shape == b.shape) {
            if let Some(fused) = self.fuse_some(alike)? {
                let position = fused.copies.iter().map(|(copy, _)| copy.within).min();
                found = Some((position.unwrap_or(0), self.keep(fused, number)?));
                break;
            }
        }
        let Some((position, (shared, replacements))) = found else {
            return Ok(false);
        };
        let replaced: Vec<_> = all
            .iter()
            .map(|plan| replace(plan, &replacements))
            .try_collect()?;
        for (plan, replaced) in all.into_iter().zip(replaced) {
            if let Some(replaced) = replaced {
                *plan = replaced;
            }
        }
        plans.shared.insert(position, (number, shared));
        Ok(true)
    }

    /// The first group of these that give the same rows, and that are cheaper computed once.
    fn fuse_some<'c>(&self, alike: &'c [Candidate<'c>]) -> Result<Option<Fused<'c>>> {
        for (index, first) in alike.iter().enumerate().take(MAX_UNLIKE_COPIES) {
            let mut fused = Fused {
                plan: first.plan.clone(),
                copies: vec![(first, first.plan.schema().columns())],
            };
            for other in &alike[index + 1..] {
                if let Some((plan, columns)) = self.fuse(&fused.plan, other.plan)? {
                    fused.plan = plan;
                    fused.copies.push((other, columns));
                }
            }
            let mut layouts = fused
                .plan
                .schema()
                .fields()
                .iter()
                .map(|field| field.data_type());
            if fused.copies.len() > 1 && layouts.all(|layout| kept_as(layout).is_some()) {
                let (rows, copies) = (self.guess(first.plan), fused.copies.len() as f64);
                let keeping = KEEPING_COST * weight(rows.count, rows.width()) * (copies + 1.0);
                if rows.work * (copies - 1.0) > keeping {
                    return Ok(Some(fused));
                }
            }
        }
        Ok(None)
    }

    /// The plan to run once, and for each copy a read of its result.
    fn keep(&self, fused: Fused<'_>, number: usize) -> Result<(LogicalPlan, Replacements)> {
        let estimate = self.guess(&fused.plan).to_estimate();
        let schema = Arc::clone(fused.plan.schema());
        let layouts: Vec<_> = schema
            .fields()
            .iter()
            .filter_map(|field| kept_as(field.data_type()))
            .collect();
        let mut replacements = Replacements::new();
        for (copy, columns) in fused.copies {
            let fields = schema.fields().iter().zip(&layouts);
            let fields = fields.map(|(field, layout)| {
                Field::new(
                    self.new_column(stem(field.name())).name,
                    layout.clone(),
                    true,
                )
            });
            let table = Arc::new(Schema::new(fields.collect_vec()));
            let source = self.tables.shared(number, table, estimate.clone())?;
            let scan = LogicalPlan::TableScan(TableScanBuilder::new("shared", source).build()?);
            let mut values = Vec::new();
            for (name, column) in copy.plan.schema().columns().into_iter().zip(columns) {
                let index = schema.index_of_column(&column)?;
                let kept = Expr::Column(Column::from(scan.schema().qualified_field(index)));
                values.push((
                    name,
                    kept.cast_to(schema.field(index).data_type(), scan.schema())?,
                ));
            }
            replacements.insert(copy.plan, project(scan, values)?);
        }
        let kept = schema
            .columns()
            .into_iter()
            .zip(schema.fields())
            .zip(layouts)
            .map(|((name, field), layout)| {
                let value = Expr::Column(name.clone());
                (
                    name,
                    if *field.data_type() == layout {
                        value
                    } else {
                        cast(value, layout)
                    },
                )
            });
        Ok((project(fused.plan, kept)?, replacements))
    }
}

/// A readable start for a name, of which the rest is made up.
fn stem(name: &str) -> &str {
    let is_plain = name
        .chars()
        .all(|letter| letter.is_alphanumeric() || letter == '_');
    if is_plain { name } else { "value" }
}

/// A table has only the layouts of SQL types, and ranks are unsigned.
fn kept_as(layout: &DataType) -> Option<DataType> {
    if layout.is_unsigned_integer() {
        return Some(DataType::Int64);
    }
    Some(SqlType::from_arrow(layout).ok()?.arrow_type()).filter(|kept| kept == layout)
}

/// Returns the plan's shape and size, and whether it reads all of its input.
fn collect<'a>(
    plan: &'a LogicalPlan,
    within: usize,
    is_cut_short: bool,
    found: &mut Vec<Candidate<'a>>,
) -> (u64, usize, bool) {
    // `DISTINCT`, and a window that needs no sort, return rows as they come, so a limit stops them.
    let waits_for_all = match plan {
        LogicalPlan::Sort(_) => true,
        LogicalPlan::Aggregate(aggregate) => !aggregate.aggr_expr.is_empty(),
        LogicalPlan::Window(window) => window.window_expr.iter().any(is_sorted_for),
        _ => false,
    };
    let is_cut_short = !waits_for_all && (is_cut_short || matches!(plan, LogicalPlan::Limit(_)));
    let inputs = plan
        .inputs()
        .into_iter()
        .map(|input| collect(input, within, is_cut_short, found))
        .collect_vec();
    // Projections differ from copy to copy, by the columns that each needs.
    if let (LogicalPlan::Projection(_), [input]) = (plan, &inputs[..]) {
        return *input;
    }
    let mut shape = DefaultHasher::new();
    (std::mem::discriminant(plan), &inputs).hash(&mut shape);
    if let LogicalPlan::TableScan(scan) = plan {
        scan.table_name.hash(&mut shape);
    }
    let (shape, nodes) = (
        shape.finish(),
        1 + inputs.iter().map(|input| input.1).sum::<usize>(),
    );
    let reads_all = match plan {
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => !is_cut_short,
        LogicalPlan::Filter(_) => inputs.iter().all(|input| input.2),
        _ => false,
    };
    if reads_all && !plan.schema().fields().is_empty() {
        found.push(Candidate {
            plan,
            within,
            shape,
            nodes,
        });
    }
    (shape, nodes, reads_all)
}

fn is_sorted_for(call: &Expr) -> bool {
    matches!(unaliased(call), Expr::WindowFunction(call) if !call.params.partition_by.is_empty() || !call.params.order_by.is_empty())
}

fn replace(plan: &LogicalPlan, replacements: &Replacements) -> Result<Option<LogicalPlan>> {
    match replacements.get(&std::ptr::from_ref(plan)) {
        Some(read) => Ok(Some(read.clone())),
        None => rewrite_inputs(plan, &|input| replace(input, replacements)),
    }
}
