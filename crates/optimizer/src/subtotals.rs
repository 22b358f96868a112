//! Splits an aggregation into subtotals and their totals, and looks below it for a place to have the subtotals.
//!
//! A group made there agrees in every column that is read above it. So all its rows would have met
//! the same rows and gone to the same groups, and its subtotal can go in their place.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Expr, JoinType, LogicalPlan, cast, lit, when};
use datafusion::scalar::ScalarValue;

use crate::Optimizer;
use crate::plans::{
    Definitions, aggregate, assignments, is_within, join_like, named, project, substitute,
    unaliased,
};

/// The one scalar function that the optimizer asks its session for.
pub const DIVISION: &str = "$divide";

/// The result of these aggregates does not depend on how their rows are divided.
pub const FUNCTIONS_WITH_SUBTOTALS: [&str; 7] = [
    "$avg",
    "$avg_double",
    "$sum",
    "$sum_double",
    "count",
    "max",
    "min",
];
/// A call grows with each projection that it passes, and may do so exponentially.
const MAX_TERMS: usize = 100;
const BIGINT_AS_DECIMAL: DataType = DataType::Decimal128(19, 0);

/// What is to be computed below, in the columns of the plan at hand.
#[derive(Clone, Default)]
pub(crate) struct Wanted {
    pub keys: BTreeSet<Column>,
    pub subtotals: Vec<(Column, Expr)>,
    pub is_below_join: bool,
    /// Whether a call above looks only at some of the rows.
    pub is_filtered: bool,
}

/// A plan that has the subtotals, and a measure of how many rows they are.
pub(crate) type Placed = Option<(LogicalPlan, f64)>;

/// A way to come by subtotals.
pub(crate) trait Maker {
    /// Those of just this plan's rows.
    fn make(&self, plan: &LogicalPlan, wanted: &Wanted) -> Result<Placed>;

    /// Of a join, either side of which could give them.
    fn prefers_left(&self, left: &LogicalPlan, right: &LogicalPlan) -> bool;
}

#[derive(Default)]
pub(crate) struct Steps {
    pub wanted: Wanted,
    totals: Vec<Expr>,
    results: Vec<(Column, Expr)>,
}

impl Steps {
    /// What gives the rows of `node`, from an input that has the subtotals.
    pub fn finish(self, node: &Aggregate, input: LogicalPlan) -> Result<LogicalPlan> {
        let totals = aggregate(input, node.group_expr.clone(), self.totals)?;
        project(totals, self.results)
    }
}

impl Optimizer<'_> {
    /// `None` if one of its calls has no subtotals.
    pub(crate) fn steps_of(&self, node: &Aggregate) -> Result<Option<Steps>> {
        let mut steps = Steps::default();
        for key in grouping_set_to_exprlist(&node.group_expr)? {
            if key.is_volatile() {
                return Ok(None);
            }
            steps
                .wanted
                .keys
                .extend(key.column_refs().into_iter().cloned());
        }
        let first_call = node.schema.fields().len() - node.aggr_expr.len();
        for (position, name) in node.schema.columns().into_iter().enumerate() {
            let call = position.checked_sub(first_call);
            let result = match call.map(|call| unaliased(&node.aggr_expr[call])) {
                None => Some(Expr::Column(name.clone())),
                Some(Expr::AggregateFunction(call)) => {
                    self.in_two_steps(call, node.schema.field(position).data_type(), &mut steps)?
                }
                Some(_) => None,
            };
            let Some(result) = result else {
                return Ok(None);
            };
            steps.results.push((name, result));
        }
        Ok(Some(steps))
    }

    /// Adds the call's steps, and returns its result in terms of their totals.
    fn in_two_steps(
        &self,
        call: &AggregateFunction,
        layout: &DataType,
        steps: &mut Steps,
    ) -> Result<Option<Expr>> {
        // It counts no value twice, and so needs only to see each.
        if call.params.distinct {
            let (call, total) = (
                Expr::AggregateFunction(call.clone()),
                self.new_column("total"),
            );
            steps
                .wanted
                .keys
                .extend(call.column_refs().into_iter().cloned());
            steps.totals.push(named(total.clone(), call));
            return Ok(Some(Expr::Column(total)));
        }
        let condition = call.params.filter.iter().flat_map(|it| it.column_refs());
        steps.wanted.keys.extend(condition.cloned());
        steps.wanted.is_filtered |= call.params.filter.is_some();
        let mut add = |first: &str, second: &str| -> Result<Expr> {
            let (subtotal, total) = (self.new_column("subtotal"), self.new_column("total"));
            let below = self.state.udaf(first)?.call(call.params.args.clone());
            let above = AggregateFunction::new_udf(
                self.state.udaf(second)?,
                vec![Expr::Column(subtotal.clone())],
                false,
                call.params.filter.clone(),
                Vec::new(),
                None,
            );
            steps.wanted.subtotals.push((subtotal, below));
            steps
                .totals
                .push(named(total.clone(), Expr::AggregateFunction(above)));
            Ok(Expr::Column(total))
        };
        Ok(Some(match call.func.name() {
            "count" => {
                let count = add("count", "$sum")?;
                when(count.clone().is_null(), lit(0_i64)).otherwise(count)?
            }
            // The sum of no values is NULL, and so are these.
            "$avg_double" => {
                add("$sum_double", "$sum_double")? / cast(add("count", "$sum")?, DataType::Float64)
            }
            "$avg" => self.state.udf(DIVISION)?.call(vec![
                add("$sum", "$sum")?,
                cast(add("count", "$sum")?, BIGINT_AS_DECIMAL),
                lit(ScalarValue::try_from(layout)?),
            ]),
            name @ ("$sum" | "$sum_double" | "min" | "max") => add(name, name)?,
            _ => return Ok(None),
        }))
    }
}

/// Tries this plan and those below it, and takes the place that leaves the fewest rows.
pub(crate) fn place(maker: &dyn Maker, plan: &LogicalPlan, wanted: Wanted) -> Result<Placed> {
    let here = maker.make(plan, &wanted)?;
    let lower = place_below(maker, plan, wanted)?;
    Ok([lower, here]
        .into_iter()
        .flatten()
        .min_by(|a, b| a.1.total_cmp(&b.1)))
}

fn place_below(maker: &dyn Maker, plan: &LogicalPlan, mut wanted: Wanted) -> Result<Placed> {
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
            let placed = place(maker, &projection.input, wanted)?;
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
            let all =
                |test: &dyn Fn(&Expr) -> bool| wanted.subtotals.iter().all(|(_, call)| test(call));
            let on_left = all(&|call| is_within(call, left.schema()));
            let on_right = all(&|call| is_within(call, right.schema()));
            let goes_left = match join.join_type {
                JoinType::Inner if on_left && on_right => maker.prefers_left(left, right),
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
            let Some((side, share)) = place(maker, side, wanted)? else {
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

pub(crate) fn is_too_large(call: &Expr) -> Result<bool> {
    let mut terms = 1..=MAX_TERMS;
    call.exists(|_| Ok(terms.next().is_none()))
}

pub(crate) fn splittable(call: &Expr) -> Option<&AggregateFunction> {
    let Expr::AggregateFunction(call) = unaliased(call) else {
        return None;
    };
    let is_plain =
        !call.params.distinct && call.params.filter.is_none() && call.params.order_by.is_empty();
    let name = call.func.name();
    // The subtotal of `$avg` is a `$sum`, which can overflow.
    let has_subtotals = name != "$avg" && FUNCTIONS_WITH_SUBTOTALS.contains(&name);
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
