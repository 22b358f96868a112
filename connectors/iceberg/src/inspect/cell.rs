//! A value of any type in a table about a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray, new_empty_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};
use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};
use tributary_spi::{Result, SqlType, Value};

use crate::datum::Datum;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Cell {
    Null,
    One(Datum),
    /// The elements of an array, the fields of a row, or the entries of a map as rows.
    Parts(Vec<Cell>),
}

impl Cell {
    pub fn parts<T: Into<Self>>(parts: impl IntoIterator<Item = T>) -> Self {
        Self::Parts(parts.into_iter().map(Into::into).collect())
    }

    pub fn map<K: Into<Self>, V: Into<Self>>(entries: impl IntoIterator<Item = (K, V)>) -> Self {
        Self::parts(
            entries
                .into_iter()
                .map(|(key, value)| Self::Parts(vec![key.into(), value.into()])),
        )
    }

    pub fn instant(millis: i64) -> Self {
        millis.saturating_mul(1000).into()
    }

    pub fn null_if_empty(self) -> Self {
        if self.as_parts().is_empty() {
            Self::Null
        } else {
            self
        }
    }

    fn as_parts(&self) -> &[Self] {
        match self {
            Self::Parts(parts) => parts,
            _ => &[],
        }
    }
}

impl From<Datum> for Cell {
    fn from(value: Datum) -> Self {
        Self::One(value)
    }
}

impl From<i64> for Cell {
    fn from(value: i64) -> Self {
        Datum::integer(value).into()
    }
}

impl From<i32> for Cell {
    fn from(value: i32) -> Self {
        Datum::integer(value).into()
    }
}

impl From<bool> for Cell {
    fn from(value: bool) -> Self {
        Datum::Plain(Value::Boolean(value)).into()
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Datum::text(text).into()
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

pub fn array(cells: Vec<&Cell>, ty: &SqlType) -> Result<ArrayRef> {
    let nulls = || {
        Some(NullBuffer::from_iter(
            cells.iter().map(|it| !matches!(it, Cell::Null)),
        ))
    };
    let offsets = || OffsetBuffer::from_lengths(cells.iter().map(|it| it.as_parts().len()));
    let parts = || {
        cells
            .iter()
            .flat_map(|it| it.as_parts())
            .collect::<Vec<_>>()
    };
    Ok(match (ty, ty.arrow_type()) {
        (_, layout) if cells.is_empty() => new_empty_array(&layout),
        (SqlType::Array(element), DataType::List(field)) => Arc::new(ListArray::try_new(
            field,
            offsets(),
            array(parts(), element)?,
            nulls(),
        )?),
        (SqlType::Row(fields), DataType::Struct(layout)) => Arc::new(rows(
            &cells,
            fields.iter().map(|it| &it.ty),
            layout,
            nulls(),
        )?),
        (SqlType::Map(key, value), DataType::Map(field, is_sorted)) => {
            let layout = match field.data_type() {
                DataType::Struct(fields) => fields.clone(),
                _ => Fields::empty(),
            };
            Arc::new(MapArray::try_new(
                field,
                offsets(),
                rows(&parts(), [&**key, &**value].into_iter(), layout, None)?,
                nulls(),
                is_sorted,
            )?)
        }
        (_, layout) => {
            let null = ScalarValue::try_from(layout)?;
            let scalar = |cell: &&Cell| match cell {
                Cell::One(value) => value.to_scalar(ty).unwrap_or_else(|| null.clone()),
                _ => null.clone(),
            };
            ScalarValue::iter_to_array(cells.iter().map(scalar))?
        }
    })
}

fn rows<'a>(
    cells: &[&Cell],
    types: impl Iterator<Item = &'a SqlType>,
    layout: Fields,
    nulls: Option<NullBuffer>,
) -> Result<StructArray> {
    let field = |(at, ty): (usize, &SqlType)| {
        array(
            cells
                .iter()
                .map(|it| it.as_parts().get(at).unwrap_or(&Cell::Null))
                .collect(),
            ty,
        )
    };
    Ok(StructArray::try_new(
        layout,
        types.enumerate().map(field).collect::<Result<_>>()?,
        nulls,
    )?)
}
