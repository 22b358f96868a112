//! What a footer says of each row group, in the terms of a scan.

use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::ArrayRef;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::basic::Type as Physical;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Column, Conjunction, Domain, Range, Scan, SqlType, Value};

use super::Footer;
use super::conform::{conform, holds};
use super::schema::StoredColumn;
use crate::DataFile;

/// The size of a string view, and a guess for other values of no fixed size.
const VARIABLE_WIDTH: u64 = 16;
const PAGE_HEADER_BYTES: i64 = 14;
/// A writer may have given up on a dictionary that is this large when compressed.
const FULL_DICTIONARY_BYTES: i64 = 256 << 10;

pub struct RowGroup {
    pub index: usize,
    pub rows: u64,
    /// Of all its columns, read or not.
    pub stored_bytes: u64,
    /// One for each of the scan's columns.
    pub chunks: Vec<Chunk>,
    pub known: Conjunction,
}

/// One column of one row group.
#[derive(Default)]
pub struct Chunk {
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub nulls: Option<u64>,
    /// A guess.
    pub distinct: Option<u64>,
    pub decoded_bytes: u64,
}

/// The row groups that have rows.
pub fn row_groups(footer: &Footer, file: &DataFile, scan: &Scan) -> Vec<RowGroup> {
    let empty_group = |(index, group): (usize, &RowGroupMetaData)| RowGroup {
        index,
        rows: rows(group),
        stored_bytes: total(group.columns(), ColumnChunkMetaData::compressed_size),
        chunks: Vec::with_capacity(scan.columns.len()),
        known: file.known(),
    };
    let mut groups: Vec<_> = footer
        .metadata
        .row_groups()
        .iter()
        .enumerate()
        .map(empty_group)
        .collect();
    for (index, column) in scan
        .columns
        .iter()
        .filter_map(|index| Some((*index, scan.table.columns.get(*index)?)))
    {
        let chunks = match (
            file.constants.get(&index),
            footer.schema.column(&column.name),
        ) {
            (None, Some(stored)) => stored_chunks(footer, stored, column),
            (constant, _) => groups
                .iter()
                .map(|group| Chunk::constant(constant.and_then(Option::as_ref), column, group.rows))
                .collect(),
        };
        for (group, chunk) in groups.iter_mut().zip(chunks) {
            group.known.insert(index, chunk.domain(group.rows));
            group.chunks.push(chunk);
        }
    }
    groups.retain(|group| group.rows > 0);
    groups
}

pub fn decoded_width(ty: &SqlType) -> u64 {
    match ty {
        SqlType::Boolean => 1,
        other => other
            .arrow_type()
            .primitive_width()
            .map_or(VARIABLE_WIDTH, |width| width as u64),
    }
}

impl Chunk {
    fn constant(value: Option<&Value>, column: &Column, rows: u64) -> Self {
        let nulls = Some(if value.is_some() { 0 } else { rows });
        Self {
            min: value.cloned(),
            max: value.cloned(),
            nulls,
            distinct: Some(1),
            decoded_bytes: rows.saturating_mul(decoded_width(&column.ty)),
        }
    }

    fn domain(&self, rows: u64) -> Domain {
        let range = match (&self.min, &self.max) {
            _ if self.nulls == Some(rows) => return Domain::only_null(),
            (Some(min), Some(max)) if min <= max => Range {
                low: Bound::Included(min.clone()),
                high: Bound::Included(max.clone()),
            },
            _ => Range::ALL,
        };
        Domain::new([range], self.nulls != Some(0))
    }
}

fn stored_chunks(footer: &Footer, stored: &StoredColumn, column: &Column) -> Vec<Chunk> {
    // Nothing is known of a column that cannot be read, so that reading it gets to say why.
    let readable = stored.ty.as_ref().is_ok_and(|ty| holds(&column.ty, ty));
    let bounds = if readable && stored.bounds_hold {
        bounds(footer, stored, &column.ty)
    } else {
        None
    };
    let (width, has_fixed_width) = (
        decoded_width(&column.ty),
        stored.field.data_type().is_primitive(),
    );
    let chunk = |(index, group): (usize, &RowGroupMetaData)| {
        let value = |bounds: &ArrayRef| {
            Value::from_scalar(&ScalarValue::try_from_array(bounds, index).ok()?)
        };
        let leaves = group
            .columns()
            .get(stored.leaves.clone())
            .unwrap_or_default();
        let content_bytes = if has_fixed_width {
            0
        } else {
            total(leaves, ColumnChunkMetaData::uncompressed_size)
        };
        Chunk {
            min: bounds.as_ref().and_then(|(mins, _)| value(mins)),
            max: bounds.as_ref().and_then(|(_, maxes)| value(maxes)),
            nulls: leaves
                .first()
                .filter(|_| readable && stored.nulls_counted)
                .and_then(|leaf| leaf.statistics()?.null_count_opt()),
            distinct: leaves
                .first()
                .filter(|_| leaves.len() == 1)
                .and_then(distinct_values),
            decoded_bytes: rows(group)
                .saturating_mul(width)
                .saturating_add(content_bytes),
        }
    };
    footer
        .metadata
        .row_groups()
        .iter()
        .enumerate()
        .map(chunk)
        .collect()
}

/// Few writers count them, but the size of a dictionary tells roughly.
fn distinct_values(chunk: &ColumnChunkMetaData) -> Option<u64> {
    let statistics = chunk.statistics()?;
    let of_dictionary = || {
        let bytes = chunk
            .data_page_offset()
            .checked_sub(chunk.dictionary_page_offset()?)?;
        let bounds = statistics.min_bytes_opt()?.len() + statistics.max_bytes_opt()?.len();
        let length_bytes = if chunk.column_type() == Physical::BYTE_ARRAY {
            4
        } else {
            0
        };
        let values = (bytes - PAGE_HEADER_BYTES) / (bounds as i64 / 2 + length_bytes).max(1);
        (bytes < FULL_DICTIONARY_BYTES).then_some(values.max(1).unsigned_abs())
    };
    statistics.distinct_count_opt().or_else(of_dictionary)
}

/// The minimums and maximums of all row groups. The library panics on some malformed ones.
fn bounds(footer: &Footer, stored: &StoredColumn, ty: &SqlType) -> Option<(ArrayRef, ArrayRef)> {
    let groups = footer.metadata.row_groups();
    let convert = || {
        let descriptor = footer.metadata.file_metadata().schema_descr();
        let converter =
            StatisticsConverter::try_new(stored.field.name(), &footer.schema.decoded, descriptor)
                .ok()?;
        Some((
            conform(&converter.row_group_mins(groups).ok()?, ty).ok()?,
            conform(&converter.row_group_maxes(groups).ok()?, ty).ok()?,
        ))
    };
    catch_unwind(AssertUnwindSafe(convert)).ok()?
}

fn rows(group: &RowGroupMetaData) -> u64 {
    group.num_rows().unsigned_abs()
}

fn total(chunks: &[ColumnChunkMetaData], size: fn(&ColumnChunkMetaData) -> i64) -> u64 {
    chunks
        .iter()
        .map(|chunk| size(chunk).unsigned_abs())
        .fold(0, u64::saturating_add)
}
