//! The values of one column that pass a filter.

use std::cmp::Ordering;
use std::ops::{Bound, RangeBounds};

use datafusion::logical_expr::Operator;
use serde::{Deserialize, Serialize};

use crate::Value;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub low: Bound<Value>,
    pub high: Bound<Value>,
}

impl Range {
    pub const ALL: Self = Self {
        low: Bound::Unbounded,
        high: Bound::Unbounded,
    };

    pub fn point(value: Value) -> Self {
        Self {
            low: Bound::Included(value.clone()),
            high: Bound::Included(value),
        }
    }

    /// Whether or not the range includes it.
    pub fn value_at(bound: &Bound<Value>) -> Option<&Value> {
        match bound {
            Bound::Included(value) | Bound::Excluded(value) => Some(value),
            Bound::Unbounded => None,
        }
    }

    pub fn as_point(&self) -> Option<&Value> {
        match (&self.low, &self.high) {
            (Bound::Included(low), Bound::Included(high)) if low == high => Some(low),
            _ => None,
        }
    }

    fn start(&self) -> Cut<'_> {
        match &self.low {
            Bound::Unbounded => Cut::First,
            Bound::Included(value) => Cut::At(value, Ordering::Less),
            Bound::Excluded(value) => Cut::At(value, Ordering::Greater),
        }
    }

    fn end(&self) -> Cut<'_> {
        match &self.high {
            Bound::Unbounded => Cut::Last,
            Bound::Included(value) => Cut::At(value, Ordering::Greater),
            Bound::Excluded(value) => Cut::At(value, Ordering::Less),
        }
    }
}

/// A place between values: just before or just after one, or beyond them all.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cut<'a> {
    First,
    At(&'a Value, Ordering),
    Last,
}

/// Sorted ranges that do not touch, and whether NULL passes. A value set is ranges of one value each.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Domain {
    ranges: Vec<Range>,
    null_passes: bool,
}

impl Domain {
    pub fn new(ranges: impl IntoIterator<Item = Range>, null_passes: bool) -> Self {
        let mut sorted: Vec<Range> = ranges
            .into_iter()
            .filter(|range| range.start() < range.end())
            .collect();
        sorted.sort_by(|a, b| a.start().cmp(&b.start()));
        let mut ranges: Vec<Range> = Vec::with_capacity(sorted.len());
        for range in sorted {
            match ranges.last_mut() {
                Some(last) if range.start() <= last.end() => {
                    if range.end() > last.end() {
                        last.high = range.high;
                    }
                }
                _ => ranges.push(range),
            }
        }
        Self {
            ranges,
            null_passes,
        }
    }

    pub fn all() -> Self {
        Self::new([Range::ALL], true)
    }

    pub fn only_null() -> Self {
        Self::new([], true)
    }

    pub fn not_null() -> Self {
        Self::new([Range::ALL], false)
    }

    pub fn of_values(values: impl IntoIterator<Item = Value>) -> Self {
        Self::new(values.into_iter().map(Range::point), false)
    }

    /// `None` stands for NULL.
    pub fn of_one(value: Option<Value>) -> Self {
        value.map_or_else(Self::only_null, |value| Self::of_values([value]))
    }

    /// What passes `column OP value`; `None` if that is no comparison.
    pub fn of_comparison(op: Operator, value: Value) -> Option<Self> {
        use Bound::{Excluded, Included, Unbounded};
        let range = |low, high| Self::new([Range { low, high }], false);
        Some(match op {
            Operator::Eq | Operator::IsNotDistinctFrom => Self::of_values([value]),
            Operator::NotEq => Self::of_values([value]).other_values(),
            Operator::IsDistinctFrom => Self::of_values([value])
                .other_values()
                .union(&Self::only_null()),
            Operator::Lt => range(Unbounded, Excluded(value)),
            Operator::LtEq => range(Unbounded, Included(value)),
            Operator::Gt => range(Excluded(value), Unbounded),
            Operator::GtEq => range(Included(value), Unbounded),
            _ => return None,
        })
    }

    pub fn ranges(&self) -> &[Range] {
        &self.ranges
    }

    pub fn null_passes(&self) -> bool {
        self.null_passes
    }

    pub fn is_all(&self) -> bool {
        self.null_passes && self.ranges == [Range::ALL]
    }

    pub fn is_none(&self) -> bool {
        !self.null_passes && self.ranges.is_empty()
    }

    /// The values that pass, if they are a finite set.
    pub fn values(&self) -> Option<Vec<&Value>> {
        self.ranges.iter().map(Range::as_point).collect()
    }

    /// `None` stands for NULL.
    pub fn contains(&self, value: Option<&Value>) -> bool {
        let Some(value) = value else {
            return self.null_passes;
        };
        let next = self
            .ranges
            .partition_point(|range| range.end() <= Cut::At(value, Ordering::Less));
        self.ranges
            .get(next)
            .is_some_and(|range| (range.low.as_ref(), range.high.as_ref()).contains(value))
    }

    /// Takes time by the ranges of `other`, and little for those of this one.
    pub fn overlaps(&self, other: &Self) -> bool {
        let meets = |theirs: &Range| {
            let next = self
                .ranges
                .partition_point(|range| range.end() <= theirs.start());
            self.ranges
                .get(next)
                .is_some_and(|range| range.start() < theirs.end())
        };
        (self.null_passes && other.null_passes) || other.ranges.iter().any(meets)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::new(
            self.ranges.iter().chain(&other.ranges).cloned(),
            self.null_passes || other.null_passes,
        )
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let outside = self.other_values().union(&other.other_values());
        Self {
            null_passes: self.null_passes && other.null_passes,
            ..outside.other_values()
        }
    }

    /// The values that do not pass, NULL left out: what SQL's `NOT` makes of a comparison.
    pub fn other_values(&self) -> Self {
        let flip = |bound: &Bound<Value>| match bound {
            Bound::Unbounded => None,
            Bound::Included(value) => Some(Bound::Excluded(value.clone())),
            Bound::Excluded(value) => Some(Bound::Included(value.clone())),
        };
        let lows = [Some(Bound::Unbounded)]
            .into_iter()
            .chain(self.ranges.iter().map(|range| flip(&range.high)));
        let highs = self
            .ranges
            .iter()
            .map(|range| flip(&range.low))
            .chain([Some(Bound::Unbounded)]);
        Self::new(
            lows.zip(highs).filter_map(|(low, high)| {
                Some(Range {
                    low: low?,
                    high: high?,
                })
            }),
            false,
        )
    }

    /// What does not pass, be it a value or NULL.
    pub fn complement(&self) -> Self {
        Self {
            null_passes: !self.null_passes,
            ..self.other_values()
        }
    }

    pub fn is_within(&self, other: &Self) -> bool {
        !self.overlaps(&other.complement())
    }

    /// This domain if it has at most `max_ranges`, or else the one range that spans it.
    pub fn widened(self, max_ranges: usize) -> Self {
        match self.ranges.as_slice() {
            [first, .., last] if self.ranges.len() > max_ranges => Self::new(
                [Range {
                    low: first.low.clone(),
                    high: last.high.clone(),
                }],
                self.null_passes,
            ),
            _ => self,
        }
    }
}
