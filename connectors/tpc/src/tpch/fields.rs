//! How a table's row structs become columns.

use std::fmt::{Display, Write};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringViewBuilder,
};
use arrow::datatypes::{DataType, SchemaRef};
use tpchgen::dates::TPCHDate;
use tpchgen::decimal::TPCHDecimal;
use tpchgen::distribution::Distributions;
use tpchgen::text::TextPool;
use tributary_spi::{Error, Result, Scan, SqlType};

use crate::dataset::{Generator, Key, batch, unknown};

pub(super) struct Definition {
    pub name: &'static str,
    /// At a scale factor.
    pub units: fn(f64) -> u64,
    pub rows_per_unit: f64,
    pub key: Key,
    pub rows: &'static dyn AnyRows,
}

/// The arguments of a tpchgen generator.
pub(super) struct Start {
    pub scale: f64,
    /// Counted from 1.
    pub part: i32,
    pub parts: i32,
    pub words: &'static Distributions,
    pub text: &'static TextPool,
}

type RowIterator<R> = Box<dyn Iterator<Item = R> + Send>;

pub(super) struct Rows<R: 'static> {
    pub start: fn(Start) -> RowIterator<R>,
    pub fields: &'static [(&'static str, Field<R>)],
}

pub(super) enum Field<R> {
    Bigint(fn(&R) -> i64),
    Integer(fn(&R) -> i32),
    /// A double or a decimal, as the catalog says.
    Money(fn(&R) -> TPCHDecimal),
    Date(fn(&R) -> TPCHDate),
    Varchar(u32, fn(&R) -> &dyn Display),
}

impl<R> Field<R> {
    fn sql_type(&self, money: &SqlType) -> SqlType {
        match self {
            Self::Bigint(_) => SqlType::Bigint,
            Self::Integer(_) => SqlType::Integer,
            Self::Money(_) => money.clone(),
            Self::Date(_) => SqlType::Date,
            Self::Varchar(length, _) => SqlType::Varchar(Some(*length)),
        }
    }

    fn array(&self, rows: &[R], data_type: &DataType) -> Result<ArrayRef> {
        let values = rows.iter();
        Ok(match self {
            Self::Bigint(get) => Arc::new(Int64Array::from_iter_values(values.map(get))),
            Self::Integer(get) => Arc::new(Int32Array::from_iter_values(values.map(get))),
            Self::Money(get) if data_type.is_floating() => Arc::new(
                Float64Array::from_iter_values(values.map(|row| get(row).as_f64())),
            ),
            Self::Money(get) => {
                let cents = Decimal128Array::from_iter_values(
                    values.map(|row| get(row).into_inner().into()),
                );
                Arc::new(cents.with_data_type(data_type.clone()))
            }
            Self::Date(get) => Arc::new(Date32Array::from_iter_values(
                values.map(|row| get(row).to_unix_epoch()),
            )),
            Self::Varchar(_, get) => {
                let mut builder = StringViewBuilder::with_capacity(rows.len());
                let mut text = String::new();
                for row in values {
                    text.clear();
                    write!(text, "{}", get(row)).map_err(Error::internal)?;
                    builder.append_value(&text);
                }
                Arc::new(builder.finish())
            }
        })
    }
}

/// [`Rows`], whatever its row struct.
pub(super) trait AnyRows: Sync {
    fn columns(&self, money: &SqlType) -> Vec<(&'static str, SqlType)>;

    fn generator(&self, scan: &Scan, start: Start) -> Result<Box<dyn Generator>>;
}

impl<R> AnyRows for Rows<R> {
    fn columns(&self, money: &SqlType) -> Vec<(&'static str, SqlType)> {
        self.fields
            .iter()
            .map(|(name, field)| (*name, field.sql_type(money)))
            .collect()
    }

    fn generator(&self, scan: &Scan, start: Start) -> Result<Box<dyn Generator>> {
        let fields = self.fields;
        let field = |column: &usize| {
            fields
                .get(*column)
                .map(|(_, field)| field)
                .ok_or_else(|| unknown(column))
        };
        let fields = scan.columns.iter().map(field).collect::<Result<_>>()?;
        Ok(Box::new(FieldGenerator {
            rows: (self.start)(start),
            fields,
            schema: scan.schema(),
        }))
    }
}

struct FieldGenerator<R: 'static> {
    rows: RowIterator<R>,
    fields: Vec<&'static Field<R>>,
    schema: SchemaRef,
}

impl<R> Generator for FieldGenerator<R> {
    fn next_batch(&mut self, rows: usize) -> Result<RecordBatch> {
        let rows: Vec<R> = self.rows.by_ref().take(rows).collect();
        let typed = self.fields.iter().zip(self.schema.fields());
        let columns = typed
            .map(|(field, column)| field.array(&rows, column.data_type()))
            .collect::<Result<_>>()?;
        batch(&self.schema, columns, rows.len())
    }
}
