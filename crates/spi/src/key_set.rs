//! A compact set of 64-bit codes, which may claim more members than it has and never fewer.

use serde::{Deserialize, Serialize};

/// 8 MB. Past this a test costs as much as the lookup that it would spare.
const MAX_WORDS: usize = 1 << 20;
/// A bitmap of this size stays in the cache, however few members it has.
const SMALL_BITMAP_WORDS: usize = 1 << 15;
/// About one false match in 200.
const KEYS_PER_BLOOM_WORD: usize = 4;
const FEWEST_BLOOM_WORDS: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeySet {
    /// A bit for each code from `64 * first_word` on.
    Bitmap { first_word: i64, words: Vec<u64> },
    /// Each code sets four bits of one word. There is a power of two of words.
    Bloom { words: Vec<u64> },
}

impl KeySet {
    /// `expected` is the size of the set that this will be merged into. `None` if that is too large.
    pub fn new(codes: &[i64], expected: usize) -> Option<Self> {
        let first_word = codes.iter().min().map_or(0, |least| least >> 6);
        let end_word = codes.iter().max().map_or(0, |greatest| (greatest >> 6) + 1);
        let Some(mut words) = bitmap_words(first_word, end_word, expected) else {
            let mut words = vec![0; bloom_size(expected)?];
            codes.iter().for_each(|code| insert(&mut words, *code));
            return Some(Self::Bloom { words });
        };
        for code in codes {
            words[((code >> 6) - first_word) as usize] |= 1 << (code & 63);
        }
        Some(Self::Bitmap { first_word, words })
    }

    #[inline]
    pub fn contains(&self, code: i64) -> bool {
        match self {
            Self::Bitmap { first_word, words } => words
                .get((code >> 6).wrapping_sub(*first_word) as usize)
                .is_some_and(|word| word >> (code & 63) & 1 == 1),
            Self::Bloom { words } => {
                let (word, bits) = place(code, words.len());
                words.get(word).is_none_or(|word| word & bits == bits)
            }
        }
    }

    pub fn may_contain_any(&self, least: i64, greatest: i64) -> bool {
        let Self::Bitmap { first_word, words } = self else {
            return true;
        };
        let position = |code: i64| (code >> 6).saturating_sub(*first_word);
        let end = position(greatest).saturating_add(1).max(0) as usize;
        let spanned = words.iter().take(end);
        spanned
            .skip(position(least).max(0) as usize)
            .any(|word| *word != 0)
    }

    /// `None` if the result would be too large.
    pub fn union(&self, other: &Self) -> Option<Self> {
        let both = [self, other];
        if let [Some(one), Some(another)] = both.map(Self::span) {
            let spans = [one, another].into_iter().filter(|span| !span.is_empty());
            let first_word = spans.clone().map(|span| span.start).min().unwrap_or(0);
            let end_word = spans.map(|span| span.end).max().unwrap_or(0);
            if let Some(mut words) = bitmap_words(first_word, end_word, MAX_WORDS) {
                for set in both {
                    for (index, word) in set.span()?.zip(set.words()) {
                        words[(index - first_word) as usize] |= word;
                    }
                }
                return Some(Self::Bitmap { first_word, words });
            }
        }
        let size = |set: &Self| match set {
            Self::Bloom { words } => words.len().is_power_of_two().then_some(words.len()),
            Self::Bitmap { .. } => bloom_size(2 * set.bitmap_codes().count()),
        };
        let mut merged = vec![0; size(self)?.max(size(other)?)];
        for set in both {
            set.bitmap_codes()
                .for_each(|code| insert(&mut merged, code));
            if let Self::Bloom { words } = set {
                // A code's word in a larger filter is its word in this one, plus a multiple of its size.
                let repeated = words.iter().cycle();
                std::iter::zip(&mut merged, repeated).for_each(|(word, bits)| *word |= bits);
            }
        }
        Some(Self::Bloom { words: merged })
    }

    pub fn words(&self) -> &[u64] {
        let (Self::Bitmap { words, .. } | Self::Bloom { words }) = self;
        words
    }

    fn span(&self) -> Option<std::ops::Range<i64>> {
        match self {
            Self::Bitmap { first_word, words } => {
                Some(*first_word..first_word.checked_add(words.len() as i64)?)
            }
            Self::Bloom { .. } => None,
        }
    }

    /// None for a bloom filter.
    pub(crate) fn bitmap_codes(&self) -> impl Iterator<Item = i64> {
        let words = self.span().into_iter().flatten().zip(self.words());
        words
            .filter(|(_, word)| **word != 0)
            .flat_map(|(index, word)| {
                let set_bits = (0..64).filter(move |bit| word >> bit & 1 == 1);
                set_bits.map(move |bit| index << 6 | bit)
            })
    }
}

fn bitmap_words(first_word: i64, end_word: i64, keys: usize) -> Option<Vec<u64>> {
    let size = usize::try_from(end_word.checked_sub(first_word)?).ok()?;
    (size <= keys.saturating_mul(8).clamp(SMALL_BITMAP_WORDS, MAX_WORDS)).then(|| vec![0; size])
}

fn bloom_size(keys: usize) -> Option<usize> {
    let words = (keys / KEYS_PER_BLOOM_WORD).max(FEWEST_BLOOM_WORDS);
    (words <= MAX_WORDS).then(|| words.next_power_of_two())
}

fn insert(words: &mut [u64], code: i64) {
    let (word, bits) = place(code, words.len());
    words[word] |= bits;
}

#[inline]
fn place(code: i64, words: usize) -> (usize, u64) {
    let product = u128::from(code as u64 ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    let hash = product as u64 ^ (product >> 64) as u64;
    let bit = |shift: u32| 1 << (hash >> shift & 63);
    let word = (hash >> 32) as usize & words.wrapping_sub(1);
    (word, bit(0) | bit(6) | bit(12) | bit(18))
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn random_codes(rng: &mut StdRng) -> Vec<i64> {
        let (center, spread): (i64, i64) = [
            (0, 500),
            (1 << 30, 500),
            (0, i64::MAX),
            (i64::MIN, 9),
            (i64::MAX, 9),
        ][rng.random_range(0..5)];
        let count = [0, 1, 40, 3000][rng.random_range(0..4)];
        (0..count)
            .map(|_| center.saturating_add(rng.random_range(-spread..=spread)))
            .collect()
    }

    #[test]
    fn a_union_loses_no_member_and_claims_few_others() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let parts = [(); 3].map(|()| random_codes(&mut rng));
            let sets = parts.iter().map(|codes| KeySet::new(codes, 9000).unwrap());
            let set = sets.reduce(|a, b| a.union(&b).unwrap()).unwrap();
            for code in parts.concat() {
                assert!(set.contains(code) && set.may_contain_any(code, code.saturating_add(70)));
            }
            let strangers = (10_000..11_000).filter(|code| set.contains(*code));
            assert!(strangers.count() < 50);
        }
    }
}
