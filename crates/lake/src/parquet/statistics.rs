//! What a footer says of each row group.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::ArrayRef;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::basic::Compression as Codec;
use datafusion::parquet::basic::Type as Physical;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use datafusion::scalar::ScalarValue;
use tributary_spi::Value;

use super::Footer;
use super::schema::StoredColumn;
use crate::FileEntry;
use crate::matching::{FieldIndex, Wanted};
use crate::row_groups::{Chunk, Statistics, decoded_width};

const PAGE_HEADER_BYTES: i64 = 14;
/// A writer may have given up on a dictionary that is this large when compressed.
const FULL_DICTIONARY_BYTES: i64 = 256 << 10;

impl Statistics for Footer {
    fn columns(&self) -> &FieldIndex {
        &self.schema.index
    }

    fn sizes(&self) -> Vec<(u64, u64)> {
        let size = |group: &RowGroupMetaData| {
            (
                rows(group),
                total(group.columns(), ColumnChunkMetaData::compressed_size),
            )
        };
        self.metadata.row_groups().iter().map(size).collect()
    }

    fn chunks(&self, entry: &FileEntry, position: usize, wanted: Wanted<'_>) -> Vec<Chunk> {
        stored_chunks(self, entry, &self.schema.columns()[position], wanted)
    }
}

fn stored_chunks(
    footer: &Footer,
    entry: &FileEntry,
    stored: &StoredColumn,
    wanted: Wanted<'_>,
) -> Vec<Chunk> {
    // Nothing is known of a column that cannot be read, so that reading it gets to say why.
    let readable = stored.ty.as_ref().is_ok_and(|ty| wanted.keeps_order(ty));
    let bounds = if readable && stored.bounds_hold {
        bounds(footer, stored, &|array| wanted.conform(entry, array).ok())
    } else {
        None
    };
    let (width, has_fixed_width) = (
        decoded_width(&wanted.column.ty),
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
        let (width, stored) = (
            (bounds as i64 / 2 + length_bytes).max(1),
            bytes.saturating_sub(PAGE_HEADER_BYTES),
        );
        let values = match (chunk.compression(), chunk.column_type()) {
            // These shrink keys to about a byte each, but by no more than the whole chunk has shrunk.
            (
                Codec::ZSTD(_) | Codec::GZIP(_) | Codec::BROTLI(_),
                Physical::INT32 | Physical::INT64,
            ) => {
                let saved = chunk
                    .uncompressed_size()
                    .saturating_sub(chunk.compressed_size());
                (stored.saturating_add(saved.max(0)) / width).min(stored)
            }
            _ => stored / width,
        };
        (bytes < FULL_DICTIONARY_BYTES).then_some(values.max(1).unsigned_abs())
    };
    statistics.distinct_count_opt().or_else(of_dictionary)
}

/// The minimums and maximums of all row groups. The library panics on some malformed ones.
fn bounds(
    footer: &Footer,
    stored: &StoredColumn,
    conform: &dyn Fn(&ArrayRef) -> Option<ArrayRef>,
) -> Option<(ArrayRef, ArrayRef)> {
    let groups = footer.metadata.row_groups();
    let convert = || {
        let descriptor = footer.metadata.file_metadata().schema_descr();
        let converter =
            StatisticsConverter::try_new(stored.field.name(), &footer.schema.decoded, descriptor)
                .ok()?;
        Some((
            conform(&converter.row_group_mins(groups).ok()?)?,
            conform(&converter.row_group_maxes(groups).ok()?)?,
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
