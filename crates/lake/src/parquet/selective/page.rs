//! One page of a column, from which only the wanted rows are decoded.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use bytes::{Buf, Bytes};
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::column::page::Page;

use super::plain::{Layout, Picks, Plain};
use super::runs::Runs;
use super::{Result, damaged};

/// With more than one row in this many wanted, it is faster to unpack the numbers of all.
const SPARSE: usize = 3;

pub(super) struct DataPage {
    layout: Layout,
    /// Which rows have a value, unless all do.
    present: Option<BooleanBuffer>,
    values: Values,
    rows: usize,
    position: usize,
}

enum Values {
    Plain(Plain),
    Numbered { dictionary: ArrayRef, numbers: Runs },
}

fn split_off(bytes: &mut Bytes, length: usize) -> Result<Bytes> {
    if length > bytes.len() {
        return Err(damaged("a page is shorter than its header says"));
    }
    Ok(bytes.split_to(length))
}

fn with_length(bytes: &mut Bytes) -> Result<Bytes> {
    let length = split_off(bytes, 4)?.get_u32_le();
    split_off(bytes, length as usize)
}

impl DataPage {
    pub fn new(
        page: &Page,
        layout: &Layout,
        is_optional: bool,
        dictionary: Option<&ArrayRef>,
    ) -> Result<Self> {
        let (mut bytes, rows) = (page.buffer().clone(), page.num_values() as usize);
        let levels = match page {
            Page::DataPageV2 {
                rep_levels_byte_len,
                def_levels_byte_len,
                ..
            } => {
                split_off(&mut bytes, *rep_levels_byte_len as usize)?;
                let levels = split_off(&mut bytes, *def_levels_byte_len as usize)?;
                is_optional.then_some(Runs::new(levels, 1)?)
            }
            _ if !is_optional => None,
            Page::DataPage {
                def_level_encoding: Encoding::RLE,
                ..
            } => Some(Runs::new(with_length(&mut bytes)?, 1)?),
            // The only other encoding of levels packs them from the highest bit of each byte.
            _ => {
                let packed = split_off(&mut bytes, rows.div_ceil(8))?;
                Some(Runs::of_bits(
                    packed.iter().map(|byte| byte.reverse_bits()).collect(),
                ))
            }
        };
        let present = levels
            .map(|mut levels| levels.read_bits(rows))
            .transpose()?;
        let booleans = |numbers| Values::Numbered {
            dictionary: Arc::new(BooleanArray::from(vec![false, true])),
            numbers,
        };
        let is_boolean = layout.decoded == arrow::datatypes::DataType::Boolean;
        let values = match (page.encoding(), dictionary) {
            // A page of NULLs may lack even the header of its values.
            _ if bytes.is_empty() => Values::Plain(Plain::new(layout, bytes)),
            (Encoding::PLAIN, _) if is_boolean => booleans(Runs::of_bits(bytes)),
            (Encoding::RLE, _) if is_boolean => booleans(Runs::new(with_length(&mut bytes)?, 1)?),
            (Encoding::PLAIN, _) => Values::Plain(Plain::new(layout, bytes)),
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(dictionary)) => {
                let width = bytes.get_u8();
                Values::Numbered {
                    dictionary: Arc::clone(dictionary),
                    numbers: Runs::new(bytes, width.into())?,
                }
            }
            _ => {
                return Err(damaged(
                    "a page has an encoding that its footer does not list, or no dictionary",
                ));
            }
        };
        Ok(Self {
            layout: layout.clone(),
            present: present.filter(|present| present.count_set_bits() < rows),
            values,
            rows,
            position: 0,
        })
    }

    pub fn rows_left(&self) -> usize {
        self.rows - self.position
    }

    /// Of the next `rows` rows, all or the `wanted` ones, which are counted from `first`.
    pub fn read(&mut self, rows: usize, wanted: Option<&[u32]>, first: u32) -> Result<ArrayRef> {
        let present = self
            .present
            .as_ref()
            .map(|present| NullBuffer::new(present.slice(self.position, rows)));
        self.position += rows;
        let count = rows - present.as_ref().map_or(0, NullBuffer::null_count);
        if count == 0 {
            return Ok(new_null_array(
                &self.layout.decoded,
                wanted.map_or(rows, <[u32]>::len),
            ));
        }
        let wanted = wanted.map(|wanted| wanted.iter().map(|row| row - first).collect::<Vec<_>>());
        let (picks, nulls) = match (wanted, present.filter(|_| count < rows)) {
            (None, None) => (Picks::All, None),
            (Some(wanted), None) => (Picks::At(wanted), None),
            (None, Some(present)) => (Picks::At(all_positions(&present, count)), Some(present)),
            (Some(mut wanted), Some(present)) => {
                let nulls = to_positions(&mut wanted, present.inner(), count);
                (Picks::At(wanted), nulls)
            }
        };
        let (dictionary, numbers) = match &mut self.values {
            Values::Plain(plain) => return plain.read(count, &picks, nulls),
            Values::Numbered {
                dictionary,
                numbers,
            } => (dictionary, numbers),
        };
        let numbers = match picks {
            Picks::All => numbers.read(count)?,
            Picks::At(mut positions) if positions.len() * SPARSE < count => {
                numbers.pick(count, &mut positions)?;
                positions
            }
            Picks::At(mut positions) => {
                let all = numbers.read(count)?;
                positions
                    .iter_mut()
                    .for_each(|position| *position = all[*position as usize]);
                positions
            }
        };
        let size = dictionary.len() as u32;
        if numbers
            .iter()
            .fold(false, |any, number| any | (*number >= size))
        {
            return Err(damaged(
                "a page refers to a value that its dictionary lacks",
            ));
        }
        Ok(take(
            dictionary,
            &UInt32Array::new(numbers.into(), nulls),
            None,
        )?)
    }
}

/// The position of each row's value among the `count` values. A NULL gets that of a neighbour.
fn all_positions(present: &NullBuffer, count: usize) -> Vec<u32> {
    let (mut positions, mut next) = (Vec::with_capacity(present.len()), 0);
    for (start, end) in present.valid_slices() {
        positions.resize(start, next);
        positions.extend(next..next + (end - start) as u32);
        next += (end - start) as u32;
    }
    positions.resize(present.len(), count as u32 - 1);
    positions
}

/// As [`all_positions`], in the place of some rows. Returns which of them are NULL.
fn to_positions(rows: &mut [u32], present: &BooleanBuffer, count: usize) -> Option<NullBuffer> {
    let mut passed = 0;
    let words = present.bit_chunks().iter_padded().map(|word| {
        passed += word.count_ones();
        (word, passed - word.count_ones())
    });
    let words: Vec<_> = words.collect();
    let has_value = BooleanBuffer::collect_bool(rows.len(), |index| {
        let ((word, before), bit) = (words[rows[index] as usize / 64], rows[index] % 64);
        rows[index] = (before + (word & ((1 << bit) - 1)).count_ones()).min(count as u32 - 1);
        word >> bit & 1 == 1
    });
    Some(NullBuffer::new(has_value)).filter(|nulls| nulls.null_count() > 0)
}
