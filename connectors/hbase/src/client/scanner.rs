//! Scans that outlast a region's move or split, and their scanner's lease.
//!
//! Only whole rows are handed on, so a scan that breaks off goes on after the last of them.

use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use tokio::sync::mpsc;

use super::connection::Service;
use super::fault::Retries;
use super::messages::{Scan, ScanReply, ScanRequest};
use super::regions::{Region, position_of};
use super::{Client, Fault, Result, Selection, Span, TableId, after, cells};

const REPLY_BYTES: u64 = 2 << 20;
/// Each request asks for more than the last, so that a `LIMIT` reads little.
const FIRST_ROWS: u32 = 64;
const GROWTH: u32 = 8;

impl Client {
    /// Blocks of [`cells`]. Dropping the receiver closes the scanner, as soon as the request that
    /// is under way has been answered.
    pub fn scan(
        self: &Arc<Self>,
        table: TableId,
        keys: Span,
        selection: Arc<Selection>,
    ) -> impl futures::Stream<Item = Result<Bytes>> + use<> {
        let (sender, mut blocks) = mpsc::channel(1);
        let mut scan = TableScan {
            client: Arc::clone(self),
            table,
            left: keys,
            selection,
            sender,
            retries: Retries::default(),
        };
        async_stream::try_stream! {
            let scanning = tokio::spawn(async move { scan.run().await });
            while let Some(block) = blocks.recv().await {
                yield block;
            }
            // Or a panic would pass for the end of the rows.
            scanning.await.map_err(Fault::lasting)??;
        }
    }
}

struct TableScan {
    client: Arc<Client>,
    table: TableId,
    left: Span,
    selection: Arc<Selection>,
    sender: mpsc::Sender<Bytes>,
    retries: Retries,
}

impl TableScan {
    async fn run(&mut self) -> Result<()> {
        while !self.left.ends_by(&self.left.start) && !self.sender.is_closed() {
            match self.read_next_region().await {
                Ok(Some(next)) => self.left.start = next,
                Ok(None) => break,
                Err(fault) => {
                    self.client.forget_regions(&self.table);
                    self.retries.after(fault, &self.client.settings).await?;
                }
            }
        }
        Ok(())
    }

    /// Gives the key from which to go on.
    async fn read_next_region(&mut self) -> Result<Option<Vec<u8>>> {
        let client = Arc::clone(&self.client);
        let regions = client.regions(&self.table).await?;
        let region = &regions[position_of(&regions, &self.left.start)];
        let is_suspended = self.selection.is_suspended();
        let selection = match is_suspended {
            true => &Selection::default(),
            false => &*self.selection,
        };
        let mut scanner = RegionScanner::new(&client, region, &self.left, selection)?;
        let outcome = self.hand_on(&mut scanner, is_suspended).await;
        let next = match scanner.request {
            Some(_) => Some(self.left.start.clone()),
            None => region.keys.stop.clone(),
        };
        scanner.close().await;
        outcome.map(|()| next)
    }

    /// Until the region ends, the reader leaves, or the selection changes.
    async fn hand_on(&mut self, scanner: &mut RegionScanner<'_>, is_suspended: bool) -> Result<()> {
        // It may end in a part of a row.
        let mut held = Vec::new();
        // Room comes first, so that the scan is never more than one block ahead of its reader.
        while let Ok(room) = self.sender.reserve().await
            && self.selection.is_suspended() == is_suspended
            && let Some(mut block) = scanner.next().await?
        {
            if !held.is_empty() {
                held.extend_from_slice(&block);
                block = std::mem::take(&mut held).into();
            }
            let starts = cells(&block).map_ok(|cell| (cell.row, cell.offset));
            let starts: Vec<_> = starts.try_collect()?;
            let mut rows = starts.chunk_by(|one, other| one.0 == other.0);
            let unfinished = scanner.is_within_row.then(|| rows.next_back()).flatten();
            let end = unfinished.map_or(block.len(), |row| row[0].1);
            held.extend_from_slice(&block[end..]);
            if let Some([(last_whole, _), ..]) = rows.next_back() {
                self.left.start = after(last_whole);
                self.retries = Retries::default();
                room.send(block.slice(..end));
            }
        }
        Ok(())
    }
}

pub(super) struct RegionScanner<'a> {
    client: &'a Client,
    server: &'a str,
    /// `None` once the server has closed the scanner.
    request: Option<ScanRequest>,
    /// Whether the last row that it gave may have more cells.
    is_within_row: bool,
}

impl<'a> RegionScanner<'a> {
    pub fn new(
        client: &'a Client,
        region: &'a Region,
        keys: &Span,
        selection: &Selection,
    ) -> Result<Self> {
        let request = ScanRequest {
            region: Some(region.id()),
            scan: Some(Scan {
                columns: selection.columns.clone(),
                start: keys.start.clone().into(),
                stop: keys.stop.clone().unwrap_or_default().into(),
                filter: selection.filter.clone(),
                reply_bytes: REPLY_BYTES,
            }),
            rows: FIRST_ROWS,
            // A server sends heartbeats only to a client that takes both.
            takes_partial_rows: true,
            takes_heartbeats: true,
            ..ScanRequest::default()
        };
        Ok(Self {
            client,
            server: region.server()?,
            request: Some(request),
            is_within_row: false,
        })
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(request) = &mut self.request else {
            return Ok(None);
        };
        let (pool, to) = (&self.client.connections, (self.server, Service::Client));
        let reply = pool.call::<ScanReply>(to, "Scan", request).await?;
        let message = reply.message;
        if message.has_more() && message.region_has_more() {
            (request.region, request.scan) = (None, None);
            request.scanner = message.scanner;
            // By this the server would refuse to go past a reply that was lost.
            request.sequence = Some(request.sequence.map_or(0, |last| last + 1));
            request.rows = request.rows.saturating_mul(GROWTH).min(REPLY_BYTES as u32);
            self.is_within_row = *message.are_partial.last().unwrap_or(&self.is_within_row);
        } else {
            (self.request, self.is_within_row) = (None, false);
        }
        Ok(Some(reply.cells))
    }

    async fn close(self) {
        let Some(scanner) = self.request.and_then(|it| it.scanner) else {
            return;
        };
        let request = ScanRequest {
            scanner: Some(scanner),
            closes: true,
            ..ScanRequest::default()
        };
        let (pool, to) = (&self.client.connections, (self.server, Service::Client));
        // If this fails the scanner is gone, or goes with its lease.
        drop(pool.call::<ScanReply>(to, "Scan", &request).await);
    }
}
