//! Lists a query's splits as they are asked for, and decides which task gets which.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Mutex;
use tributary_exec::{PlannedScan, SplitSource, Work};
use tributary_proto::SplitRequest;
use tributary_spi::{
    Catalog, Catalogs, Counter, Error, LiveConstraint, Placement, ReadRequest, Result, Session,
    Split, SplitStream,
};

pub(crate) struct SplitQueues {
    session: Arc<Session>,
    batch_size: usize,
    scans: HashMap<u32, ScanQueue>,
    scheduled: Counter,
}

struct ScanQueue {
    catalog: Catalog,
    planned: PlannedScan,
    constraint: LiveConstraint,
    listing: Mutex<Option<Listing>>,
}

struct Listing {
    run: u32,
    splits: Fuse<SplitStream>,
    /// One split is kept for each task, so that the first to start does not take them all.
    first_splits: HashMap<u32, Split>,
    dealt: u32,
    /// Every task that asks after a failure gets it too, and never a clean end.
    failure: Option<Error>,
}

impl SplitQueues {
    /// `scheduled` counts the splits handed out.
    pub fn new(
        scans: &[PlannedScan],
        catalogs: &Catalogs,
        session: Arc<Session>,
        batch_size: usize,
        scheduled: Counter,
    ) -> Result<Self> {
        let queue = |planned: &PlannedScan| {
            let catalog = catalogs
                .get(&planned.catalog)
                .ok_or_else(|| Error::internal("A plan scans an unknown catalog"))?;
            let constraint = LiveConstraint::new(planned.scan.constraint.clone());
            Ok((
                planned.id,
                ScanQueue {
                    catalog: catalog.clone(),
                    planned: planned.clone(),
                    constraint,
                    listing: Mutex::default(),
                },
            ))
        };
        Ok(Self {
            session,
            batch_size,
            scans: scans.iter().map(queue).collect::<Result<_>>()?,
            scheduled,
        })
    }

    /// Work for a task on another node, which cannot read what only this one holds.
    pub async fn for_worker(&self, request: SplitRequest) -> Result<Option<Work>> {
        let queue = self.queue(&request)?;
        let Some(split) = self.take(queue, &request).await? else {
            return Ok(None);
        };
        if queue.planned.scan.table.placement == Placement::AnyWorker {
            return Ok(Some(Work::Split(split)));
        }
        let read = ReadRequest {
            session: Arc::clone(&self.session),
            scan: Arc::clone(&queue.planned.scan),
            predicate: None,
            batch_size: self.batch_size,
            physical_bytes: Counter::default(),
            metrics: Default::default(),
        };
        let rows = queue
            .catalog
            .connector
            .read(&read, split)
            .try_collect()
            .await;
        Ok(Some(Work::Rows(
            rows.map_err(|error| queue.catalog.blame(error))?,
        )))
    }

    fn queue(&self, request: &SplitRequest) -> Result<&ScanQueue> {
        self.scans
            .get(&request.scan)
            .ok_or_else(|| Error::internal(format!("The query has no scan {}", request.scan)))
    }

    async fn take(&self, queue: &ScanQueue, request: &SplitRequest) -> Result<Option<Split>> {
        let tasks = request.task_count.max(1);
        let mut listing = queue.listing.lock().await;
        let listing = match &mut *listing {
            Some(listing) if listing.run >= request.run => listing,
            earlier => {
                let (session, scan) = (Arc::clone(&self.session), Arc::clone(&queue.planned.scan));
                let readers = tasks as usize * queue.planned.partitions;
                let splits = queue.catalog.connector.splits(
                    session,
                    scan,
                    queue.constraint.clone(),
                    readers,
                );
                let splits = AssertUnwindSafe(splits).catch_unwind().map(|next| {
                    next.unwrap_or_else(|panic| Err(Error::from_panic(panic.as_ref())))
                });
                let splits = splits.boxed().fuse();
                earlier.insert(Listing {
                    run: request.run,
                    splits,
                    first_splits: HashMap::new(),
                    failure: None,
                    dealt: 0,
                })
            }
        };
        while listing.dealt < tasks
            && let Some(split) = queue.next_listed(listing).await?
        {
            // Scans of a single split go to different tasks.
            listing
                .first_splits
                .insert((listing.dealt + request.scan) % tasks, split);
            listing.dealt += 1;
        }
        let split = match listing
            .first_splits
            .remove(&request.task_index)
            .filter(|split| queue.may_match(split))
        {
            Some(split) => Some(split),
            None => queue.next_listed(listing).await?,
        };
        self.scheduled.add(split.is_some().into());
        Ok(split)
    }
}

impl ScanQueue {
    fn may_match(&self, split: &Split) -> bool {
        self.constraint.current().may_match(&split.known)
    }

    async fn next_listed(&self, listing: &mut Listing) -> Result<Option<Split>> {
        while listing.failure.is_none() {
            match listing.splits.next().await {
                Some(Ok(split)) if !self.may_match(&split) => {
                    tokio::task::coop::consume_budget().await
                }
                Some(Ok(split)) => return Ok(Some(split)),
                Some(Err(error)) => listing.failure = Some(self.catalog.blame(error)),
                None => break,
            }
        }
        listing.failure.clone().map_or(Ok(None), Err)
    }
}

#[async_trait]
impl SplitSource for SplitQueues {
    async fn next(&self, request: SplitRequest) -> Result<Option<Work>> {
        Ok(self
            .take(self.queue(&request)?, &request)
            .await?
            .map(Work::Split))
    }
}
