//! Guesses how many rows each node of a plan gives, and what their columns hold.

mod joins;
mod selectivity;
mod values;

use crate::signature::{Shape, keeps_right, link_of, name_of};
use datafusion::common::JoinType;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::utils::{grouping_set_expr_count, grouping_set_to_exprlist};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, FetchType, GroupingSet, LogicalPlan, TableScan,
};
use itertools::Itertools;
use tributary_spi::Estimate;

pub(crate) use joins::{Side, joined_rows, key_pairs, matched_share};
pub(crate) use values::{Spread, Values};

use crate::Optimizer;
use crate::link::{Input, Link};
use crate::plans::unaliased;

/// For a table that tells nothing: too many to broadcast without a thought.
const UNKNOWN_ROWS: f64 = 1e6;
const UNNESTED_ROWS: f64 = 4.0;
/// Keeps a product of many counts finite.
pub(crate) const MOST_ROWS: f64 = 1e30;

#[derive(Debug, Clone)]
pub(crate) struct Rows {
    pub count: f64,
    /// What making them costs, in the time that one row takes to probe a hash table.
    pub work: f64,
    pub schema: DFSchemaRef,
    /// One for each field of the schema.
    pub columns: Vec<Values>,
    /// False if some table below told nothing.
    is_founded: bool,
    /// Set if all the tables below lie at one source that runs SQL.
    pub link: Option<Link>,
    /// Only where measures may be looked up by it.
    pub shape: Option<Rc<Shape>>,
}

impl Rows {
    pub fn width(&self) -> f64 {
        self.columns.iter().map(|values| values.width).sum()
    }

    pub fn as_input(&self) -> Input {
        Input {
            link: self.link,
            rows: self.count,
            row_bytes: self.width(),
        }
    }

    pub fn values(&self, expr: &Expr) -> Values {
        let expr = unaliased(expr);
        let column = |column| self.columns.get(self.schema.maybe_index_of_column(column)?);
        if let Some(values) = expr.try_as_col().and_then(column) {
            return values.clone();
        }
        let layout = expr
            .get_type(&self.schema)
            .unwrap_or(arrow::datatypes::DataType::Null);
        let mut values = Values::unknown(&layout, self.count);
        let operands: Vec<_> = expr.column_refs().into_iter().filter_map(column).collect();
        match operands[..] {
            _ if expr.is_volatile() => {}
            [] => values.spread = Spread::of_table(1.0, 1.0),
            [only] => values.spread = only.spread,
            _ => {}
        }
        values
    }

    /// How many different combinations these have.
    pub fn groups<'a>(&self, keys: impl IntoIterator<Item = &'a Expr>) -> f64 {
        let spreads: Vec<_> = keys
            .into_iter()
            .map(|key| self.values(key).spread)
            .collect();
        Spread::combinations(&spreads, self.count)
    }

    fn with_count(mut self, count: f64) -> Self {
        self.count = count.clamp(1.0, MOST_ROWS);
        for values in &mut self.columns {
            values.spread = values.spread.within(self.count);
        }
        self
    }

    fn reshaped(&self, plan: &LogicalPlan, mut columns: Vec<Values>, count: f64) -> Self {
        let added = plan.schema().fields().iter().skip(columns.len());
        columns.extend(added.map(|field| Values::unknown(field.data_type(), count)));
        let schema = Arc::clone(plan.schema());
        Self {
            schema,
            columns,
            shape: None,
            ..*self
        }
        .with_count(count)
    }

    pub fn to_estimate(&self) -> Estimate {
        if !self.is_founded {
            let columns = vec![Default::default(); self.columns.len()];
            return Estimate {
                columns,
                ..Estimate::default()
            };
        }
        Estimate {
            rows: Some(self.count.round() as u64),
            bytes: Some((self.count * self.width()) as u64),
            columns: self
                .columns
                .iter()
                .map(|values| values.to_estimate(self.count))
                .collect(),
        }
    }
}

impl Optimizer<'_> {
    /// The guess at a plan's result.
    pub fn estimate(&self, plan: &LogicalPlan) -> Estimate {
        let mut estimate = self.guess(plan).to_estimate();
        // Within the optimizer no count is below one, as a zero would hide every other factor.
        let mut lowest = plan;
        while let LogicalPlan::Projection(projection) = lowest {
            lowest = &projection.input;
        }
        match lowest {
            LogicalPlan::TableScan(scan) => estimate.rows = self.tables.estimate(scan).rows,
            LogicalPlan::EmptyRelation(empty) => estimate.rows = Some(empty.produce_one_row.into()),
            _ => {}
        }
        estimate
    }

    pub(crate) fn guess(&self, plan: &LogicalPlan) -> Rows {
        let inputs = plan.inputs().into_iter().map(|input| self.guess(input));
        self.guess_from(plan, inputs.collect())
    }

    pub(crate) fn guess_from(&self, plan: &LogicalPlan, inputs: Vec<Rows>) -> Rows {
        match self.measures.is_empty() {
            true => self.guess_unmeasured(plan, inputs),
            false => self.guess_with_shape(plan, inputs),
        }
    }

    /// What has been measured takes the place of the guessed count.
    pub(crate) fn guess_with_shape(&self, plan: &LogicalPlan, inputs: Vec<Rows>) -> Rows {
        let shapes = Vec::from_iter(inputs.iter().filter_map(|it| it.shape.as_deref().cloned()));
        let joined = match (plan, &shapes[..], &inputs[..]) {
            _ if self.measures.is_empty() => None,
            (LogicalPlan::Join(join), [one, other], [left, right]) => {
                let share = link_of(join, one, other).and_then(|it| self.measures.share_of(it));
                share.map(|share| match join.join_type {
                    JoinType::Inner => share * left.count * right.count,
                    kind if keeps_right(kind) => share * right.count,
                    _ => share * left.count,
                })
            }
            _ => None,
        };
        let shape = match plan {
            LogicalPlan::TableScan(scan) => {
                Shape::of_scan(scan, name_of(self.tables.remote(scan).as_ref()))
            }
            _ => Shape::of(plan, shapes),
        };
        let rows = match (
            joined.or_else(|| self.measures.rows_of(&shape)),
            plan,
            &inputs[..],
        ) {
            // A guess that was too low would have left its columns too few values.
            (Some(count), LogicalPlan::Filter(_), [input]) => input.clone().with_count(count),
            (Some(count), ..) => self.guess_unmeasured(plan, inputs).with_count(count),
            (None, ..) => self.guess_unmeasured(plan, inputs),
        };
        Rows {
            shape: Some(Rc::new(shape)),
            ..rows
        }
    }

    fn guess_unmeasured(&self, plan: &LogicalPlan, mut inputs: Vec<Rows>) -> Rows {
        let Some(mut input) = inputs.pop() else {
            return self.guess_leaf(plan);
        };
        input.work += inputs.iter().map(|other| other.work).sum::<f64>();
        input.is_founded &= inputs.iter().all(|other| other.is_founded);
        input.link = input
            .link
            .filter(|link| inputs.iter().all(|other| other.link == Some(*link)));
        match (plan, inputs.first()) {
            (LogicalPlan::Join(join), Some(left)) => joins::join(plan, join, left, &input),
            (LogicalPlan::Filter(filter), _) => input.filtered(&filter.predicate),
            (LogicalPlan::Projection(projection), _) => {
                let columns = projection.expr.iter().map(|value| input.values(value));
                input.reshaped(plan, columns.collect(), input.count)
            }
            (LogicalPlan::Aggregate(aggregate), _) => grouped(plan, aggregate, input),
            (LogicalPlan::Union(_), _) => {
                let (mut columns, mut count) = (input.columns.clone(), input.count);
                for other in &inputs {
                    for (values, others) in columns.iter_mut().zip(&other.columns) {
                        *values = values.union(count, others, other.count);
                    }
                    count += other.count;
                }
                input.reshaped(plan, columns, count)
            }
            (LogicalPlan::Limit(limit), _) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(Some(fetch))) if (fetch as f64) < input.count => {
                    input.with_count(fetch as f64)
                }
                _ => input,
            },
            (LogicalPlan::Sort(_) | LogicalPlan::Window(_), _) => {
                input.work += 10.0 * input.count;
                let most = plan
                    .fetch()
                    .ok()
                    .flatten()
                    .map_or(MOST_ROWS, |rows| rows as f64);
                input.reshaped(plan, input.columns.clone(), input.count.min(most))
            }
            (LogicalPlan::Unnest(_), _) => {
                input.reshaped(plan, Vec::new(), input.count * UNNESTED_ROWS)
            }
            (LogicalPlan::Extension(_) | LogicalPlan::SubqueryAlias(_), _) => {
                input.reshaped(plan, input.columns.clone(), input.count)
            }
            _ => input.reshaped(plan, Vec::new(), input.count),
        }
    }

    fn guess_leaf(&self, plan: &LogicalPlan) -> Rows {
        let none = Rows {
            count: 1.0,
            work: 0.0,
            schema: Arc::clone(plan.schema()),
            columns: Vec::new(),
            is_founded: true,
            link: None,
            shape: None,
        };
        match plan {
            LogicalPlan::TableScan(scan) => self.guess_scan(scan, none),
            LogicalPlan::Values(values) => {
                none.reshaped(plan, Vec::new(), values.values.len() as f64)
            }
            _ => none.reshaped(plan, Vec::new(), 1.0),
        }
    }

    fn guess_scan(&self, scan: &TableScan, mut rows: Rows) -> Rows {
        let estimate = self.tables.estimate(scan);
        let count = estimate
            .rows
            .map_or(UNKNOWN_ROWS, |rows| rows.max(1) as f64);
        let fields = scan.projected_schema.fields().iter().enumerate();
        rows.columns = fields
            .map(|(index, field)| {
                Values::of_table(field.data_type(), estimate.columns.get(index), count)
            })
            .collect();
        rows.link = self.tables.site(scan).as_ref().map(Link::to);
        rows.is_founded = estimate.rows.is_some();
        rows.work = count * (1.0 + rows.width() / 32.0);
        rows.with_count(count.min(scan.fetch.map_or(count, |fetch| fetch as f64)))
    }
}

fn grouped(plan: &LogicalPlan, aggregate: &Aggregate, mut input: Rows) -> Rows {
    let keys = grouping_set_to_exprlist(&aggregate.group_expr).unwrap_or_default();
    let (sets, count) = match &aggregate.group_expr[..] {
        [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
            (sets.len(), sets.iter().map(|set| input.groups(set)).sum())
        }
        [Expr::GroupingSet(_)] => {
            let sets = grouping_set_expr_count(&aggregate.group_expr).unwrap_or(1);
            (sets, 2.0 * input.groups(keys.iter().copied()))
        }
        keys => (1, input.groups(keys)),
    };
    input.work += sets as f64 * input.count * (1 + keys.len()) as f64 + 3.0 * count;
    let columns = keys.into_iter().map(|key| input.values(key)).collect_vec();
    input.reshaped(plan, columns, count)
}
