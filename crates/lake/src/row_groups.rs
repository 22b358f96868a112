//! What a file's footer says of each run of its rows, in the terms of a scan. ORC's runs are stripes.

use std::ops::Bound;
use std::sync::Arc;

use tributary_spi::{Conjunction, Domain, Range, Result, Scan, SqlType, Value};

use crate::matching::{FieldIndex, Wanted};
use crate::{DataFile, FileEntry, Format, Storage, orc, parquet};

/// The size of a string view, and a guess for other values of no fixed size.
const VARIABLE_WIDTH: u64 = 16;

pub(crate) trait Statistics: Send + Sync {
    fn columns(&self) -> &FieldIndex;

    /// The rows and the stored bytes of each row group.
    fn sizes(&self) -> Vec<(u64, u64)>;

    /// One for each row group, of the file's column at that position.
    fn chunks(&self, entry: &FileEntry, position: usize, wanted: Wanted<'_>) -> Vec<Chunk>;
}

/// `None` for a format that has none.
pub(crate) async fn statistics(
    storage: &Storage,
    file: &DataFile,
) -> Result<Option<Arc<dyn Statistics>>> {
    Ok(match file.format {
        Format::Parquet => Some(parquet::Footer::for_planning(storage, &file.entry).await?),
        Format::Orc => Some(orc::Tail::for_planning(storage, &file.entry).await?),
        Format::Text(..) | Format::Lines(..) => None,
    })
}

pub(crate) fn cached_statistics(file: &DataFile) -> Option<Arc<dyn Statistics>> {
    match file.format {
        Format::Parquet => Some(parquet::Footer::cached(&file.entry)?),
        Format::Orc => Some(orc::Tail::cached(&file.entry)?),
        Format::Text(..) | Format::Lines(..) => None,
    }
}

pub(crate) struct RowGroup {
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
pub(crate) struct Chunk {
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub nulls: Option<u64>,
    /// A guess.
    pub distinct: Option<u64>,
    pub decoded_bytes: u64,
}

/// The row groups that have rows.
pub(crate) fn row_groups(
    statistics: &dyn Statistics,
    file: &DataFile,
    scan: &Scan,
) -> Result<Vec<RowGroup>> {
    file.matching.check(&file.entry, statistics.columns())?;
    let empty_group = |(index, (rows, stored_bytes))| RowGroup {
        index,
        rows,
        stored_bytes,
        chunks: Vec::with_capacity(scan.columns.len()),
        known: file.known(),
    };
    let mut groups: Vec<_> = statistics
        .sizes()
        .into_iter()
        .enumerate()
        .map(empty_group)
        .collect();
    let columns = scan.columns.iter();
    for (index, column) in
        columns.filter_map(|index| Some((*index, scan.table.columns.get(*index)?)))
    {
        let wanted = file.matching.wanted(index, column);
        let chunks = match (
            file.constants.get(&index),
            wanted.find(statistics.columns()),
        ) {
            _ if file.position_column == Some(index) => {
                groups.iter().map(|_| Chunk::default()).collect()
            }
            (None, Some(position)) => statistics.chunks(&file.entry, position, wanted),
            (constant, _) => groups
                .iter()
                .map(|group| {
                    Chunk::constant(constant.and_then(Option::as_ref), &column.ty, group.rows)
                })
                .collect(),
        };
        for (group, chunk) in groups.iter_mut().zip(chunks) {
            group.known.insert(index, chunk.domain(group.rows));
            group.chunks.push(chunk);
        }
    }
    groups.retain(|group| group.rows > 0);
    Ok(groups)
}

/// The numbers of the row groups that may have rows for the scan.
pub(crate) fn matching_row_groups(
    statistics: &dyn Statistics,
    file: &DataFile,
    scan: &Scan,
) -> Result<Vec<usize>> {
    let groups = row_groups(statistics, file, scan)?.into_iter();
    let matching = groups.filter(|group| scan.constraint.may_match(&group.known));
    Ok(matching.map(|group| group.index).collect())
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
    fn constant(value: Option<&Value>, ty: &SqlType, rows: u64) -> Self {
        let bound = value.filter(|_| !ty.is_float());
        Self {
            min: bound.cloned(),
            max: bound.cloned(),
            nulls: Some(if value.is_some() { 0 } else { rows }),
            distinct: Some(1),
            decoded_bytes: rows.saturating_mul(decoded_width(ty)),
        }
    }

    pub fn domain(&self, rows: u64) -> Domain {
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
