//! Aggregates over a whole relation, for a statement that has no query of its own.

use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use tributary_spi::Result;

use super::{Field, Planner, Relation, nodes};
use crate::semantics;
use crate::typed::Typed;

impl Planner<'_> {
    /// One row, with a column for each call: an aggregate function's name and its arguments.
    pub fn summarize(
        &mut self,
        input: LogicalPlan,
        calls: Vec<(&str, Vec<Typed>)>,
    ) -> Result<Relation> {
        self.summarize_by(input, &[], calls)
    }

    /// One such row for each group, with its keys after the calls.
    pub fn summarize_by(
        &mut self,
        input: LogicalPlan,
        keys: &[Field],
        calls: Vec<(&str, Vec<Typed>)>,
    ) -> Result<Relation> {
        let (mut aggregates, mut columns) = (Vec::new(), Vec::new());
        for (name, args) in calls {
            let call = semantics::aggregate(name, args, self.session())?;
            let symbol = self.symbol(name);
            columns.push((name.to_owned(), call.finish(nodes::column(&symbol))));
            let function =
                AggregateFunction::new_udf(call.function, call.args, false, None, Vec::new(), None);
            aggregates.push((symbol, Expr::AggregateFunction(function)));
        }
        columns.extend(
            keys.iter()
                .map(|key| (key.symbol.name.clone(), key.value())),
        );
        let keys = keys.iter().map(|key| key.value().expr).collect();
        self.compute(nodes::aggregate(input, keys, aggregates)?, columns)
    }
}
