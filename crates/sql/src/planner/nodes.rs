//! Builds DataFusion's nodes from symbols. Its `LogicalPlanBuilder` would resolve names again,
//! walking the whole plan at each step.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column as Symbol, DFSchema, NullEquality, ScalarValue};
use datafusion::functions_aggregate::count::count;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, ExprSchemable, FetchType, Filter, Join, JoinConstraint,
    JoinType, Limit, LogicalPlan, Projection, SkipType, Sort, SortExpr, Window, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use itertools::Itertools;
use tributary_spi::{Error, Result};

use crate::{limits, semantics};

/// DataFusion adds the offset to the limit, and no table has this many rows.
pub(super) const MOST_ROWS: i64 = i64::MAX / 2;

/// A symbol and the expression that gives its value.
pub(super) type Assignment = (Symbol, Expr);

pub(super) fn column(symbol: &Symbol) -> Expr {
    Expr::Column(symbol.clone())
}

pub(super) fn one_row() -> LogicalPlan {
    let schema = Arc::new(DFSchema::empty());
    LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: true,
        schema,
    })
}

fn named((symbol, value): Assignment) -> Expr {
    if value.try_as_col() == Some(&symbol) {
        return value;
    }
    value.alias_qualified(symbol.relation, symbol.name)
}

pub(super) fn project(input: LogicalPlan, values: Vec<Assignment>) -> Result<LogicalPlan> {
    let values = values.into_iter().map(named).collect();
    Ok(LogicalPlan::Projection(Projection::try_new(
        values,
        Arc::new(input),
    )?))
}

pub(super) fn unchanged<'a>(symbols: impl IntoIterator<Item = &'a Symbol>) -> Vec<Assignment> {
    symbols
        .into_iter()
        .map(|symbol| (symbol.clone(), column(symbol)))
        .collect()
}

/// Leaves only these columns, in this order.
pub(super) fn keep<'a>(
    input: LogicalPlan,
    symbols: impl IntoIterator<Item = &'a Symbol>,
) -> Result<LogicalPlan> {
    let values = unchanged(symbols);
    if input
        .schema()
        .columns()
        .iter()
        .eq(values.iter().map(|(symbol, _)| symbol))
    {
        return Ok(input);
    }
    project(input, values)
}

/// Each column of a projection, with its value.
pub(super) fn assignments(projection: &Projection) -> impl Iterator<Item = Assignment> {
    let values = projection.expr.iter().map(|value| value.clone().unalias());
    std::iter::zip(projection.schema.columns(), values)
}

/// Adds those of the columns that the input lacks.
pub(super) fn extend(input: LogicalPlan, mut values: Vec<Assignment>) -> Result<LogicalPlan> {
    values.retain(|(symbol, value)| value.try_as_col() != Some(symbol));
    if values.is_empty() {
        return Ok(input);
    }
    let mut all = unchanged(&input.schema().columns());
    all.extend(values);
    project(input, all)
}

pub(super) fn conjunction(terms: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    terms.into_iter().tree_reduce(Expr::and)
}

pub(super) fn filter(input: LogicalPlan, conjuncts: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(match conjunction(conjuncts) {
        Some(predicate) => LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(input))?),
        None => input,
    })
}

/// The optimizer finds the keys among the conditions.
pub(super) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    let condition =
        conjunction(conditions).or_else(|| (kind != JoinType::Inner).then(|| lit(true)));
    join_on_keys(
        left,
        right,
        kind,
        Vec::new(),
        condition,
        NullEquality::NullEqualsNothing,
    )
}

pub(super) fn join_on_keys(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    keys: Vec<(Expr, Expr)>,
    condition: Option<Expr>,
    nulls: NullEquality,
) -> Result<LogicalPlan> {
    let join_key = |value: Expr, side: &LogicalPlan| {
        let layout = value.get_type(side.schema())?;
        semantics::join_key(value, &layout)
    };
    let keys = keys
        .into_iter()
        .map(|(first, second)| Ok((join_key(first, &left)?, join_key(second, &right)?)));
    let keys = keys.collect::<Result<_>>()?;
    let (left, right) = (Arc::new(left), Arc::new(right));
    let join = Join::try_new(
        left,
        right,
        keys,
        condition,
        kind,
        JoinConstraint::On,
        nulls,
        false,
    )?;
    Ok(LogicalPlan::Join(join))
}

/// The value in the one form that all equal values have, as DataFusion compares their bits.
fn as_key(value: Expr, input: &LogicalPlan) -> Result<Expr> {
    let layout = value.get_type(input.schema())?;
    semantics::grouping_key(value, &layout)
}

/// Gives these columns the form of keys.
pub(super) fn with_keys<'a>(
    input: LogicalPlan,
    keys: impl IntoIterator<Item = &'a Expr>,
) -> Result<LogicalPlan> {
    let mut forms = HashMap::new();
    for symbol in keys.into_iter().filter_map(Expr::try_as_col) {
        forms.insert(symbol.clone(), as_key(column(symbol), &input)?);
    }
    forms.retain(|_, form| form.try_as_col().is_none());
    if forms.is_empty() {
        return Ok(input);
    }
    let values = unchanged(&input.schema().columns())
        .into_iter()
        .map(|(symbol, value)| {
            let value = forms.remove(&symbol).unwrap_or(value);
            (symbol, value)
        });
    project(input, values.collect())
}

pub(super) fn count_rows() -> Expr {
    count(lit(1_i64))
}

/// The result has the keys under their own symbols, and each call under the one given.
///
/// A projection does the naming, because DataFusion's rewrite of `DISTINCT` aggregates skips
/// aliased ones.
pub(super) fn aggregate(
    input: LogicalPlan,
    keys: Vec<Expr>,
    calls: Vec<Assignment>,
) -> Result<LogicalPlan> {
    // Calls that differ only in a cast get the same name from DataFusion.
    let are_distinct = calls
        .iter()
        .map(|(_, call)| call.schema_name().to_string())
        .all_unique();
    let (symbols, calls): (Vec<_>, Vec<_>) = calls
        .into_iter()
        .map(|(symbol, call)| {
            (
                symbol.clone(),
                if are_distinct {
                    call
                } else {
                    named((symbol, call))
                },
            )
        })
        .unzip();
    let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), keys, calls)?);
    if symbols.is_empty() {
        return Ok(plan);
    }
    let mut keys = plan.schema().columns();
    let results = keys.split_off(keys.len() - symbols.len());
    keys.retain(|key| key.name != Aggregate::INTERNAL_GROUPING_ID);
    let mut values = unchanged(&keys);
    values.extend(
        symbols
            .into_iter()
            .zip(results.into_iter().map(Expr::Column)),
    );
    project(plan, values)
}

pub(super) fn distinct<'a>(
    input: LogicalPlan,
    symbols: impl IntoIterator<Item = &'a Symbol>,
) -> Result<LogicalPlan> {
    let keys: Vec<_> = symbols.into_iter().map(column).collect();
    aggregate(with_keys(input, &keys)?, keys, Vec::new())
}

/// The calls must have the same partitions and order.
pub(super) fn window(input: LogicalPlan, mut calls: Vec<Assignment>) -> Result<LogicalPlan> {
    for (_, call) in &mut calls {
        if let Expr::WindowFunction(call) = call {
            merge_peers(&mut call.params.partition_by, &input)?;
        }
    }
    let calls = calls.into_iter().map(named).collect();
    Ok(LogicalPlan::Window(Window::try_new(
        calls,
        Arc::new(input),
    )?))
}

/// Adds a column that numbers the rows of each partition from 1, as a `UInt64`.
pub(super) fn number_rows(
    input: LogicalPlan,
    symbol: &Symbol,
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
) -> Result<LogicalPlan> {
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params.partition_by = partition_by;
    call.params.order_by = order_by;
    window(input, vec![(symbol.clone(), call.into())])
}

/// Adds a column with each row's rank among all rows, as a `UInt64`.
pub(super) fn rank_rows(
    input: LogicalPlan,
    symbol: &Symbol,
    order_by: Vec<SortExpr>,
) -> Result<LogicalPlan> {
    let mut call = WindowFunction::new(rank_udwf(), Vec::new());
    call.params.order_by = order_by;
    window(input, vec![(symbol.clone(), call.into())])
}

/// Gives equal keys the same bits, as DataFusion's sorts and windows would tell -0.0 from 0.0.
pub(super) fn merge_peers<'a>(
    keys: impl IntoIterator<Item = &'a mut Expr>,
    input: &LogicalPlan,
) -> Result<()> {
    for key in keys {
        let layout = key.get_type(input.schema())?;
        *key = if layout.is_floating() {
            key.clone() + lit(ScalarValue::new_zero(&layout)?)
        } else {
            semantics::grouping_key(key.clone(), &layout)?
        };
    }
    Ok(())
}

pub(super) fn sort(input: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() {
        return input;
    }
    LogicalPlan::Sort(Sort {
        expr: keys,
        input: Arc::new(input),
        fetch: None,
    })
}

pub(super) fn limit(input: LogicalPlan, skip: i64, fetch: Option<i64>) -> LogicalPlan {
    if skip == 0 && fetch.is_none() {
        return input;
    }
    LogicalPlan::Limit(Limit {
        skip: (skip > 0).then(|| Box::new(lit(skip))),
        fetch: fetch.map(|fetch| Box::new(lit(fetch))),
        input: Arc::new(input),
    })
}

/// The input of a limit, and the order in which it counts the rows.
pub(super) fn limited_rows(limit: &Limit) -> (&LogicalPlan, Vec<SortExpr>) {
    match limit.input.as_ref() {
        LogicalPlan::Sort(sort) => (sort.input.as_ref(), sort.expr.clone()),
        input => (input, Vec::new()),
    }
}

/// The conditions under which a limit keeps the row of this number.
pub(super) fn within_limit(limit: &Limit, number: &Symbol) -> Result<Vec<Expr>> {
    let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
        (limit.get_skip_type()?, limit.get_fetch_type()?)
    else {
        return Err(Error::internal("A limit is not a number"));
    };
    let mut range = vec![column(number).gt(lit(skip as u64))];
    range.extend(fetch.map(|fetch| column(number).lt_eq(lit((skip + fetch) as u64))));
    Ok(range)
}

/// The columns that a plan takes from the queries around it.
pub(super) fn outer_references(plan: &LogicalPlan) -> Vec<Symbol> {
    let references = plan.all_out_ref_exprs().into_iter();
    references
        .filter_map(|reference| match reference {
            Expr::OuterReferenceColumn(_, symbol) => Some(symbol),
            _ => None,
        })
        .collect()
}

/// Turns the references to this plan's columns, made from a subquery, into plain columns.
pub(super) fn bind(expr: Expr, outer: &LogicalPlan) -> Result<Expr> {
    let bound = expr.transform_up(|expr| match expr {
        Expr::OuterReferenceColumn(_, symbol) if outer.schema().has_column(&symbol) => {
            Ok(Transformed::yes(Expr::Column(symbol)))
        }
        other => Ok(Transformed::no(other)),
    })?;
    Ok(bound.data)
}

pub(super) fn bind_all(exprs: Vec<Expr>, outer: &LogicalPlan) -> Result<Vec<Expr>> {
    exprs.into_iter().map(|expr| bind(expr, outer)).collect()
}

/// The reverse of [`bind`].
pub(super) fn unbind(expr: Expr, outer: &LogicalPlan) -> Result<Expr> {
    let unbound = expr.transform_up(|expr| match expr {
        Expr::Column(symbol) if outer.schema().has_column(&symbol) => {
            let (_, field) = outer.schema().qualified_field_from_column(&symbol)?;
            Ok(Transformed::yes(Expr::OuterReferenceColumn(
                Arc::clone(field),
                symbol,
            )))
        }
        other => Ok(Transformed::no(other)),
    })?;
    Ok(unbound.data)
}

/// Puts each symbol's definition in its place.
pub(super) fn substitute(expr: Expr, definitions: &HashMap<Symbol, Expr>) -> Result<Expr> {
    if definitions.is_empty() {
        return Ok(expr);
    }
    let mut added = limits::Budget::new(limits::EXPRESSIONS);
    let rewritten = expr.transform_up(|expr| {
        let Some(definition) = expr.try_as_col().and_then(|symbol| definitions.get(symbol)) else {
            return Ok(Transformed::no(expr));
        };
        added.spend(size(definition)?)?;
        Ok(Transformed::yes(definition.clone()))
    })?;
    Ok(rewritten.data)
}

pub(super) fn size(expr: &Expr) -> Result<usize> {
    let mut terms = 0;
    expr.apply(|_| {
        terms += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(terms)
}

/// The value of an expression that needs no row, unless computing it fails.
pub(super) fn constant(expr: Expr) -> Option<ScalarValue> {
    if expr.any_column_refs() || expr.contains_outer() {
        return None;
    }
    match ExprSimplifier::new(SimplifyContext::default()).simplify(expr) {
        Ok(Expr::Literal(value, _)) => Some(value),
        _ => None,
    }
}
