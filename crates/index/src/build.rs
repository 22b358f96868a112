//! Makes the entry of a file from its values, one row group at a time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::ops::Bound::{Included, Unbounded};

use arrow::array::{Array, ArrayRef};
use bloomfilter::Bloom;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use datafusion::scalar::ScalarValue;
use roaring::RoaringBitmap;
use tributary_spi::{
    ColumnKey, Domain, Error, IndexKind, IndexMethod, KeyFilter, Range, Result, Value,
};

use crate::Entry;
use crate::entry::{Detail, Group};

/// A row group with more distinct values, or a longer one, gets a bloom filter in place of bitmaps.
const MAX_BITMAPS: usize = 1000;
/// A longer text is also cut short in a bound.
const MAX_TEXT_BYTES: usize = 256;
/// The row groups past this much have only their bounds.
const MAX_ENTRY_BYTES: usize = 256 << 20;
const BLOOM_SEED: &[u8; 32] = b"Tributary's stored bloom filters";

pub struct EntryBuilder {
    method: IndexMethod,
    group_rows: Vec<u64>,
    entry: Entry,
    entry_bytes: usize,
    open: OpenGroup,
}

#[derive(Default)]
struct OpenGroup {
    rows: u64,
    has_null: bool,
    extremes: Option<(Value, Value)>,
    codes: Vec<i64>,
    bitmaps: BTreeMap<Option<Value>, RoaringBitmap>,
    has_too_many_values: bool,
}

impl EntryBuilder {
    pub fn new(key: ColumnKey, method: IndexMethod, group_rows: Vec<u64>) -> Self {
        Self {
            method,
            group_rows,
            entry: Entry {
                key,
                groups: Vec::new(),
            },
            entry_bytes: 0,
            open: OpenGroup::default(),
        }
    }

    /// The next values of the file.
    pub fn push(&mut self, values: &ArrayRef) -> Result<()> {
        let mut start = 0;
        while start < values.len() {
            self.close_full_groups()?;
            let rows = self.group_rows.get(self.entry.groups.len());
            let room = rows.ok_or_else(miscounted)? - self.open.rows;
            let length = room.min((values.len() - start) as u64) as usize;
            self.open
                .push(&values.slice(start, length), self.method.kind)?;
            start += length;
        }
        Ok(())
    }

    pub fn memory_size(&self) -> usize {
        self.entry_bytes + self.open.codes.capacity() * size_of::<i64>()
    }

    pub fn finish(mut self) -> Result<Entry> {
        self.close_full_groups()?;
        match self.entry.groups.len() == self.group_rows.len() {
            true => Ok(self.entry),
            false => Err(miscounted()),
        }
    }

    fn close_full_groups(&mut self) -> Result<()> {
        while self.group_rows.get(self.entry.groups.len()) == Some(&self.open.rows) {
            let mut group = std::mem::take(&mut self.open).close(self.method)?;
            if self.entry_bytes + group.memory_size() > MAX_ENTRY_BYTES {
                group.detail = Detail::None;
            }
            self.entry_bytes += group.memory_size();
            self.entry.groups.push(group);
        }
        Ok(())
    }
}

impl OpenGroup {
    fn push(&mut self, values: &ArrayRef, kind: IndexKind) -> Result<()> {
        let codes = KeyFilter::codes(values.as_ref())
            .ok_or_else(|| Error::internal("A column of this type cannot be indexed"))?;
        self.has_null |= values.null_count() > 0;
        if !codes.is_empty() {
            self.widen(values)?;
        }
        if kind != IndexKind::Minmax {
            self.codes.extend(codes);
        }
        if kind == IndexKind::Bitmap && !self.has_too_many_values && self.mark(values).is_none() {
            (self.has_too_many_values, self.bitmaps) = (true, BTreeMap::new());
        }
        self.rows += values.len() as u64;
        Ok(())
    }

    fn widen(&mut self, values: &ArrayRef) -> Result<()> {
        let extreme = |accumulator: &mut dyn Accumulator| {
            accumulator.update_batch(std::slice::from_ref(values))?;
            Value::from_scalar(&accumulator.evaluate()?)
                .ok_or_else(|| Error::internal("Values have no bounds"))
        };
        let least = extreme(&mut MinAccumulator::try_new(values.data_type())?)?;
        let greatest = extreme(&mut MaxAccumulator::try_new(values.data_type())?)?;
        self.extremes = Some(match self.extremes.take() {
            Some((low, high)) => (low.min(least), high.max(greatest)),
            None => (least, greatest),
        });
        Ok(())
    }

    /// `None` if bitmaps do not suit the values.
    fn mark(&mut self, values: &ArrayRef) -> Option<()> {
        for row in 0..values.len() {
            let value = match values.is_valid(row) {
                true => Some(Value::from_scalar(
                    &ScalarValue::try_from_array(values, row).ok()?,
                )?),
                false => None,
            };
            let is_full = self.bitmaps.len() == MAX_BITMAPS;
            let rows = match self.bitmaps.entry(value) {
                Occupied(known) => known.into_mut(),
                Vacant(new) if is_full || new.key().as_ref().is_some_and(is_long) => return None,
                Vacant(new) => new.insert(RoaringBitmap::new()),
            };
            rows.insert((self.rows + row as u64).try_into().ok()?);
        }
        Some(())
    }

    fn close(mut self, method: IndexMethod) -> Result<Group> {
        let detail = if !self.bitmaps.is_empty() {
            for rows in self.bitmaps.values_mut() {
                rows.optimize();
            }
            Detail::Bitmaps(self.bitmaps.into_iter().collect())
        } else if !self.codes.is_empty() {
            self.codes.sort_unstable();
            self.codes.dedup();
            let rate = 1.0 / f64::from(method.false_positive_odds.max(2));
            let mut filter = Bloom::new_for_fp_rate_with_seed(self.codes.len(), rate, BLOOM_SEED)
                .map_err(Error::internal)?;
            for code in self.codes {
                filter.set(&code.cast_unsigned());
            }
            Detail::Bloom(filter)
        } else {
            Detail::None
        };
        let range = self.extremes.map(|(mut low, high)| {
            if let Value::Text(text) = &mut low {
                text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
            }
            let high = if is_long(&high) {
                Unbounded
            } else {
                Included(high)
            };
            Range {
                low: Included(low),
                high,
            }
        });
        Ok(Group {
            rows: self.rows,
            bounds: Domain::new(range, self.has_null),
            detail,
        })
    }
}

fn is_long(value: &Value) -> bool {
    matches!(value, Value::Text(text) if text.len() > MAX_TEXT_BYTES)
}

fn miscounted() -> Error {
    Error::internal("A file has other rows than its footer counts")
}
