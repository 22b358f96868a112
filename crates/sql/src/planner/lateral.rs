//! Joins whose right side uses the columns of their left: `LATERAL` and `UNNEST`.

use datafusion::common::NullHandling;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, lit};
use tributary_spi::{Error, ErrorCode, Result};

use super::Planner;
use super::nodes::{self, bind, bind_all, column};
use super::pull_up::is_correlated;
use super::unnest::expand;

impl Planner<'_> {
    /// Any join of a `FROM` clause.
    pub(super) fn join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        mut conditions: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let references = nodes::outer_references(&right);
        if !references
            .iter()
            .any(|symbol| left.schema().has_column(symbol))
        {
            return nodes::join(left, right, kind, conditions);
        }
        conditions.retain(|condition| *condition != lit(true));
        match kind {
            JoinType::Inner => nodes::filter(
                self.for_each_row(left, &right, NullHandling::Drop)?,
                conditions,
            ),
            JoinType::Left => {
                let conditions = conditions
                    .into_iter()
                    .map(|condition| nodes::unbind(condition, &left));
                let right = nodes::filter(right, conditions.collect::<Result<_>>()?)?;
                Ok(self.left_lateral(left, None, &right)?.0)
            }
            _ => {
                let kind = kind.to_string().to_uppercase();
                let message = format!("LATERAL reference not allowed in {kind} JOIN");
                Err(Error::new(ErrorCode::InvalidColumnReference, message))
            }
        }
    }

    /// `LEFT JOIN UNNEST(…) ON TRUE`, which needs no join.
    pub(super) fn left_join_unnest(
        &mut self,
        left: LogicalPlan,
        unnest: &LogicalPlan,
    ) -> Result<LogicalPlan> {
        if !is_correlated(unnest)? {
            return nodes::join(left, unnest.clone(), JoinType::Left, Vec::new());
        }
        self.for_each_row(left, unnest, NullHandling::PreserveAndExpandEmpty)
    }

    /// The rows of `plan` for each outer row, beside it. `empty` is for its topmost `UNNEST`.
    fn for_each_row(
        &mut self,
        outer: LogicalPlan,
        plan: &LogicalPlan,
        empty: NullHandling,
    ) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::EmptyRelation(relation) if relation.produce_one_row => Ok(outer),
            LogicalPlan::Projection(projection) if is_correlated(plan)? => {
                let mut values = nodes::unchanged(&outer.schema().columns());
                let input = self.for_each_row(outer, &projection.input, empty)?;
                for (symbol, value) in nodes::assignments(projection) {
                    values.push((symbol, bind(value, &input)?));
                }
                nodes::project(input, values)
            }
            LogicalPlan::Filter(filter) if is_correlated(plan)? => {
                let input = self.for_each_row(outer, &filter.input, NullHandling::Drop)?;
                let predicate = bind(filter.predicate.clone(), &input)?;
                nodes::filter(input, vec![predicate])
            }
            LogicalPlan::Unnest(unnest) if is_correlated(plan)? => {
                let input = self.for_each_row(outer, &unnest.input, NullHandling::Drop)?;
                expand(input, unnest.exec_columns.clone(), empty)
            }
            _ => {
                let Some(pulled) = self.pull_up(plan)? else {
                    let (paired, present) = self.pair_rows(outer, plan)?;
                    return nodes::filter(paired, present.iter().map(column).collect());
                };
                let conditions = bind_all(pulled.conditions, &outer)?;
                let joined = nodes::join(outer, pulled.plan, JoinType::Inner, conditions)?;
                let values = pulled
                    .definitions
                    .into_iter()
                    .map(|(symbol, value)| Ok((symbol, bind(value, &joined)?)));
                let values = values.collect::<Result<_>>()?;
                nodes::extend(joined, values)
            }
        }
    }
}
