//! The aggregates that build a map. Each skips NULL keys, and gives NULL if it met no other.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use tributary_spi::Result;

use super::encoding::{decode, encode, encode_keys, part_type};
use super::entries::Entries;
use super::fold::{Fold, Groups};
use super::packed::Bytes;
use crate::semantics::arguments::Arguments;
use crate::semantics::collections::{Collections, lists};

pub(super) struct Histogram;

pub(super) fn maps_of_counts(states: &[Entries<i64>], out: &Arguments) -> Result<ArrayRef> {
    let counts = Int64Array::from_iter_values(Entries::slots(states).copied());
    Entries::to_maps(states, Arc::new(counts), out)
}

impl Fold for Histogram {
    type State = Entries<i64>;

    fn add(&self, args: &Arguments, groups: Groups<'_, Self::State>) -> Result<()> {
        let keys = encode_keys(args.array(0)?)?;
        groups.each_row(args.nulls(), |state, row| {
            state.put(keys.row(row).data(), 1);
            Ok(())
        })
    }

    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<()> {
        state.merge(other);
        Ok(())
    }

    fn finish(&self, states: &[Self::State], out: &Arguments) -> Result<ArrayRef> {
        maps_of_counts(states, out)
    }
}

/// Keeps the first value of each key.
pub(super) enum FirstValues {
    OfPairs,
    OfMaps,
}

impl Fold for FirstValues {
    type State = Entries<Bytes>;

    fn add(&self, args: &Arguments, groups: Groups<'_, Self::State>) -> Result<()> {
        let first = args.array(0)?;
        let maps = match self {
            Self::OfPairs => None,
            Self::OfMaps => Some(Collections::of(first)?),
        };
        let (keys, values) = match &maps {
            Some(maps) => (maps.map_keys()?, &maps.elements),
            None => (first, args.array(1)?),
        };
        let (keys, values) = (encode_keys(keys)?, encode(values)?);
        groups.each_row(first.logical_nulls(), |state, row| {
            for entry in maps.as_ref().map_or(row..row + 1, |maps| maps.at(row)) {
                state.put(keys.row(entry).data(), values.row(entry).data().into());
            }
            Ok(())
        })
    }

    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<()> {
        state.merge(other);
        Ok(())
    }

    fn finish(&self, states: &[Self::State], out: &Arguments) -> Result<ArrayRef> {
        let values = Entries::slots(states).map(|value| &**value);
        let values = decode(values, part_type(out.result_type(), 1)?)?;
        Entries::to_maps(states, values, out)
    }
}

pub(super) struct AllValues;

impl Fold for AllValues {
    type State = Entries<Vec<Bytes>>;

    fn add(&self, args: &Arguments, groups: Groups<'_, Self::State>) -> Result<()> {
        let (keys, values) = (encode_keys(args.array(0)?)?, encode(args.array(1)?)?);
        groups.each_row(args.array(0)?.logical_nulls(), |state, row| {
            state.put(keys.row(row).data(), vec![values.row(row).data().into()]);
            Ok(())
        })
    }

    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<()> {
        state.merge(other);
        Ok(())
    }

    fn finish(&self, states: &[Self::State], out: &Arguments) -> Result<ArrayRef> {
        let list_type = part_type(out.result_type(), 1)?;
        let elements = Entries::slots(states).flatten().map(|value| &**value);
        let elements = decode(elements, part_type(list_type, 0)?)?;
        let lengths: Vec<_> = Entries::slots(states).map(Vec::len).collect();
        Entries::to_maps(states, lists(lengths, None, elements)?, out)
    }
}
