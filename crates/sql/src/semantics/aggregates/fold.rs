//! Turns a state, and the ways to add to it, merge it and finish it, into DataFusion's accumulators.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, Result};

use super::packed::Packed;
use crate::semantics::arguments::Arguments;
use crate::semantics::kernel::ANY_ARGUMENTS;

pub(super) trait Fold: Send + Sync + 'static {
    /// What is known of one group. The default is that of no rows.
    type State: Packed + Default + Send + Sync + 'static;

    fn add(&self, args: &Arguments, groups: Groups<'_, Self::State>) -> Result<()>;

    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<()>;

    /// `out` has the result's type, and a row for each state. A window finishes a state many times.
    fn finish(&self, states: &[Self::State], out: &Arguments) -> Result<ArrayRef>;
}

/// The states that the rows of a batch belong to.
pub(super) struct Groups<'a, S> {
    states: &'a mut [S],
    heap_size: &'a mut usize,
    of_rows: &'a [usize],
    filter: Option<&'a BooleanArray>,
}

impl<S: Packed> Groups<'_, S> {
    /// Visits each row that passes the filter and is not `skipped`, with its group's state.
    pub fn each_row(
        self,
        skipped: Option<NullBuffer>,
        mut visit: impl FnMut(&mut S, usize) -> Result<()>,
    ) -> Result<()> {
        for (row, &group) in self.of_rows.iter().enumerate() {
            let passes = |filter: &BooleanArray| filter.is_valid(row) && filter.value(row);
            if self.filter.is_none_or(passes)
                && skipped.as_ref().is_none_or(|skipped| skipped.is_valid(row))
            {
                let state = &mut self.states[group];
                let before = state.heap_size();
                visit(state, row)?;
                *self.heap_size = (*self.heap_size + state.heap_size()).saturating_sub(before);
            }
        }
        Ok(())
    }
}

pub(super) fn state_fields(name: &str) -> Vec<FieldRef> {
    let name = format_state_name(name, "state");
    vec![Field::new(name, DataType::LargeBinary, true).into()]
}

/// The accumulator of many groups, or of one.
pub(super) struct Folding<F: Fold> {
    fold: Arc<F>,
    /// How many of a batch's columns the fold reads.
    columns: usize,
    result_type: DataType,
    states: Vec<F::State>,
    heap_size: usize,
}

impl<F: Fold> Folding<F> {
    pub fn new(fold: Arc<F>, columns: usize, result_type: &DataType) -> Self {
        Self {
            fold,
            columns,
            result_type: result_type.clone(),
            states: Vec::new(),
            heap_size: 0,
        }
    }

    pub fn of_one_group(mut self) -> Box<dyn Accumulator> {
        self.states.push(F::State::default());
        Box::new(OneGroup(self))
    }

    fn groups<'a>(
        &'a mut self,
        of_rows: &'a [usize],
        filter: Option<&'a BooleanArray>,
        count: usize,
    ) -> Groups<'a, F::State> {
        self.states.resize_with(count, F::State::default);
        Groups {
            states: &mut self.states,
            heap_size: &mut self.heap_size,
            of_rows,
            filter,
        }
    }

    fn emit(&mut self, emit_to: EmitTo) -> Vec<F::State> {
        let states = emit_to.take_needed(&mut self.states);
        let freed = states.iter().map(Packed::heap_size).sum();
        self.heap_size = self.heap_size.saturating_sub(freed);
        states
    }

    fn finish(&self, states: &[F::State]) -> Result<ArrayRef> {
        let out = Arguments::new(Vec::new(), states.len(), self.result_type.clone());
        self.fold.finish(states, &out)
    }
}

fn pack(states: &[impl Packed]) -> ArrayRef {
    let mut packed = LargeBinaryBuilder::with_capacity(states.len(), 0);
    let mut bytes = Vec::new();
    for state in states {
        bytes.clear();
        state.pack(&mut bytes);
        packed.append_value(&bytes);
    }
    Arc::new(packed.finish())
}

fn damaged_state() -> Error {
    Error::internal("The partial state of an aggregate is damaged")
}

impl<F: Fold> GroupsAccumulator for Folding<F> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> DataFusionResult<()> {
        let columns = values.iter().take(self.columns).cloned().collect();
        let args = Arguments::new(columns, groups.len(), self.result_type.clone());
        let fold = Arc::clone(&self.fold);
        Ok(fold.add(&args, self.groups(groups, filter, group_count))?)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> DataFusionResult<()> {
        let packed = (states.first())
            .and_then(|states| states.as_binary_opt::<i64>())
            .ok_or_else(damaged_state)?;
        let fold = Arc::clone(&self.fold);
        let groups = self.groups(groups, None, group_count);
        Ok(groups.each_row(packed.logical_nulls(), |state, row| {
            let other = F::State::unpack(&mut packed.value(row)).ok_or_else(damaged_state)?;
            fold.merge(state, other)
        })?)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> DataFusionResult<Vec<ArrayRef>> {
        let rows: Vec<_> = (0..row_count(values)).collect();
        let mut singles = Self::new(Arc::clone(&self.fold), self.columns, &self.result_type);
        singles.update_batch(values, &rows, filter, rows.len())?;
        singles.state(EmitTo::All)
    }

    fn state(&mut self, emit_to: EmitTo) -> DataFusionResult<Vec<ArrayRef>> {
        Ok(vec![pack(&self.emit(emit_to))])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> DataFusionResult<ArrayRef> {
        let states = self.emit(emit_to);
        Ok(self.finish(&states)?)
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<F::State>() + self.heap_size
    }
}

pub(super) fn row_count(columns: &[ArrayRef]) -> usize {
    columns.first().map_or(0, |column| column.len())
}

struct OneGroup<F: Fold>(Folding<F>);

impl<F: Fold> fmt::Debug for OneGroup<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<F>())
    }
}

impl<F: Fold> Accumulator for OneGroup<F> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DataFusionResult<()> {
        let groups = vec![0; row_count(values)];
        self.0.update_batch(values, &groups, None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        self.0.merge_batch(states, &vec![0; row_count(states)], 1)
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&pack(&self.0.states), 0)?])
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        ScalarValue::try_from_array(&self.0.finish(&self.0.states)?, 0)
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

/// As with a kernel, the last argument is a NULL of the result's type, which the fold does not see.
/// It is known by the name of the `Completed` around it.
pub(super) struct Folded<F>(Arc<F>);

impl<F: Fold> Folded<F> {
    pub fn udf(fold: F) -> Arc<AggregateUDF> {
        Arc::new(Self(Arc::new(fold)).into())
    }

    fn folding(&self, args: &AccumulatorArgs) -> Folding<F> {
        let columns = args.exprs.len().saturating_sub(1);
        Folding::new(Arc::clone(&self.0), columns, args.return_type())
    }
}

impl<F> fmt::Debug for Folded<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<F>())
    }
}

impl<F> PartialEq for Folded<F> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<F> Eq for Folded<F> {}

impl<F> Hash for Folded<F> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<F: Fold> AggregateUDFImpl for Folded<F> {
    fn name(&self) -> &str {
        "fold"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, arg_types: &[DataType]) -> DataFusionResult<DataType> {
        let missing = || Error::internal("An aggregate was called without its result type");
        Ok(arg_types.last().ok_or_else(missing)?.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> DataFusionResult<Vec<FieldRef>> {
        Ok(state_fields(args.name))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        Ok(self.folding(&args).of_one_group())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> DataFusionResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.folding(&args)))
    }

    fn default_value(&self, data_type: &DataType) -> DataFusionResult<ScalarValue> {
        let folding = Folding::new(Arc::clone(&self.0), 0, data_type);
        folding.of_one_group().evaluate()
    }
}
