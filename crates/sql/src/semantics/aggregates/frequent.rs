//! `approx_most_frequent`, by the Misra-Gries summary.
//!
//! A reported count is never too low, and too high by at most the number of rows divided by the
//! capacity. It is exact while there are no more distinct values than that.

use std::cmp::Reverse;

use arrow::array::ArrayRef;
use itertools::Itertools;
use tributary_spi::Result;

use super::encoding::encode;
use super::entries::Entries;
use super::fold::{Fold, Groups};
use super::maps::maps_of_counts;
use super::packed::{Packed, packed_fields};
use crate::semantics::arguments::Arguments;
use crate::semantics::number::require;

pub(super) struct MostFrequent;

#[derive(Default)]
pub(super) struct Summary {
    wanted: usize,
    capacity: usize,
    /// How often a value that is not held may have been seen.
    floor: i64,
    /// By how much each count exceeds the floor.
    excess: Entries<i64>,
}

packed_fields!(Summary {
    wanted,
    capacity,
    floor,
    excess
});

impl Summary {
    fn by_frequency(&self) -> impl Iterator<Item = (&[u8], i64)> {
        let counts = self.excess.iter().map(|(key, &count)| (key, count));
        counts.sorted_by_key(|&(_, count)| Reverse(count))
    }

    fn most_frequent(&self, count: usize, added: i64) -> Entries<i64> {
        let mut kept = Entries::default();
        for (key, excess) in self.by_frequency().take(count) {
            kept.put(key, excess + added);
        }
        kept
    }

    /// Waits for twice the capacity, so that sorting costs little for each row.
    fn prune(&mut self) {
        if self.excess.count() / 2 > self.capacity {
            let first_dropped = self.by_frequency().nth(self.capacity);
            let rise = first_dropped.map_or(0, |(_, excess)| excess);
            self.excess = self.most_frequent(self.capacity, -rise);
            self.floor += rise;
        }
    }
}

impl Fold for MostFrequent {
    type State = Summary;

    fn add(&self, args: &Arguments, groups: Groups<'_, Summary>) -> Result<()> {
        let (wanted, capacities) = (args.integers(0)?, args.integers(2)?);
        let keys = encode(args.array(1)?)?;
        groups.each_row(args.nulls(), |summary, row| {
            if summary.capacity == 0 {
                let (wanted, capacity) = (wanted.at(row), capacities.at(row));
                require(
                    wanted > 1,
                    "approx_most_frequent bucket count must be greater than one",
                )?;
                require(
                    capacity > 0,
                    "approx_most_frequent capacity must be positive",
                )?;
                summary.wanted = wanted.min(capacity) as usize;
                summary.capacity = capacity as usize;
            }
            summary.excess.put(keys.row(row).data(), 1);
            summary.prune();
            Ok(())
        })
    }

    fn merge(&self, summary: &mut Summary, other: Summary) -> Result<()> {
        summary.wanted = summary.wanted.max(other.wanted);
        summary.capacity = summary.capacity.max(other.capacity);
        summary.floor += other.floor;
        summary.excess.merge(other.excess);
        summary.prune();
        Ok(())
    }

    fn finish(&self, summaries: &[Summary], out: &Arguments) -> Result<ArrayRef> {
        let counts: Vec<_> = summaries
            .iter()
            .map(|summary| summary.most_frequent(summary.wanted, summary.floor))
            .collect();
        maps_of_counts(&counts, out)
    }
}
