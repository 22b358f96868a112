//! Aggregates part of the way below a join or below grouping sets, where that leaves far fewer rows.
//!
//! A group made there agrees in every column that is read above it. So all its rows would have met
//! the same rows and gone to the same groups, and its subtotal can go in their place.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, GroupingSet, JoinType, LogicalPlan, cast, lit, when,
};
use tributary_spi::KeyFilter;

use crate::Optimizer;
use crate::fallible::{can_fail, digits};
use crate::plans::{
    Definitions, aggregate, assignments, is_within, join_like, named, project, rewrite_up,
    substitute, unaliased,
};

/// The most of its rows that the lower aggregation may leave.
const MAX_SHARE_LEFT: f64 = 0.5;
/// From this many sets on, one more pass over the rows costs little.
const MANY_SETS: usize = 4;
/// No table has enough values of this many digits for their sum to overflow a decimal.
const MAX_SUMMED_DIGITS: i16 = 24;
/// A call grows with each projection that it passes, and may do so exponentially.
const MAX_TERMS: usize = 100;

/// What is to be computed below, in the columns of the plan at hand.
#[derive(Clone)]
struct Wanted {
    keys: BTreeSet<Column>,
    subtotals: Vec<(Column, Expr)>,
    /// The rows that reach the aggregation above.
    rows_above: f64,
    is_below_join: bool,
}

#[derive(Default)]
struct Steps {
    subtotals: Vec<(Column, Expr)>,
    totals: Vec<Expr>,
}

/// A plan that has the subtotals, and the share of the rows that they leave.
type Placed = Option<(LogicalPlan, f64)>;

impl Optimizer<'_> {
    pub(crate) fn aggregate_early(&self, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        rewrite_up(plan, &|node| match node {
            LogicalPlan::Aggregate(node) if !node.aggr_expr.is_empty() => self.split(node),
            _ => Ok(None),
        })
    }

    fn split(&self, node: &Aggregate) -> Result<Option<LogicalPlan>> {
        let keys = grouping_set_to_exprlist(&node.group_expr)?;
        let calls: Option<Vec<_>> = node.aggr_expr.iter().map(splittable).collect();
        let Some(calls) = calls.filter(|_| !keys.iter().any(|key| key.is_volatile())) else {
            return Ok(None);
        };
        let mut results: Vec<_> = node
            .schema
            .columns()
            .into_iter()
            .map(|name| (name.clone(), Expr::Column(name)))
            .collect();
        let first_call = results.len() - calls.len();
        let mut steps = Steps::default();
        for (call, (_, result)) in calls.into_iter().zip(&mut results[first_call..]) {
            *result = self.in_two_steps(call, &mut steps)?;
        }
        let wanted = Wanted {
            keys: keys
                .iter()
                .flat_map(|key| key.column_refs())
                .cloned()
                .collect(),
            subtotals: steps.subtotals,
            rows_above: self.guess(&node.input).count,
            is_below_join: false,
        };
        let has_many_sets =
            matches!(&node.group_expr[..], [Expr::GroupingSet(sets)] if sets_in(sets) >= MANY_SETS);
        let below_joins = self.place(&node.input, wanted.clone())?;
        let Some((input, _)) = (match below_joins {
            None if has_many_sets => self.group(&node.input, &wanted)?,
            placed => placed,
        }) else {
            return Ok(None);
        };

        project(
            aggregate(input, node.group_expr.clone(), steps.totals)?,
            results,
        )
        .map(Some)
    }

    /// Adds the call's steps, and returns its result in terms of their totals.
    fn in_two_steps(&self, call: &AggregateFunction, steps: &mut Steps) -> Result<Expr> {
        let mut add = |first: &str, second: &str| -> Result<Expr> {
            let (subtotal, total) = (self.new_column("subtotal"), self.new_column("total"));
            let below = self.state.udaf(first)?.call(call.params.args.clone());
            let above = self
                .state
                .udaf(second)?
                .call(vec![Expr::Column(subtotal.clone())]);
            steps.subtotals.push((subtotal, below));
            steps.totals.push(named(total.clone(), above));
            Ok(Expr::Column(total))
        };
        match call.func.name() {
            "count" => {
                let count = add("count", "$sum")?;
                when(count.clone().is_null(), lit(0_i64)).otherwise(count)
            }
            // The sum of no values is NULL, and so is this.
            "$avg_double" => {
                Ok(add("$sum_double", "$sum_double")?
                    / cast(add("count", "$sum")?, DataType::Float64))
            }
            name => add(name, name),
        }
    }

    /// Tries this plan and those below it, and takes the place that leaves the fewest rows.
    fn place(&self, plan: &LogicalPlan, wanted: Wanted) -> Result<Placed> {
        let here = match self.group(plan, &wanted)? {
            Some((_, share)) if !wanted.is_below_join || share > MAX_SHARE_LEFT => None,
            here => here,
        };
        let lower = self.place_below(plan, wanted)?;
        Ok([lower, here]
            .into_iter()
            .flatten()
            .min_by(|a, b| a.1.total_cmp(&b.1)))
    }

    fn place_below(&self, plan: &LogicalPlan, mut wanted: Wanted) -> Result<Placed> {
        match plan {
            LogicalPlan::Projection(projection) => {
                let values: Definitions = assignments(projection)
                    .map(|(name, value)| (name, value.clone()))
                    .collect();
                if values.values().any(Expr::is_volatile) {
                    return Ok(None);
                }
                let mut kept: Vec<_> = assignments(projection)
                    .filter(|(name, _)| wanted.keys.contains(name))
                    .map(|(name, value)| (name, value.clone()))
                    .collect();
                wanted.keys = kept
                    .iter()
                    .flat_map(|(_, value)| value.column_refs())
                    .cloned()
                    .collect();
                for (name, call) in &mut wanted.subtotals {
                    *call = substitute(call, &values)?;
                    if is_too_large(call)? {
                        return Ok(None);
                    }
                    kept.push((name.clone(), Expr::Column(name.clone())));
                }
                let placed = self.place(&projection.input, wanted)?;
                placed
                    .map(|(input, share)| Ok((project(input, kept)?, share)))
                    .transpose()
            }
            LogicalPlan::Join(join) if !join.filter.as_ref().is_some_and(Expr::is_volatile) => {
                let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
                let read = keys.chain(&join.filter).flat_map(Expr::column_refs);
                wanted.keys.extend(read.cloned());
                wanted.is_below_join = true;
                let (left, right) = (join.left.as_ref(), join.right.as_ref());
                let all = |test: &dyn Fn(&Expr) -> bool| {
                    wanted.subtotals.iter().all(|(_, call)| test(call))
                };
                let on_left = all(&|call| is_within(call, left.schema()));
                let on_right = all(&|call| is_within(call, right.schema()));
                let goes_left = match join.join_type {
                    JoinType::Inner if on_left && on_right => {
                        self.guess(left).count > self.guess(right).count
                    }
                    JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
                        if on_left =>
                    {
                        true
                    }
                    JoinType::Inner if on_right => false,
                    // A row without a match has NULL for a subtotal, and must have counted for nothing.
                    JoinType::Left if on_right && all(&reads_only_columns) => false,
                    _ => return Ok(None),
                };
                let side = if goes_left { left } else { right };
                wanted.keys.retain(|key| side.schema().has_column(key));
                let Some((side, share)) = self.place(side, wanted)? else {
                    return Ok(None);
                };
                let (left, right) = if goes_left {
                    (side, right.clone())
                } else {
                    (left.clone(), side)
                };
                Ok(Some((join_like(join, left, right)?, share)))
            }
            _ => Ok(None),
        }
    }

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
        let rows = self.guess(plan);
        let share = rows.groups(&keys) / rows.count.min(wanted.rows_above);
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

fn is_too_large(call: &Expr) -> Result<bool> {
    let mut terms = 1..=MAX_TERMS;
    call.exists(|_| Ok(terms.next().is_none()))
}

fn sets_in(sets: &GroupingSet) -> usize {
    use GroupingSet::{Cube, GroupingSets, Rollup};
    match sets {
        Rollup(keys) | Cube(keys) => keys.len() + 1,
        GroupingSets(sets) => sets.len(),
    }
}

fn splittable(call: &Expr) -> Option<&AggregateFunction> {
    let Expr::AggregateFunction(call) = unaliased(call) else {
        return None;
    };
    let is_plain =
        !call.params.distinct && call.params.filter.is_none() && call.params.order_by.is_empty();
    let has_subtotals = matches!(
        call.func.name(),
        "$avg_double" | "$sum" | "$sum_double" | "count" | "min" | "max"
    );
    (is_plain && has_subtotals).then_some(call)
}

fn reads_only_columns(call: &Expr) -> bool {
    fn is_column(value: &Expr) -> bool {
        match value {
            Expr::Cast(cast) => is_column(&cast.expr),
            other => other.try_as_col().is_some(),
        }
    }
    splittable(call).is_some_and(|call| call.params.args.iter().all(is_column))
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
