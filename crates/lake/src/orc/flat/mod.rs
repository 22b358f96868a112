//! Decodes columns of integers, dates, decimals and text, in a third of the library's time.

mod input;
mod runs;

use std::io;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Int16Array, Int32Array, Int64Array, StringArray,
    StringViewArray, UInt32Array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use orc_rust::proto::ColumnEncoding;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;

pub use self::input::Input;
use self::runs::{Integers, Presence, signed_varints};

type Result<T> = std::result::Result<T, ArrowError>;

fn damaged(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

fn is_version_2(encoding: &ColumnEncoding) -> bool {
    matches!(encoding.kind(), Encoding::DirectV2 | Encoding::DictionaryV2)
}

/// Arrow's writer gives them to timestamps before 1970. The format has no such thing, and the
/// library would make other timestamps of them.
pub fn has_negative_fractions(fractions: Input, encoding: &ColumnEncoding) -> io::Result<bool> {
    Integers::new(fractions, false, is_version_2(encoding)).has_negative()
}

pub struct FlatColumn {
    presence: Option<Presence>,
    values: Values,
}

enum Values {
    Integers(Integers, DataType),
    Decimals {
        digits: Input,
        scales: Integers,
        precision: u8,
        scale: i8,
    },
    Texts {
        bytes: Input,
        lengths: Integers,
    },
    Dictionary {
        words: ArrayRef,
        keys: Integers,
    },
}

impl FlatColumn {
    pub fn can_decode(layout: &DataType) -> bool {
        use DataType::{Date32, Decimal128, Int16, Int32, Int64, Utf8};
        matches!(
            layout,
            Int16 | Int32 | Int64 | Date32 | Decimal128(..) | Utf8
        )
    }

    /// `stream` gives the column's stream of a kind, which is empty if it has none.
    pub fn new(
        layout: &DataType,
        encoding: &ColumnEncoding,
        stream: impl Fn(Kind) -> Input,
    ) -> Result<Self> {
        let integers =
            |kind, is_signed| Integers::new(stream(kind), is_signed, is_version_2(encoding));
        let values = match (layout, encoding.kind()) {
            (DataType::Utf8, Encoding::Dictionary | Encoding::DictionaryV2) => Values::Dictionary {
                words: texts(
                    &mut stream(Kind::DictionaryData),
                    integers(Kind::Length, false).take(encoding.dictionary_size() as usize)?,
                )?,
                keys: integers(Kind::Data, false),
            },
            (DataType::Utf8, _) => Values::Texts {
                bytes: stream(Kind::Data),
                lengths: integers(Kind::Length, false),
            },
            (&DataType::Decimal128(precision, scale), _) => Values::Decimals {
                digits: stream(Kind::Data),
                scales: integers(Kind::Secondary, true),
                precision,
                scale,
            },
            _ => Values::Integers(integers(Kind::Data, true), layout.clone()),
        };
        let mut present = stream(Kind::Present);
        Ok(Self {
            presence: (!present.is_at_end()?).then(|| Presence::new(present)),
            values,
        })
    }

    pub fn next(&mut self, rows: usize) -> Result<ArrayRef> {
        let nulls = self.presence.as_mut().map(|it| it.take(rows)).transpose()?;
        let Some(nulls) = nulls.filter(|it| it.null_count() > 0) else {
            return self.values.next(rows);
        };
        let present = self.values.next(rows - nulls.null_count())?;
        if present.is_empty() {
            return Ok(new_null_array(present.data_type(), rows));
        }
        let mut places = vec![0; rows];
        nulls
            .valid_indices()
            .zip(0..)
            .for_each(|(row, place)| places[row] = place);
        take(
            &present,
            &UInt32Array::new(places.into(), Some(nulls)),
            None,
        )
    }
}

impl Values {
    fn next(&mut self, count: usize) -> Result<ArrayRef> {
        Ok(match self {
            Self::Integers(integers, DataType::Int64) => {
                Arc::new(Int64Array::from(integers.take(count)?.to_vec()))
            }
            Self::Integers(integers, DataType::Int16) => Arc::new(Int16Array::from_iter_values(
                within(integers.take(count)?, i16::MIN.into(), i16::MAX.into())?
                    .map(|it| it as i16),
            )),
            Self::Integers(integers, layout) => {
                let values = within(integers.take(count)?, i32::MIN.into(), i32::MAX.into())?
                    .map(|it| it as i32);
                match layout {
                    DataType::Date32 => Arc::new(Date32Array::from(Vec::from_iter(values))),
                    _ => Arc::new(Int32Array::from(Vec::from_iter(values))),
                }
            }
            Self::Decimals {
                digits,
                scales,
                precision,
                scale,
            } => {
                let mut values = signed_varints(digits, count)?;
                for (value, own) in values
                    .iter_mut()
                    .zip(scales.take(count)?)
                    .filter(|(_, own)| **own != i64::from(*scale))
                {
                    *value = rescaled(*value, *own, *scale)
                        .ok_or_else(|| damaged("a decimal is out of range"))?;
                }
                Arc::new(
                    Decimal128Array::from(values).with_precision_and_scale(*precision, *scale)?,
                )
            }
            Self::Texts { bytes, lengths } => texts(bytes, lengths.take(count)?)?,
            Self::Dictionary { words, keys } => {
                let keys =
                    within(keys.take(count)?, 0, words.len() as i64 - 1)?.map(|it| it as u32);
                take(words, &UInt32Array::from(Vec::from_iter(keys)), None)?
            }
        })
    }
}

fn within(values: &[i64], least: i64, most: i64) -> io::Result<impl Iterator<Item = i64>> {
    // A distance is negative only for a value that is outside.
    let distances = values.iter().fold(0, |all, it| {
        all | it.wrapping_sub(least) | most.wrapping_sub(*it)
    });
    (distances >= 0)
        .then(|| values.iter().copied())
        .ok_or_else(|| damaged("a number is out of range"))
}

/// Each value has a scale of its own, since Hive leaves out trailing zeros.
fn rescaled(digits: i128, own: i64, scale: i8) -> Option<i128> {
    let missing = i64::from(scale).checked_sub(own)?;
    let factor = 10_i128.checked_pow(missing.unsigned_abs().try_into().ok()?)?;
    if missing > 0 {
        digits.checked_mul(factor)
    } else {
        Some(digits / factor)
    }
}

fn texts(bytes: &mut Input, lengths: &[i64]) -> Result<ArrayRef> {
    let total = within(lengths, 0, i32::MAX.into())?.sum::<i64>();
    let total =
        i32::try_from(total).map_err(|_| damaged("a batch has more than 2 GB of text"))? as usize;
    let content = bytes.read(total, |bytes| Some(bytes.split_off(..total)?.to_vec()))?;
    let texts = StringArray::try_new(
        OffsetBuffer::from_lengths(lengths.iter().map(|it| *it as usize)),
        content.into(),
        None,
    )?;
    Ok(Arc::new(StringViewArray::from(&texts)))
}
