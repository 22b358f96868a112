//! Compares single values of two arrays by SQL's rules, which Arrow's total order does not follow.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Float64Type};
use tributary_spi::Result;

use crate::semantics::arguments::wrong_layout;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::semantics) enum Outcome {
    Less,
    Equal,
    Greater,
    /// Not equal, and in no order: a NaN took part.
    Unordered,
    /// A NULL took part.
    Unknown,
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
    Order,
}

type Comparator = Box<dyn Fn(usize, usize) -> Outcome>;

/// Both arrays have the same type, and no map within it.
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
                left.value(i)
                    .partial_cmp(&right.value(j))
                    .map_or(Outcome::Unordered, Outcome::from)
            })
        }
        DataType::List(_) => {
            let (left, right) = (
                left.as_list::<i32>().clone(),
                right.as_list::<i32>().clone(),
            );
            let elements = comparator(left.values(), right.values(), purpose)?;
            Box::new(move |i, j| {
                let (a, b) = (left.value_offsets(), right.value_offsets());
                let (a, b) = (
                    a[i] as usize..a[i + 1] as usize,
                    b[j] as usize..b[j + 1] as usize,
                );
                let lengths = a.len().cmp(&b.len());
                if purpose == Purpose::Equality && lengths.is_ne() {
                    return lengths.into();
                }
                combine(
                    a.zip(b)
                        .map(|(i, j)| elements(i, j))
                        .chain([lengths.into()]),
                    purpose,
                )
            })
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
