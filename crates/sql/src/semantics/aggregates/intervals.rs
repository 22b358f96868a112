//! Intervals as the number of their months or milliseconds, to be added up and averaged.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use tributary_spi::Result;

use crate::semantics::arguments::Arguments;
use crate::semantics::expression::out_of_range;
use crate::semantics::kernel::Kernel;
use crate::semantics::number::{exact_range, round_half_ceiling};

/// Gives a bigint or a double.
pub(super) const TO_NUMBER: Kernel = Kernel::new("$interval_to_number", to_number);
pub(super) const FROM_NUMBER: Kernel = Kernel::new("$interval_from_number", from_number);

fn to_number(args: &Arguments) -> Result<ArrayRef> {
    let units = args.integers(0)?;
    match args.result_type() {
        DataType::Float64 => args.map_floats(|row| Ok(units.at(row) as f64)),
        _ => args.map_numbers(|row| Ok(units.at(row))),
    }
}

fn from_number(args: &Arguments) -> Result<ArrayRef> {
    if args.array(0)?.data_type().is_floating() {
        let averages = args.floats(0)?;
        return args.map_exact(|row| Ok(round_half_ceiling(averages.at(row)).into()));
    }
    let (sums, range) = (args.exact(0)?, exact_range(args.result_type()));
    args.map_exact(|row| {
        Some(sums.at(row))
            .filter(|sum| range.contains(sum))
            .ok_or_else(|| out_of_range("The sum of the intervals is out of range"))
    })
}
