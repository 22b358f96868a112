//! Rows from a driver, appended straight to Arrow builders.

use std::mem;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder,
    Float64Builder, Int8Builder, Int16Builder, Int32Builder, Int64Builder, ListArray,
    NullBufferBuilder, RecordBatch, RecordBatchOptions, StringArray, StringViewArray,
    Time64MicrosecondBuilder, TimestampMicrosecondBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Decimal128Type, DecimalType, Field, SchemaRef};
use arrow::temporal_conversions::MICROSECONDS_IN_DAY;
use tributary_spi::{Counter, Error, ReadRequest, Result, Scan, SqlType};

use crate::{json, source_error};

/// A batch ends with the row that takes it past this many bytes from the source.
const MAX_BATCH_BYTES: usize = 2 << 20;

/// One value from a source.
#[derive(Debug, Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Real(f32),
    Double(f64),
    /// The digits, at the column's scale.
    Decimal(i128),
    /// Binary data, or text in UTF-8.
    Bytes(&'a [u8]),
    /// Days since 1970.
    Date(i32),
    /// Microseconds since midnight.
    Time(i64),
    /// Microseconds since 1970.
    Timestamp(i64),
}

/// Why a source's value is no value of its column's type.
#[derive(Debug)]
pub enum BadValue {
    /// The source sent another type than it declared, or bytes that are no value of it.
    WrongType,
    OutOfRange,
    TooPrecise,
    /// A value with no counterpart, named as in "it holds …".
    Unrepresentable(String),
}

impl BadValue {
    fn explain(&self) -> String {
        match self {
            Self::WrongType => "the source sent another type; has the table changed?".to_owned(),
            Self::OutOfRange => "it holds a value outside that type's range".to_owned(),
            Self::TooPrecise => "it holds a number with more fraction digits. \
                 Raise 'decimal-default-scale', or set 'decimal-rounding-mode' to HALF_UP"
                .to_owned(),
            Self::Unrepresentable(value) => format!("it holds {value}"),
        }
    }
}

pub struct BatchBuilder {
    scan: Arc<Scan>,
    schema: SchemaRef,
    columns: Vec<ColumnBuilder>,
    rows: usize,
    max_rows: usize,
    bytes: usize,
    physical_bytes: Counter,
}

impl BatchBuilder {
    pub fn new(request: &ReadRequest) -> Result<Self> {
        let scan = &request.scan;
        let columns = scan
            .columns
            .iter()
            .filter_map(|column| scan.table.columns.get(*column));
        Ok(Self {
            scan: Arc::clone(scan),
            schema: scan.schema(),
            columns: columns
                .map(|column| ColumnBuilder::new(&column.ty, 0))
                .collect::<Result<_>>()?,
            rows: 0,
            max_rows: request.batch_size.max(1),
            bytes: 0,
            physical_bytes: request.physical_bytes.clone(),
        })
    }

    pub fn is_full(&self) -> bool {
        self.is_full_with(0, 0)
    }

    /// Whether it would be, with that many more rows and bytes.
    pub fn is_full_with(&self, rows: usize, bytes: usize) -> bool {
        self.rows + rows >= self.max_rows || self.bytes + bytes >= MAX_BATCH_BYTES
    }

    /// Adds rows that took `bytes` on the wire. `decode` appends their values at a position.
    pub fn append_rows(
        &mut self,
        rows: usize,
        bytes: usize,
        mut decode: impl FnMut(usize, &mut ColumnBuilder) -> Result<(), BadValue>,
    ) -> Result<()> {
        for position in 0..self.columns.len() {
            decode(position, &mut self.columns[position])
                .map_err(|it| self.blame(position, &it))?;
        }
        self.rows += rows;
        self.bytes += bytes;
        Ok(())
    }

    fn blame(&self, position: usize, problem: &BadValue) -> Error {
        source_error(format!(
            "Cannot read column '{}' of '{}' as {}: {}",
            self.schema.field(position).name(),
            self.scan.table.name,
            self.columns[position].ty,
            problem.explain()
        ))
    }

    /// The rows so far. The next batch starts with room for as many.
    pub fn take(&mut self) -> Result<RecordBatch> {
        self.physical_bytes.add(mem::take(&mut self.bytes) as u64);
        let rows = mem::take(&mut self.rows);
        let mut arrays = Vec::new();
        for position in 0..self.columns.len() {
            let next = ColumnBuilder::new(&self.columns[position].ty, rows)?;
            let array = mem::replace(&mut self.columns[position], next).finish();
            arrays.push(array.map_err(|it| self.blame(position, &it))?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            arrays,
            &options,
        )?)
    }
}

pub struct ColumnBuilder {
    ty: SqlType,
    values: Values,
}

enum Values {
    Boolean(BooleanBuilder),
    Tinyint(Int8Builder),
    Smallint(Int16Builder),
    Integer(Int32Builder),
    Bigint(Int64Builder),
    Real(Float32Builder),
    Double(Float64Builder),
    Decimal(Decimal128Builder, u8),
    /// Checked for UTF-8 at the end, which is far quicker than value by value.
    Text(BinaryBuilder),
    Binary(BinaryBuilder),
    Date(Date32Builder),
    Time(Time64MicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Array {
        elements: Box<ColumnBuilder>,
        lengths: Vec<usize>,
        nulls: NullBufferBuilder,
    },
}

impl ColumnBuilder {
    fn new(ty: &SqlType, rows: usize) -> Result<Self> {
        let values = match ty {
            SqlType::Boolean => Values::Boolean(BooleanBuilder::with_capacity(rows)),
            SqlType::Tinyint => Values::Tinyint(Int8Builder::with_capacity(rows)),
            SqlType::Smallint => Values::Smallint(Int16Builder::with_capacity(rows)),
            SqlType::Integer => Values::Integer(Int32Builder::with_capacity(rows)),
            SqlType::Bigint => Values::Bigint(Int64Builder::with_capacity(rows)),
            SqlType::Real => Values::Real(Float32Builder::with_capacity(rows)),
            SqlType::Double => Values::Double(Float64Builder::with_capacity(rows)),
            SqlType::Decimal { precision, .. } => Values::Decimal(
                Decimal128Builder::with_capacity(rows).with_data_type(ty.arrow_type()),
                *precision,
            ),
            SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Json | SqlType::Uuid => {
                Values::Text(BinaryBuilder::with_capacity(rows, 0))
            }
            SqlType::Varbinary => Values::Binary(BinaryBuilder::with_capacity(rows, 0)),
            SqlType::Date => Values::Date(Date32Builder::with_capacity(rows)),
            SqlType::Time(_) => Values::Time(Time64MicrosecondBuilder::with_capacity(rows)),
            SqlType::Timestamp(_) | SqlType::TimestampWithZone(..) => Values::Timestamp(
                TimestampMicrosecondBuilder::with_capacity(rows).with_data_type(ty.arrow_type()),
            ),
            SqlType::Array(element) => Values::Array {
                elements: Box::new(Self::new(element, rows)?),
                lengths: Vec::with_capacity(rows),
                nulls: NullBufferBuilder::new(rows),
            },
            other => {
                return Err(Error::not_supported(format!(
                    "Cannot read {other} from a database"
                )));
            }
        };
        Ok(Self {
            ty: ty.clone(),
            values,
        })
    }

    pub fn ty(&self) -> &SqlType {
        &self.ty
    }

    /// Inlined, a caller that knows the kind of cell skips most of this.
    #[inline(always)]
    pub fn append(&mut self, cell: Cell<'_>) -> Result<(), BadValue> {
        match (&mut self.values, cell) {
            (values, Cell::Null) => values.append_null(),
            (Values::Boolean(values), Cell::Boolean(value)) => values.append_value(value),
            (Values::Tinyint(values), Cell::Integer(value)) => values.append_value(narrow(value)?),
            (Values::Smallint(values), Cell::Integer(value)) => values.append_value(narrow(value)?),
            (Values::Integer(values), Cell::Integer(value)) => values.append_value(narrow(value)?),
            (Values::Bigint(values), Cell::Integer(value)) => values.append_value(value),
            (Values::Real(values), Cell::Real(value)) => values.append_value(value),
            (Values::Double(values), Cell::Double(value)) => values.append_value(value),
            (Values::Decimal(values, precision), Cell::Decimal(digits)) => {
                if !Decimal128Type::is_valid_decimal_precision(digits, *precision) {
                    return Err(BadValue::OutOfRange);
                }
                values.append_value(digits);
            }
            (Values::Text(values), Cell::Bytes(bytes)) => append_text(values, &self.ty, bytes)?,
            (Values::Binary(values), Cell::Bytes(bytes)) => values.append_value(bytes),
            (Values::Date(values), Cell::Date(days)) => values.append_value(days),
            (Values::Time(values), Cell::Time(micros)) => {
                if !(0..MICROSECONDS_IN_DAY).contains(&micros) {
                    return Err(BadValue::OutOfRange);
                }
                values.append_value(micros);
            }
            (Values::Timestamp(values), Cell::Timestamp(micros)) => values.append_value(micros),
            _ => return Err(BadValue::WrongType),
        }
        Ok(())
    }

    /// Appends an array of `length` elements, which the caller then appends to the result.
    pub fn begin_array(&mut self, length: usize) -> Result<&mut Self, BadValue> {
        let Values::Array {
            elements,
            lengths,
            nulls,
        } = &mut self.values
        else {
            return Err(BadValue::WrongType);
        };
        lengths.push(length);
        nulls.append_non_null();
        Ok(elements)
    }

    fn finish(self) -> Result<ArrayRef, BadValue> {
        Ok(match self.values {
            Values::Boolean(mut values) => Arc::new(values.finish()),
            Values::Tinyint(mut values) => Arc::new(values.finish()),
            Values::Smallint(mut values) => Arc::new(values.finish()),
            Values::Integer(mut values) => Arc::new(values.finish()),
            Values::Bigint(mut values) => Arc::new(values.finish()),
            Values::Real(mut values) => Arc::new(values.finish()),
            Values::Double(mut values) => Arc::new(values.finish()),
            Values::Decimal(mut values, _) => Arc::new(values.finish()),
            Values::Text(mut values) => {
                let texts =
                    StringArray::try_from_binary(values.finish()).map_err(|_| not_text())?;
                Arc::new(StringViewArray::from(&texts))
            }
            Values::Binary(mut values) => Arc::new(values.finish()),
            Values::Date(mut values) => Arc::new(values.finish()),
            Values::Time(mut values) => Arc::new(values.finish()),
            Values::Timestamp(mut values) => Arc::new(values.finish()),
            Values::Array {
                elements,
                lengths,
                mut nulls,
            } => {
                let field = Arc::new(Field::new_list_field(elements.ty.arrow_type(), true));
                let offsets = OffsetBuffer::from_lengths(lengths);
                Arc::new(
                    ListArray::try_new(field, offsets, elements.finish()?, nulls.finish())
                        .map_err(|_| BadValue::WrongType)?,
                )
            }
        })
    }
}

impl Values {
    fn append_null(&mut self) {
        match self {
            Self::Boolean(values) => values.append_null(),
            Self::Tinyint(values) => values.append_null(),
            Self::Smallint(values) => values.append_null(),
            Self::Integer(values) => values.append_null(),
            Self::Bigint(values) => values.append_null(),
            Self::Real(values) => values.append_null(),
            Self::Double(values) => values.append_null(),
            Self::Decimal(values, _) => values.append_null(),
            Self::Text(values) => values.append_null(),
            Self::Binary(values) => values.append_null(),
            Self::Date(values) => values.append_null(),
            Self::Time(values) => values.append_null(),
            Self::Timestamp(values) => values.append_null(),
            Self::Array { lengths, nulls, .. } => {
                lengths.push(0);
                nulls.append_null();
            }
        }
    }
}

fn narrow<T: TryFrom<i64>>(value: i64) -> Result<T, BadValue> {
    T::try_from(value).map_err(|_| BadValue::OutOfRange)
}

fn not_text() -> BadValue {
    BadValue::Unrepresentable("text that is not UTF-8".to_owned())
}

#[inline]
fn append_text(values: &mut BinaryBuilder, ty: &SqlType, mut bytes: &[u8]) -> Result<(), BadValue> {
    match ty {
        SqlType::Json => return append_json(values, bytes),
        SqlType::Char(_) => {
            while let [rest @ .., b' '] = bytes {
                bytes = rest;
            }
        }
        _ => {}
    }
    values.append_value(bytes);
    Ok(())
}

fn append_json(values: &mut BinaryBuilder, bytes: &[u8]) -> Result<(), BadValue> {
    let text = json::canonical(str::from_utf8(bytes).map_err(|_| not_text())?);
    values.append_value(
        text.map_err(|error| BadValue::Unrepresentable(format!("unreadable JSON: {error}")))?,
    );
    Ok(())
}
