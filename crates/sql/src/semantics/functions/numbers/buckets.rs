//! `width_bucket`: which bar of a histogram a value falls into.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use tributary_spi::Result;

use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::collections::Collections;
use crate::semantics::expression::out_of_range;
use crate::semantics::kernel::Kernel;
use crate::semantics::number::require;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{ArrayOf, Bigint, Double};
use crate::semantics::signature::returns::BIGINT;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["width_bucket"],
        &[Double, Double, Double, Bigint],
        BIGINT,
        Kernel::new("$width_bucket", of_equal_width),
    ),
    Function::kernel(
        &["width_bucket"],
        &[Double, ArrayOf(&Double)],
        BIGINT,
        Kernel::new("$width_bucket_of_bins", between_bins),
    ),
];

fn of_equal_width(args: &Arguments) -> Result<ArrayRef> {
    let (values, counts) = (args.floats(0)?, args.integers(3)?);
    let (starts, ends) = (args.floats(1)?, args.floats(2)?);
    args.map_numbers(|row| {
        let (value, count) = (values.at(row), counts.at(row));
        let (start, end) = (starts.at(row), ends.at(row));
        require(count > 0, "bucketCount must be greater than 0")?;
        require(!value.is_nan(), "operand must not be NaN")?;
        require(start.is_finite(), "first bound must be finite")?;
        require(end.is_finite(), "second bound must be finite")?;
        require(start != end, "bounds cannot equal each other")?;
        let (low, high) = (start.min(end), start.max(end));
        let from_below = if value < low {
            Some(0)
        } else if value < high {
            Some((count as f64 * (value - low) / (high - low) + 1.0) as i64)
        } else {
            count.checked_add(1)
        };
        from_below
            .and_then(|bucket| {
                if start < end {
                    Some(bucket)
                } else {
                    (count - bucket).checked_add(1)
                }
            })
            .ok_or_else(|| out_of_range(format!("Bucket for value {value} is out of range")))
    })
}

/// As in Trino, only the bins that the search meets are checked, and a NULL one is zero.
fn between_bins(args: &Arguments) -> Result<ArrayRef> {
    let (values, lists) = (args.floats(0)?, Collections::new(args, 1)?);
    let bins = (lists.elements.as_primitive_opt::<Float64Type>())
        .ok_or_else(|| wrong_layout(&lists.elements))?;
    let bin = |place| {
        if bins.is_valid(place) {
            bins.value(place)
        } else {
            0.0
        }
    };
    args.map_numbers(|row| {
        let (value, all) = (values.at(row), lists.at(row));
        require(!all.is_empty(), "Bins cannot be an empty array")?;
        require(!value.is_nan(), "Operand cannot be NaN")?;
        let mut open = all.clone();
        while !open.is_empty() {
            let descends = bin(open.start) > bin(open.end - 1);
            require(!descends, "Bin values are not sorted in ascending order")?;
            let middle = open.start.midpoint(open.end);
            require(bin(middle).is_finite(), "Bin value must be finite")?;
            if value < bin(middle) {
                open.end = middle;
            } else {
                open.start = middle + 1;
            }
        }
        Ok((open.start - all.start) as i64)
    })
}
