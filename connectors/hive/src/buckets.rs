//! Hive's buckets: which one a row belongs in, and which ones a filter leaves.

use std::collections::{BTreeSet, HashMap};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use tributary_metastore::{Buckets, Descriptor, HiveTable};
use tributary_spi::{Conjunction, Constraint, Error, Result, SqlType, Table};

pub const VERSION: &str = "bucketing_version";
const MAX_COMBINATIONS: usize = 1000;
const MURMUR_SEED: u32 = 104_729;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Hashing {
    Version1,
    Version2,
    /// Spark uses the first version whatever the table says, and takes all text for a `string`.
    Spark,
}

impl Hashing {
    pub fn of(record: &HiveTable) -> Result<Self> {
        match record.parameters.get(VERSION).map(String::as_str) {
            None | Some("1") => Ok(Self::Version1),
            Some("2") => Ok(Self::Version2),
            Some(other) => Err(Error::not_supported(format!(
                "Bucketing version {other} is not supported"
            ))),
        }
    }

    pub fn check(ty: &SqlType) -> Result<()> {
        match ty.is_integer()
            || ty.is_float()
            || ty.is_text()
            || matches!(ty, SqlType::Boolean | SqlType::Date)
        {
            true => Ok(()),
            false => Err(Error::not_supported(format!(
                "Bucketing by a column of type {ty} is not supported"
            ))),
        }
    }

    /// The bucket of each row.
    pub fn buckets(self, columns: &[(ArrayRef, SqlType)], count: u32) -> Result<Vec<u32>> {
        let mut hashes = vec![0_i32; columns.first().map_or(0, |(array, _)| array.len())];
        for (array, ty) in columns {
            for (row, (folded, hash)) in hashes.iter_mut().zip(self.hashes(array, ty)?).enumerate()
            {
                *folded =
                    folded
                        .wrapping_mul(31)
                        .wrapping_add(if array.is_null(row) { 0 } else { hash });
            }
        }
        Ok(hashes
            .into_iter()
            .map(|hash| (hash & i32::MAX) as u32 % count.max(1))
            .collect())
    }

    fn hashes(self, array: &ArrayRef, ty: &SqlType) -> Result<Vec<i32>> {
        Self::check(ty)?;
        let is_murmur = self == Self::Version2;
        let number = |value: i64, bytes: usize| match bytes {
            2.. if is_murmur => murmur(&value.to_be_bytes()[8 - bytes..]),
            8 => (value ^ (value >> 32)) as i32,
            _ => value as i32,
        };
        Ok(match ty {
            SqlType::Char(_) if self == Self::Spark => {
                return Err(Error::not_supported("Spark may have padded a char"));
            }
            _ if ty.is_text() => {
                let start = i32::from(self == Self::Version1 && *ty != SqlType::VARCHAR);
                let fold = |text: &str| {
                    text.bytes().fold(start, |hash, byte| {
                        hash.wrapping_mul(31).wrapping_add((byte as i8).into())
                    })
                };
                let texts = array.as_string_view().iter().map(Option::unwrap_or_default);
                texts
                    .map(|text| {
                        if is_murmur {
                            murmur(text.as_bytes())
                        } else {
                            fold(text)
                        }
                    })
                    .collect()
            }
            // The second version converts the bits to a float once more, by an old mistake.
            SqlType::Real => {
                let bits = array
                    .as_primitive::<Float32Type>()
                    .values()
                    .iter()
                    .map(|it| it.to_bits() as i32);
                bits.map(|bits| {
                    number(
                        if is_murmur {
                            (bits as f32).to_bits() as i32
                        } else {
                            bits
                        }
                        .into(),
                        4,
                    )
                })
                .collect()
            }
            SqlType::Double => {
                let bits = array
                    .as_primitive::<Float64Type>()
                    .values()
                    .iter()
                    .map(|it| it.to_bits() as i64);
                bits.map(|bits| {
                    number(
                        if is_murmur {
                            (bits as f64).to_bits() as i64
                        } else {
                            bits
                        },
                        8,
                    )
                })
                .collect()
            }
            _ => {
                let (numbers, bytes) = (
                    cast(array, &DataType::Int64)?,
                    ty.arrow_type().primitive_width().unwrap_or(1),
                );
                numbers
                    .as_primitive::<Int64Type>()
                    .values()
                    .iter()
                    .map(|value| number(*value, bytes))
                    .collect()
            }
        })
    }
}

/// Hive's Murmur3, which unlike all others takes the last few bytes for signed.
fn murmur(bytes: &[u8]) -> i32 {
    let scramble = |word: u32| {
        word.wrapping_mul(0xcc9e_2d51)
            .rotate_left(15)
            .wrapping_mul(0x1b87_3593)
    };
    let (words, rest) = bytes.as_chunks::<4>();
    let mut hash = MURMUR_SEED;
    for word in words {
        hash = (hash ^ scramble(u32::from_le_bytes(*word)))
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64);
    }
    let last = (0..).zip(rest).fold(0, |word, (place, byte)| {
        word ^ (i32::from(*byte as i8) << (8 * place))
    });
    hash ^= scramble(last as u32) ^ bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    (hash ^ (hash >> 16)) as i32
}

/// The bucket that a file's name gives, as Hive, Spark or Trino writes it.
pub fn bucket_of_file(name: &str) -> Option<u32> {
    let number = |text: &str| {
        text.parse()
            .ok()
            .filter(|_| text.bytes().all(|it| it.is_ascii_digit()))
    };
    match (name.split_once('_'), name.split_once("_bucket-")) {
        (_, Some((_, rest))) => number(rest.split(['-', '_', '.']).next()?),
        (Some((first, rest)), _)
            if first.len() > 1
                && first.starts_with('0')
                && rest.starts_with(|it: char| it.is_ascii_digit()) =>
        {
            number(first)
        }
        _ => None,
    }
}

/// Rules out the files of buckets that no wanted value hashes to. A file whose bucket is not
/// certain is read.
pub struct BucketFilter<'a> {
    record: &'a HiveTable,
    table: &'a Table,
    summary: Conjunction,
    wanted: HashMap<(Hashing, Vec<String>, u32), Option<BTreeSet<u32>>>,
}

impl<'a> BucketFilter<'a> {
    pub fn new(
        record: &'a HiveTable,
        table: &'a Table,
        constraint: &Constraint,
        is_on: bool,
    ) -> Self {
        let summary = constraint.summary().filter(|_| is_on).unwrap_or_default();
        Self {
            record,
            table,
            summary,
            wanted: HashMap::new(),
        }
    }

    /// `storage` is that of the file's partition, which may be bucketed unlike its table.
    pub fn admits(&mut self, storage: &Descriptor, file: &str) -> bool {
        let (Some(buckets), Some(bucket), Ok(hashing)) = (
            &storage.buckets,
            bucket_of_file(file),
            Hashing::of(self.record),
        ) else {
            return true;
        };
        let has_tables_type = |name: &String| {
            let find = |storage: &Descriptor| {
                storage
                    .columns
                    .iter()
                    .find_position(|it| it.name == *name)
                    .map(|(at, it)| (at, it.ty.clone()))
            };
            find(storage) == find(&self.record.storage)
        };
        if bucket >= buckets.count || !buckets.columns.iter().all(has_tables_type) {
            return true;
        }
        let hashing = if file.contains("_part-") {
            Hashing::Spark
        } else {
            hashing
        };
        let wanted = self
            .wanted
            .entry((hashing, buckets.columns.clone(), buckets.count));
        let wanted =
            wanted.or_insert_with(|| wanted_buckets(self.table, &self.summary, buckets, hashing));
        wanted
            .as_ref()
            .is_none_or(|wanted| wanted.contains(&bucket))
    }
}

fn wanted_buckets(
    table: &Table,
    summary: &Conjunction,
    buckets: &Buckets,
    hashing: Hashing,
) -> Option<BTreeSet<u32>> {
    let (mut types, mut choices) = (Vec::new(), Vec::new());
    for name in &buckets.columns {
        let (position, column) = table.columns.iter().find_position(|it| it.name == *name)?;
        let domain = summary.get(&position)?;
        let values = domain
            .values()?
            .into_iter()
            .map(|value| value.to_scalar(&column.ty));
        let null = domain
            .null_passes()
            .then(|| ScalarValue::try_from(column.ty.arrow_type()).ok());
        choices.push(values.chain(null).collect::<Option<Vec<_>>>()?);
        types.push(column.ty.clone());
    }
    choices
        .iter()
        .try_fold(1_usize, |count, values| count.checked_mul(values.len()))
        .filter(|count| *count <= MAX_COMBINATIONS)?;
    let rows = choices.into_iter().multi_cartesian_product().collect_vec();
    let column = |(index, ty): (usize, SqlType)| {
        Some((
            ScalarValue::iter_to_array(rows.iter().map(|row| row[index].clone())).ok()?,
            ty,
        ))
    };
    let columns: Vec<_> = types
        .into_iter()
        .enumerate()
        .map(column)
        .collect::<Option<_>>()?;
    Some(
        hashing
            .buckets(&columns, buckets.count)
            .ok()?
            .into_iter()
            .collect(),
    )
}
