//! One column of one row group. A page with no wanted row is not even decompressed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::concat;
use bytes::Bytes;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::column::page::{Page, PageMetadata, PageReader};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

use super::fetch::{Fetch, Fetched};
use super::page::DataPage;
use super::plain::{Layout, Picks, Plain};
use super::{Result, damaged};

pub(super) struct Chunk {
    layout: Layout,
    is_optional: bool,
    pages: SerializedPageReader<Fetched>,
    dictionary: Option<ArrayRef>,
    page: Option<DataPage>,
    /// The rows before this one have been passed.
    position: usize,
    rows: usize,
}

pub(super) fn is_readable(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::{PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
    let leaf = chunk.column_descr();
    // Only levels are ever packed in the old way.
    #[expect(deprecated)]
    let is_known = |encoding| {
        matches!(
            encoding,
            PLAIN | PLAIN_DICTIONARY | RLE | RLE_DICTIONARY | Encoding::BIT_PACKED
        )
    };
    let is_flat = leaf.max_rep_level() == 0 && leaf.max_def_level() <= 1;
    is_flat && chunk.encodings().count() > 0 && chunk.encodings().all(is_known)
}

/// A header counts levels and an index rows, which are as many in a flat column.
fn rows_in(page: &PageMetadata) -> Option<usize> {
    page.num_levels.or(page.num_rows).filter(|_| !page.is_dict)
}

impl Chunk {
    /// Takes the bytes of each of the fetch's ranges.
    pub fn new(
        fetch: Fetch<'_>,
        layout: &Layout,
        bytes: &mut impl Iterator<Item = Bytes>,
    ) -> Result<Self> {
        let (chunk, rows, fetched) = (fetch.chunk, fetch.rows, fetch.fetched(bytes));
        Ok(Self {
            layout: layout.clone(),
            is_optional: chunk.column_descr().max_def_level() > 0,
            pages: SerializedPageReader::new(Arc::new(fetched), chunk, rows, fetch.pages)?,
            dictionary: None,
            page: None,
            position: 0,
            rows,
        })
    }

    /// All of these rows, or the `wanted` ones, which are counted from the first of them.
    pub fn read(&mut self, rows: Range<usize>, mut wanted: Option<&[u32]>) -> Result<ArrayRef> {
        let mut pieces = Vec::new();
        loop {
            let next = match wanted {
                Some([]) => break,
                Some([first, ..]) => rows.start + *first as usize,
                None => self.position.max(rows.start),
            };
            if next == rows.end {
                break;
            }
            let mut page = self.page_at(next)?;
            let count = page.rows_left().min(rows.end - next);
            let first = (next - rows.start) as u32;
            let here = wanted.map(|wanted| {
                wanted.split_at(wanted.partition_point(|row| *row < first + count as u32))
            });
            pieces.push(page.read(count, here.map(|parts| parts.0), first)?);
            wanted = here.map(|parts| parts.1);
            self.position += count;
            self.page = Some(page);
        }
        if self.position == self.rows && self.has_more()? {
            return Err(damaged("its pages hold more rows than its footer counts"));
        }
        if let [only] = &pieces[..] {
            return Ok(Arc::clone(only));
        }
        let whole = concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        // Each piece refers to the whole dictionary, and whoever keeps them would count it for each.
        Ok(match whole.as_string_view_opt() {
            Some(strings) if strings.data_buffers().len() > 2 => Arc::new(strings.gc()),
            _ => whole,
        })
    }

    fn has_more(&mut self) -> Result<bool> {
        let in_next_page = self.pages.peek_next_page()?.and_then(|page| rows_in(&page));
        Ok(self.page.as_ref().is_some_and(|page| page.rows_left() > 0) || in_next_page > Some(0))
    }

    /// The page that has this row, with all rows before it passed.
    fn page_at(&mut self, row: usize) -> Result<DataPage> {
        loop {
            if let Some(mut page) = self.page.take() {
                let before = row - self.position;
                self.position += before.min(page.rows_left());
                if before < page.rows_left() {
                    page.read(before, Some(&[]), 0)?;
                    return Ok(page);
                }
            }
            let ended = || damaged("its pages hold fewer rows than its footer counts");
            let header = self.pages.peek_next_page()?.ok_or_else(ended)?;
            let rows = rows_in(&header);
            if let Some(rows) = rows.filter(|rows| *rows <= row - self.position) {
                self.pages.skip_next_page()?;
                self.position += rows;
                continue;
            }
            match self.pages.get_next_page()?.ok_or_else(ended)? {
                Page::DictionaryPage {
                    buf, num_values, ..
                } => {
                    let values =
                        Plain::new(&self.layout, buf).read(num_values as usize, &Picks::All, None);
                    self.dictionary = Some(values?);
                }
                page if rows.is_some_and(|rows| rows != page.num_values() as usize) => {
                    return Err(damaged("a page has other rows than its index counts"));
                }
                page if page.num_values() as usize > self.rows - self.position => {
                    return Err(damaged("its pages hold more rows than its footer counts"));
                }
                page => {
                    self.page = Some(DataPage::new(
                        &page,
                        &self.layout,
                        self.is_optional,
                        self.dictionary.as_ref(),
                    )?)
                }
            }
        }
    }
}
