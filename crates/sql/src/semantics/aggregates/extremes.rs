//! `min_by` and `max_by`, and the forms of these and of `min` and `max` that keep several values.

use std::collections::BinaryHeap;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::buffer::NullBuffer;
use itertools::Itertools;
use tributary_spi::Result;

use super::encoding::{decode, encode, encode_ranks, part_type};
use super::entries::null_if_empty;
use super::fold::{Fold, Groups};
use super::packed::{Bytes, Packed, packed_fields};
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::invalid_argument;

const MOST_VALUES: i64 = 10_000;

/// Takes a value, its key and, if the result is an array, how many values to keep.
pub(super) struct Extremes {
    pub greatest: bool,
    pub several: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Contender {
    rank: Bytes,
    value: Bytes,
}

packed_fields!(Contender { rank, value });

#[derive(Default)]
pub(super) struct Leaders {
    room: usize,
    /// The one to go next is on top.
    heap: BinaryHeap<Contender>,
    bytes: usize,
}

impl Leaders {
    /// Of equals, the earlier stays.
    fn offer(&mut self, rank: &[u8], value: &[u8]) {
        if self.heap.len() >= self.room {
            if self.heap.peek().is_none_or(|last| *last.rank <= *rank) {
                return;
            }
            self.bytes -= self.heap.pop().heap_size();
        }
        self.bytes += rank.len() + value.len();
        self.heap.push(Contender {
            rank: rank.into(),
            value: value.into(),
        });
    }

    fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.heap.iter().sorted().map(|leader| &*leader.value)
    }
}

impl Packed for Leaders {
    fn pack(&self, out: &mut Vec<u8>) {
        self.room.pack(out);
        self.heap.len().pack(out);
        self.heap.iter().for_each(|leader| leader.pack(out));
    }

    fn unpack(input: &mut &[u8]) -> Option<Self> {
        let (room, leaders) = (usize::unpack(input)?, Vec::<Contender>::unpack(input)?);
        Some(Self {
            room,
            bytes: leaders.iter().map(Packed::heap_size).sum(),
            heap: leaders.into(),
        })
    }

    fn heap_size(&self) -> usize {
        self.heap.capacity() * size_of::<Contender>() + self.bytes
    }
}

impl Fold for Extremes {
    type State = Leaders;

    fn add(&self, args: &Arguments, groups: Groups<'_, Leaders>) -> Result<()> {
        let (values, keys) = (encode(args.array(0)?)?, args.array(1)?);
        let ranks = encode_ranks(keys, self.greatest)?;
        let counts = args.optional(2, Arguments::integers)?;
        let null_counts = args.arrays().get(2).and_then(|counts| counts.nulls());
        let skipped = NullBuffer::union(keys.logical_nulls().as_ref(), null_counts);
        groups.each_row(skipped, |leaders, row| {
            if leaders.room == 0 {
                let count = counts.as_ref().map_or(1, |counts| counts.at(row));
                if !(1..=MOST_VALUES).contains(&count) {
                    return Err(invalid_argument(format!(
                        "The number of values to keep must be from 1 to {MOST_VALUES}, not {count}"
                    )));
                }
                leaders.room = count as usize;
            }
            leaders.offer(ranks.row(row).data(), values.row(row).data());
            Ok(())
        })
    }

    fn merge(&self, leaders: &mut Leaders, other: Leaders) -> Result<()> {
        if leaders.room == 0 {
            *leaders = other;
        } else {
            (other.heap.iter()).for_each(|other| leaders.offer(&other.rank, &other.value));
        }
        Ok(())
    }

    fn finish(&self, states: &[Leaders], out: &Arguments) -> Result<ArrayRef> {
        let result_type = out.result_type();
        if !self.several {
            let null = encode(&new_null_array(result_type, 1))?;
            let winners = states.iter().map(|leaders| leaders.heap.peek());
            let values = winners.map(|winner| winner.map_or(null.row(0).data(), |it| &*it.value));
            return decode(values, result_type);
        }
        let values = states.iter().flat_map(Leaders::values);
        let elements = decode(values, part_type(result_type, 0)?)?;
        let lengths: Vec<_> = states.iter().map(|leaders| leaders.heap.len()).collect();
        let nulls = null_if_empty(&lengths);
        out.finish_lists(lengths, nulls, elements)
    }
}
