//! Lists a query's splits as they are asked for, and decides which task gets which.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Mutex;
use tributary_exec::{
    Assignment, FilterBoard, KeyReport, Plan, PlannedScan, QueryContext, Scheduler, Work,
};
use tributary_proto::SplitRequest;
use tributary_spi::{
    Catalog, Counter, Error, LiveConstraint, Placement, ReadRequest, Result, Session, Split,
    SplitStream,
};

pub(crate) struct SplitQueues {
    session: Arc<Session>,
    batch_size: usize,
    scans: HashMap<u32, ScanQueue>,
    scheduled: Counter,
    filters: FilterBoard,
}

struct ScanQueue {
    catalog: Catalog,
    planned: PlannedScan,
    listing: Mutex<Option<Listing>>,
}

struct Listing {
    run: u32,
    splits: Fuse<SplitStream>,
    constraint: LiveConstraint,
    /// One split is kept for each task, so that the first to start does not take them all.
    first_splits: HashMap<u32, Split>,
    dealt: u32,
    /// Every task that asks after a failure gets it too, and never a clean end.
    failure: Option<Error>,
}

impl SplitQueues {
    /// `scheduled` counts the splits handed out.
    pub fn new(plan: &Plan, query: &QueryContext, scheduled: Counter) -> Result<Self> {
        let queue = |planned: &PlannedScan| {
            let queue = ScanQueue {
                catalog: query.catalog(&planned.catalog)?,
                planned: planned.clone(),
                listing: Mutex::default(),
            };
            Ok((planned.id, queue))
        };
        Ok(Self {
            session: Arc::clone(&query.session),
            batch_size: query.settings.batch_size,
            scans: plan.scans.iter().map(queue).collect::<Result<_>>()?,
            scheduled,
            filters: FilterBoard::new(plan, query.settings.dynamic_filter_wait),
        })
    }

    /// Work for a task on another node, which cannot read what only this one holds.
    pub async fn for_worker(&self, request: SplitRequest) -> Result<Assignment> {
        let queue = self.queue(&request)?;
        if queue.planned.scan.table.placement == Placement::AnyWorker {
            return self.next_splits(request).await;
        }
        let mut assignment = self
            .next_splits(SplitRequest {
                count: 1,
                ..request
            })
            .await?;
        if let Some(Work::Split(split)) = assignment.work.pop() {
            assignment.work.push(self.read(queue, split).await?);
        }
        Ok(assignment)
    }

    async fn read(&self, queue: &ScanQueue, split: Split) -> Result<Work> {
        let read = ReadRequest {
            batch_size: self.batch_size,
            ..ReadRequest::new(Arc::clone(&self.session), Arc::clone(&queue.planned.scan))
        };
        let rows = queue
            .catalog
            .connector
            .read(&read, split)
            .try_collect()
            .await;
        rows.map(Work::Rows)
            .map_err(|error| queue.catalog.blame(error))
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
                // Dynamic filters hold for the first run only.
                let constraint = match request.run {
                    0 => queue.planned.constraint.clone(),
                    _ => LiveConstraint::new(scan.constraint.clone()),
                };
                let splits =
                    queue
                        .catalog
                        .connector
                        .splits(session, scan, constraint.clone(), readers);
                let splits = AssertUnwindSafe(splits).catch_unwind().map(|next| {
                    next.unwrap_or_else(|panic| Err(Error::from_panic(panic.as_ref())))
                });
                let splits = splits.boxed().fuse();
                earlier.insert(Listing {
                    run: request.run,
                    splits,
                    constraint,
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
            .filter(|split| listing.constraint.admits(&split.known))
        {
            Some(split) => Some(split),
            None => queue.next_listed(listing).await?,
        };
        self.scheduled.add(split.is_some().into());
        Ok(split)
    }
}

impl ScanQueue {
    async fn next_listed(&self, listing: &mut Listing) -> Result<Option<Split>> {
        while listing.failure.is_none() {
            match listing.splits.next().await {
                Some(Ok(split)) if !listing.constraint.admits(&split.known) => {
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
impl Scheduler for SplitQueues {
    async fn next_splits(&self, request: SplitRequest) -> Result<Assignment> {
        let (queue, mut work) = (self.queue(&request)?, Vec::new());
        while work.len() < request.count.max(1) as usize
            && let Some(split) = self.take(queue, &request).await?
        {
            work.push(Work::Split(split));
        }
        let missing = if work.is_empty() {
            &[]
        } else {
            &request.missing_filters[..]
        };
        Ok(Assignment {
            work,
            filters: self.filters.complete(missing),
        })
    }

    async fn report_keys(&self, report: KeyReport) -> Result<()> {
        self.filters.report(report).await;
        Ok(())
    }
}
