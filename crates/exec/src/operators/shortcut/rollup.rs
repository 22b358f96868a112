//! The partial step of grouping sets of which each lies within the one before it, as those of `ROLLUP` do.
//!
//! DataFusion groups every row once for each set. Here a set is made from the subtotals of the one
//! before it, which are far fewer. Like any partial step, it may give a group in several pieces.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, evaluate_group_by};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::scalar::ScalarValue;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use itertools::Itertools;
use tributary_optimizer::FUNCTIONS_WITH_SUBTOTALS;
use tributary_spi::Error;

use super::{Batches, Plan, Shortcut};

/// Memory under this name counts as that of a partial aggregation.
const CONSUMER: &str = "PartialHashRollup";

#[derive(Debug)]
pub(crate) struct Rollup {
    aggregate: AggregateExec,
}

/// Rows in the columns of the partial step: the keys, the id of their set, and the calls' states.
struct Subtotals {
    /// How many sets they have gone into. Those of none are single rows of the input.
    steps: usize,
    columns: Vec<ArrayRef>,
}

type Flow = BoxStream<'static, Result<Subtotals>>;

/// The groups of one set.
struct Table {
    keys: Box<dyn GroupValues>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    groups: Vec<usize>,
}

struct Set {
    position: usize,
    id: ScalarValue,
    /// For each key, whether this set lacks it.
    lacks: Vec<bool>,
    calls: Vec<Arc<AggregateFunctionExpr>>,
    schema: SchemaRef,
}

impl Set {
    /// Those of its keys, and that of the id, so that there always is one.
    fn key_columns(&self) -> Vec<usize> {
        let own = self.lacks.iter().positions(|lacks| !lacks);
        own.chain([self.lacks.len()]).collect()
    }

    fn empty_table(&self) -> Result<Table> {
        let keys = Arc::new(self.schema.project(&self.key_columns())?);
        let accumulators = self.calls.iter().map(|it| it.create_groups_accumulator());
        Ok(Table {
            keys: new_group_values(keys, &GroupOrdering::None)?,
            accumulators: accumulators.try_collect()?,
            groups: Vec::new(),
        })
    }

    fn add(&self, table: &mut Table, columns: &[ArrayRef]) -> Result<()> {
        let keys = self.key_columns().into_iter();
        let keys = Vec::from_iter(keys.map(|it| Arc::clone(&columns[it])));
        table.keys.intern(&keys, &mut table.groups)?;
        let mut states = &columns[self.lacks.len() + 1..];
        for (call, accumulator) in self.calls.iter().zip(&mut table.accumulators) {
            let own;
            (own, states) = states.split_at(call.state_fields()?.len());
            accumulator.merge_batch(own, &table.groups, table.keys.len())?;
        }
        Ok(())
    }

    /// Empties the table.
    fn drain(&self, table: &mut Table, batch_size: usize) -> Result<Vec<Subtotals>> {
        let rows = table.keys.len();
        if rows == 0 {
            return Ok(Vec::new());
        }
        let mut full = std::mem::replace(table, self.empty_table()?);
        let keys = full.keys.emit(EmitTo::All)?;
        let mut states = Vec::new();
        for accumulator in &mut full.accumulators {
            states.extend(accumulator.state(EmitTo::All)?);
        }
        let piece = |start: usize| {
            let length = batch_size.min(rows - start);
            let part = |it: &ArrayRef| it.slice(start, length);
            self.subtotals(keys.iter().map(part), states.iter().map(part), length)
        };
        (0..rows).step_by(batch_size).map(piece).collect()
    }

    /// Makes each of these rows a group of this set.
    fn relabel(&self, columns: &[ArrayRef]) -> Result<Subtotals> {
        let keys = self.key_columns().into_iter();
        self.subtotals(
            keys.map(|it| Arc::clone(&columns[it])),
            columns[self.lacks.len() + 1..].iter().cloned(),
            columns[0].len(),
        )
    }

    fn subtotals(
        &self,
        mut own_keys: impl Iterator<Item = ArrayRef>,
        states: impl Iterator<Item = ArrayRef>,
        rows: usize,
    ) -> Result<Subtotals> {
        let keys = self.lacks.iter().zip(self.schema.fields());
        let keys = keys.filter_map(|(lacks, field)| match lacks {
            true => Some(new_null_array(field.data_type(), rows)),
            false => own_keys.next(),
        });
        let id = self.id.to_array_of_size(rows)?;
        Ok(Subtotals {
            steps: self.position + 1,
            columns: keys.chain([id]).chain(states).collect(),
        })
    }

    /// Passes on the subtotals of earlier sets, and adds its own.
    fn extend(self, mut flow: Flow, context: Arc<TaskContext>, cpu: Time) -> Flow {
        Box::pin(try_stream! {
            let (config, mut table) = (context.session_config(), self.empty_table()?);
            let options = &config.options().execution;
            let reservation = MemoryConsumer::new(CONSUMER).with_can_spill(true).register(context.memory_pool());
            let (mut rows, mut pays) = (0, true);
            while let Some(subtotals) = flow.try_next().await? {
                let mut ready = Vec::new();
                if subtotals.steps == self.position {
                    let _timer = cpu.timer();
                    if pays {
                        self.add(&mut table, &subtotals.columns)?;
                        rows += subtotals.columns[0].len();
                        pays = rows < options.skip_partial_aggregation_probe_rows_threshold
                            || table.keys.len() as f64 <= rows as f64 * options.skip_partial_aggregation_probe_ratio_threshold;
                        let bytes = table.keys.size() + table.accumulators.iter().map(|it| it.size()).sum::<usize>();
                        if !pays || reservation.try_resize(bytes).is_err() {
                            (ready, rows) = (self.drain(&mut table, config.batch_size())?, 0);
                            reservation.free();
                        }
                    } else {
                        ready.push(self.relabel(&subtotals.columns)?);
                    }
                }
                for each in ready.into_iter().chain(Some(subtotals).filter(|it| it.steps > 0)) {
                    yield each;
                }
            }
            drop(flow);
            let timer = cpu.timer();
            let rest = self.drain(&mut table, config.batch_size())?;
            timer.done();
            for each in rest {
                yield each;
            }
        })
    }
}

impl Rollup {
    /// The ids are DataFusion's own, which it shows only with some rows.
    fn sets(&self, sample: &RecordBatch) -> Result<Vec<Set>> {
        let keys = self.aggregate.group_expr();
        let evaluated = evaluate_group_by(keys, &sample.slice(0, 1))?;
        let set = |(position, (lacks, values)): (usize, (&Vec<bool>, Vec<ArrayRef>))| {
            let id = values.get(lacks.len());
            let id = id.ok_or_else(|| Error::internal("A grouping set has no id"))?;
            Ok(Set {
                position,
                id: ScalarValue::try_from_array(id, 0)?,
                lacks: lacks.clone(),
                calls: self.aggregate.aggr_expr().to_vec(),
                schema: self.aggregate.schema(),
            })
        };
        let sets = keys.groups().iter().zip(evaluated);
        sets.enumerate().map(set).collect()
    }

    fn singles(&self, batch: &RecordBatch, any_id: &ScalarValue) -> Result<Subtotals> {
        let (aggregate, rows) = (&self.aggregate, batch.num_rows());
        let mut columns =
            evaluate_expressions_to_arrays(&aggregate.group_expr().input_exprs(), batch)?;
        columns.push(any_id.to_array_of_size(rows)?);
        for call in aggregate.aggr_expr() {
            let values = evaluate_expressions_to_arrays(&call.expressions(), batch)?;
            let accumulator = call.create_groups_accumulator()?;
            columns.extend(accumulator.convert_to_state(&values, None)?);
        }
        Ok(Subtotals { steps: 0, columns })
    }
}

impl Shortcut for Rollup {
    const NAME: &'static str = "RollupExec";

    fn of(operator: &Plan) -> Option<Self> {
        let aggregate = operator.downcast_ref::<AggregateExec>()?;
        let sets = aggregate.group_expr().groups();
        let is_within = |(wider, set): (&Vec<bool>, &Vec<bool>)| {
            wider.iter().zip(set).all(|(lacked, lacks)| lacked <= lacks)
        };
        let is_plain = |call: &Arc<AggregateFunctionExpr>| {
            FUNCTIONS_WITH_SUBTOTALS.contains(&call.fun().name())
                && !call.is_distinct()
                && call.order_bys().is_empty()
                && call.groups_accumulator_supported()
        };
        let fits = *aggregate.mode() == AggregateMode::Partial
            && aggregate.limit_options().is_none()
            && operator.output_ordering().is_none()
            && sets.len() > 1
            && sets.iter().tuple_windows().all(is_within)
            && aggregate.aggr_expr().iter().all(is_plain)
            && aggregate.filter_expr().iter().all(Option::is_none);
        fits.then(|| Self {
            aggregate: aggregate.clone(),
        })
    }

    fn run(self, rows: SendableRecordBatchStream, context: Arc<TaskContext>, cpu: Time) -> Batches {
        let started = async move {
            let mut rows = rows.try_filter(|batch| future::ready(batch.num_rows() > 0));
            let Some(first) = rows.try_next().await? else {
                // A set without keys has a row even so.
                let nothing = Arc::new(EmptyExec::new(self.aggregate.input().schema()));
                let aggregate =
                    replace_children_if_necessary(Arc::new(self.aggregate), vec![nothing])?;
                return aggregate.execute(0, context).map(StreamExt::boxed);
            };
            let (sets, schema) = (self.sets(&first)?, self.aggregate.schema());
            let (any_id, timed) = (sets[0].id.clone(), cpu.clone());
            let singles = stream::iter([Ok(first)]).chain(rows).map(move |batch| {
                let _timer = timed.timer();
                self.singles(&batch?, &any_id)
            });
            let flow = sets.into_iter().fold(singles.boxed(), |flow, set| {
                set.extend(flow, Arc::clone(&context), cpu.clone())
            });
            let batches =
                flow.map(move |it| Ok(RecordBatch::try_new(Arc::clone(&schema), it?.columns)?));
            Ok(batches.boxed())
        };
        stream::once(started).try_flatten().boxed()
    }
}
