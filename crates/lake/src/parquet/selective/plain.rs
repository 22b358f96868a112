//! Values that lie one after the other, as in a dictionary or a page without one.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray, StringViewArray, make_view};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType,
};
use bytes::Bytes;
use datafusion::parquet::basic::Type as Physical;
use datafusion::parquet::schema::types::ColumnDescriptor;

use super::{Result, damaged};

/// Which of the next values to decode.
pub(super) enum Picks {
    All,
    /// Ascending, and may repeat.
    At(Vec<u32>),
}

/// Decodes some of the next values, and passes them all.
type Decode = fn(&mut Plain, usize, &Picks, Option<NullBuffer>) -> Result<ArrayRef>;

/// How one column's values are stored.
#[derive(Clone)]
pub(super) struct Layout {
    pub decoded: DataType,
    /// Zero for text.
    width: usize,
    decode: Decode,
}

pub(super) struct Plain {
    layout: Layout,
    bytes: Bytes,
    offset: usize,
}

impl Layout {
    /// `None` for what is left to the general reader.
    pub fn of(leaf: &ColumnDescriptor, decoded: &DataType) -> Option<Self> {
        use Physical::{BOOLEAN, BYTE_ARRAY, DOUBLE, FIXED_LEN_BYTE_ARRAY, FLOAT, INT32, INT64};
        macro_rules! stored {
            ($stored:ty => $decoded:ty) => {{
                let decode: Decode = |plain, count, picks, nulls| {
                    plain.fixed::<$decoded, _>(count, picks, nulls, |bytes| {
                        <$stored>::from_le_bytes(bytes) as _
                    })
                };
                (size_of::<$stored>(), decode)
            }};
        }
        let (width, decode): (usize, Decode) = match (leaf.physical_type(), decoded) {
            (INT32, DataType::Int8) => stored!(i32 => Int8Type),
            (INT32, DataType::Int16) => stored!(i32 => Int16Type),
            (INT32, DataType::Int32) => stored!(i32 => Int32Type),
            (INT32, DataType::Date32) => stored!(i32 => Date32Type),
            (INT32, DataType::Decimal128(..)) => stored!(i32 => Decimal128Type),
            (INT64, DataType::Int64) => stored!(i64 => Int64Type),
            (INT64, DataType::Decimal128(..)) => stored!(i64 => Decimal128Type),
            (INT64, DataType::Timestamp(TimeUnit::Millisecond, _)) => {
                stored!(i64 => TimestampMillisecondType)
            }
            (INT64, DataType::Timestamp(TimeUnit::Microsecond, _)) => {
                stored!(i64 => TimestampMicrosecondType)
            }
            (INT64, DataType::Timestamp(TimeUnit::Nanosecond, _)) => {
                stored!(i64 => TimestampNanosecondType)
            }
            (FLOAT, DataType::Float32) => stored!(f32 => Float32Type),
            (DOUBLE, DataType::Float64) => stored!(f64 => Float64Type),
            (FIXED_LEN_BYTE_ARRAY, DataType::Decimal128(..))
                if (1..=16).contains(&leaf.type_length()) =>
            {
                (leaf.type_length() as usize, Plain::big_endian)
            }
            (BYTE_ARRAY, DataType::Utf8View) => (0, Plain::text),
            (BOOLEAN, DataType::Boolean) => {
                (0, |_, _, _, _| Err(damaged("booleans have a dictionary")))
            }
            _ => return None,
        };
        Some(Self {
            decoded: decoded.clone(),
            width,
            decode,
        })
    }
}

impl Plain {
    pub fn new(layout: &Layout, bytes: Bytes) -> Self {
        Self {
            layout: layout.clone(),
            bytes,
            offset: 0,
        }
    }

    pub fn read(
        &mut self,
        count: usize,
        picks: &Picks,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        (self.layout.decode)(self, count, picks, nulls)
    }

    fn pass(&mut self, bytes: usize) -> Result<Range<usize>> {
        if bytes > self.bytes.len() - self.offset {
            return Err(damaged("a page has fewer values than its header counts"));
        }
        self.offset += bytes;
        Ok(self.offset - bytes..self.offset)
    }

    fn array<T: ArrowPrimitiveType>(
        &self,
        values: Vec<T::Native>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let array = PrimitiveArray::<T>::try_new(values.into(), nulls)?;
        Ok(Arc::new(array.with_data_type(self.layout.decoded.clone())))
    }

    fn fixed<T: ArrowPrimitiveType, const WIDTH: usize>(
        &mut self,
        count: usize,
        picks: &Picks,
        nulls: Option<NullBuffer>,
        convert: impl Fn([u8; WIDTH]) -> T::Native,
    ) -> Result<ArrayRef> {
        let range = self.pass(count * WIDTH)?;
        let (stored, _) = self.bytes[range].as_chunks();
        let values = match picks {
            Picks::All => stored.iter().map(|bytes| convert(*bytes)).collect(),
            Picks::At(positions) => positions
                .iter()
                .map(|at| convert(stored[*at as usize]))
                .collect(),
        };
        self.array::<T>(values, nulls)
    }

    fn big_endian(
        &mut self,
        count: usize,
        picks: &Picks,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let width = self.layout.width;
        let range = self.pass(count * width)?;
        let stored = &self.bytes[range];
        let value = |position: usize| {
            let rest = &stored[position * width..];
            let widened = rest.first_chunk().copied().unwrap_or_else(|| {
                std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))
            });
            i128::from_be_bytes(widened) >> (128 - 8 * width)
        };
        let values = match picks {
            Picks::All => (0..count).map(value).collect(),
            Picks::At(positions) => positions.iter().map(|at| value(*at as usize)).collect(),
        };
        self.array::<Decimal128Type>(values, nulls)
    }

    fn next_text(&mut self) -> Result<Range<usize>> {
        let length = self.bytes[self.offset..]
            .first_chunk()
            .map(|length| u32::from_le_bytes(*length));
        let range = self.pass(4 + length.unwrap_or(0) as usize)?;
        Ok(range.start + 4..range.end)
    }

    fn text(&mut self, count: usize, picks: &Picks, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let view = |plain: &Self, range: Range<usize>| {
            make_view(&plain.bytes[range.clone()], 0, range.start as u32)
        };
        let mut views = Vec::with_capacity(count.min(self.bytes.len()));
        match picks {
            Picks::All => {
                for _ in 0..count {
                    let range = self.next_text()?;
                    views.push(view(self, range));
                }
            }
            Picks::At(positions) => {
                let mut wanted = positions.iter().peekable();
                for position in 0..count as u32 {
                    let range = self.next_text()?;
                    while wanted.next_if_eq(&&position).is_some() {
                        views.push(view(self, range.clone()));
                    }
                }
                views.shrink_to_fit();
            }
        }
        let buffers = vec![Buffer::from(self.bytes.clone())];
        Ok(Arc::new(StringViewArray::try_new(
            views.into(),
            buffers,
            nulls,
        )?))
    }
}
