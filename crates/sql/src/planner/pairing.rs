//! Runs any correlated plan for all outer rows at once, reading each side only once.
//!
//! The outer rows are numbered and joined to the lowest nodes of the plan. Each node above is then
//! rebuilt to work within one outer row: an aggregate groups by it, a window or a limit partitions
//! by it. No outer row may be lost on the way, so a row that the plan drops stays as *padding*,
//! which a flag tells from the rows that are *present*. Nothing is computed for padding.
//!
//! A *gate* is a flag of the outer rows: the plan has no rows for those where it is not true.

use arrow::datatypes::DataType;
use datafusion::common::{Column as Symbol, NullEquality, NullHandling};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Join, JoinType, LogicalPlan, Operator, SortExpr, Union, Window,
    binary_expr, lit, when,
};
use itertools::Itertools;
use tributary_spi::{Error, Result};

use super::case::keep_lazy;
use super::decorrelate::MARK;
use super::nodes::{self, Assignment, bind, bind_all, column};
use super::pull_up::{Pulled, is_correlated};
use super::unnest::expand;
use super::{Planner, unsupported};

struct Outer {
    plan: LogicalPlan,
    /// Differs for each row.
    number: Symbol,
    gate: Option<Symbol>,
}

/// Has the outer columns and the inner ones, and one row or more for each outer row.
struct Paired {
    plan: LogicalPlan,
    /// `None` if there is no padding.
    present: Option<Symbol>,
    /// Whether padding is always the only row of its outer row.
    is_tight: bool,
}

impl Paired {
    /// The expression on these rows, NULL for padding.
    fn masked(&self, expr: Expr) -> Result<Expr> {
        let expr = bind(expr, &self.plan)?;
        match (&self.present, expr.get_type(self.plan.schema())?) {
            (None, _) | (_, DataType::Null) => Ok(expr),
            (Some(present), DataType::Boolean) => keep_lazy(when(column(present), expr).end()?),
            (Some(present), _) => Ok(when(column(present), expr).end()?),
        }
    }

    /// The expression on these rows, such that padding cannot make it fail.
    fn guarded(&self, expr: Expr) -> Result<Expr> {
        match expr {
            Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Literal(..) => {
                bind(expr, &self.plan)
            }
            _ => self.masked(expr),
        }
    }

    fn guard_all<'e>(&self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        exprs.into_iter().try_for_each(|expr| {
            *expr = self.guarded(expr.clone())?;
            Ok(())
        })
    }

    /// What keeps apart the rows of different outer rows, and padding from the others.
    fn partition(&self, outer: &Outer) -> Vec<Expr> {
        [&outer.number]
            .into_iter()
            .chain(&self.present)
            .map(column)
            .collect()
    }

    /// The columns that every node passes on.
    fn carried(&self, outer: &Outer) -> Vec<Symbol> {
        let columns = outer.plan.schema().columns().into_iter();
        columns.chain(self.present.clone()).unique().collect()
    }

    fn aggregate(self, keys: &[Symbol], mut calls: Vec<Assignment>) -> Result<LogicalPlan> {
        for (_, call) in &mut calls {
            let Expr::AggregateFunction(function) = call else {
                return Err(Error::internal(format!("{call} is not an aggregate")));
            };
            let params = &mut function.params;
            self.guard_all(
                params
                    .args
                    .iter_mut()
                    .chain(sort_values(&mut params.order_by)),
            )?;
            params.filter = match params.filter.take() {
                Some(filter) => Some(self.masked(*filter)?),
                None => self.present.as_ref().map(column),
            }
            .map(Box::new);
        }
        nodes::aggregate(self.plan, keys.iter().map(column).collect(), calls)
    }
}

impl Planner<'_> {
    /// The paired rows and their flag.
    pub(super) fn pair_rows(
        &mut self,
        outer: LogicalPlan,
        plan: &LogicalPlan,
    ) -> Result<(LogicalPlan, Option<Symbol>)> {
        let outer = self.numbered(outer, None)?;
        let paired = self.pair(&outer, plan)?;
        Ok((paired.plan, paired.present))
    }

    /// A left join: an outer row for which the plan has no rows comes once, beside NULLs.
    pub(super) fn left_lateral(
        &mut self,
        outer: LogicalPlan,
        gate: Option<Symbol>,
        plan: &LogicalPlan,
    ) -> Result<(LogicalPlan, Option<Symbol>)> {
        let outer = self.numbered(outer, gate)?;
        let mut paired = self.pair(&outer, plan)?;
        if let (Some(present), false) = (&paired.present, paired.is_tight) {
            let place = self.symbol("position");
            let order = vec![column(present).sort(false, false)];
            let numbered =
                nodes::number_rows(paired.plan, &place, vec![column(&outer.number)], order)?;
            paired.plan = nodes::filter(
                numbered,
                vec![column(present).or(column(&place).eq(lit(1_u64)))],
            )?;
        }
        let mut values = nodes::unchanged(&paired.carried(&outer));
        values.retain(|(symbol, _)| *symbol != outer.number);
        for symbol in plan.schema().columns() {
            values.push((symbol.clone(), paired.masked(Expr::Column(symbol))?));
        }
        Ok((nodes::project(paired.plan, values)?, paired.present))
    }

    /// The outer rows, each with these aggregates of its rows of the plan.
    pub(super) fn aggregate_per_outer_row(
        &mut self,
        outer: LogicalPlan,
        gate: Option<Symbol>,
        plan: &LogicalPlan,
        calls: Vec<Assignment>,
    ) -> Result<LogicalPlan> {
        let outer = self.numbered(outer, gate)?;
        self.pair(&outer, plan)?
            .aggregate(&outer.plan.schema().columns(), calls)
    }

    /// The outer rows, and whether one of their rows of the plan meets the condition.
    pub(super) fn exists_per_outer_row(
        &mut self,
        outer: LogicalPlan,
        gate: Option<Symbol>,
        plan: &LogicalPlan,
        condition: Option<Expr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let condition = condition
            .map(|condition| nodes::unbind(condition, &outer))
            .transpose()?;
        let plan = nodes::filter(plan.clone(), Vec::from_iter(condition))?;
        let count = self.symbol("count");
        let exists = column(&count).gt(lit(0_i64));
        let calls = vec![(count, nodes::count_rows())];
        Ok((
            self.aggregate_per_outer_row(outer, gate, &plan, calls)?,
            exists,
        ))
    }

    /// The optimizer drops the numbering if nothing reads it.
    fn numbered(&mut self, plan: LogicalPlan, gate: Option<Symbol>) -> Result<Outer> {
        self.joins.spend(1)?;
        let number = self.symbol("row");
        let plan = nodes::number_rows(plan, &number, Vec::new(), Vec::new())?;
        Ok(Outer { plan, number, gate })
    }

    fn pair(&mut self, outer: &Outer, plan: &LogicalPlan) -> Result<Paired> {
        if !reads_no_table(plan)
            && let Some(pulled) = self.pull_up(plan)?
        {
            return self.pair_pulled(outer, pulled);
        }
        match plan {
            LogicalPlan::EmptyRelation(_) => Ok(Paired {
                plan: outer.plan.clone(),
                present: outer.gate.clone(),
                is_tight: true,
            }),
            LogicalPlan::Projection(projection) => {
                let input = self.pair(outer, &projection.input)?;
                let mut values = nodes::unchanged(&input.carried(outer));
                for (symbol, value) in nodes::assignments(projection) {
                    values.push((symbol, input.guarded(value)?));
                }
                Ok(Paired {
                    plan: nodes::project(input.plan, values)?,
                    ..input
                })
            }
            LogicalPlan::Filter(filter) => match filter.input.as_ref() {
                LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
                    self.pair_join(outer, join, Some(&filter.predicate))
                }
                input => {
                    let input = self.pair(outer, input)?;
                    self.restrict(input, vec![filter.predicate.clone()])
                }
            },
            LogicalPlan::Sort(sort) => self.pair(outer, &sort.input),
            LogicalPlan::Limit(limit) => {
                let (input, order) = nodes::limited_rows(limit);
                let mut input = self.pair(outer, input)?;
                let (position, partition) = (self.symbol("position"), input.partition(outer));
                input.plan = nodes::number_rows(input.plan, &position, partition, order)?;
                self.restrict(input, nodes::within_limit(limit, &position)?)
            }
            LogicalPlan::Unnest(unnest) => {
                let mut input = self.pair(outer, &unnest.input)?;
                let mut arrays = unnest.exec_columns.clone();
                let (numbered, position) = self.add_positions(input.plan, &mut arrays)?;
                input.plan = expand(numbered, arrays, NullHandling::PreserveAndExpandEmpty)?;
                input.is_tight = false;
                if unnest.options.preserve_nulls() {
                    return Ok(input);
                }
                self.restrict(input, vec![column(&position).is_not_null()])
            }
            LogicalPlan::Aggregate(aggregate) => self.pair_aggregate(outer, aggregate),
            LogicalPlan::Window(window) => self.pair_window(outer, window),
            LogicalPlan::Join(join) => self.pair_join(outer, join, None),
            LogicalPlan::Union(union) => self.pair_union(outer, union),
            other => Err(Error::internal(format!(
                "{} is correlated",
                other.display()
            ))),
        }
    }

    fn pair_pulled(&mut self, outer: &Outer, pulled: Pulled) -> Result<Paired> {
        let present = self.symbol("present");
        let mut conditions = bind_all(pulled.conditions, &outer.plan)?;
        conditions.extend(outer.gate.iter().map(column));
        let inner = nodes::extend(pulled.plan, vec![(present.clone(), lit(true))])?;
        let joined = Paired {
            plan: nodes::join(outer.plan.clone(), inner, JoinType::Left, conditions)?,
            present: Some(present),
            is_tight: true,
        };
        let values = pulled
            .definitions
            .into_iter()
            .map(|(symbol, value)| Ok((symbol, joined.guarded(value)?)));
        let values = values.collect::<Result<_>>()?;
        Ok(Paired {
            plan: nodes::extend(joined.plan, values)?,
            ..joined
        })
    }

    /// Turns the rows that fail a condition into padding.
    fn restrict(&mut self, input: Paired, conditions: Vec<Expr>) -> Result<Paired> {
        let present = self.symbol("present");
        let condition = input.masked(nodes::conjunction(conditions).unwrap_or(lit(true)))?;
        Ok(Paired {
            plan: nodes::extend(input.plan, vec![(present.clone(), condition)])?,
            present: Some(present),
            is_tight: false,
        })
    }

    fn pair_aggregate(&mut self, outer: &Outer, aggregate: &Aggregate) -> Result<Paired> {
        let keys: Option<Vec<_>> = aggregate
            .group_expr
            .iter()
            .map(|key| key.try_as_col().cloned())
            .collect();
        let keys = keys.ok_or_else(|| {
            unsupported("A reference to the enclosing query below several grouping sets")
        })?;
        let results = aggregate.schema.columns().into_iter().skip(keys.len());
        let calls = results
            .zip(
                aggregate
                    .aggr_expr
                    .iter()
                    .map(|call| call.clone().unalias()),
            )
            .collect();
        let input = self.pair(outer, &aggregate.input)?;
        // With no keys there is one row for any input.
        let (carried, present, is_tight) = if keys.is_empty() {
            (outer.plan.schema().columns(), outer.gate.clone(), true)
        } else {
            (input.carried(outer), input.present.clone(), input.is_tight)
        };
        Ok(Paired {
            plan: input.aggregate(&[carried, keys].concat(), calls)?,
            present,
            is_tight,
        })
    }

    fn pair_window(&mut self, outer: &Outer, window: &Window) -> Result<Paired> {
        let input = self.pair(outer, &window.input)?;
        let results = window
            .schema
            .columns()
            .into_iter()
            .skip(window.input.schema().fields().len());
        let mut calls: Vec<_> = results
            .zip(window.window_expr.iter().map(|call| call.clone().unalias()))
            .collect();
        for (_, call) in &mut calls {
            let Expr::WindowFunction(function) = call else {
                return Err(Error::internal(format!("{call} is not a window function")));
            };
            let params = &mut function.params;
            let operands = params.args.iter_mut().chain(&mut params.partition_by);
            input.guard_all(
                operands
                    .chain(sort_values(&mut params.order_by))
                    .chain(params.filter.as_deref_mut()),
            )?;
            params.partition_by = [input.partition(outer), params.partition_by.clone()].concat();
        }
        Ok(Paired {
            plan: nodes::window(input.plan, calls)?,
            ..input
        })
    }

    /// One side is paired first, and is then the outer rows of the other.
    fn pair_join(&mut self, outer: &Outer, join: &Join, filter: Option<&Expr>) -> Result<Paired> {
        let (first, second, kind) = match join.join_type {
            JoinType::Right => (&join.right, &join.left, JoinType::Left),
            JoinType::Inner if !is_correlated(&join.left)? && is_correlated(&join.right)? => {
                (&join.right, &join.left, JoinType::Inner)
            }
            kind => (&join.left, &join.right, kind),
        };
        let equals = match join.null_equality {
            NullEquality::NullEqualsNothing => Operator::Eq,
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        };
        let keys = join
            .on
            .iter()
            .map(|(left, right)| binary_expr(left.clone(), equals, right.clone()));
        let conditions = keys
            .chain(join.filter.iter().chain(filter).cloned())
            .map(|condition| nodes::unbind(condition, first));
        let second = nodes::filter(second.as_ref().clone(), conditions.collect::<Result<_>>()?)?;
        let mut first = self.pair(outer, first)?;
        let gate = first.present.clone();
        match kind {
            JoinType::Inner => {
                let nested = self.numbered(first.plan, gate)?;
                Ok(Paired {
                    is_tight: false,
                    ..self.pair(&nested, &second)?
                })
            }
            JoinType::Left => Ok(Paired {
                plan: self.left_lateral(first.plan, gate, &second)?.0,
                ..first
            }),
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                let exists;
                (first.plan, exists) =
                    self.exists_per_outer_row(first.plan, gate, &second, None)?;
                match kind {
                    JoinType::LeftSemi => self.restrict(first, vec![exists]),
                    JoinType::LeftAnti => self.restrict(first, vec![!exists]),
                    _ => {
                        let mark = vec![(Symbol::new_unqualified(MARK), exists)];
                        Ok(Paired {
                            plan: nodes::extend(first.plan, mark)?,
                            ..first
                        })
                    }
                }
            }
            _ => Err(unsupported(
                "A reference to the enclosing query in a FULL JOIN",
            )),
        }
    }

    /// Each outer row is copied for each operand, and gates all operands but that one.
    fn pair_union(&mut self, outer: &Outer, union: &Union) -> Result<Paired> {
        let (copies, turns) = self.numbers(union.inputs.len())?;
        let mut plan = nodes::join(outer.plan.clone(), copies, JoinType::Inner, Vec::new())?;
        let carried = nodes::unchanged(&plan.schema().columns());
        let mut found = lit(false);
        let mut results: Vec<Option<Expr>> = vec![None; union.schema.fields().len()];
        for (input, turn) in std::iter::zip(&union.inputs, turns) {
            let gate = self.symbol("gate");
            let is_open = outer.gate.iter().map(column).fold(turn, Expr::and);
            let present;
            (plan, present) = self.left_lateral(
                nodes::extend(plan, vec![(gate.clone(), is_open)])?,
                Some(gate.clone()),
                input,
            )?;
            let present = column(&present.unwrap_or(gate));
            found = found.or(present.clone());
            let mut values = vec![self.as_column(&mut found)];
            for (result, symbol) in results.iter_mut().zip(input.schema().columns()) {
                let value = match result.take() {
                    Some(earlier) => when(present.clone(), column(&symbol)).otherwise(earlier)?,
                    None => column(&symbol),
                };
                let merged = self.symbol(&symbol.name);
                *result = Some(column(&merged));
                values.push((merged, value));
            }
            plan = nodes::project(plan, [carried.clone(), values].concat())?;
        }
        let values = std::iter::zip(union.schema.columns(), results.into_iter().flatten());
        Ok(Paired {
            plan: nodes::extend(plan, values.collect())?,
            present: found.try_as_col().cloned(),
            is_tight: false,
        })
    }
}

fn sort_values(keys: &mut [SortExpr]) -> impl Iterator<Item = &mut Expr> {
    keys.iter_mut().map(|key| &mut key.expr)
}

/// Whether the plan only computes on one row without columns, and so needs no join.
fn reads_no_table(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        LogicalPlan::Projection(projection) => reads_no_table(&projection.input),
        LogicalPlan::Filter(filter) => reads_no_table(&filter.input),
        _ => false,
    }
}
