//! Trino's hashes of values, so that checksums and sketches are the same as its own.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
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
        return args.map_numbers(|row| Ok(murmur3(texts.at(row).as_bytes())[0]));
    }
    let bits = args.numbers::<u64>(0)?;
    args.map_numbers(|row| Ok(murmur3(&bits.at(row).to_le_bytes())[0]))
}

/// The 128-bit MurmurHash3 for x64, with a seed of zero.
pub(in crate::semantics) fn murmur3(bytes: &[u8]) -> [u64; 2] {
    const C1: u64 = 0x87c3_7b91_1142_53d5;
    const C2: u64 = 0x4cf5_ad43_2745_937f;
    let scramble = |block: u128| {
        let (low, high) = (block as u64, (block >> 64) as u64);
        (
            low.wrapping_mul(C1).rotate_left(31).wrapping_mul(C2),
            high.wrapping_mul(C2).rotate_left(33).wrapping_mul(C1),
        )
    };
    let stir = |own: u64, turn, other, constant| {
        let sum = own.rotate_left(turn).wrapping_add(other);
        sum.wrapping_mul(5).wrapping_add(constant)
    };
    let cross = |a: u64, b: u64| [a.wrapping_add(b), a.wrapping_add(b).wrapping_add(b)];
    let avalanche = |hash: u64| {
        let hash = (hash ^ (hash >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
        let hash = (hash ^ (hash >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
        hash ^ (hash >> 33)
    };
    let (blocks, tail) = bytes.as_chunks::<16>();
    let (mut a, mut b) = (0, 0);
    for &block in blocks {
        let (low, high) = scramble(u128::from_le_bytes(block));
        a = stir(a ^ low, 27, b, 0x52dc_e729);
        b = stir(b ^ high, 31, a, 0x3849_5ab5);
    }
    let tail = (tail.iter().rev()).fold(0, |block, &byte| (block << 8) | u128::from(byte));
    let ((low, high), length) = (scramble(tail), bytes.len() as u64);
    let [a, b] = cross(a ^ low ^ length, b ^ high ^ length).map(avalanche);
    cross(a, b)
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
