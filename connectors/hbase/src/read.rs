//! A split for each region, and its rows as Arrow batches.
//!
//! A split is the span of keys that a region had when it was listed, so it stays right whatever
//! then becomes of the region.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use async_stream::try_stream;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tributary_spi::{
    BatchStream, Error, ErrorCode, Handle, LiveConstraint, ReadRequest, Result, Scan, Split,
    SplitStream, SqlType,
};

use crate::client::{Client, Selection, Span, cells};
use crate::encoding::{Encoding, array_of};
use crate::mapping::{MappedColumn, Mapping};
use crate::{HBase, pushdown};

const GETS_AT_ONCE: usize = 256;
/// The server filters cells once more than one part in this many of a block is not wanted.
const WASTE_DIVISOR: usize = 8;
/// Of a key in an error, which never shows a cell: its column may be masked.
const SHOWN_BYTES: usize = 100;

impl HBase {
    pub fn region_splits(&self, scan: Arc<Scan>, constraint: LiveConstraint) -> SplitStream {
        let client = Arc::clone(&self.client);
        Box::pin(try_stream! {
            let mapping: Mapping = scan.table.handle.decode()?;
            let regions = client.region_spans(&mapping.source).await?;
            let wanted = pushdown::spans(&constraint.current(), mapping.row_key()?);
            for region in regions {
                if region.parts_of(&wanted).next().is_some() {
                    yield Split::new(Handle::new(&region)?);
                }
            }
        })
    }

    pub fn read_split(&self, request: &ReadRequest, split: Split) -> BatchStream {
        let (client, null_text) = (Arc::clone(&self.client), self.null_text.clone());
        let request = request.clone();
        Box::pin(try_stream! {
            let mapping: Mapping = request.scan.table.handle.decode()?;
            let spans = wanted_keys(&mapping, &request, &split.handle.decode()?)?;
            let rows = Rows::new(&mapping, &request.scan, null_text.as_deref())?;
            let selection = Arc::new(rows.selection());
            let mut blocks = fetched(&client, &mapping, spans, Arc::clone(&selection));
            while let Some(block) = blocks.try_next().await? {
                request.physical_bytes.add(block.len() as u64);
                let (batch, waste) = rows.decode(&block)?;
                if waste > block.len() / WASTE_DIVISOR {
                    selection.suspend(false);
                }
                for first in (0..batch.num_rows()).step_by(request.batch_size) {
                    yield batch.slice(first, request.batch_size.min(batch.num_rows() - first));
                }
            }
        })
    }
}

fn wanted_keys(mapping: &Mapping, request: &ReadRequest, region: &Span) -> Result<Vec<Span>> {
    let (position, key) = mapping.row_key()?;
    let spans = pushdown::spans(&request.scan.constraint, (position, key));
    let spans = region.parts_of(&spans).collect();
    let index = request.scan.columns.iter().position(|it| *it == position);
    Ok(match (&key.ty, &request.predicate, index) {
        (SqlType::Varbinary, Some(predicate), Some(index)) => {
            pushdown::narrowed(spans, predicate, index)
        }
        _ => spans,
    })
}

fn fetched<'a>(
    client: &'a Arc<Client>,
    mapping: &'a Mapping,
    spans: Vec<Span>,
    selection: Arc<Selection>,
) -> futures::stream::BoxStream<'a, Result<Bytes>> {
    let (keys, ranges): (Vec<_>, Vec<_>) = spans.into_iter().partition(Span::is_one_key);
    let keys = Vec::from_iter(keys.into_iter().map(|span| Bytes::from(span.start)));
    Box::pin(try_stream! {
        for keys in keys.chunks(GETS_AT_ONCE) {
            for block in client.get(&mapping.source, keys.to_vec(), &selection).await? {
                yield block;
            }
        }
        for range in ranges {
            let mut blocks = client.scan(mapping.source.clone(), range, Arc::clone(&selection)).boxed();
            while let Some(block) = blocks.try_next().await? {
                yield block;
            }
        }
    })
}

/// Makes batches of a scan's columns from blocks of cells.
struct Rows<'a> {
    mapping: &'a Mapping,
    scan: &'a Scan,
    columns: Vec<&'a MappedColumn>,
    /// The families and qualifiers of those that are cells, in the order in which they arrive.
    places: Vec<(&'a [u8], &'a [u8])>,
    null_text: Option<&'a [u8]>,
}

impl<'a> Rows<'a> {
    fn new(mapping: &'a Mapping, scan: &'a Scan, null_text: Option<&'a str>) -> Result<Self> {
        let columns = scan.columns.iter().map(|it| mapping.columns.get(*it));
        let columns: Option<Vec<_>> = columns.collect();
        let columns = columns.ok_or_else(|| Error::internal("A scanned column is not mapped"))?;
        let places = columns.iter().filter_map(|column| sought(column));
        Ok(Self {
            mapping,
            scan,
            places: places.sorted().dedup().collect(),
            columns,
            null_text: null_text.map(str::as_bytes),
        })
    }

    fn selection(&self) -> Selection {
        let places = self.columns.iter().filter_map(|column| column.place());
        let domains = self.scan.constraint.summary().unwrap_or_default();
        let mut scanned = self.scan.columns.iter().zip(&self.columns);
        let needs_a_cell = scanned.any(|(position, column)| {
            column.cell.is_some() && domains.get(position).is_some_and(|it| !it.null_passes())
        });
        if needs_a_cell {
            return Selection::of_rows_with(places);
        }
        let selection = Selection::of_all_rows(places);
        let mapped = self.mapping.columns.len() - 1;
        selection.suspend(mapped > 0 && self.places.len() == mapped);
        selection
    }

    /// Gives also the bytes of the cells that are no column's.
    fn decode(&self, block: &[u8]) -> Result<(RecordBatch, usize)> {
        let mut keys: Vec<&[u8]> = Vec::new();
        let mut values = vec![Vec::new(); self.places.len()];
        let (mut next, mut waste) = (0, 0);
        for cell in cells(block) {
            let cell = cell?;
            if keys.last().is_none_or(|last| !is_same(last, cell.row)) {
                keys.push(cell.row);
                values.iter_mut().for_each(|column| column.push(None));
                next = 0;
            }
            let place = match self.places.get(next) {
                Some((f, q)) if is_same(q, cell.qualifier) && is_same(f, cell.family) => Ok(next),
                _ => self.places.binary_search(&(cell.family, cell.qualifier)),
            };
            match place {
                Ok(place) => (values[place][keys.len() - 1], next) = (Some(cell.value), place + 1),
                Err(_) => waste += cell.length,
            }
        }
        let arrays = self.columns.iter().map(|column| {
            match sought(column).and_then(|it| self.places.binary_search(&it).ok()) {
                Some(place) => self.array(column, &keys, values[place].iter().copied()),
                None => self.array(column, &keys, keys.iter().copied().map(Some)),
            }
        });
        let options = RecordBatchOptions::new().with_row_count(Some(keys.len()));
        let (schema, arrays) = (self.scan.schema(), arrays.try_collect()?);
        let batch = RecordBatch::try_new_with_options(schema, arrays, &options)?;
        Ok((batch, waste))
    }

    fn array<'b>(
        &self,
        column: &MappedColumn,
        keys: &[&[u8]],
        values: impl Iterator<Item = Option<&'b [u8]>>,
    ) -> Result<ArrayRef> {
        let MappedColumn { ty, encoding, .. } = column;
        let is_key = column.cell.is_none();
        let null = self
            .null_text
            .filter(|_| !is_key && *encoding == Encoding::Text);
        let mut decoded = Vec::with_capacity(keys.len());
        for (key, value) in keys.iter().zip(values) {
            let Some(bytes) = value.filter(|_| value != null) else {
                decoded.push(None);
                continue;
            };
            let datum = match is_key {
                true => encoding.decode_key(bytes, ty),
                false => encoding.decode(bytes, ty),
            };
            decoded.push(Some(
                datum.ok_or_else(|| self.undecodable(column, key, bytes))?,
            ));
        }
        array_of(&decoded, ty)
    }

    fn undecodable(&self, column: &MappedColumn, key: &[u8], value: &[u8]) -> Error {
        let MappedColumn {
            name, ty, encoding, ..
        } = column;
        let advice = match encoding.decode(value, ty) {
            Some(_) => {
                ". A row key must be spelled in just one way; map it as varchar or varbinary"
            }
            None if value == b"NULL" => ". To read it as NULL, set hbase.default.value=NULL",
            None => "",
        };
        let place = (column.place()).map_or("the row key".to_owned(), |(f, q)| format!("{f}:{q}"));
        let (table, key, length) = (&self.mapping.name, shown(key), value.len());
        let message = format!(
            "In row '{key}' of {table}, the {length} bytes of column '{name}' ({place}) are no {ty} in the {encoding} encoding{advice}"
        );
        Error::new(ErrorCode::HBaseBadData, message)
    }
}

/// These are a few bytes long, so a call of `memcmp` would take most of the time.
fn is_same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(a, b)| a == b)
}

fn sought(column: &MappedColumn) -> Option<(&[u8], &[u8])> {
    let (family, qualifier) = column.place()?;
    Some((family.as_bytes(), qualifier.as_bytes()))
}

/// As text if it is that, or else as HBase's shell shows it.
fn shown(key: &[u8]) -> String {
    match str::from_utf8(key) {
        Ok(text) if !text.contains(char::is_control) => text.chars().take(SHOWN_BYTES).collect(),
        _ => String::from_iter(key.iter().take(SHOWN_BYTES).map(|byte| match byte {
            b' '..=b'~' if *byte != b'\\' => char::from(*byte).to_string(),
            _ => format!("\\x{byte:02X}"),
        })),
    }
}
