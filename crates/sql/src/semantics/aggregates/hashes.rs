//! Trino's hashes of values, so that checksums and sketches are the same as its own.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use murmur3::murmur3_x64_128;
use tributary_spi::{Error, Result, SqlType};
use twox_hash::XxHash64;

use super::fold::{Fold, Groups};
use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::collections::Collections;
use crate::semantics::expression::varchar_literal;
use crate::semantics::kernel::Kernel;
use crate::semantics::number::canonical;
use crate::typed::Typed;

const PRIME: u64 = 0x9e37_79b1_85eb_ca87;

pub(super) const XX_HASH: Kernel = Kernel::new("$value_hash", run_xx_hash);
/// Takes a bigint, a double or a varchar.
pub(super) const SKETCH_HASH: Kernel = Kernel::new("$sketch_hash", run_sketch_hash);

/// A bigint that is the same for values that are not distinct, or NULL for NULL.
pub(super) fn hashed(value: Typed) -> Result<Typed> {
    let ty = serde_json::to_string(&value.ty).map_err(Error::internal)?;
    Ok(XX_HASH.call(vec![value, varchar_literal(Some(&ty))], SqlType::Bigint))
}

fn run_xx_hash(args: &Arguments) -> Result<ArrayRef> {
    let ty = serde_json::from_str(args.texts(1)?.at(0)).map_err(Error::internal)?;
    args.finish(hashes(&ty, &args.expanded(0)?, of_long)?, args.nulls())
}

fn of_bytes(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}

fn of_long(value: i64) -> u64 {
    of_bytes(&value.to_le_bytes())
}

/// Within a row, Trino hashes most numbers by this weaker function.
fn of_field(value: i64) -> u64 {
    let mixed = value.cast_unsigned().wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
    mixed.rotate_left(31).wrapping_mul(PRIME)
}

fn of_halves(value: u128) -> u64 {
    of_long((value >> 64) as i64) ^ of_long(value as i64)
}

fn chain(hash: u64, next: u64) -> u64 {
    hash.wrapping_mul(31).wrapping_add(next)
}

/// A hash for each value. That of NULL is zero.
fn hashes(ty: &SqlType, values: &ArrayRef, of_number: fn(i64) -> u64) -> Result<Vec<u64>> {
    let column = Arguments::new(vec![values.clone()], values.len(), ty.arrow_type());
    let each = |hash: &dyn Fn(usize) -> u64| -> Result<Vec<u64>> {
        Ok(column.map_rows(|row| Ok(Some(hash(row))))?.0)
    };
    let of_integers = |hash: &dyn Fn(i64) -> u64| {
        let integers = column.integers(0)?;
        each(&|row| hash(integers.at(row)))
    };
    let of_parts = |wholes: &Collections, parts: Vec<u64>, join: fn(u64, u64) -> u64| {
        each(&|row| wholes.at(row).map(|place| parts[place]).fold(0, join))
    };
    match ty {
        SqlType::Unknown => each(&|_| 0),
        SqlType::Boolean => {
            let booleans = column.booleans(0)?;
            each(&|row| of_long(booleans.at(row).into()))
        }
        // Adding zero makes a negative zero positive.
        SqlType::Real => {
            let floats = column.floats(0)?;
            let bits = |row| (canonical(floats.at(row) + 0.0) as f32).to_bits();
            each(&|row| of_number(bits(row).cast_signed().into()))
        }
        SqlType::Double => {
            let floats = column.floats(0)?;
            each(&|row| of_number(canonical(floats.at(row) + 0.0).to_bits().cast_signed()))
        }
        SqlType::Decimal { precision, .. } => {
            let digits = column.exact(0)?;
            each(&|row| match precision {
                ..=18 => of_number(digits.at(row) as i64),
                _ => of_halves(digits.at(row).cast_unsigned()),
            })
        }
        SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Json => {
            let texts = column.texts(0)?;
            each(&|row| of_bytes(texts.at(row).as_bytes()))
        }
        SqlType::Uuid => {
            let texts = column.texts(0)?;
            let number = |row| uuid::Uuid::try_parse(texts.at(row)).unwrap_or_default();
            each(&|row| of_halves(number(row).to_u128_le()))
        }
        SqlType::Varbinary | SqlType::HyperLogLog => {
            let bytes = column.bytes(0)?;
            each(&|row| of_bytes(bytes.at(row)))
        }
        SqlType::Time(_) => of_integers(&|micros| of_number(micros.wrapping_mul(1_000_000))),
        SqlType::TimeWithZone(..) => of_integers(&|micros| of_number(micros.wrapping_mul(1000))),
        SqlType::TimestampWithZone(..=3, _) => {
            of_integers(&|micros| of_number(micros.div_euclid(1000)))
        }
        SqlType::TimestampWithZone(..) => of_integers(&|micros| {
            of_long(micros.div_euclid(1000)) ^ of_long(micros.rem_euclid(1000) * 1_000_000)
        }),
        SqlType::Array(element) => {
            let lists = Collections::of(values)?;
            of_parts(&lists, hashes(element, &lists.elements, of_number)?, chain)
        }
        SqlType::Map(key, value) => {
            let maps = Collections::of(values)?;
            let entries = (hashes(key, maps.map_keys()?, of_number)?.into_iter())
                .zip(hashes(value, &maps.elements, of_number)?)
                .map(|(key, value)| key ^ value);
            of_parts(&maps, entries.collect(), u64::wrapping_add)
        }
        SqlType::Row(fields) => {
            let columns = (values.as_struct_opt().ok_or_else(|| wrong_layout(values))?).columns();
            let parts = (fields.iter().zip(columns))
                .map(|(field, column)| hashes(&field.ty, column, of_field))
                .collect::<Result<Vec<_>>>()?;
            each(&|row| parts.iter().map(|part| part[row]).fold(1, chain))
        }
        _ => of_integers(&of_number),
    }
}

fn run_sketch_hash(args: &Arguments) -> Result<ArrayRef> {
    if let Ok(texts) = args.texts(0) {
        return args.map_numbers(|row| Ok(murmur3(texts.at(row).as_bytes()) as u64));
    }
    let bits = args.numbers::<u64>(0)?;
    args.map_numbers(|row| Ok(murmur3(&bits.at(row).to_le_bytes()) as u64))
}

/// The 128-bit MurmurHash3 for x64, with a seed of zero.
pub(in crate::semantics) fn murmur3(mut bytes: &[u8]) -> u128 {
    // Reading a slice cannot fail.
    murmur3_x64_128(&mut bytes, 0).unwrap_or_default()
}

/// Adds up hashes, so the order of the rows does not matter. A NULL counts too.
pub(super) struct Checksum;

impl Fold for Checksum {
    type State = Option<u64>;

    fn add(&self, args: &Arguments, groups: Groups<'_, Self::State>) -> Result<()> {
        let (column, hashes) = (args.array(0)?, args.numbers::<u64>(0)?);
        groups.each_row(None, |sum, row| {
            let hash = if column.is_null(row) {
                1
            } else {
                hashes.at(row)
            };
            self.merge(sum, Some(hash.wrapping_mul(PRIME)))
        })
    }

    fn merge(&self, sum: &mut Self::State, other: Self::State) -> Result<()> {
        *sum = sum.iter().copied().chain(other).reduce(u64::wrapping_add);
        Ok(())
    }

    fn finish(&self, sums: &[Self::State], _: &Arguments) -> Result<ArrayRef> {
        let bytes = sums.iter().map(|sum| sum.map(u64::to_le_bytes));
        Ok(Arc::new(bytes.collect::<BinaryArray>()))
    }
}
