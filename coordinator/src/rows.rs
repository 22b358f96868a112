//! Small tables that the coordinator makes row by row.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::cast;
use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};
use tributary_spi::{
    BatchStream, Column, Handle, Placement, Result, Scan, Split, SplitStream, SqlType, Table,
    TableName,
};

#[derive(Clone)]
pub(crate) struct Cell(Option<Value>);

impl Cell {
    pub const NULL: Self = Self(None);

    pub fn time(millis: impl Into<Option<i64>>) -> Self {
        millis
            .into()
            .and_then(DateTime::from_timestamp_millis)
            .into()
    }

    /// For a `double` column.
    pub fn millis(micros: impl Into<Option<u64>>) -> Self {
        micros.into().map(|it| it as f64 / 1000.0).into()
    }

    /// A time is given in milliseconds since the epoch.
    pub fn into_json(self, ty: &SqlType) -> serde_json::Value {
        match (self.0, ty) {
            (Some(Value::Integer(micros)), SqlType::TimestampWithZone(..)) => {
                (micros / 1000).into()
            }
            (Some(Value::Integer(number)), _) => number.into(),
            (Some(Value::Boolean(flag)), _) => flag.into(),
            (Some(Value::Double(number)), _) => number.into(),
            (Some(Value::Text(text)), _) => text.into(),
            (None, _) => serde_json::Value::Null,
        }
    }
}

#[derive(Clone, PartialEq)]
enum Value {
    Boolean(bool),
    /// Also a time, in microseconds.
    Integer(i64),
    Double(f64),
    Text(String),
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self(Some(Value::Double(number)))
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self(Some(Value::Text(text)))
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<bool> for Cell {
    fn from(flag: bool) -> Self {
        Self(Some(Value::Boolean(flag)))
    }
}

impl From<i32> for Cell {
    fn from(number: i32) -> Self {
        Self(Some(Value::Integer(number.into())))
    }
}

impl From<u64> for Cell {
    fn from(number: u64) -> Self {
        Self(i64::try_from(number).ok().map(Value::Integer))
    }
}

impl From<DateTime<Utc>> for Cell {
    fn from(time: DateTime<Utc>) -> Self {
        Self(Some(Value::Integer(time.timestamp_millis() * 1000)))
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}

/// A row that is shorter than `columns` ends in NULLs.
pub(crate) fn batch(columns: &[Column], rows: &[Vec<Cell>]) -> Result<RecordBatch> {
    let array = |(index, column): (usize, &Column)| -> Result<ArrayRef> {
        let values = rows
            .iter()
            .map(|row| row.get(index).and_then(|cell| cell.0.as_ref()));
        Ok(match column.ty {
            SqlType::Varchar(_) => {
                Arc::new(StringViewArray::from_iter(values.map(
                    |value| match value {
                        Some(Value::Text(text)) => Some(text),
                        _ => None,
                    },
                )))
            }
            SqlType::Double => Arc::new(arrow::array::Float64Array::from_iter(values.map(
                |value| match value {
                    Some(Value::Double(number)) => Some(*number),
                    _ => None,
                },
            ))),
            SqlType::Boolean => Arc::new(BooleanArray::from_iter(
                values.map(|value| Some(*value? == Value::Boolean(true))),
            )),
            _ => {
                let numbers = Int64Array::from_iter(values.map(|value| match value {
                    Some(Value::Integer(number)) => Some(*number),
                    _ => None,
                }));
                cast(&numbers, &column.ty.arrow_type())?
            }
        })
    };
    Ok(RecordBatch::try_new(
        Column::schema(columns),
        columns
            .iter()
            .enumerate()
            .map(array)
            .collect::<Result<_>>()?,
    )?)
}

pub(crate) fn table(name: &TableName, columns: &[(&str, SqlType)]) -> Table {
    Table {
        name: name.clone(),
        columns: columns
            .iter()
            .map(|(name, ty)| Column::new(*name, ty.clone()))
            .collect(),
        handle: Handle::default(),
        version: None,
        placement: Placement::System,
    }
}

pub(crate) fn one_split() -> SplitStream {
    stream::iter([Ok(Split::new(Handle::default()))]).boxed()
}

/// The scan's columns of `rows`, which have all of the table's.
pub(crate) fn read(
    scan: Arc<Scan>,
    rows: impl Future<Output = Result<Vec<Vec<Cell>>>> + Send + 'static,
) -> BatchStream {
    stream::once(
        async move { Ok(batch(&scan.table.columns, &rows.await?)?.project(&scan.columns)?) },
    )
    .boxed()
}
