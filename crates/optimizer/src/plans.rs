//! Small steps that all rules take on plans.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, Join, JoinConstraint, LogicalPlan, Projection, Union,
};

/// What to put in the place of columns.
pub(crate) type Definitions = HashMap<Column, Expr>;

/// The plan with those of its inputs replaced that are given; `None` if none is.
pub(crate) fn with_inputs(
    plan: &LogicalPlan,
    inputs: Vec<Option<LogicalPlan>>,
) -> Result<Option<LogicalPlan>> {
    if inputs.iter().all(Option::is_none) {
        return Ok(None);
    }
    let mut inputs = inputs.into_iter();
    let replace = |old| Ok(Transformed::yes(inputs.next().flatten().unwrap_or(old)));
    Ok(Some(match plan.clone().map_children(replace)?.data {
        // It would keep its schema, in which a column may wrongly be free of NULLs.
        LogicalPlan::Union(union)
            if union.inputs[0].schema().columns() == union.schema.columns() =>
        {
            LogicalPlan::Union(Union::try_new_with_loose_types(union.inputs)?)
        }
        other => other.recompute_schema()?,
    }))
}

pub(crate) type Rewrite<'a> = &'a dyn Fn(&LogicalPlan) -> Result<Option<LogicalPlan>>;

pub(crate) fn rewrite_inputs(plan: &LogicalPlan, each: Rewrite<'_>) -> Result<Option<LogicalPlan>> {
    let inputs = plan.inputs().into_iter().map(each);
    with_inputs(plan, inputs.collect::<Result<_>>()?)
}

/// Offers each node to `each`, lowest first; `None` if it changed none.
pub(crate) fn rewrite_up(plan: &LogicalPlan, each: Rewrite<'_>) -> Result<Option<LogicalPlan>> {
    let below = rewrite_inputs(plan, &|input| rewrite_up(input, each))?;
    Ok(each(below.as_ref().unwrap_or(plan))?.or(below))
}

pub(crate) fn substitute(expr: &Expr, definitions: &Definitions) -> Result<Expr> {
    let replace = |expr: Expr| {
        let definition = expr.try_as_col().and_then(|column| definitions.get(column));
        Ok(definition.map_or(Transformed::no(expr), |value| {
            Transformed::yes(value.clone())
        }))
    };
    expr.clone().transform_up(replace).data()
}

pub(crate) fn unaliased(mut expr: &Expr) -> &Expr {
    while let Expr::Alias(alias) = expr {
        expr = &alias.expr;
    }
    expr
}

pub(crate) fn assignments(projection: &Projection) -> impl Iterator<Item = (Column, &Expr)> {
    let values = projection.expr.iter().map(unaliased);
    projection.schema.columns().into_iter().zip(values)
}

pub(crate) fn named(column: Column, value: Expr) -> Expr {
    if value.try_as_col() == Some(&column) {
        return value;
    }
    value.alias_qualified(column.relation, column.name)
}

pub(crate) fn project(
    input: LogicalPlan,
    values: impl IntoIterator<Item = (Column, Expr)>,
) -> Result<LogicalPlan> {
    let values = values.into_iter().map(|(name, value)| named(name, value));
    Projection::try_new(values.collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

pub(crate) fn filter(input: LogicalPlan, terms: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(terms) {
        Some(predicate) => Filter::try_new(predicate, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

pub(crate) fn aggregate(
    input: LogicalPlan,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    Aggregate::try_new(Arc::new(input), keys, calls).map(LogicalPlan::Aggregate)
}

/// A join like `model`, of other inputs.
pub(crate) fn join_like(
    model: &Join,
    left: LogicalPlan,
    right: LogicalPlan,
) -> Result<LogicalPlan> {
    Join::try_new(
        Arc::new(left),
        Arc::new(right),
        model.on.clone(),
        model.filter.clone(),
        model.join_type,
        JoinConstraint::On,
        model.null_equality,
        model.null_aware,
    )
    .map(LogicalPlan::Join)
}

/// The terms of a join's condition other than its keys.
pub(crate) fn other_terms(join: &Join) -> Vec<&Expr> {
    join.filter.iter().flat_map(split_conjunction).collect()
}

pub(crate) fn is_within(expr: &Expr, schema: &DFSchema) -> bool {
    let mut columns = expr.column_refs().into_iter();
    columns.all(|column| schema.has_column(column))
}

/// The columns of a join's two inputs.
pub(crate) fn paired_schema(join: &Join) -> Result<DFSchema> {
    join.left.schema().join(join.right.schema())
}
