//! Reads flat columns one at a time, each only for the rows that the sieves so far have kept.
//!
//! The library's reader decodes a whole run of a column to keep a few scattered rows of it, which
//! is what the filter of a join leaves. Its pages and their decompression are still used here.

mod chunk;
mod fetch;
mod page;
mod plain;
mod runs;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use async_stream::try_stream;
use datafusion::parquet::errors::{ParquetError, Result};
use datafusion::parquet::file::metadata::ParquetMetaData;
use futures::Stream;
use tributary_spi::Sieve;

use self::chunk::{Chunk, is_readable};
use self::fetch::{Fetch, row_runs};
use self::plain::Layout;
use super::Footer;
use super::skipping::Part;
use crate::matching::Wanted;
use crate::read::{Decoded, FileRead};
use crate::storage::OpenFile;

fn damaged(problem: &str) -> ParquetError {
    ParquetError::General(problem.to_owned())
}

pub(super) struct SelectiveRead<'a> {
    read: &'a FileRead,
    file: &'a OpenFile,
    metadata: &'a ParquetMetaData,
    /// One for each of the read's stored columns.
    columns: Vec<Located<'a>>,
    /// Each with the positions of its operands among `columns`.
    sieves: Vec<(&'a Sieve, Vec<usize>)>,
}

struct Located<'a> {
    wanted: Wanted<'a>,
    /// Its position among the file's leaves, unless the file lacks it.
    stored: Option<(usize, Layout)>,
}

/// Some rows of a row group on their way through the sieves.
struct Window {
    rows: Range<usize>,
    /// Those that are left, counted from the first; `None` while all are.
    kept: Option<Vec<u32>>,
    /// The columns that have been decoded, for the rows that are left.
    arrays: Vec<Option<ArrayRef>>,
}

impl<'a> SelectiveRead<'a> {
    /// `None` if a column needs the general reader.
    pub fn new(
        read: &'a FileRead,
        file: &'a OpenFile,
        footer: &'a Footer,
        groups: &[usize],
    ) -> Option<Self> {
        let locate = |wanted: Wanted<'a>| {
            let Some(stored) = footer.schema.find(wanted) else {
                return Some(Located {
                    wanted,
                    stored: None,
                });
            };
            let leaf = stored.leaves.start;
            let descriptor = footer
                .metadata
                .file_metadata()
                .schema_descr()
                .columns()
                .get(leaf)?;
            let layout = Layout::of(descriptor, stored.field.data_type())?;
            let mut chunks = groups
                .iter()
                .map(|group| footer.metadata.row_group(*group).column(leaf));
            chunks.all(is_readable).then_some(Located {
                wanted,
                stored: Some((leaf, layout)),
            })
        };
        let columns: Vec<_> = read.stored_columns().map(locate).collect::<Option<_>>()?;
        let place = |position: &usize| {
            let index = read.stored_column(*position)?.index;
            columns.iter().position(|it| it.wanted.index == index)
        };
        let sieves = read.request.sieves.iter();
        let sieves = sieves.filter_map(|sieve| {
            Some((
                &**sieve,
                sieve.columns.iter().map(place).collect::<Option<_>>()?,
            ))
        });
        Some(Self {
            read,
            file,
            metadata: &footer.metadata,
            sieves: sieves.collect(),
            columns,
        })
    }

    /// `first_row` is that of its row group.
    pub fn part(
        &mut self,
        part: &'a Part,
        first_row: u64,
    ) -> impl Stream<Item = tributary_spi::Result<Decoded>> {
        try_stream! {
            let mut chunks: Vec<_> = self.columns.iter().map(|_| None).collect();
            let all: Vec<_> = (0..self.columns.len()).collect();
            let step = self.read.batch_size();
            let runs = row_runs(self.metadata, part).into_iter();
            for (start, end) in Vec::from_iter(runs.flat_map(|run| run.clone().step_by(step).map(move |start| (start, run.end)))) {
                let mut window = Window { rows: start..end.min(start + step), kept: None, arrays: vec![None; all.len()] };
                self.sieves.sort_by_cached_key(|(sieve, _)| (sieve.share_passed() * 1e3) as u32);
                for (sieve, operands) in &self.sieves {
                    if window.len() > 0 && sieve.is_due(window.len()) {
                        self.open(part, operands, &mut chunks).await?;
                        if let Some(passed) = sieve.test(&self.decode(&mut window, operands, &mut chunks)?) {
                            window.keep(passed)?;
                        }
                    }
                }
                let mut arrays = Vec::new();
                if window.len() > 0 {
                    self.open(part, &all, &mut chunks).await?;
                    arrays = self.decode(&mut window, &all, &mut chunks)?;
                }
                let first = first_row + start as u64;
                let positions = match &window.kept {
                    Some(kept) => self.read.positions(kept.iter().map(|row| first + u64::from(*row))),
                    None => self.read.positions(first..first + window.len() as u64),
                };
                yield Decoded { arrays, rows: window.len(), positions };
            }
        }
    }

    /// Fetches those of these columns that have not been.
    async fn open(
        &self,
        part: &Part,
        columns: &[usize],
        chunks: &mut [Option<Chunk>],
    ) -> tributary_spi::Result<()> {
        let closed = columns.iter().filter(|index| chunks[**index].is_none());
        let closed = Vec::from_iter(closed.filter_map(|index| {
            let (leaf, layout) = self.columns[*index].stored.as_ref()?;
            Some((*index, layout, Fetch::new(self.metadata, part, *leaf)))
        }));
        let ranges = Vec::from_iter(closed.iter().flat_map(|(.., it)| it.ranges.clone()));
        if ranges.is_empty() {
            return Ok(());
        }
        let mut bytes = self.file.read_ranges(&ranges).await?.into_iter();
        for (index, layout, fetch) in closed {
            let chunk = Chunk::new(fetch, layout, &mut bytes);
            chunks[index] = Some(chunk.map_err(|error| self.file.entry.bad_data(error))?);
        }
        Ok(())
    }

    fn decode(
        &self,
        window: &mut Window,
        columns: &[usize],
        chunks: &mut [Option<Chunk>],
    ) -> tributary_spi::Result<Vec<ArrayRef>> {
        let decode = |index: &usize| {
            let (wanted, entry) = (self.columns[*index].wanted, &self.file.entry);
            let array = match (&window.arrays[*index], &mut chunks[*index]) {
                (Some(array), _) => return Ok(Arc::clone(array)),
                (_, None) => new_null_array(&wanted.column.ty.arrow_type(), window.len()),
                (_, Some(chunk)) => {
                    let array = chunk
                        .read(window.rows.clone(), window.kept.as_deref())
                        .map_err(|error| {
                            entry.bad_data(format_args!("column '{}': {error}", wanted.column.name))
                        })?;
                    wanted.conform(entry, &array)?
                }
            };
            Ok(Arc::clone(window.arrays[*index].insert(array)))
        };
        columns.iter().map(decode).collect()
    }
}

impl Window {
    fn len(&self) -> usize {
        self.kept.as_ref().map_or(self.rows.len(), Vec::len)
    }

    fn keep(&mut self, passed: BooleanBuffer) -> tributary_spi::Result<()> {
        let mut kept = Vec::with_capacity(passed.count_set_bits());
        match &self.kept {
            Some(earlier) => kept.extend(passed.set_indices().map(|index| earlier[index])),
            None => kept.extend(passed.set_indices_u32()),
        }
        self.kept = Some(kept);
        let filter = FilterBuilder::new(&BooleanArray::new(passed, None)).build();
        for array in self.arrays.iter_mut().flatten() {
            *array = filter.filter(array)?;
        }
        Ok(())
    }
}
