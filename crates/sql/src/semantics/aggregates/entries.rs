//! A state that holds something for each distinct key.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use tributary_spi::Result;

use super::encoding::{decode, part_type};
use super::packed::{Bytes, Packed};
use crate::semantics::arguments::Arguments;

/// What is held for a key.
pub(super) trait Slot: Packed {
    /// Takes in what came later for the same key. Returns by how many bytes it grew.
    fn absorb(&mut self, later: Self) -> usize;

    fn deep_size(&self) -> usize {
        self.heap_size()
    }
}

/// A count.
impl Slot for i64 {
    fn absorb(&mut self, later: Self) -> usize {
        *self = self.saturating_add(later);
        0
    }
}

/// The first value.
impl Slot for Bytes {
    fn absorb(&mut self, _: Self) -> usize {
        0
    }
}

/// Every value.
impl Slot for Vec<Bytes> {
    fn absorb(&mut self, later: Self) -> usize {
        let size = later.deep_size();
        self.extend(later);
        size
    }

    fn deep_size(&self) -> usize {
        self.heap_size() + self.iter().map(Packed::heap_size).sum::<usize>()
    }
}

/// Keys are encoded values, and are kept in order.
#[derive(Default)]
pub(super) struct Entries<V> {
    slots: BTreeMap<Bytes, V>,
    heap_size: usize,
}

impl<V: Slot> Entries<V> {
    const ENTRY_SIZE: usize = size_of::<(Bytes, V)>();
    /// A tree's first node has room for this many entries, and the others are about half full.
    const NODE_ENTRIES: usize = 11;

    pub fn put(&mut self, key: &[u8], value: V) {
        match self.slots.get_mut(key) {
            Some(slot) => self.heap_size += slot.absorb(value),
            None => {
                let room = if self.slots.is_empty() {
                    Self::NODE_ENTRIES
                } else {
                    2
                };
                self.heap_size += room * Self::ENTRY_SIZE + key.len() + value.deep_size();
                self.slots.insert(key.into(), value);
            }
        }
    }

    pub fn merge(&mut self, later: Self) {
        if self.slots.is_empty() {
            *self = later;
        } else {
            (later.slots.into_iter()).for_each(|(key, value)| self.put(&key, value));
        }
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &V)> {
        self.slots.iter().map(|(key, value)| (&**key, value))
    }

    /// What all the states hold, in the order of [`Entries::to_maps`].
    pub fn slots(states: &[Self]) -> impl Iterator<Item = &V> {
        states.iter().flat_map(|state| state.slots.values())
    }

    /// A map for each state, or NULL for one without keys.
    pub fn to_maps(states: &[Self], values: ArrayRef, out: &Arguments) -> Result<ArrayRef> {
        let keys = states.iter().flat_map(Self::iter).map(|(key, _)| key);
        let keys = decode(keys, part_type(out.result_type(), 0)?)?;
        let lengths: Vec<_> = states.iter().map(Self::count).collect();
        let nulls = null_if_empty(&lengths);
        out.finish_maps(lengths, nulls, keys, values)
    }
}

pub(super) fn null_if_empty(lengths: &[usize]) -> Option<NullBuffer> {
    Some(lengths.iter().map(|&length| length > 0).collect())
}

impl<V: Slot + Default> Packed for Entries<V> {
    fn pack(&self, out: &mut Vec<u8>) {
        self.slots.len().pack(out);
        for (key, value) in &self.slots {
            key.pack(out);
            value.pack(out);
        }
    }

    fn unpack(input: &mut &[u8]) -> Option<Self> {
        let mut entries = Self::default();
        for _ in 0..usize::unpack(input)? {
            entries.put(&Bytes::unpack(input)?, V::unpack(input)?);
        }
        Some(entries)
    }

    fn heap_size(&self) -> usize {
        self.heap_size
    }
}
