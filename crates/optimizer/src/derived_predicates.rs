//! What filters say of the keys on one side of a join holds for the matches on its other side too.

use std::collections::HashMap;

use datafusion::common::{Column, DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};
use itertools::Itertools;
use tributary_spi::Domain;

use crate::domains::{as_predicate, constraint_by, exact_domain};
use crate::plans::{assignments, filter, unaliased, with_inputs};

/// A longer filter costs more than the join that it would spare.
const MAX_RANGES: usize = 32;

/// The values that columns can have.
type Known = HashMap<Column, Domain>;

pub(crate) fn derive(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    Ok(visit(plan)?.0)
}

fn visit(plan: &LogicalPlan) -> Result<(Option<LogicalPlan>, Known)> {
    let inputs = plan.inputs().into_iter().map(visit);
    let (mut inputs, mut known): (Vec<_>, Vec<_>) = inputs.process_results(|all| all.unzip())?;
    if let (LogicalPlan::Join(join), [left, right]) = (plan, &mut known[..]) {
        for (side, terms) in narrow_sides(join, [left, right])?.into_iter().enumerate() {
            if !terms.is_empty() {
                let input = inputs[side].take();
                let input = input.unwrap_or_else(|| plan.inputs()[side].clone());
                inputs[side] = Some(filter(input, terms)?);
            }
        }
    }
    Ok((with_inputs(plan, inputs)?, known_after(plan, known)))
}

fn implied<'a>(
    terms: impl IntoIterator<Item = &'a Expr>,
    schema: &DFSchema,
) -> Vec<(Column, Domain)> {
    let domains = terms
        .into_iter()
        .filter_map(|term| constraint_by(term, schema.as_arrow(), exact_domain).summary())
        .flatten();
    domains
        .map(|(index, domain)| (Column::from(schema.qualified_field(index)), domain))
        .collect()
}

/// Whether that tells anything new.
fn learn(known: &mut Known, column: &Column, domain: &Domain) -> bool {
    let held = known.entry(column.clone()).or_insert_with(Domain::all);
    let narrower = held.intersect(domain);
    // The join drops NULL keys as cheaply as a filter would.
    let is_new = narrower.ranges() != held.ranges();
    *held = narrower;
    is_new
}

/// The terms to add to each side.
fn narrow_sides(join: &Join, known: [&mut Known; 2]) -> Result<[Vec<Expr>; 2]> {
    let drops_unmatched = match join.join_type {
        _ if join.null_aware => [false, false],
        JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi => [true, true],
        JoinType::Left | JoinType::LeftAnti | JoinType::LeftMark => [false, true],
        JoinType::Right | JoinType::RightAnti | JoinType::RightMark => [true, false],
        JoinType::Full => [false, false],
    };
    let mut of_matches = Vec::new();
    for (left, right) in &join.on {
        if let (Some(left), Some(right), NullEquality::NullEqualsNothing) =
            (left.try_as_col(), right.try_as_col(), join.null_equality)
        {
            of_matches.extend(known[0].get(left).map(|held| (right.clone(), held.clone())));
            of_matches.extend(known[1].get(right).map(|held| (left.clone(), held.clone())));
        }
    }
    let mut added = [Vec::new(), Vec::new()];
    for (side, input) in [&join.left, &join.right].into_iter().enumerate() {
        for (column, domain) in &of_matches {
            if drops_unmatched[side]
                && domain.ranges().len() <= MAX_RANGES
                && let Ok((_, field)) = input.schema().qualified_field_from_column(column)
                && let Some(term) =
                    as_predicate(Expr::Column(column.clone()), field.data_type(), domain)
                && learn(known[side], column, domain)
            {
                added[side].push(term);
            }
        }
    }
    Ok(added)
}

fn known_after(plan: &LogicalPlan, mut inputs: Vec<Known>) -> Known {
    let mut last = inputs.pop().unwrap_or_default();
    let renamed = |values: &mut dyn Iterator<Item = (Column, &Expr)>| {
        values
            .filter_map(|(name, value)| Some((name, last.get(value.try_as_col()?)?.clone())))
            .collect()
    };
    let terms = match plan {
        LogicalPlan::TableScan(scan) => scan.filters.iter().collect(),
        LogicalPlan::Filter(filter) => split_conjunction(&filter.predicate),
        LogicalPlan::Sort(_) | LogicalPlan::Limit(_) | LogicalPlan::Window(_) => Vec::new(),
        LogicalPlan::Projection(projection) => return renamed(&mut assignments(projection)),
        LogicalPlan::Aggregate(aggregate) => {
            let keys = aggregate.group_expr.iter().map(unaliased);
            return renamed(&mut aggregate.schema.columns().into_iter().zip(keys));
        }
        LogicalPlan::Join(join) => {
            let mut first = inputs.pop().unwrap_or_default();
            return match join.join_type {
                JoinType::Inner => {
                    first.extend(last);
                    first
                }
                JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                    first
                }
                JoinType::Full => Known::new(),
                _ => last,
            };
        }
        _ => return Known::new(),
    };
    for (column, domain) in implied(terms, plan.schema()) {
        learn(&mut last, &column, &domain);
    }
    last
}
