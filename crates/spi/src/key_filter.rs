//! The keys on the build side of a join, as a filter for its other side.

use std::collections::BTreeSet;
use std::ops::Bound;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::constraint::MAX_RANGES;
use crate::{Domain, KeySet, Range, SqlType, Value};

/// More rows than this are not searched for a short list of values.
const MAX_ROWS_LISTED: usize = 8 * MAX_RANGES;
/// A longer text is not worth sending to a source.
const MAX_TEXT_BYTES: usize = 256;

/// Lets through at least the keys that it was made of. Integers of all widths are alike to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyFilter {
    /// The keys if they are few, or else their range.
    pub domain: Domain,
    /// `None` if there are too many.
    pub set: Option<KeySet>,
}

/// Runs `$body` with `$code` as a function from a row of `$array` to the code of its value.
macro_rules! with_codes {
    ($array:expr, |$code:ident| $body:expr) => {{
        macro_rules! primitive {
            ($type:ty, $convert:expr) => {{
                let values = &$array.as_primitive::<$type>().values()[..];
                let $code = |row: usize| $convert(values[row]);
                Some($body)
            }};
        }
        match $array.data_type() {
            DataType::Int8 => primitive!(Int8Type, i64::from),
            DataType::Int16 => primitive!(Int16Type, i64::from),
            DataType::Int32 => primitive!(Int32Type, i64::from),
            DataType::Int64 => primitive!(Int64Type, i64::from),
            DataType::Date32 => primitive!(Date32Type, i64::from),
            DataType::Time64(TimeUnit::Microsecond) => primitive!(Time64MicrosecondType, i64::from),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                primitive!(TimestampMicrosecondType, i64::from)
            }
            DataType::Decimal128(..) => primitive!(Decimal128Type, decimal_code),
            DataType::Boolean => {
                let values = $array.as_boolean();
                let $code = |row: usize| i64::from(values.value(row));
                Some($body)
            }
            DataType::Utf8View => {
                let values = $array.as_string_view();
                let $code = |row: usize| text_code(values.value(row));
                Some($body)
            }
            _ => None,
        }
    }};
}

impl KeyFilter {
    pub fn supports(layout: &DataType) -> bool {
        let empty = arrow::array::new_empty_array(layout);
        with_codes!(empty, |_code| ()).is_some()
    }

    /// The [`Value::code`] of each value that is not NULL.
    pub fn codes(values: &dyn Array) -> Option<Vec<i64>> {
        with_codes!(values, |code| match values.nulls() {
            Some(nulls) => nulls.valid_indices().map(code).collect(),
            None => (0..values.len()).map(code).collect(),
        })
    }

    pub fn all() -> Self {
        Self {
            domain: Domain::all(),
            set: None,
        }
    }

    /// `parts` such filters will be merged into one.
    pub fn new(keys: &ArrayRef, null_matches: bool, parts: usize) -> Self {
        let Some(codes) = Self::codes(keys.as_ref()) else {
            return Self::all();
        };
        let ranges = listed(keys).unwrap_or_else(|| vec![spanned(keys).unwrap_or(Range::ALL)]);
        Self {
            domain: Domain::new(ranges, null_matches && keys.null_count() > 0),
            set: KeySet::new(&codes, codes.len() * parts),
        }
    }

    pub fn union(&self, other: &Self) -> Self {
        let sets = self.set.as_ref().zip(other.set.as_ref());
        Self {
            domain: self.domain.union(&other.domain).widened(MAX_RANGES),
            set: sets.and_then(|(one, another)| one.union(another)),
        }
    }

    /// The keys of a column of this type, if they are known one by one and are no more than `most`.
    pub fn listed(&self, ty: &SqlType, most: usize) -> Option<Domain> {
        let is_own_code = ty.is_integer() || *ty == SqlType::Date;
        let bitmap = self
            .set
            .as_ref()
            .filter(|set| is_own_code && matches!(set, KeySet::Bitmap { .. }))?;
        let codes: Vec<_> = bitmap.bitmap_codes().take(most + 1).collect();
        let points = codes.iter().map(|code| Range::point(Value::Integer(*code)));
        (codes.len() <= most).then(|| Domain::new(points, self.domain.null_passes()))
    }

    /// The rows that may pass; `None` if it cannot tell.
    pub fn test(&self, values: &dyn Array) -> Option<BooleanBuffer> {
        let set = self.set.as_ref()?;
        let found = with_codes!(values, |code| {
            BooleanBuffer::collect_bool(values.len(), |row| set.contains(code(row)))
        })?;
        Some(match values.nulls() {
            None => found,
            Some(valid) if self.domain.null_passes() => &found | &!valid.inner(),
            Some(valid) => &found & valid.inner(),
        })
    }

    /// Whether any of these values may pass.
    pub fn may_match(&self, held: &Domain) -> bool {
        let in_set = |set: &KeySet, range: &Range| match (range.as_point(), &range.low, &range.high)
        {
            (Some(value), ..) => set.contains(value.code()),
            (_, Bound::Included(Value::Integer(low)), Bound::Included(Value::Integer(high))) => {
                set.may_contain_any(*low, *high)
            }
            _ => true,
        };
        let any_in_set = |set| held.ranges().iter().any(|range| in_set(set, range));
        (held.null_passes() && self.domain.null_passes())
            || (self.domain.overlaps(held) && self.set.as_ref().is_none_or(any_in_set))
    }
}

impl Value {
    /// Equal values have equal codes. Indexes store them, so they never change.
    pub fn code(&self) -> i64 {
        match self {
            Self::Boolean(value) => i64::from(*value),
            Self::Integer(value) => *value,
            Self::Decimal(value) => decimal_code(*value),
            Self::Text(value) => text_code(value),
        }
    }
}

fn decimal_code(digits: i128) -> i64 {
    digits as i64
}

fn text_code(text: &str) -> i64 {
    XxHash64::oneshot(0, text.as_bytes()) as i64
}

fn short_value(scalar: datafusion::error::Result<ScalarValue>) -> Option<Value> {
    Value::from_scalar(&scalar.ok()?)
        .filter(|value| !matches!(value, Value::Text(text) if text.len() > MAX_TEXT_BYTES))
}

fn listed(keys: &ArrayRef) -> Option<Vec<Range>> {
    if keys.len() - keys.null_count() > MAX_ROWS_LISTED {
        return None;
    }
    let mut values = BTreeSet::new();
    for row in (0..keys.len()).filter(|row| keys.is_valid(*row)) {
        values.insert(short_value(ScalarValue::try_from_array(keys, row))?);
        if values.len() > MAX_RANGES {
            return None;
        }
    }
    Some(values.into_iter().map(Range::point).collect())
}

fn spanned(keys: &ArrayRef) -> Option<Range> {
    let bound = |extreme: &mut dyn Accumulator| {
        extreme.update_batch(std::slice::from_ref(keys)).ok()?;
        short_value(extreme.evaluate()).map(Bound::Included)
    };
    Some(Range {
        low: bound(&mut MinAccumulator::try_new(keys.data_type()).ok()?)?,
        high: bound(&mut MaxAccumulator::try_new(keys.data_type()).ok()?)?,
    })
}
