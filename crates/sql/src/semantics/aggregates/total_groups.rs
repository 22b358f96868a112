//! Sums and averages of many groups at once. The loops add with wrapping and gather one flag.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Int64Array, PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;

use super::totals::{check_overflow, sum_type};
use crate::semantics::number::{divide_half_up, exact_range};

pub(super) trait Summand: Copy + Into<i128> {
    /// Says whether the sum wrapped.
    fn add(&mut self, other: Self) -> bool;
}

macro_rules! summands {
    ($($native:ty),*) => {$(
        impl Summand for $native {
            #[inline]
            fn add(&mut self, other: Self) -> bool {
                let wrapped;
                (*self, wrapped) = self.overflowing_add(other);
                wrapped
            }
        }
    )*};
}

summands!(i64, i128);

/// The rows that have a value and pass the filter.
fn counted_rows(values: &dyn Array, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passing = filter.map(|filter| NullBuffer::new(filter.values().clone()));
    NullBuffer::union_many([
        values.nulls(),
        passing.as_ref(),
        filter.and_then(Array::nulls),
    ])
}

/// A single value is its own sum.
fn as_sums<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    filter: Option<&BooleanArray>,
) -> PrimitiveArray<T> {
    PrimitiveArray::new(
        values.as_primitive::<T>().values().clone(),
        counted_rows(values, filter),
    )
    .with_data_type(sum_type(values.data_type()))
}

pub(super) struct Sums<T: ArrowPrimitiveType> {
    data_type: DataType,
    sums: Vec<T::Native>,
    seen: NullState,
}

impl<T: ArrowPrimitiveType> Sums<T> {
    pub fn new(data_type: DataType) -> Self {
        Self {
            data_type,
            sums: Vec::new(),
            seen: NullState::new(),
        }
    }

    fn emit(&mut self, emit_to: EmitTo) -> PrimitiveArray<T> {
        PrimitiveArray::new(
            emit_to.take_needed(&mut self.sums).into(),
            self.seen.build(emit_to),
        )
        .with_data_type(self.data_type.clone())
    }
}

impl<T: ArrowPrimitiveType<Native: Summand> + Send> GroupsAccumulator for Sums<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.resize(group_count, T::Native::default());
        let (sums, mut wrapped) = (self.sums.as_mut_slice(), false);
        self.seen.accumulate(
            groups,
            values[0].as_primitive::<T>(),
            filter,
            group_count,
            |group, value| {
                // A branch that is never taken is cheaper here than a store to the flag for every row.
                if sums[group].add(value) {
                    std::hint::cold_path();
                    wrapped = true;
                }
            },
        );
        check_overflow(wrapped, &self.data_type)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(as_sums::<T>(&values[0], filter))])
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(self.emit(emit_to))])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let (sums, range) = (self.emit(emit_to), exact_range(&self.data_type));
        check_overflow(
            !sums.values().iter().all(|&sum| range.contains(&sum.into())),
            &self.data_type,
        )?;
        Ok(Arc::new(sums))
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}

pub(super) struct Averages {
    data_type: DataType,
    /// Each group's sum and count, side by side so that a row touches one cache line.
    totals: Vec<(i128, i64)>,
}

impl Averages {
    pub fn new(data_type: DataType) -> Self {
        Self {
            data_type,
            totals: Vec::new(),
        }
    }

    fn add(
        &mut self,
        rows: impl Iterator<Item = (usize, i128, i64)>,
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, (0, 0));
        let totals = self.totals.as_mut_slice();
        let wrapped = rows.fold(false, |wrapped, (group, sum, count)| {
            let total = &mut totals[group];
            total.1 += count;
            wrapped | total.0.add(sum)
        });
        check_overflow(wrapped, &self.data_type)
    }
}

fn decimals(
    totals: &[(i128, i64)],
    data_type: DataType,
    value: fn(i128, i128) -> i128,
) -> ArrayRef {
    let values = totals
        .iter()
        .map(|&(sum, count)| value(sum, count.max(1).into()))
        .collect();
    let nulls: NullBuffer = totals.iter().map(|&(_, count)| count > 0).collect();
    Arc::new(
        Decimal128Array::new(values, Some(nulls).filter(|nulls| nulls.null_count() > 0))
            .with_data_type(data_type),
    )
}

impl GroupsAccumulator for Averages {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let digits = values[0].as_primitive::<Decimal128Type>().values();
        match counted_rows(&values[0], filter) {
            Some(counted) => self.add(
                counted
                    .valid_indices()
                    .map(|row| (groups[row], digits[row], 1)),
                group_count,
            ),
            None => self.add(
                groups
                    .iter()
                    .zip(digits.iter())
                    .map(|(&group, &value)| (group, value, 1)),
                group_count,
            ),
        }
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        let (sums, counts) = (
            states[0].as_primitive::<Decimal128Type>(),
            states[1].as_primitive::<Int64Type>(),
        );
        let rows = groups.iter().zip(sums).zip(counts.values().iter());
        self.add(
            rows.filter_map(|((&group, sum), &count)| Some((group, sum?, count))),
            group_count,
        )
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let sums = as_sums::<Decimal128Type>(&values[0], filter);
        let counts = Int64Array::new(vec![1; sums.len()].into(), sums.nulls().cloned());
        Ok(vec![Arc::new(sums), Arc::new(counts)])
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let totals = emit_to.take_needed(&mut self.totals);
        let counts = Int64Array::from_iter_values(totals.iter().map(|&(_, count)| count));
        Ok(vec![
            decimals(&totals, sum_type(&self.data_type), |sum, _| sum),
            Arc::new(counts),
        ])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        Ok(decimals(
            &emit_to.take_needed(&mut self.totals),
            self.data_type.clone(),
            divide_half_up,
        ))
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<(i128, i64)>()
    }
}
