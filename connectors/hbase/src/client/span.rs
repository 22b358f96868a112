//! Stretches of row keys, in the order of their bytes.

use serde::{Deserialize, Serialize};

pub const LONGEST_ROW_KEY: usize = i16::MAX as usize;

/// From `start` up to but not including `stop`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start: Vec<u8>,
    pub stop: Option<Vec<u8>>,
}

/// The least key above this one.
pub fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

impl Span {
    #[cfg(test)]
    pub fn only(key: Vec<u8>) -> Self {
        Self {
            stop: Some(after(&key)),
            start: key,
        }
    }

    pub fn is_one_key(&self) -> bool {
        let last = self.stop.as_ref().and_then(|stop| stop.strip_suffix(&[0]));
        // No row has an empty key, and a get of one is refused.
        !self.start.is_empty() && last == Some(&self.start)
    }

    pub fn ends_by(&self, key: &[u8]) -> bool {
        self.stop.as_deref().is_some_and(|stop| stop <= key)
    }

    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let common = Self {
            start: (&self.start).max(&other.start).clone(),
            stop: self.stop.iter().chain(&other.stop).min().cloned(),
        };
        (!common.ends_by(&common.start)).then_some(common)
    }

    /// What it has in common with each of `spans`, which are in order and apart.
    pub fn parts_of<'a>(&'a self, spans: &'a [Self]) -> impl Iterator<Item = Self> + 'a {
        let first = spans.partition_point(|span| span.ends_by(&self.start));
        spans[first..]
            .iter()
            .take_while(|span| !self.ends_by(&span.start))
            .filter_map(|span| self.intersection(span))
    }
}
