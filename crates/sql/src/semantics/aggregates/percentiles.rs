//! `approx_percentile`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use tributary_spi::Result;

use super::digest::Digest;
use super::encoding::part_type;
use super::fold::{Fold, Groups};
use super::packed::{Packed, packed_fields};
use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::expression::invalid_argument;
use crate::semantics::number::{require, round_half_ceiling};

/// Takes a value, perhaps its weight, and a fraction or an array of them.
pub(super) struct Percentiles;

#[derive(Default)]
pub(super) struct Distribution {
    fractions: Vec<f64>,
    digest: Digest,
}

packed_fields!(Distribution { fractions, digest });

fn fractions_at(column: &ArrayRef, row: usize) -> Result<Vec<f64>> {
    let fractions = match column.as_list_opt::<i32>() {
        Some(lists) => lists.value(row),
        None => column.slice(row, 1),
    };
    let fractions =
        (fractions.as_primitive_opt::<Float64Type>()).ok_or_else(|| wrong_layout(column))?;
    require(fractions.null_count() == 0, "Percentile cannot be null")?;
    require(
        (fractions.values().iter()).all(|fraction| (0.0..=1.0).contains(fraction)),
        "Percentile must be between 0 and 1",
    )?;
    Ok(fractions.values().to_vec())
}

fn exact_double(integer: i64) -> Result<f64> {
    Some(integer as f64)
        .filter(|&double| double as i64 == integer)
        .ok_or_else(|| invalid_argument(format!("No double is exactly {integer}")))
}

impl Fold for Percentiles {
    type State = Distribution;

    fn add(&self, args: &Arguments, groups: Groups<'_, Distribution>) -> Result<()> {
        let is_weighted = args.arrays().len() > 2;
        let weights = is_weighted.then(|| args.floats(1)).transpose()?;
        let fractions = args.array(if is_weighted { 2 } else { 1 })?;
        let integers = args.array(0)?.as_primitive_opt::<Int64Type>();
        let floats = integers.is_none().then(|| args.floats(0)).transpose()?;
        groups.each_row(args.nulls(), |state, row| {
            let value = match (&floats, integers) {
                (Some(floats), _) => floats.at(row),
                (_, integers) => exact_double(integers.map_or(0, |values| values.value(row)))?,
            };
            let weight = weights.as_ref().map_or(1.0, |weights| weights.at(row));
            require(value.is_finite(), "value must be finite")?;
            require(weight >= 1.0, "weight must be >= 1")?;
            require(weight.is_finite(), "weight must be finite")?;
            if state.digest.is_empty() {
                state.fractions = fractions_at(fractions, row)?;
            }
            state.digest.add(value, weight);
            Ok(())
        })
    }

    fn merge(&self, state: &mut Distribution, other: Distribution) -> Result<()> {
        if state.digest.is_empty() {
            *state = other;
        } else {
            state.digest.merge(&other.digest);
        }
        Ok(())
    }

    fn finish(&self, states: &[Distribution], out: &Arguments) -> Result<ArrayRef> {
        let results = (states.iter()).map(|state| state.digest.quantiles(&state.fractions));
        let Ok(element_type) = part_type(out.result_type(), 0) else {
            let values = results.map(|values| values.first().copied());
            return convert(values.collect(), out.result_type());
        };
        let elements = convert(results.flatten().map(Some).collect(), element_type)?;
        let lengths = states.iter().map(|state| state.fractions.len()).collect();
        let nulls: NullBuffer = (states.iter().map(|state| !state.digest.is_empty())).collect();
        out.finish_lists(lengths, Some(nulls), elements)
    }
}

fn convert(values: Float64Array, data_type: &DataType) -> Result<ArrayRef> {
    if *data_type == DataType::Int64 {
        return Ok(Arc::new(values.unary::<_, Int64Type>(round_half_ceiling)));
    }
    Ok(cast(&values, data_type)?)
}
