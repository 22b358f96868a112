//! Aggregates part of the way below a join or below grouping sets, where that leaves far fewer rows.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, GroupingSet, LogicalPlan};
use tributary_spi::KeyFilter;

use crate::Optimizer;
use crate::fallible::{can_fail, digits};
use crate::plans::{aggregate, named, rewrite_up};
use crate::subtotals::{Maker, Placed, Wanted, place, splittable};

/// The most of its rows that the lower aggregation may leave.
const MAX_SHARE_LEFT: f64 = 0.5;
/// From this many sets on, one more pass over the rows costs little.
const MANY_SETS: usize = 4;
/// No table has enough values of this many digits for their sum to overflow a decimal.
const MAX_SUMMED_DIGITS: i16 = 24;

impl Optimizer<'_> {
    pub(crate) fn aggregate_early(&self, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        rewrite_up(plan, &|node| match node {
            LogicalPlan::Aggregate(node) if !node.aggr_expr.is_empty() => self.split(node),
            _ => Ok(None),
        })
    }

    fn split(&self, node: &Aggregate) -> Result<Option<LogicalPlan>> {
        if !node.aggr_expr.iter().all(|call| splittable(call).is_some()) {
            return Ok(None);
        }
        let Some(steps) = self.steps_of(node)? else {
            return Ok(None);
        };
        let early = Early {
            optimizer: self,
            rows_above: self.guess(&node.input).count,
        };
        let has_many_sets =
            matches!(&node.group_expr[..], [Expr::GroupingSet(sets)] if sets_in(sets) >= MANY_SETS);
        let placed = match place(&early, &node.input, steps.wanted.clone())? {
            None if has_many_sets => early.group(&node.input, &steps.wanted)?,
            placed => placed,
        };
        placed
            .map(|(input, _)| steps.finish(node, input))
            .transpose()
    }
}

struct Early<'a> {
    optimizer: &'a Optimizer<'a>,
    /// The rows that reach the aggregation above.
    rows_above: f64,
}

impl Maker for Early<'_> {
    fn make(&self, plan: &LogicalPlan, wanted: &Wanted) -> Result<Placed> {
        let grouped = self.group(plan, wanted)?;
        Ok(grouped.filter(|(_, share)| wanted.is_below_join && *share <= MAX_SHARE_LEFT))
    }

    fn prefers_left(&self, left: &LogicalPlan, right: &LogicalPlan) -> bool {
        self.optimizer.guess(left).count > self.optimizer.guess(right).count
    }
}

impl Early<'_> {
    /// With the share of the rows that it leaves.
    fn group(&self, plan: &LogicalPlan, wanted: &Wanted) -> Result<Placed> {
        let schema = plan.schema();
        let keys: Vec<_> = wanted.keys.iter().cloned().map(Expr::Column).collect();
        // Other types have values that are equal as keys and still differ.
        let is_plain = |key: &Expr| {
            key.get_type(schema)
                .is_ok_and(|layout| KeyFilter::supports(&layout))
        };
        if keys.is_empty()
            || !keys.iter().all(is_plain)
            || !wanted
                .subtotals
                .iter()
                .all(|(_, call)| is_harmless(call, schema))
        {
            return Ok(None);
        }
        let rows = self.optimizer.guess(plan);
        let share = rows.groups(&keys) / rows.count.min(self.rows_above);
        let calls = wanted
            .subtotals
            .iter()
            .map(|(name, call)| named(name.clone(), call.clone()));
        Ok(Some((
            aggregate(plan.clone(), keys, calls.collect())?,
            share,
        )))
    }
}

fn sets_in(sets: &GroupingSet) -> usize {
    use GroupingSet::{Cube, GroupingSets, Rollup};
    match sets {
        Rollup(keys) | Cube(keys) => keys.len() + 1,
        GroupingSets(sets) => sets.len(),
    }
}

/// Whether the call cannot fail on rows that a join would have dropped.
fn is_harmless(call: &Expr, schema: &DFSchema) -> bool {
    let cannot_overflow = |value: &Expr| match (value, value.get_type(schema)) {
        (Expr::Cast(cast), Ok(DataType::Int64)) => {
            let narrower = cast.expr.get_type(schema);
            matches!(
                narrower,
                Ok(DataType::Int8 | DataType::Int16 | DataType::Int32)
            )
        }
        (_, Ok(layout @ DataType::Decimal128(..))) => {
            digits(&layout).is_some_and(|(whole, scale)| whole + scale <= MAX_SUMMED_DIGITS)
        }
        _ => false,
    };
    splittable(call).is_some_and(|function| {
        let mut values = function.params.args.iter();
        !can_fail(call, schema) && (function.func.name() != "$sum" || values.all(cannot_overflow))
    })
}
