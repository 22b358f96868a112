//! What the values seen so far say about a column's type.

use std::collections::HashMap;

use tributary_spi::{Column, RowField, SqlType};

use super::scalar::CANDIDATES;
use crate::InferredSchema;

/// Objects with more keys than this among them are maps of some kind, and stay JSON.
const MAX_ROW_FIELDS: usize = 256;

#[derive(Debug, Clone, Default)]
pub enum Shape {
    /// Nothing but NULL.
    #[default]
    Empty,
    /// One bit for each of the `CANDIDATES` that all values fit.
    Scalar(u8),
    Array(Box<Shape>),
    Object(Members),
    Json,
}

impl Shape {
    /// The shape of one value, which may only be given a type that is `allowed`.
    pub fn of_scalar(text: &str, allowed: impl Fn(&SqlType) -> bool) -> Self {
        let fitting = CANDIDATES
            .iter()
            .enumerate()
            .filter(|(_, (ty, fits))| allowed(ty) && fits(text));
        Self::Scalar(fitting.map(|(bit, _)| 1 << bit).sum())
    }

    /// Takes in a CSV field.
    pub fn observe(&mut self, field: &str) {
        let text = field.trim_ascii();
        match self {
            _ if text.is_empty() => {}
            Self::Scalar(bits) => {
                let unfit = CANDIDATES
                    .iter()
                    .enumerate()
                    .filter(|(bit, (_, fits))| *bits & (1 << bit) != 0 && !fits(text));
                *bits &= !unfit.map(|(bit, _)| 1 << bit).sum::<u8>();
            }
            _ => self.merge(Self::of_scalar(text, |_| true)),
        }
    }

    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Empty) => {}
            (Self::Empty, other) => *self = other,
            (Self::Scalar(bits), Self::Scalar(other)) => *bits &= other,
            (Self::Array(element), Self::Array(other)) => element.merge(*other),
            (Self::Object(members), Self::Object(other))
                if members.shapes.len() <= MAX_ROW_FIELDS =>
            {
                members.merge(other)
            }
            _ => *self = Self::Json,
        }
    }

    /// Whether the values are numbers, dates or the like, and not just text.
    pub fn is_typed(&self) -> bool {
        matches!(self, Self::Scalar(bits) if *bits != 0)
    }

    fn sql_type(self) -> SqlType {
        match self {
            Self::Empty => SqlType::VARCHAR,
            Self::Scalar(bits) => CANDIDATES
                .get(bits.trailing_zeros() as usize)
                .map_or(SqlType::VARCHAR, |(ty, _)| ty.clone()),
            Self::Array(element) => SqlType::Array(Box::new(element.sql_type())),
            Self::Object(members) if (1..=MAX_ROW_FIELDS).contains(&members.shapes.len()) => {
                SqlType::Row(
                    members
                        .shapes
                        .into_iter()
                        .map(|(name, shape)| RowField {
                            name: Some(name),
                            ty: shape.sql_type(),
                        })
                        .collect(),
                )
            }
            Self::Object(_) | Self::Json => SqlType::Json,
        }
    }
}

/// Named shapes, in the order in which the names were first seen.
#[derive(Debug, Clone, Default)]
pub struct Members {
    shapes: Vec<(String, Shape)>,
    positions: HashMap<String, usize>,
}

impl Members {
    pub fn add(&mut self, name: String, shape: Shape) {
        match self
            .positions
            .get(&name)
            .and_then(|position| self.shapes.get_mut(*position))
        {
            Some((_, known)) => known.merge(shape),
            None => {
                self.positions.insert(name.clone(), self.shapes.len());
                self.shapes.push((name, shape));
            }
        }
    }

    fn merge(&mut self, other: Self) {
        other
            .shapes
            .into_iter()
            .for_each(|(name, shape)| self.add(name, shape));
    }
}

/// The first rows of one or more files.
#[derive(Debug, Default)]
pub struct Sample {
    pub columns: Members,
    pub rows: u64,
    pub bytes: u64,
}

impl Sample {
    pub fn merge(mut self, other: Self) -> Self {
        self.columns.merge(other.columns);
        Self {
            columns: self.columns,
            rows: self.rows + other.rows,
            bytes: self.bytes + other.bytes,
        }
    }

    pub fn into_schema(self, all_varchar: bool) -> InferredSchema {
        let column = |(name, shape): (String, Shape)| {
            Column::new(
                name,
                if all_varchar {
                    SqlType::VARCHAR
                } else {
                    shape.sql_type()
                },
            )
        };
        InferredSchema {
            columns: self.columns.shapes.into_iter().map(column).collect(),
            text_row_bytes: Some(self.bytes / self.rows.max(1)),
        }
    }
}
