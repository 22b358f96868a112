//! `approx_distinct`, and the functions that build, merge and read sketches.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Result, SqlType};

use super::fold::{Fold, Groups};
use super::hyperloglog::Sketch;
use super::packed::Packed;
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::{invalid_argument, literal};
use crate::semantics::kernel::Kernel;
use crate::semantics::number::require;
use crate::typed::Typed;

const COUNT_BITS: u8 = 11;
const SET_BITS: u8 = 12;

pub(super) const CARDINALITY: Kernel = Kernel::new("$sketch_cardinality", cardinality);

pub(super) enum Sketching {
    /// Takes hashes, and perhaps the standard error to keep to. Gives the estimate.
    Count,
    /// Takes hashes. Gives the sketch.
    Set,
    /// Takes sketches and gives one.
    Union,
}

fn bits_for(standard_error: f64) -> Result<u8> {
    require(
        (0.004_062_5..=0.26).contains(&standard_error),
        "Max standard error must be in [0.0040625, 0.26]",
    )?;
    let registers = (1.0816 / (standard_error * standard_error)).ceil();
    Ok((registers.log2().ceil() as u8).clamp(4, 16))
}

fn read(mut bytes: &[u8]) -> Result<Sketch> {
    Sketch::unpack(&mut bytes)
        .filter(|_| bytes.is_empty())
        .ok_or_else(|| invalid_argument("The bytes are not those of a HyperLogLog"))
}

fn write(sketch: &Sketch) -> Vec<u8> {
    let mut bytes = Vec::new();
    sketch.pack(&mut bytes);
    bytes
}

pub(super) fn empty_set() -> Typed {
    let bytes = write(&Sketch::new(SET_BITS));
    literal(ScalarValue::Binary(Some(bytes)), SqlType::HyperLogLog)
}

fn cardinality(args: &Arguments) -> Result<ArrayRef> {
    let sketches = args.bytes(0)?;
    args.map_numbers(|row| Ok(read(sketches.at(row))?.cardinality()))
}

impl Fold for Sketching {
    type State = Option<Sketch>;

    fn add(&self, args: &Arguments, groups: Groups<'_, Self::State>) -> Result<()> {
        let usual_bits = match self {
            Self::Count => COUNT_BITS,
            Self::Set => SET_BITS,
            Self::Union => {
                let sketches = args.bytes(0)?;
                return groups.each_row(args.nulls(), |state, row| {
                    self.merge(state, Some(read(sketches.at(row))?))
                });
            }
        };
        let hashes = args.numbers::<u64>(0)?;
        let errors = args.optional(1, Arguments::floats)?;
        groups.each_row(args.nulls(), |state, row| {
            let bits = match &errors {
                Some(errors) if state.is_none() => bits_for(errors.at(row))?,
                _ => usual_bits,
            };
            let sketch = state.get_or_insert_with(|| Sketch::new(bits));
            sketch.insert(hashes.at(row));
            Ok(())
        })
    }

    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<()> {
        match (state, other) {
            (Some(sketch), Some(other)) => require(
                sketch.merge(other),
                "Cannot merge HyperLogLogs with different numbers of buckets",
            ),
            (state @ None, other) => {
                *state = other;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn finish(&self, states: &[Self::State], out: &Arguments) -> Result<ArrayRef> {
        let sketches = states.iter().map(Option::as_ref);
        match self {
            Self::Count => {
                let counts = sketches.map(|sketch| sketch.map_or(0, Sketch::cardinality));
                out.finish(counts.collect(), None)
            }
            Self::Set | Self::Union => {
                let bytes = sketches.map(|sketch| sketch.map(write));
                Ok(Arc::new(bytes.collect::<BinaryArray>()))
            }
        }
    }
}
