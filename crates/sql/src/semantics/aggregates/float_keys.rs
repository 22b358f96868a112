//! Floats as bigints in the same order. DataFusion's `min` and `max` of floats go wrong on NaN and
//! on the infinities; on these keys they are right.

use arrow::array::ArrayRef;
use tributary_spi::Result;

use crate::semantics::arguments::Arguments;
use crate::semantics::kernel::Kernel;

/// The second argument's sign says beyond which infinity NaN lies.
pub(super) const ENCODE: Kernel = Kernel::new("$float_key", encode);
pub(super) const DECODE: Kernel = Kernel::new("$float_of_key", decode);

/// The bits of negative floats count away from zero; this turns them round, and back again.
fn mirror_negatives(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn encode(args: &Arguments) -> Result<ArrayRef> {
    let nan = if args.floats(1)?.at(0) < 0.0 {
        i64::MIN
    } else {
        i64::MAX
    };
    let key = |value: &f64| {
        if value.is_nan() {
            nan
        } else {
            mirror_negatives(value.to_bits().cast_signed())
        }
    };
    args.finish(
        args.floats(0)?.values.iter().map(key).collect(),
        args.nulls(),
    )
}

fn decode(args: &Arguments) -> Result<ArrayRef> {
    let keys = args.integers(0)?;
    args.map_floats(|row| {
        Ok(f64::from_bits(
            mirror_negatives(keys.at(row)).cast_unsigned(),
        ))
    })
}
