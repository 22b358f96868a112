//! Answers a subquery for every row of the enclosing query, with joins.
//!
//! | subquery | join |
//! |---|---|
//! | existence, as a whole filter | semi or anti |
//! | existence, elsewhere | mark |
//! | a value, uncorrelated | cross, with one row |
//! | an aggregate, correlated by equalities | left, with the aggregate grouped by them |
//! | any other | those of `pairing`, and then aggregated for each outer row |

use std::collections::HashMap;

use datafusion::common::{Column as Symbol, ScalarValue};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, FetchType, JoinType, LogicalPlan, lit, when,
};
use tributary_spi::{Result, SqlType};

use super::Planner;
use super::case::keep_lazy;
use super::nodes::{self, bind, bind_all, column, substitute};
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
                row.definitions = nodes::assignments(projection)
                    .map(|(symbol, value)| Ok((symbol, substitute(value, &row.definitions)?)))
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
                let is_boolean = value.ty == SqlType::Boolean;
                let value = substitute(value.expr, &self.definitions)?;
                match nodes::conjunction(conditions) {
                    Some(condition) if is_boolean => keep_lazy(when(condition, value).end()?)?,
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
        let Some(pulled) = self.pull_up(&subquery.plan)? else {
            let answer = column(&subquery.symbol);
            let wanted = if exists { answer } else { !answer };
            return nodes::filter(self.attach_subquery(outer, subquery)?, vec![wanted]);
        };
        let condition = match subquery.question {
            Question::Exists(condition) => condition,
            Question::Value(_) => None,
        };
        let (inner, conditions) = matching_rows(&outer, pulled, condition)?;
        let kind = if exists {
            JoinType::LeftSemi
        } else {
            JoinType::LeftAnti
        };
        nodes::join(outer, inner, kind, conditions)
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

    fn mark(
        &mut self,
        outer: LogicalPlan,
        plan: &LogicalPlan,
        condition: Option<Expr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let Some(pulled) = self.pull_up(plan)? else {
            return self.exists_per_outer_row(outer, None, plan, condition);
        };
        let (inner, conditions) = matching_rows(&outer, pulled, condition)?;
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
        if is_correlated(&plan)?
            && is_limited_to_one_row(&plan)?
            && let Some(pulled) = self.pull_up(&plan)?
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
            return Ok((
                self.aggregate_per_outer_row(outer, None, &plan, calls)?,
                answer,
            ));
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
        let Some(pulled) = self.pull_up(&aggregate.input)?.filter(|pulled| {
            pulled.has_only_equalities()
                && !calls.iter().any(|(_, call)| pulled.uses_outer_row(call))
        }) else {
            return Ok((
                self.aggregate_per_outer_row(outer, None, &aggregate.input, calls)?,
                answer,
            ));
        };

        let (
            Pulled {
                plan, conditions, ..
            },
            keys,
        ) = self.correlation_keys(pulled)?;
        let mut inner = nodes::aggregate(nodes::with_keys(plan, &keys)?, keys, calls)?;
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
}

/// DataFusion's name for the column that a mark join adds.
pub(super) const MARK: &str = "mark";

/// The inner side of a join, and the conditions under which its rows match an outer one.
fn matching_rows(
    outer: &LogicalPlan,
    pulled: Pulled,
    condition: Option<Expr>,
) -> Result<(LogicalPlan, Vec<Expr>)> {
    let Pulled {
        plan,
        mut conditions,
        definitions,
    } = pulled;
    conditions.extend(
        condition
            .map(|condition| substitute(condition, &definitions))
            .transpose()?,
    );
    Ok((plan, bind_all(conditions, outer)?))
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
