//! The bytes of one column that a part of a row group needs.

use std::ops::Range;

use bytes::{Buf, Bytes};
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::parquet::file::page_index::offset_index::PageLocation;
use datafusion::parquet::file::reader::{ChunkReader, Length};
use itertools::Itertools;

use super::{Result, damaged};
use crate::parquet::skipping::{Part, sound_pages};

/// In order, and counted from the first row of the group.
pub(super) fn row_runs(metadata: &ParquetMetaData, part: &Part) -> Vec<Range<usize>> {
    let rows = metadata.row_group(part.group).num_rows() as usize;
    let Some(selection) = &part.rows else {
        return Vec::from_iter(Some(0..rows));
    };
    let (mut runs, mut start) = (Vec::new(), 0_usize);
    for selector in selection.iter() {
        let end = start.saturating_add(selector.row_count).min(rows);
        runs.extend((!selector.skip).then_some(start..end));
        start = end;
    }
    runs
}

pub(super) struct Fetch<'a> {
    pub chunk: &'a ColumnChunkMetaData,
    /// Of the whole row group.
    pub rows: usize,
    /// In order, and none next to another.
    pub ranges: Vec<Range<u64>>,
    /// Where all its pages lie, if only some are fetched.
    pub pages: Option<Vec<PageLocation>>,
}

impl<'a> Fetch<'a> {
    pub fn new(metadata: &'a ParquetMetaData, part: &Part, leaf: usize) -> Self {
        let group = metadata.row_group(part.group);
        let (chunk, rows) = (group.column(leaf), group.num_rows());
        let (start, length) = chunk.byte_range();
        let pages = part
            .rows
            .as_ref()
            .and_then(|_| sound_pages(metadata, part.group, leaf));
        let ranges = match pages.zip(part.rows.as_ref()) {
            Some((pages, selection)) => {
                let dictionary = pages.first().map(|first| start..first.offset as u64);
                let all = dictionary.into_iter().chain(selection.scan_ranges(pages));
                all.filter(|it| !it.is_empty())
                    .coalesce(|one, next| match one.end == next.start {
                        true => Ok(one.start..next.end),
                        false => Err((one, next)),
                    })
                    .collect()
            }
            None => Vec::from_iter(Some(start..start.saturating_add(length))),
        };
        Self {
            chunk,
            rows: rows as usize,
            ranges,
            pages: pages.cloned(),
        }
    }

    pub fn fetched(&self, bytes: &mut impl Iterator<Item = Bytes>) -> Fetched {
        Fetched(self.ranges.iter().map(|it| it.start).zip(bytes).collect())
    }
}

/// Pieces of a file, in order, each with where it starts.
pub(super) struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    /// Up to the end of the piece that has this byte.
    fn from(&self, offset: u64) -> Result<Bytes> {
        let before = &self.0[..self.0.partition_point(|(start, _)| *start <= offset)];
        let rest = before.last().and_then(|(start, bytes)| {
            let skipped = offset - start;
            (skipped <= bytes.len() as u64).then(|| bytes.slice(skipped as usize..))
        });
        rest.ok_or_else(|| damaged("a page lies outside its column"))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        let last = self.0.last();
        last.map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.from(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.from(start)?.get_bytes(0, length)
    }
}
