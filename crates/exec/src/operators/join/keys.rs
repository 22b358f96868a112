//! The keys of a join's rows, in the few layouts that are hashed and compared.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use twox_hash::XxHash64;

/// A view holds a value of up to this many bytes itself.
const INLINE_BYTES: u32 = 12;

pub(super) struct Keys {
    columns: Vec<Column>,
    /// The rows that can match at all; `None` if all can.
    pub matchable: Option<NullBuffer>,
    pub rows: usize,
}

struct Column {
    values: Values,
    /// Only where NULL equals NULL.
    nulls: Option<NullBuffer>,
}

enum Values {
    Words(ScalarBuffer<i64>),
    Decimals(ScalarBuffer<i128>),
    Bytes(BinaryViewArray),
}

pub(super) fn evaluate(keys: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let value = |key: &PhysicalExprRef| key.evaluate(batch)?.into_array(batch.num_rows());
    keys.iter().map(value).collect()
}

impl Keys {
    pub fn new(arrays: &[ArrayRef], null_matches: bool) -> Result<Self> {
        let mut keys = Self {
            columns: Vec::new(),
            matchable: None,
            rows: arrays.first().map_or(0, Array::len),
        };
        for array in arrays {
            let mut nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
            if !null_matches {
                keys.matchable = NullBuffer::union(keys.matchable.as_ref(), nulls.take().as_ref());
            }
            keys.columns.push(Column {
                values: Values::new(array)?,
                nulls,
            });
        }
        Ok(keys)
    }

    /// The keys as whole numbers, if that is all there is to them.
    pub fn as_words(&self) -> Option<&[i64]> {
        match &self.columns[..] {
            [
                Column {
                    values: Values::Words(words),
                    ..
                },
            ] => Some(words),
            _ => None,
        }
    }

    /// The rows of a single key that are NULL, and equal to each other.
    pub fn equal_nulls(&self) -> Option<&NullBuffer> {
        self.columns.first()?.nulls.as_ref()
    }

    pub fn can_match(&self, row: usize) -> bool {
        self.matchable
            .as_ref()
            .is_none_or(|rows| rows.is_valid(row))
    }

    pub fn hashes(&self, seed: u64) -> Vec<u64> {
        let mut hashes = vec![mix(0, seed); self.rows];
        for column in &self.columns {
            match &column.values {
                Values::Words(words) => column.add_to(&mut hashes, |row| words[row] as u64),
                Values::Decimals(digits) => {
                    column.add_to(&mut hashes, |row| fold(digits[row] as u128))
                }
                Values::Bytes(bytes) => {
                    column.add_to(&mut hashes, |row| match bytes.views()[row] {
                        view if view as u32 <= INLINE_BYTES => fold(view),
                        _ => XxHash64::oneshot(0, bytes.value(row)),
                    })
                }
            }
        }
        hashes
    }

    #[inline]
    pub fn are_equal(&self, row: usize, others: &Self, other_row: usize) -> bool {
        self.columns
            .iter()
            .zip(&others.columns)
            .all(|(one, other)| {
                let nulls = (one.is_null(row), other.is_null(other_row));
                if nulls != (false, false) {
                    return nulls == (true, true);
                }
                match (&one.values, &other.values) {
                    (Values::Words(one), Values::Words(other)) => one[row] == other[other_row],
                    (Values::Decimals(one), Values::Decimals(other)) => {
                        one[row] == other[other_row]
                    }
                    (Values::Bytes(one), Values::Bytes(other)) => match one.views()[row] {
                        view if view as u32 <= INLINE_BYTES => view == other.views()[other_row],
                        _ => one.value(row) == other.value(other_row),
                    },
                    _ => false,
                }
            })
    }
}

impl Column {
    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    fn add_to(&self, hashes: &mut [u64], code: impl Fn(usize) -> u64) {
        for (row, hash) in hashes.iter_mut().enumerate() {
            *hash = mix(*hash, if self.is_null(row) { 0 } else { code(row) });
        }
    }
}

impl Values {
    fn new(array: &ArrayRef) -> Result<Self> {
        let layout = array.data_type();
        Ok(match layout {
            DataType::Decimal128(..) => {
                Self::Decimals(array.as_primitive::<Decimal128Type>().values().clone())
            }
            DataType::Utf8View => Self::Bytes(array.as_string_view().clone().to_binary_view()),
            DataType::BinaryView => Self::Bytes(array.as_binary_view().clone()),
            _ if layout.is_floating() => {
                // All NaNs are one key, and so are both zeros.
                let bits = |number: &f64| {
                    if number.is_nan() {
                        f64::NAN
                    } else {
                        number + 0.0
                    }
                    .to_bits() as i64
                };
                let numbers = cast(array, &DataType::Float64)?;
                Self::Words(
                    numbers
                        .as_primitive::<Float64Type>()
                        .values()
                        .iter()
                        .map(bits)
                        .collect(),
                )
            }
            _ if layout.primitive_width() == Some(size_of::<i64>()) => {
                let data = array.to_data();
                Self::Words(ScalarBuffer::new(
                    data.buffers()[0].clone(),
                    data.offset(),
                    data.len(),
                ))
            }
            _ if layout.is_integer() || matches!(layout, DataType::Boolean | DataType::Date32) => {
                Self::Words(
                    cast(array, &DataType::Int64)?
                        .as_primitive::<Int64Type>()
                        .values()
                        .clone(),
                )
            }
            _ => {
                let converter = RowConverter::new(vec![SortField::new(layout.clone())])?;
                let rows = converter.convert_columns(std::slice::from_ref(array))?;
                Self::Bytes(BinaryViewArray::from(&rows.try_into_binary()?))
            }
        })
    }
}

#[inline]
fn mix(hash: u64, code: u64) -> u64 {
    let product = u128::from(hash ^ code ^ 0x1319_8a2e_0370_7344) * 0xbf58_476d_1ce4_e5b9;
    product as u64 ^ (product >> 64) as u64
}

#[inline]
fn fold(wide: u128) -> u64 {
    mix(0, wide as u64).wrapping_add((wide >> 64) as u64)
}
