//! Our columns in the Arrow types that every Flight SQL client reads.
//!
//! Most go out as they are held. Text does not: older clients know no string views, and a view
//! would take every buffer that it shares into each message.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StringArray, StructArray,
    make_array, new_empty_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, SchemaRef, Time64MicrosecondType};
use tributary_spi::{Column, Error, ErrorCode, Result, SqlType};
use tributary_sql::text;

use crate::system::jdbc_types::JdbcType;

/// gRPC clients refuse a message over 4 MB unless told otherwise.
const MESSAGE_BYTES: usize = 2 << 20;
const MAX_ROW_BYTES: usize = 1 << 30;
const METADATA_PREFIX: &str = "ARROW:FLIGHT:SQL:";

pub(super) fn schema(columns: &[Column]) -> Result<SchemaRef> {
    let fields: Vec<_> = columns.iter().map(field).collect::<Result<_>>()?;
    Ok(Arc::new(Schema::new(fields)))
}

fn field(column: &Column) -> Result<Field> {
    let sample = convert(&new_empty_array(&column.ty.arrow_type()), &column.ty)?;
    let jdbc = JdbcType::of(&column.ty);
    let facts = [
        ("TYPE_NAME", Some(column.ty.to_string())),
        ("PRECISION", jdbc.size.map(|size| size.to_string())),
        ("SCALE", jdbc.scale.map(|scale| scale.to_string())),
        ("REMARKS", column.comment.clone()),
    ];
    let metadata: HashMap<_, _> = facts
        .into_iter()
        .filter_map(|(key, value)| Some((format!("{METADATA_PREFIX}{key}"), value?)))
        .collect();
    Ok(
        Field::new(&column.name, sample.data_type().clone(), column.nullable)
            .with_metadata(metadata),
    )
}

/// The columns of one result, as they are held and as they are sent.
pub(super) struct Layout {
    pub columns: Arc<[Column]>,
    pub schema: SchemaRef,
}

impl Layout {
    pub fn new(columns: Arc<[Column]>) -> Result<Self> {
        Ok(Self {
            schema: schema(&columns)?,
            columns,
        })
    }

    /// Slices that each fit in a message once converted, or are one row.
    pub fn cut(&self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        let (mut pieces, mut rest) = (Vec::new(), vec![batch]);
        while let Some(piece) = rest.pop() {
            let arrays = piece.columns().iter().zip(self.columns.iter());
            let bytes: usize = arrays
                .map(|(array, column)| sent_bytes(array, &column.ty))
                .sum();
            let (rows, half) = (piece.num_rows(), piece.num_rows() / 2);
            if bytes > MESSAGE_BYTES && half > 0 {
                rest.extend([piece.slice(half, rows - half), piece.slice(0, half)]);
            } else if bytes > MAX_ROW_BYTES {
                return Err(Error::new(
                    ErrorCode::GenericInsufficientResources,
                    "A row is larger than 1 GB, the most that Flight SQL sends",
                ));
            } else {
                pieces.push(piece);
            }
        }
        Ok(pieces)
    }

    pub fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let arrays = batch.columns().iter().zip(self.columns.iter());
        let arrays = arrays
            .map(|(array, column)| convert(array, &column.ty))
            .collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), arrays)?)
    }
}

/// The elements that a slice of lists, maps or byte strings covers, of all that it shares.
fn span(offsets: &OffsetBuffer<i32>) -> Range<usize> {
    let at = |offset: Option<&i32>| offset.map_or(0, |offset| *offset as usize);
    at(offsets.first())..at(offsets.last())
}

fn covered(elements: &ArrayRef, offsets: &OffsetBuffer<i32>) -> ArrayRef {
    let span = span(offsets);
    elements.slice(span.start, span.len())
}

/// About the size of an array once converted.
fn sent_bytes(array: &ArrayRef, ty: &SqlType) -> usize {
    let width = match ty {
        SqlType::Char(length) => size_of::<i32>() + *length as usize,
        SqlType::TimeWithZone(..) | SqlType::IntervalYearToMonth => 25,
        _ => array
            .data_type()
            .primitive_width()
            .unwrap_or(size_of::<i32>()),
    };
    let elements = match (ty, array.data_type()) {
        (_, DataType::Utf8View) => array.as_string_view().total_bytes_len(),
        (_, DataType::Binary) => span(array.as_binary::<i32>().offsets()).len(),
        (SqlType::Array(element), DataType::List(_)) => {
            let lists = array.as_list::<i32>();
            sent_bytes(&covered(lists.values(), lists.offsets()), element)
        }
        (SqlType::Map(key, value), DataType::Map(..)) => {
            let maps = array.as_map();
            sent_bytes(&covered(maps.keys(), maps.offsets()), key)
                + sent_bytes(&covered(maps.values(), maps.offsets()), value)
        }
        (SqlType::Row(fields), DataType::Struct(_)) => {
            let arrays = array.as_struct().columns().iter().zip(fields);
            arrays
                .map(|(array, field)| sent_bytes(array, &field.ty))
                .sum()
        }
        _ => 0,
    };
    width * array.len() + elements
}

fn convert(array: &ArrayRef, ty: &SqlType) -> Result<ArrayRef> {
    Ok(match (ty, array.data_type()) {
        (SqlType::Char(length), DataType::Utf8View) => {
            let padded = |value: &str| {
                let mut value = value.to_owned();
                value.extend(repeat_n(
                    ' ',
                    (*length as usize).saturating_sub(value.chars().count()),
                ));
                value
            };
            Arc::new(
                array
                    .as_string_view()
                    .iter()
                    .map(|value| value.map(padded))
                    .collect::<StringArray>(),
            )
        }
        (_, DataType::Utf8View) => cast(array, &DataType::Utf8)?,
        (SqlType::TimestampWithZone(_, zone), DataType::Timestamp(unit, _)) => {
            let labelled = DataType::Timestamp(*unit, Some(zone.to_string().into()));
            make_array(array.to_data().into_builder().data_type(labelled).build()?)
        }
        // Arrow has no time of day with an offset.
        (SqlType::TimeWithZone(digits, zone), DataType::Time64(_)) => {
            let written = |micros| {
                let mut value = String::new();
                text::write_time_with_zone(&mut value, micros, *digits, *zone);
                value
            };
            Arc::new(
                array
                    .as_primitive::<Time64MicrosecondType>()
                    .iter()
                    .map(|value| value.map(written))
                    .collect::<StringArray>(),
            )
        }
        // The only kind of interval that pyarrow turns into values.
        (SqlType::IntervalYearToMonth, _) => {
            cast(array, &DataType::Interval(IntervalUnit::MonthDayNano))?
        }
        (SqlType::Array(element), DataType::List(_)) => {
            let lists = array.as_list::<i32>();
            let elements = convert(&covered(lists.values(), lists.offsets()), element)?;
            let field = Field::new_list_field(elements.data_type().clone(), true);
            let offsets = OffsetBuffer::from_lengths(lists.offsets().lengths());
            Arc::new(ListArray::try_new(
                field.into(),
                offsets,
                elements,
                lists.nulls().cloned(),
            )?)
        }
        (SqlType::Map(key, value), DataType::Map(..)) => convert_maps(array.as_map(), key, value)?,
        (SqlType::Row(types), DataType::Struct(fields)) => {
            let arrays = array.as_struct().columns().iter().zip(types);
            let arrays: Vec<_> = arrays
                .map(|(array, field)| convert(array, &field.ty))
                .collect::<Result<_>>()?;
            let fields = fields
                .iter()
                .zip(&arrays)
                .map(|(field, array)| Field::new(field.name(), array.data_type().clone(), true))
                .collect();
            Arc::new(StructArray::try_new_with_length(
                fields,
                arrays,
                array.nulls().cloned(),
                array.len(),
            )?)
        }
        _ => Arc::clone(array),
    })
}

fn convert_maps(maps: &MapArray, key: &SqlType, value: &SqlType) -> Result<ArrayRef> {
    let mut keys = convert(&covered(maps.keys(), maps.offsets()), key)?;
    // A key is never NULL, so pyarrow refuses the type of the keys of `MAP()`.
    if *key == SqlType::Unknown {
        keys = cast(&keys, &DataType::Utf8)?;
    }
    let values = convert(&covered(maps.values(), maps.offsets()), value)?;
    let fields = vec![
        Field::new("key", keys.data_type().clone(), false),
        Field::new("value", values.data_type().clone(), true),
    ];
    let entries = StructArray::try_new(fields.into(), vec![keys, values], None)?;
    let field = Field::new("entries", entries.data_type().clone(), false);
    let offsets = OffsetBuffer::from_lengths(maps.offsets().lengths());
    Ok(Arc::new(MapArray::try_new(
        field.into(),
        offsets,
        entries,
        maps.nulls().cloned(),
        false,
    )?))
}
