//! The rows of one query on their way to another cluster.
//!
//! Streams take rows as they have room, so a slow reader gets fewer. Each has a task of its own that
//! fills its log, and connections only read that log: one that breaks takes no row with it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::Stream;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};
use tributary_exec::ResultFilter;
use tributary_exec::between_clusters::{encode_failure, encode_rows};
use tributary_proto::{Acknowledgement, Page};
use tributary_spi::{Error, Result};

use super::{PAGE_BYTES, POLL_WAIT, Wanted, gone};
use crate::{Coordinator, Progress};

const MAX_STREAMS: u32 = 64;
/// A stream takes no more rows while it has this much unacknowledged: 50 ms of a 640 Mbit/s link.
const WINDOW_BYTES: usize = 4 << 20;
/// A reader needs up to this long to notice a dead connection, before its own patience begins.
const TIME_TO_NOTICE: Duration = Duration::from_secs(20);
const MAX_PATIENCE: Duration = Duration::from_secs(3600);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// By the secret that only their callers know.
#[derive(Default)]
pub(crate) struct Transfers(Mutex<HashMap<String, Arc<Transfer>>>);

pub(super) struct Transfer {
    query: Wanted,
    filters: Vec<ResultFilter>,
    streams: Mutex<HashMap<u32, watch::Sender<Log>>>,
    last_heard: Mutex<Instant>,
    closed: CancellationToken,
    cpu: Handle,
    _delivery: Arc<()>,
}

/// The pages of a stream that are not acknowledged.
#[derive(Default)]
struct Log {
    first_number: u64,
    pages: VecDeque<Page>,
}

impl Log {
    fn has_room(&self) -> bool {
        self.pages.iter().map(|page| page.rows.len()).sum::<usize>() < WINDOW_BYTES
    }

    fn end(&self) -> u64 {
        self.first_number + self.pages.len() as u64
    }

    fn acknowledge(&mut self, next_page: u64) {
        while self.first_number < next_page && self.pages.pop_front().is_some() {
            self.first_number += 1;
        }
    }
}

impl Transfers {
    /// Returns its secret.
    pub(super) fn open(
        coordinator: &Arc<Coordinator>,
        query: Wanted,
        filters: Vec<ResultFilter>,
        patience: Duration,
    ) -> String {
        let secret = query.0.slug().to_owned();
        let transfer = Transfer {
            query,
            filters,
            streams: Mutex::default(),
            last_heard: Mutex::new(Instant::now()),
            closed: CancellationToken::new(),
            cpu: coordinator.engine.cpu.clone(),
            _delivery: Arc::clone(&coordinator.deliveries),
        };
        coordinator
            .transfers
            .0
            .lock()
            .insert(secret.clone(), Arc::new(transfer));
        let patience = patience.min(MAX_PATIENCE) + TIME_TO_NOTICE;
        tokio::spawn(keep_while_heard(
            Arc::downgrade(coordinator),
            secret.clone(),
            patience,
        ));
        secret
    }

    pub(super) fn find(&self, secret: &str) -> Option<Arc<Transfer>> {
        self.0.lock().get(secret).cloned()
    }

    pub(super) fn close(&self, secret: &str) {
        let transfer = self.0.lock().remove(secret);
        transfer.inspect(|transfer| transfer.closed.cancel());
    }
}

async fn keep_while_heard(coordinator: Weak<Coordinator>, secret: String, patience: Duration) {
    while let Some(coordinator) = coordinator.upgrade()
        && let Some(transfer) = coordinator.transfers.find(&secret)
    {
        if transfer.last_heard.lock().elapsed() > patience {
            return coordinator.transfers.close(&secret);
        }
        transfer.query.0.keep_alive();
        drop((coordinator, transfer));
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

impl Transfer {
    pub fn hear(&self) {
        *self.last_heard.lock() = Instant::now();
    }

    /// The pages of one stream, from the first that is not acknowledged.
    pub fn serve(
        self: Arc<Self>,
        first: Acknowledgement,
        mut acknowledgements: Streaming<Acknowledgement>,
    ) -> Result<impl Stream<Item = Result<Page, Status>>, Status> {
        if first.stream >= MAX_STREAMS {
            return Err(Status::invalid_argument(format!(
                "a query has at most {MAX_STREAMS} streams"
            )));
        }
        let log = self.log_of(first.stream);
        let mut next = first.next_page;
        if !(log.borrow().first_number..=log.borrow().end()).contains(&next) {
            return Err(Status::out_of_range(format!(
                "its stream cannot go on at page {next}"
            )));
        }
        let (mut changes, closed) = (log.subscribe(), self.closed.clone());
        // A task, since the pages are not polled while the connection has no room for them.
        tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
            let mut heard = Some(first);
            while let Some(Acknowledgement { next_page, .. }) = heard {
                self.hear();
                log.send_modify(|log| log.acknowledge(next_page));
                heard = acknowledgements.message().await.ok().flatten();
            }
        }));
        Ok(async_stream::try_stream! {
            loop {
                let page = closed.run_until_cancelled(async {
                    let log = changes.wait_for(|log| log.end() > next).await.ok()?;
                    log.pages.get(next.checked_sub(log.first_number)? as usize).cloned()
                });
                let page = page.await.flatten().ok_or_else(gone)?;
                let is_last = page.is_last;
                yield page;
                if is_last {
                    break;
                }
                next += 1;
            }
        })
    }

    fn log_of(self: &Arc<Self>, stream: u32) -> watch::Sender<Log> {
        let mut streams = self.streams.lock();
        let log = streams.entry(stream).or_insert_with(|| {
            let log = watch::Sender::default();
            let filling = Arc::clone(self).fill(log.clone());
            self.cpu
                .spawn(self.closed.clone().run_until_cancelled_owned(filling));
            log
        });
        log.clone()
    }

    async fn fill(self: Arc<Self>, log: watch::Sender<Log>) {
        let mut changes = log.subscribe();
        while changes.wait_for(Log::has_room).await.is_ok() {
            let Progress { batches, end, .. } = self.query.0.poll(POLL_WAIT, PAGE_BYTES).await;
            // A panic must end the stream with an error, and not leave its reader waiting.
            let encoded =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.encode(batches)));
            let (rows, end) =
                match encoded.unwrap_or_else(|panic| Err(Error::from_panic(panic.as_ref()))) {
                    Ok(rows) => (rows, end),
                    Err(error) => (Default::default(), Some(Err(error))),
                };
            let is_last = end.is_some();
            if is_last || !rows.is_empty() {
                let failure = end.and_then(Result::err).map(encode_failure);
                log.send_modify(|log| {
                    log.pages.push_back(Page {
                        number: log.end(),
                        rows,
                        is_last,
                        failure,
                    })
                });
            }
            if is_last {
                break;
            }
        }
    }

    /// Scans may have let rows through that fail a filter, and here they would cost the most.
    fn encode(&self, mut batches: Vec<RecordBatch>) -> Result<bytes::Bytes> {
        for batch in &mut batches {
            for ResultFilter { column, keys } in &self.filters {
                if let Some(kept) = batch
                    .columns()
                    .get(*column)
                    .and_then(|values| keys.test(values))
                {
                    *batch = filter_record_batch(batch, &BooleanArray::new(kept, None))?;
                }
            }
        }
        encode_rows(&batches)
    }
}
