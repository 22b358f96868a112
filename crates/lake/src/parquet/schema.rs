//! A file's columns: their SQL types, how they are decoded, and how far their statistics hold.
//!
//! Types come from Parquet's own schema. An embedded Arrow schema is ignored: it would only
//! choose layouts, such as dictionaries, that have to be undone again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::basic::{ConvertedType, LogicalType, SortOrder, Type as Physical};
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::statistics::Statistics;
use datafusion::parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};
use tributary_spi::{Error, Result, RowField, SqlType};

use crate::matching::{FieldIndex, Wanted};

pub struct FileSchema {
    /// What the decoder is asked for.
    pub decoded: SchemaRef,
    columns: Vec<StoredColumn>,
    pub(crate) index: FieldIndex,
}

pub struct StoredColumn {
    /// In lower case; `field` has the file's spelling.
    pub name: String,
    pub index: usize,
    pub field: FieldRef,
    /// The column chunks that hold it in each row group: several if it is nested.
    pub leaves: Range<usize>,
    pub ty: Result<SqlType>,
    /// Whether the minimum and maximum bound all values but NaN, in SQL's order.
    pub bounds_hold: bool,
    /// Whether all its statistics count NULLs. DataFusion takes a missing count for zero.
    pub nulls_counted: bool,
}

impl FileSchema {
    pub fn new(metadata: &ParquetMetaData) -> Result<Self, ParquetError> {
        let descriptor = metadata.file_metadata().schema_descr();
        let mut leaves = descriptor.columns().iter();
        let mut columns: Vec<StoredColumn> = Vec::new();
        let mut by_name = HashMap::new();
        for (index, field) in parquet_to_arrow_schema(descriptor, None)?
            .fields()
            .iter()
            .enumerate()
        {
            let first_leaf = descriptor.num_columns() - leaves.len();
            let (field, ty) = plan_decoding(field, &mut leaves);
            let name = field.name().to_lowercase();
            if let Some(twin) = by_name
                .insert(name.clone(), index)
                .and_then(|twin| columns.get(twin))
            {
                let (first, second) = (twin.field.name(), field.name());
                return Err(ParquetError::General(format!(
                    "the columns '{first}' and '{second}' have the same name in SQL"
                )));
            }
            let statistics = || {
                metadata
                    .row_groups()
                    .iter()
                    .filter_map(|group| group.columns().get(first_leaf)?.statistics())
            };
            let flat = descriptor
                .columns()
                .get(first_leaf)
                .filter(|_| !field.data_type().is_nested());
            columns.push(StoredColumn {
                name,
                index,
                leaves: first_leaf..descriptor.num_columns() - leaves.len(),
                ty,
                bounds_hold: flat.is_some_and(|leaf| {
                    has_sql_order(leaf)
                        && statistics().all(|statistics| bounds_hold(leaf, statistics))
                }),
                nulls_counted: flat.is_some()
                    && statistics().all(|statistics| statistics.null_count_opt().is_some()),
                field,
            });
        }
        let fields: Vec<_> = columns
            .iter()
            .map(|column| Arc::clone(&column.field))
            .collect();
        let decoded = Arc::new(Schema::new(fields));
        Ok(Self {
            index: FieldIndex::new(decoded.fields()),
            decoded,
            columns,
        })
    }

    pub fn columns(&self) -> &[StoredColumn] {
        &self.columns
    }

    pub(crate) fn find(&self, wanted: Wanted<'_>) -> Option<&StoredColumn> {
        self.columns.get(wanted.find(&self.index)?)
    }

    /// Whether either can stand for the other. None can that has a column of no SQL type.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_same = |(ours, theirs): (&StoredColumn, &StoredColumn)| {
            let StoredColumn {
                name: _,
                index: _,
                field,
                leaves,
                ty,
                bounds_hold,
                nulls_counted,
            } = ours;
            (field, leaves) == (&theirs.field, &theirs.leaves)
                && (*bounds_hold, *nulls_counted) == (theirs.bounds_hold, theirs.nulls_counted)
                && matches!((ty, &theirs.ty), (Ok(one), Ok(another)) if one == another)
        };
        self.columns.len() == other.columns.len()
            && self.columns.iter().zip(&other.columns).all(is_same)
    }

    pub fn memory_size(&self) -> usize {
        self.decoded.fields().size()
            + self
                .columns
                .iter()
                .map(|column| size_of_val(column) + 2 * column.name.len())
                .sum::<usize>()
    }
}

/// The field to decode into, and its SQL type. Takes the field's leaves off the front of `leaves`.
fn plan_decoding(
    field: &FieldRef,
    leaves: &mut std::slice::Iter<'_, ColumnDescPtr>,
) -> (FieldRef, Result<SqlType>) {
    let (data_type, ty) = match field.data_type() {
        DataType::List(element) => {
            let (element, ty) = plan_decoding(element, leaves);
            (
                DataType::List(element),
                ty.map(|ty| SqlType::Array(Box::new(ty))),
            )
        }
        DataType::Map(entries, sorted) => {
            let (entries, ty) = plan_decoding(entries, leaves);
            (DataType::Map(entries, *sorted), ty.and_then(map_of))
        }
        DataType::Struct(fields) => {
            let (fields, types): (Vec<_>, Vec<_>) = fields
                .iter()
                .map(|field| plan_decoding(field, leaves))
                .unzip();
            let ty = row_of(&fields, types);
            (DataType::Struct(fields.into()), ty)
        }
        plain => match leaves.next() {
            Some(leaf) => plan_leaf(leaf, plain),
            None => (
                plain.clone(),
                Err(Error::internal("A Parquet field has no column")),
            ),
        },
    };
    (
        Arc::new(field.as_ref().clone().with_data_type(data_type)),
        ty,
    )
}

fn plan_leaf(leaf: &ColumnDescriptor, plain: &DataType) -> (DataType, Result<SqlType>) {
    let decoded = match plain {
        DataType::Utf8 => DataType::Utf8View,
        // In nanoseconds, dates outside 1677 to 2262 would wrap around.
        DataType::Timestamp(..) if leaf.physical_type() == Physical::INT96 => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        other => other.clone(),
    };
    let ty = match leaf.converted_type() {
        ConvertedType::JSON => Ok(SqlType::Json),
        ConvertedType::ENUM => Ok(SqlType::VARCHAR),
        ConvertedType::INTERVAL => Err(Error::not_supported(
            "No SQL type holds Parquet's INTERVAL, which has both months and days",
        )),
        _ if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => Ok(SqlType::Uuid),
        _ => SqlType::from_arrow(&decoded),
    };
    (decoded, ty)
}

fn row_of(fields: &[FieldRef], types: Vec<Result<SqlType>>) -> Result<SqlType> {
    let mut row: Vec<RowField> = Vec::with_capacity(fields.len());
    for (field, ty) in fields.iter().zip(types) {
        let name = Some(field.name().to_lowercase());
        if row.iter().any(|earlier| earlier.name == name) {
            return Err(Error::not_supported(format!(
                "Two fields are named '{}'",
                field.name()
            )));
        }
        row.push(RowField { name, ty: ty? });
    }
    Ok(SqlType::Row(row))
}

fn map_of(entry: SqlType) -> Result<SqlType> {
    if let SqlType::Row(fields) = entry
        && let Ok([key, value]) = <[RowField; 2]>::try_from(fields)
    {
        return Ok(SqlType::Map(Box::new(key.ty), Box::new(value.ty)));
    }
    Err(Error::internal("A Parquet map has no key and value"))
}

fn has_sql_order(leaf: &ColumnDescriptor) -> bool {
    match leaf.physical_type() {
        Physical::INT96 => false,
        Physical::BYTE_ARRAY => leaf.converted_type() == ConvertedType::UTF8,
        Physical::FIXED_LEN_BYTE_ARRAY => leaf.converted_type() == ConvertedType::DECIMAL,
        _ => true,
    }
}

fn bounds_hold(leaf: &ColumnDescriptor, statistics: &Statistics) -> bool {
    // Old writers compared everything as signed, bytes included, and let NaN into the bounds.
    let old = statistics.is_min_max_deprecated() && statistics.min_bytes_opt().is_some();
    match statistics {
        Statistics::Float(bounds) => !bounds
            .min_opt()
            .into_iter()
            .chain(bounds.max_opt())
            .any(|bound| bound.is_nan()),
        Statistics::Double(bounds) => !bounds
            .min_opt()
            .into_iter()
            .chain(bounds.max_opt())
            .any(|bound| bound.is_nan()),
        Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_) => !old,
        _ => !old || leaf.sort_order() == SortOrder::SIGNED,
    }
}
