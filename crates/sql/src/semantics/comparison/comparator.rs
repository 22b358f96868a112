//! Compares single values of two arrays by SQL's rules, which Arrow's total order does not follow.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Float64Type};
use tributary_spi::{Error, Result};

use super::identity::canonical;
use crate::semantics::arguments::wrong_layout;
use crate::semantics::collections::places_of;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::semantics) enum Outcome {
    Less,
    Equal,
    Greater,
    /// Not equal, because a NaN took part.
    Unordered,
    /// A NULL took part.
    Unknown,
}

impl Outcome {
    /// The outcome of a comparison for order.
    pub fn ordering(self) -> Result<Ordering> {
        match self {
            Self::Less => Ok(Ordering::Less),
            Self::Equal => Ok(Ordering::Equal),
            Self::Greater => Ok(Ordering::Greater),
            Self::Unordered | Self::Unknown => Err(Error::not_supported(
                "Arrays and rows with null elements cannot be ordered",
            )),
        }
    }
}

impl From<Ordering> for Outcome {
    fn from(ordering: Ordering) -> Self {
        match ordering {
            Ordering::Less => Self::Less,
            Ordering::Equal => Self::Equal,
            Ordering::Greater => Self::Greater,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::semantics) enum Purpose {
    /// A difference anywhere decides, even after a NULL. Its direction means nothing.
    Equality,
    /// NaN comes last.
    Order,
    /// NaN comes first, so that it is the greatest only of NaNs.
    Greatest,
}

pub(in crate::semantics) type Comparator = Box<dyn Fn(usize, usize) -> Outcome>;

/// Both arrays have the same type. Maps have no order.
pub(in crate::semantics) fn comparator(
    left: &ArrayRef,
    right: &ArrayRef,
    purpose: Purpose,
) -> Result<Comparator> {
    if left.data_type() != right.data_type() {
        return Err(wrong_layout(right));
    }
    let compare: Comparator = match left.data_type() {
        DataType::Null => return Ok(Box::new(|_, _| Outcome::Unknown)),
        DataType::Float32 | DataType::Float64 => {
            let doubles = |array| {
                cast(array, &DataType::Float64)
                    .map(|array| array.as_primitive::<Float64Type>().clone())
            };
            let (left, right) = (doubles(left)?, doubles(right)?);
            Box::new(move |i, j| {
                let (a, b) = (left.value(i), right.value(j));
                match (a.partial_cmp(&b), purpose) {
                    (Some(ordering), _) => ordering.into(),
                    (None, Purpose::Equality) => Outcome::Unordered,
                    (None, Purpose::Order) => a.is_nan().cmp(&b.is_nan()).into(),
                    (None, Purpose::Greatest) => b.is_nan().cmp(&a.is_nan()).into(),
                }
            })
        }
        DataType::List(_) => {
            let (left, right) = (left.as_list::<i32>(), right.as_list::<i32>());
            let elements = comparator(left.values(), right.values(), purpose)?;
            sequences(
                left.offsets().clone(),
                right.offsets().clone(),
                elements,
                purpose,
            )
        }
        DataType::Map(..) => {
            let (left, right) = (canonical(left)?, canonical(right)?);
            let (left, right) = (left.as_map(), right.as_map());
            let entries = |maps: &MapArray| -> ArrayRef { Arc::new(maps.entries().clone()) };
            let entries = comparator(&entries(left), &entries(right), purpose)?;
            sequences(
                left.offsets().clone(),
                right.offsets().clone(),
                entries,
                purpose,
            )
        }
        DataType::Struct(_) => {
            let columns = left
                .as_struct()
                .columns()
                .iter()
                .zip(right.as_struct().columns());
            let fields = columns
                .map(|(left, right)| comparator(left, right, purpose))
                .collect::<Result<Vec<_>>>()?;
            Box::new(move |i, j| combine(fields.iter().map(|field| field(i, j)), purpose))
        }
        _ => {
            let compare = make_comparator(left, right, SortOptions::default())?;
            Box::new(move |i, j| compare(i, j).into())
        }
    };
    if left.null_count() + right.null_count() == 0 {
        return Ok(compare);
    }
    let (left, right) = (left.clone(), right.clone());
    Ok(Box::new(move |i, j| {
        if left.is_null(i) || right.is_null(j) {
            Outcome::Unknown
        } else {
            compare(i, j)
        }
    }))
}

fn sequences(
    left: OffsetBuffer<i32>,
    right: OffsetBuffer<i32>,
    elements: Comparator,
    purpose: Purpose,
) -> Comparator {
    Box::new(move |i, j| {
        let (a, b) = (places_of(&left, i), places_of(&right, j));
        let lengths = a.len().cmp(&b.len());
        if purpose == Purpose::Equality && lengths.is_ne() {
            return lengths.into();
        }
        let pairs = a.zip(b).map(|(i, j)| elements(i, j));
        combine(pairs.chain([lengths.into()]), purpose)
    })
}

fn combine(parts: impl Iterator<Item = Outcome>, purpose: Purpose) -> Outcome {
    let mut outcome = Outcome::Equal;
    for part in parts {
        match part {
            Outcome::Equal => {}
            Outcome::Unknown if purpose == Purpose::Equality => outcome = part,
            _ => return part,
        }
    }
    outcome
}
