//! What an index knows of one column in one file.

use bloomfilter::Bloom;
use roaring::RoaringBitmap;
use tributary_spi::{ColumnKey, Domain, Value};

/// About what a value or a row group takes in memory, beside its filter or bitmap.
pub(crate) const ITEM_BYTES: usize = 160;

#[derive(Debug)]
pub struct Entry {
    pub key: ColumnKey,
    pub(crate) groups: Vec<Group>,
}

/// A row group or a stripe.
#[derive(Debug)]
pub(crate) struct Group {
    pub rows: u64,
    /// At most one range, and perhaps NULL.
    pub bounds: Domain,
    pub detail: Detail,
}

#[derive(Debug)]
pub(crate) enum Detail {
    None,
    /// Of each value's [`Value::code`].
    Bloom(Bloom<u64>),
    /// The rows of each value, in the order of the values. `None` is NULL.
    Bitmaps(Vec<(Option<Value>, RoaringBitmap)>),
}

/// Some rows of one group.
#[derive(Debug)]
pub(crate) enum Rows {
    None,
    Some(RoaringBitmap),
    All,
}

impl Entry {
    pub fn memory_size(&self) -> usize {
        let groups = self.groups.iter().map(Group::memory_size);
        ITEM_BYTES + groups.sum::<usize>()
    }
}

impl Group {
    pub fn memory_size(&self) -> usize {
        let of_value = |(value, rows): &(Option<Value>, RoaringBitmap)| match value {
            Some(Value::Text(text)) => ITEM_BYTES + rows.serialized_size() + text.len(),
            _ => ITEM_BYTES + rows.serialized_size(),
        };
        ITEM_BYTES
            + match &self.detail {
                Detail::None => 0,
                Detail::Bloom(filter) => filter.as_slice().len(),
                Detail::Bitmaps(values) => values.iter().map(of_value).sum(),
            }
    }

    /// At least those whose value is in the domain.
    pub fn rows_within(&self, domain: &Domain) -> Rows {
        if !domain.overlaps(&self.bounds) {
            return Rows::None;
        }
        match &self.detail {
            Detail::Bloom(filter) if !(domain.null_passes() && self.bounds.null_passes()) => {
                let may_hold = |value: &Value| {
                    self.bounds.contains(Some(value)) && filter.check(&value.code().cast_unsigned())
                };
                let mut points = domain.ranges().iter().map(|range| range.as_point());
                match points.any(|point| point.is_none_or(may_hold)) {
                    true => Rows::All,
                    false => Rows::None,
                }
            }
            Detail::Bitmaps(_) => self.rows_where(|value| domain.contains(value)),
            _ => Rows::All,
        }
    }

    /// At least those whose value `passes`.
    pub fn rows_where(&self, passes: impl Fn(Option<&Value>) -> bool) -> Rows {
        let Detail::Bitmaps(values) = &self.detail else {
            return Rows::All;
        };
        let passing = values.iter().filter(|(value, _)| passes(value.as_ref()));
        Rows::of(roaring::MultiOps::union(passing.map(|(_, rows)| rows)))
    }
}

impl Rows {
    fn of(rows: RoaringBitmap) -> Self {
        match rows.is_empty() {
            true => Self::None,
            false => Self::Some(rows),
        }
    }

    /// Looks at the other only if that matters.
    pub fn and(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::None => Self::None,
            Self::All => other(),
            Self::Some(one) => match other() {
                Self::None => Self::None,
                Self::Some(another) => Self::of(one & another),
                Self::All => Self::Some(one),
            },
        }
    }

    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::All, _) | (_, Self::All) => Self::All,
            (Self::None, rows) | (rows, Self::None) => rows,
            (Self::Some(one), Self::Some(another)) => Self::Some(one | another),
        }
    }
}
