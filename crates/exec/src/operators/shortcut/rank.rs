//! Numbers sorted rows a batch at a time, where DataFusion's window makes a value and a map entry for each.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{concat, partition};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowUDFExpr};
use futures::{StreamExt, TryStreamExt, future};
use itertools::Itertools;
use tributary_spi::KeyFilter;

use super::{Batches, Plan, Shortcut};

/// Where a row stands in its group.
#[derive(Debug, Clone, Copy, Default)]
struct Place {
    row_number: u64,
    rank: u64,
    dense_rank: u64,
}

type Function = fn(&Place) -> u64;

#[derive(Debug)]
pub(crate) struct Rank {
    functions: Vec<Function>,
    groups: Runs,
    peers: Runs,
    last: Place,
    schema: SchemaRef,
}

/// Tells where some keys change from one row to the next.
#[derive(Debug)]
struct Runs {
    keys: Vec<PhysicalExprRef>,
    /// Their values in the last row so far.
    last: Vec<ArrayRef>,
}

impl Runs {
    /// Values of other types can be equal and still differ.
    fn of(keys: Vec<PhysicalExprRef>, schema: &SchemaRef) -> Option<Self> {
        let is_plain = |key: &PhysicalExprRef| {
            key.data_type(schema)
                .is_ok_and(|it| KeyFilter::supports(&it))
        };
        keys.iter().all(is_plain).then_some(Self {
            keys,
            last: Vec::new(),
        })
    }

    /// For each row, whether it has other keys than the one before it. The batch must have a row.
    fn changes(&mut self, batch: &RecordBatch) -> Result<Vec<bool>> {
        let mut changes = vec![false; batch.num_rows()];
        if self.keys.is_empty() {
            return Ok(changes);
        }
        let values = evaluate_expressions_to_arrays(&self.keys, batch)?;
        for run in partition(&values)?.ranges() {
            changes[run.start] = true;
        }
        if !self.last.is_empty() {
            let seam = self.last.iter().zip(&values);
            let seam = seam.map(|(last, next)| concat(&[last, &next.slice(0, 1)]));
            changes[0] = partition(&seam.collect::<Result<Vec<_>, _>>()?)?.len() > 1;
        }
        self.last = Vec::from_iter(values.iter().map(|it| it.slice(it.len() - 1, 1)));
        Ok(changes)
    }
}

fn function_of(call: &Arc<dyn WindowExpr>) -> Option<Function> {
    let standard = call.as_any().downcast_ref::<StandardWindowExpr>()?;
    let function = standard.get_standard_func_expr().as_any();
    let function: Function = match function.downcast_ref::<WindowUDFExpr>()?.fun().name() {
        "row_number" => |it| it.row_number,
        "rank" => |it| it.rank,
        "dense_rank" => |it| it.dense_rank,
        _ => return None,
    };
    (*call.field().ok()?.data_type() == DataType::UInt64).then_some(function)
}

impl Rank {
    fn number(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let changes = self.groups.changes(batch)?.into_iter();
        let changes = changes.zip(self.peers.changes(batch)?);
        let places = Vec::from_iter(changes.map(|(is_new_group, is_new_value)| {
            let place = &mut self.last;
            if is_new_group {
                *place = Place::default();
            }
            place.row_number += 1;
            if is_new_value || place.row_number == 1 {
                place.rank = place.row_number;
                place.dense_rank += 1;
            }
            *place
        }));
        let numbers = self.functions.iter().map(|function| {
            Arc::new(UInt64Array::from_iter_values(places.iter().map(function))) as ArrayRef
        });
        let columns = batch.columns().iter().cloned().chain(numbers).collect();
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}

impl Shortcut for Rank {
    const NAME: &'static str = "RankExec";

    fn of(operator: &Plan) -> Option<Self> {
        let window = operator.downcast_ref::<BoundedWindowAggExec>()?;
        if window.input_order_mode != InputOrderMode::Sorted {
            return None;
        }
        let (calls, input) = (window.window_expr(), window.input().schema());
        let frames = calls.iter().map(|it| (it.partition_by(), it.order_by()));
        let (groups, order) = frames.into_iter().all_equal_value().ok()?;
        let order = order.iter().map(|it| Arc::clone(&it.expr));
        Some(Self {
            functions: calls.iter().map(function_of).collect::<Option<_>>()?,
            groups: Runs::of(groups.to_vec(), &input)?,
            peers: Runs::of(order.collect(), &input)?,
            last: Place::default(),
            schema: operator.schema(),
        })
    }

    fn run(mut self, rows: SendableRecordBatchStream, _: Arc<TaskContext>, cpu: Time) -> Batches {
        let batches = rows.try_filter(|batch| future::ready(batch.num_rows() > 0));
        let numbered = batches.map(move |batch| {
            let _timer = cpu.timer();
            self.number(&batch?)
        });
        numbered.boxed()
    }
}
