//! Finds the rows of a join's build side that have a key.

use super::keys::Keys;

pub(super) const NO_ROW: u32 = u32::MAX;
/// The most that an index and its keys take for each row, besides a small fixed amount.
pub(super) const BYTES_PER_ROW: usize = 44;

/// Whole numbers are looked up by position while that takes no more room than hashing them.
const MAX_POSITIONS_PER_ROW: usize = 8;
const FEW_POSITIONS: usize = 1 << 17;
const EMPTY_SLOT: u64 = u64::MAX;
const TAG: u64 = !0 << 32;

pub(super) struct Index {
    first: FirstRows,
    /// For each row, the next with the same key; empty if no two have one.
    next: Vec<u32>,
}

enum FirstRows {
    ByPosition {
        least: i64,
        rows: Vec<u32>,
    },
    /// A slot has half of a key's hash, and its first row. A taken slot sends a key to the next.
    ByHash {
        keys: Keys,
        slots: Vec<u64>,
    },
}

impl Index {
    pub fn new(keys: Keys) -> Self {
        let mut next = Vec::new();
        let count = keys.rows;
        let mut link = |row: usize, later: u32| {
            if later != NO_ROW {
                next.resize(count, NO_ROW);
                next[row] = later;
            }
        };
        // Backwards, so that the rows of a key are linked in their order.
        let rows = (0..count).rev().filter(|row| keys.can_match(*row));
        if let Some((words, least, positions)) = dense(&keys) {
            let mut first = vec![NO_ROW; positions];
            for row in rows {
                link(
                    row,
                    std::mem::replace(&mut first[words[row].abs_diff(least) as usize], row as u32),
                );
            }
            let first = FirstRows::ByPosition { least, rows: first };
            return Self { first, next };
        }
        let hashes = keys.hashes(0);
        let mut slots = vec![EMPTY_SLOT; (count * 2).next_power_of_two().max(1024)];
        for row in rows {
            let slot = find(&slots, hashes[row], |other| {
                keys.are_equal(row, &keys, other)
            });
            link(
                row,
                std::mem::replace(&mut slots[slot], hashes[row] & TAG | row as u64) as u32,
            );
        }
        let first = FirstRows::ByHash { keys, slots };
        Self { first, next }
    }

    pub fn is_unique(&self) -> bool {
        self.next.is_empty()
    }

    #[inline]
    pub fn next(&self, row: u32) -> u32 {
        self.next.get(row as usize).copied().unwrap_or(NO_ROW)
    }

    /// For each of these keys, the first row that has it.
    pub fn first_rows(&self, wanted: &Keys) -> Vec<u32> {
        let mut found: Vec<u32> = match &self.first {
            FirstRows::ByPosition { least, rows } => {
                let at = |word: &i64| {
                    rows.get(word.wrapping_sub(*least) as usize)
                        .copied()
                        .unwrap_or(NO_ROW)
                };
                let mut found: Vec<_> = wanted
                    .as_words()
                    .unwrap_or_default()
                    .iter()
                    .map(at)
                    .collect();
                forget_nulls(&mut found, wanted.equal_nulls());
                found
            }
            FirstRows::ByHash { keys, slots } => {
                let hashes = wanted.hashes(0);
                // A pass of loads alone lets the processor wait for many of them at once.
                let home = |hash: &u64| slots[*hash as usize & (slots.len() - 1)] as u32;
                let mut found: Vec<_> = hashes.iter().map(home).collect();
                for (row, first) in found
                    .iter_mut()
                    .enumerate()
                    .filter(|(_, first)| **first != NO_ROW)
                {
                    *first = slots[find(slots, hashes[row], |other| {
                        wanted.are_equal(row, keys, other)
                    })] as u32;
                }
                found
            }
        };
        forget_nulls(&mut found, wanted.matchable.as_ref());
        found
    }
}

fn forget_nulls(found: &mut [u32], nulls: Option<&arrow::buffer::NullBuffer>) {
    if let Some(nulls) = nulls {
        (!nulls.inner())
            .set_indices()
            .for_each(|row| found[row] = NO_ROW);
    }
}

/// The slot that has the key, or the empty one where it belongs.
#[inline]
fn find(slots: &[u64], hash: u64, is_key_of: impl Fn(usize) -> bool) -> usize {
    let mut position = hash as usize;
    loop {
        position &= slots.len() - 1;
        let slot = slots[position];
        if slot == EMPTY_SLOT || (slot & TAG == hash & TAG && is_key_of(slot as u32 as usize)) {
            return position;
        }
        position += 1;
    }
}

/// The keys, the least of them and the size of their range, if that is small.
fn dense(keys: &Keys) -> Option<(&[i64], i64, usize)> {
    let words = keys.as_words().filter(|_| keys.equal_nulls().is_none())?;
    let matchable = words
        .iter()
        .enumerate()
        .filter(|(row, _)| keys.can_match(*row));
    let (least, greatest) = matchable.fold((i64::MAX, i64::MIN), |(least, greatest), (_, word)| {
        (least.min(*word), greatest.max(*word))
    });
    let span = usize::try_from(greatest.checked_sub(least)?).ok()?;
    (span < FEW_POSITIONS.max(keys.rows * MAX_POSITIONS_PER_ROW)).then_some((
        words,
        least,
        span + 1,
    ))
}
