//! Small tables that the coordinator makes row by row.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::cast;
use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};
use tributary_spi::{
    BatchStream, Column, Handle, Placement, Result, Scan, Split, SplitStream, SqlType, Table,
    TableName, Value,
};

#[derive(Clone)]
pub(crate) struct Cell(Option<Value>);

impl Cell {
    pub const NULL: Self = Self(None);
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
