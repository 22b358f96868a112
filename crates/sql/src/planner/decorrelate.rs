//! Answers a subquery for every row of the enclosing query, with joins.
//!
//! | subquery | join |
//! |---|---|
//! | existence, as a whole filter | semi or anti |
//! | existence, elsewhere | mark |
//! | a value, uncorrelated | cross, with one row |
//! | an aggregate, correlated by equalities | left, with the aggregate grouped by them |
//! | any other aggregate or value | left, and then aggregated for each outer row |

use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column as Symbol, ScalarValue};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, FetchType, JoinType, LogicalPlan, lit, when,
};
use tributary_spi::Result;

use super::Planner;
use super::nodes::{self, Assignment, column, substitute};
use super::pull_up::{Pulled, is_correlated};
use super::subquery::{Question, Subquery, keeps_first_row};
use crate::semantics;
use crate::typed::Typed;

/// A plan that computes its columns from one row, and keeps that if the conditions hold. The row is
/// an aggregate of all input, or else has no columns.
#[derive(Default)]
struct SingleRow {
    aggregate: Option<Aggregate>,
    definitions: HashMap<Symbol, Expr>,
    conditions: Vec<Expr>,
}

impl SingleRow {
    fn of(plan: &LogicalPlan) -> Result<Option<Self>> {
        let input = match plan {
            LogicalPlan::EmptyRelation(empty) => {
                return Ok(empty.produce_one_row.then(Self::default));
            }
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                return Ok(Some(Self {
                    aggregate: Some(aggregate.clone()),
                    ..Self::default()
                }));
            }
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Filter(filter) => &filter.input,
            LogicalPlan::Sort(sort) => &sort.input,
            LogicalPlan::Limit(limit) if keeps_first_row(limit)? => &limit.input,
            _ => return Ok(None),
        };
        let Some(mut row) = Self::of(input)? else {
            return Ok(None);
        };
        match plan {
            LogicalPlan::Projection(projection) => {
                row.definitions = std::iter::zip(projection.schema.columns(), &projection.expr)
                    .map(|(symbol, value)| {
                        Ok((
                            symbol,
                            substitute(value.clone().unalias(), &row.definitions)?,
                        ))
                    })
                    .collect::<Result<_>>()?;
            }
            LogicalPlan::Filter(filter) => row
                .conditions
                .push(substitute(filter.predicate.clone(), &row.definitions)?),
            _ => {}
        }
        Ok(Some(row))
    }

    /// The answer, in terms of the aggregate's results.
    fn answer(&self, question: Question) -> Result<Expr> {
        let conditions = self.conditions.iter().cloned();
        Ok(match question {
            Question::Exists(condition) => {
                let condition = condition
                    .map(|condition| substitute(condition, &self.definitions))
                    .transpose()?;
                nodes::conjunction(conditions.chain(condition)).map_or(lit(true), Expr::is_true)
            }
            Question::Value(value) => {
                let value = substitute(value.expr, &self.definitions)?;
                match nodes::conjunction(conditions) {
                    Some(condition) => when(condition, value).end()?,
                    None => value,
                }
            }
        })
    }
}

impl Subquery {
    /// Whether it can be a semi-join or an anti-join.
    pub fn can_filter(&self) -> bool {
        matches!(self.question, Question::Exists(_))
            && matches!(SingleRow::of(&self.plan), Ok(None))
    }
}

impl Planner<'_> {
    pub(super) fn filter_by_subquery(
        &mut self,
        outer: LogicalPlan,
        subquery: Subquery,
        exists: bool,
    ) -> Result<LogicalPlan> {
        let Subquery {
            plan, question, at, ..
        } = subquery;
        let condition = if let Question::Exists(condition) = question {
            condition
        } else {
            None
        };
        let (inner, conditions) = self
            .matching_rows(&outer, &plan, condition)
            .map_err(|error| error.at(at))?;
        nodes::join(
            outer,
            inner,
            if exists {
                JoinType::LeftSemi
            } else {
                JoinType::LeftAnti
            },
            conditions,
        )
    }

    pub(super) fn attach_subquery(
        &mut self,
        outer: LogicalPlan,
        subquery: Subquery,
    ) -> Result<LogicalPlan> {
        let Subquery {
            symbol,
            plan,
            question,
            at,
        } = subquery;
        let mut columns = nodes::unchanged(&outer.schema().columns());
        let (joined, answer) = match (SingleRow::of(&plan)?, question) {
            (Some(row), question) => {
                let answer = row.answer(question)?;
                self.join_single_row(outer, row.aggregate, answer)
            }
            (None, Question::Exists(condition)) => self.mark(outer, &plan, condition),
            (None, Question::Value(value)) => self.join_value(outer, plan, value),
        }
        .map_err(|error| error.at(at))?;
        columns.push((symbol, bind(answer, &joined)?));
        nodes::project(joined, columns)
    }

    /// The inner side of a join, and the conditions under which its rows match an outer one.
    fn matching_rows(
        &mut self,
        outer: &LogicalPlan,
        plan: &LogicalPlan,
        condition: Option<Expr>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let Pulled {
            plan,
            mut conditions,
            definitions,
        } = self.pull_up(plan)?;
        conditions.extend(
            condition
                .map(|condition| substitute(condition, &definitions))
                .transpose()?,
        );
        Ok((plan, bind_all(conditions, outer)?))
    }

    fn mark(
        &mut self,
        outer: LogicalPlan,
        plan: &LogicalPlan,
        condition: Option<Expr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let (inner, conditions) = self.matching_rows(&outer, plan, condition)?;
        // The mark takes its qualifier from the inner columns, which pruning would change.
        let mut renamed = HashMap::new();
        let mut values = Vec::new();
        for symbol in inner.schema().columns() {
            if conditions
                .iter()
                .any(|condition| condition.column_refs().contains(&symbol))
            {
                let unqualified = self.symbol(&symbol.name);
                renamed.insert(symbol.clone(), column(&unqualified));
                values.push((unqualified, Expr::Column(symbol)));
            }
        }
        let conditions = conditions
            .into_iter()
            .map(|condition| substitute(condition, &renamed))
            .collect::<Result<_>>()?;
        let joined = nodes::join(
            outer,
            nodes::project(inner, values)?,
            JoinType::LeftMark,
            conditions,
        )?;
        Ok((joined, column(&Symbol::new_unqualified(MARK))))
    }

    fn join_value(
        &mut self,
        outer: LogicalPlan,
        plan: LogicalPlan,
        value: Typed,
    ) -> Result<(LogicalPlan, Expr)> {
        let pulled = self.pull_up(&plan)?;
        if is_correlated(&plan)?
            && is_limited_to_one_row(&plan)?
            && !pulled.uses_outer_row(&value.expr)
        {
            let symbol = self.symbol("value");
            let inner = nodes::extend(pulled.plan, vec![(symbol.clone(), value.expr)])?;
            let conditions = bind_all(pulled.conditions, &outer)?;
            return Ok((
                nodes::join(outer, inner, JoinType::Left, conditions)?,
                column(&symbol),
            ));
        }
        let call = semantics::single_value(value);
        let symbol = self.symbol("value");
        let answer = call.finish(column(&symbol)).expr;
        let calls = vec![(symbol, call.function.call(call.args))];
        // Several rows are an error only if an outer row asks for them, so no grouping comes first.
        if is_correlated(&plan)? {
            return Ok((self.aggregate_per_outer_row(outer, pulled, calls)?, answer));
        }
        let inner = nodes::aggregate(plan, Vec::new(), calls)?;
        Ok((
            nodes::join(outer, inner, JoinType::Inner, Vec::new())?,
            answer,
        ))
    }

    fn join_single_row(
        &mut self,
        outer: LogicalPlan,
        aggregate: Option<Aggregate>,
        answer: Expr,
    ) -> Result<(LogicalPlan, Expr)> {
        let Some(aggregate) = aggregate else {
            return Ok((outer, answer));
        };
        let mut calls = Vec::new();
        let mut results = HashMap::new();
        let mut results_of_no_rows = HashMap::new();
        for (result, call) in aggregate
            .schema
            .columns()
            .into_iter()
            .zip(aggregate.aggr_expr)
        {
            let (symbol, call) = (self.symbol("aggregate"), call.unalias());
            if let Expr::AggregateFunction(function) = &call {
                let value = function
                    .func
                    .default_value(&call.get_type(aggregate.input.schema())?)?;
                results_of_no_rows.insert(symbol.clone(), lit(value));
            }
            results.insert(result, column(&symbol));
            calls.push((symbol, call));
        }
        let mut answer = substitute(answer, &results)?;
        let pulled = self.pull_up(&aggregate.input)?;
        if !pulled.has_only_equalities()
            || calls.iter().any(|(_, call)| pulled.uses_outer_row(call))
        {
            return Ok((self.aggregate_per_outer_row(outer, pulled, calls)?, answer));
        }

        let (
            Pulled {
                plan, conditions, ..
            },
            keys,
        ) = self.correlation_keys(pulled)?;
        let mut inner = nodes::aggregate(plan, keys, calls)?;
        let kind = if conditions.is_empty() {
            JoinType::Inner
        } else {
            JoinType::Left
        };
        let without_rows = nodes::constant(substitute(answer.clone(), &results_of_no_rows)?);
        if without_rows.is_some_and(|value| value.is_null()) {
            // The join's own NULL is then the answer for an outer row that selects nothing.
            let value = self.as_column(&mut answer);
            inner = nodes::extend(inner, vec![value])?;
        } else if kind == JoinType::Left {
            answer = substitute(answer, &with_defaults(results_of_no_rows)?)?;
        }
        let conditions = bind_all(conditions, &outer)?;
        Ok((nodes::join(outer, inner, kind, conditions)?, answer))
    }

    /// Numbers the outer rows, joins each to its inner rows, and groups them back into one.
    fn aggregate_per_outer_row(
        &mut self,
        outer: LogicalPlan,
        inner: Pulled,
        calls: Vec<Assignment>,
    ) -> Result<LogicalPlan> {
        let (row, matched) = (self.symbol("row"), self.symbol("matched"));
        let outer = nodes::number_rows(outer, &row, Vec::new(), Vec::new())?;
        let keys = outer
            .schema()
            .columns()
            .into_iter()
            .map(Expr::Column)
            .collect();
        let calls = calls
            .into_iter()
            .map(|(symbol, call)| {
                let mut call = bind(substitute(call, &inner.definitions)?, &outer)?;
                if let Expr::AggregateFunction(function) = &mut call {
                    let own = function.params.filter.take().map(|filter| *filter);
                    let filters = [column(&matched).is_not_null()].into_iter().chain(own);
                    function.params.filter = nodes::conjunction(filters).map(Box::new);
                }
                Ok((symbol, call))
            })
            .collect::<Result<_>>()?;
        let conditions = bind_all(inner.conditions, &outer)?;
        let inner = nodes::extend(inner.plan, vec![(matched, lit(true))])?;
        nodes::aggregate(
            nodes::join(outer, inner, JoinType::Left, conditions)?,
            keys,
            calls,
        )
    }
}

/// DataFusion's name for the column that a mark join adds.
pub(super) const MARK: &str = "mark";

/// Turns the references to this plan's columns, made from a subquery, into plain columns.
fn bind(expr: Expr, outer: &LogicalPlan) -> Result<Expr> {
    let bound = expr.transform_up(|expr| match expr {
        Expr::OuterReferenceColumn(_, symbol) if outer.schema().has_column(&symbol) => {
            Ok(Transformed::yes(Expr::Column(symbol)))
        }
        other => Ok(Transformed::no(other)),
    })?;
    Ok(bound.data)
}

fn bind_all(exprs: Vec<Expr>, outer: &LogicalPlan) -> Result<Vec<Expr>> {
    exprs.into_iter().map(|expr| bind(expr, outer)).collect()
}

/// Where a left join finds no group, `count` and its like must give what they give for no rows.
fn with_defaults(results_of_no_rows: HashMap<Symbol, Expr>) -> Result<HashMap<Symbol, Expr>> {
    results_of_no_rows
        .into_iter()
        .filter(|(_, value)| !value.as_literal().is_some_and(ScalarValue::is_null))
        .map(|(symbol, value)| {
            let result = when(column(&symbol).is_null(), value).otherwise(column(&symbol))?;
            Ok((symbol, result))
        })
        .collect()
}

fn is_limited_to_one_row(plan: &LogicalPlan) -> Result<bool> {
    match plan {
        LogicalPlan::Projection(projection) => is_limited_to_one_row(&projection.input),
        LogicalPlan::Limit(limit) => Ok(matches!(
            limit.get_fetch_type()?,
            FetchType::Literal(Some(0 | 1))
        )),
        _ => Ok(false),
    }
}
