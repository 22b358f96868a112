//! Reads one split, on a worker.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use async_stream::try_stream;
use bytes::Bytes;
use tributary_spi::{BatchStream, Error, ErrorCode, ReadRequest, Result, Scan, Split, Wanted};

use crate::batches::{Page, Record};
use crate::broker_error;
use crate::cells::{self, Cell};
use crate::client::Client;
use crate::connector::{Origin, TableHandle};
use crate::decode::{Decoder, Fault};
use crate::description::Internal;
use crate::splits::Piece;

const PAGE_BYTES: i32 = 4 << 20;
/// A broker that has just become the leader may not yet serve all that it has.
const EMPTY_PAGES_BORNE: usize = 10;

pub fn read(client: Arc<Client>, request: ReadRequest, split: Split) -> BatchStream {
    Box::pin(try_stream! {
        let piece: Piece = split.handle.decode()?;
        let rows = Rows::new(Arc::clone(&request.scan), piece.partition.number)?;
        let (mut next, mut empty_pages) = (piece.offsets.start, 0);
        let mut page = first_page(&client, &piece).await?;
        loop {
            request.physical_bytes.add(page.bytes as u64);
            let (mut records, mut cursor) = (Vec::new(), next);
            for batch in page.batches.iter().filter(|it| it.first_offset < piece.offsets.end) {
                cursor = batch.end;
                if batch.end > next {
                    let found = batch.records().map_err(|problem| broker_error(format!("Cannot read '{}': {problem}", piece.partition.topic)))?;
                    records.extend(found.into_iter().filter(|it| (next..piece.offsets.end).contains(&it.offset)));
                    next = batch.end;
                }
                if records.len() >= request.batch_size {
                    yield rows.batch(&std::mem::take(&mut records))?;
                }
            }
            if !records.is_empty() {
                yield rows.batch(&records)?;
            }
            if next >= piece.offsets.end || page.batches.iter().any(|it| it.first_offset >= piece.offsets.end) {
                break;
            }
            empty_pages += usize::from(page.batches.is_empty());
            if empty_pages > EMPTY_PAGES_BORNE {
                Err(broker_error(format!("The broker gives no records of '{}' from offset {next}", piece.partition.topic)))?;
            }
            page = client.fetch(&piece.partition, cursor, PAGE_BYTES).await?;
        }
    })
}

/// Asked for an offset within a batch, Tansu begins with the batch after. So where a page begins
/// late, as it also does after compaction, it is asked for again from further back.
async fn first_page(
    client: &Client,
    Piece {
        partition,
        offsets,
        earliest,
    }: &Piece,
) -> Result<Page> {
    let mut back = 0_i64;
    loop {
        let offset = offsets
            .start
            .saturating_sub(back)
            .max(*earliest.min(&offsets.start));
        let page = client.fetch(partition, offset, PAGE_BYTES).await?;
        if offset <= *earliest
            || page
                .batches
                .first()
                .is_some_and(|it| it.first_offset <= offsets.start)
        {
            return Ok(page);
        }
        back = back.saturating_mul(8).max(1024);
    }
}

/// Makes a scan's rows of records.
struct Rows {
    scan: Arc<Scan>,
    partition: i32,
    topic: String,
    /// For each of the scan's columns. A field is named by its place among those that are decoded.
    origins: Vec<Origin>,
    key: Option<Decoder>,
    message: Option<Decoder>,
    selection: Option<Wanted>,
}

impl Rows {
    fn new(scan: Arc<Scan>, partition: i32) -> Result<Self> {
        let TableHandle { topic, origins } = scan.table.handle.decode()?;
        let selection = topic.slice.as_ref().map(|it| it.selection);
        // Whether a job can read a record must not depend on the columns that one statement names.
        let [mut keys, mut messages] = [&topic.key, &topic.message]
            .map(|it| Vec::from_iter((0..it.fields.len()).filter(|_| selection.is_some())));
        let place = |wanted: &mut Vec<usize>, field| {
            wanted
                .iter()
                .position(|it| *it == field)
                .unwrap_or_else(|| {
                    wanted.push(field);
                    wanted.len() - 1
                })
        };
        let origins = scan
            .columns
            .iter()
            .filter_map(|it| origins.get(*it))
            .map(|origin| match *origin {
                Origin::Key(field) => Origin::Key(place(&mut keys, field)),
                Origin::Message(field) => Origin::Message(place(&mut messages, field)),
                internal => internal,
            });
        let origins = Vec::from_iter(origins);
        let decoder = |part, wanted: &[usize], flag| {
            let is_needed = !wanted.is_empty() || origins.contains(&Origin::Internal(flag));
            is_needed.then(|| Decoder::new(part, wanted)).transpose()
        };
        Ok(Self {
            key: decoder(&topic.key, &keys, Internal::KeyCorrupt)?,
            message: decoder(&topic.message, &messages, Internal::MessageCorrupt)?,
            topic: topic.name,
            scan,
            partition,
            origins,
            selection,
        })
    }

    fn batch(&self, records: &[Record]) -> Result<RecordBatch> {
        let mut columns = Vec::from_iter(
            self.origins
                .iter()
                .map(|_| Vec::with_capacity(records.len())),
        );
        let (mut keys, mut messages, mut count) = (Vec::new(), Vec::new(), 0);
        for record in records {
            let faults = [
                ("key", decode(&self.key, &record.key, &mut keys)),
                (
                    "message",
                    decode(&self.message, &record.value, &mut messages),
                ),
            ];
            let mut found = faults
                .iter()
                .filter_map(|(part, fault)| Some((part, fault.as_ref()?)));
            // As in Trino, a query gives NULL for a record that is not in its format at all.
            let fault = found
                .find(|(_, fault)| self.selection.is_some() || matches!(fault, Fault::Field(_)));
            let reason = fault.map(
                |(part, Fault::Malformed(problem) | Fault::Field(problem))| {
                    format!("Its {part} {problem}")
                },
            );
            match (self.selection, &reason) {
                (Some(Wanted::Readable), Some(_)) | (Some(Wanted::Unreadable), None) => {
                    continue;
                }
                (None | Some(Wanted::Strict), Some(reason)) => {
                    let place = format!(
                        "offset {} of partition {} of '{}'",
                        record.offset, self.partition, self.topic
                    );
                    return Err(Error::new(
                        ErrorCode::KafkaBadRecord,
                        format!("Cannot read {place}: {reason}"),
                    ));
                }
                _ => count += 1,
            }
            for (cells, origin) in columns.iter_mut().zip(&self.origins) {
                cells.push(match *origin {
                    Origin::Key(at) => keys.get_mut(at).map(std::mem::take).unwrap_or_default(),
                    Origin::Message(at) => {
                        messages.get_mut(at).map(std::mem::take).unwrap_or_default()
                    }
                    Origin::Internal(Internal::KeyCorrupt) => Cell::Boolean(faults[0].1.is_some()),
                    Origin::Internal(Internal::MessageCorrupt) => {
                        Cell::Boolean(faults[1].1.is_some())
                    }
                    Origin::Internal(Internal::Error) => reason
                        .clone()
                        .map_or(Cell::Null, |it| Cell::Text(it.into())),
                    Origin::Internal(other) => self.internal(other, record),
                });
            }
        }
        let types = self
            .scan
            .columns
            .iter()
            .filter_map(|it| self.scan.table.columns.get(*it));
        let arrays = types
            .zip(columns)
            .map(|(column, cells)| cells::array(&column.ty, cells));
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(
            self.scan.schema(),
            arrays.collect::<Result<_>>()?,
            &options,
        )?)
    }

    fn internal<'a>(&self, column: Internal, record: &'a Record) -> Cell<'a> {
        let raw = |bytes: &'a Option<Bytes>| {
            bytes
                .as_deref()
                .map_or(Cell::Null, |it| Cell::Bytes(Cow::Borrowed(it)))
        };
        let (key, message) = (
            record.key.as_deref().unwrap_or_default(),
            record.value.as_deref().unwrap_or_default(),
        );
        match column {
            Internal::Partition => Cell::Integer(self.partition.into()),
            Internal::Offset => Cell::Integer(record.offset),
            Internal::Timestamp => Cell::Integer(record.time.saturating_mul(1000)),
            Internal::KeyText => Cell::Text(String::from_utf8_lossy(key)),
            Internal::MessageText => Cell::Text(String::from_utf8_lossy(message)),
            Internal::KeyLength => Cell::Integer(key.len() as i64),
            Internal::MessageLength => Cell::Integer(message.len() as i64),
            Internal::KeyBytes => raw(&record.key),
            Internal::MessageBytes => raw(&record.value),
            Internal::Headers => {
                let mut by_name = BTreeMap::<_, Vec<_>>::new();
                for (name, value) in &record.headers {
                    by_name
                        .entry(String::from_utf8_lossy(name))
                        .or_default()
                        .push(raw(value));
                }
                Cell::Map(
                    by_name
                        .into_iter()
                        .map(|(name, values)| (Cell::Text(name), Cell::List(values)))
                        .collect(),
                )
            }
            Internal::KeyCorrupt | Internal::MessageCorrupt | Internal::Error => Cell::Null,
        }
    }
}

/// Leaves `cells` empty, which stands for NULLs, if there is a fault or nothing to decode.
fn decode<'a>(
    decoder: &Option<Decoder>,
    bytes: &'a Option<Bytes>,
    cells: &mut Vec<Cell<'a>>,
) -> Option<Fault> {
    cells.clear();
    let fault = decoder.as_ref()?.decode(bytes.as_deref()?, cells).err()?;
    cells.clear();
    Some(fault)
}
