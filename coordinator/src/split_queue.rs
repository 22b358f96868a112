//! Lists a query's splits as they are asked for, and decides which task gets which.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::OptionFuture;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Mutex, Notify};
use tributary_exec::{
    Assignment, FilterBoard, KeyReport, Plan, PlannedScan, QueryContext, Scheduler, Work,
};
use tributary_proto::SplitRequest;
use tributary_spi::{
    Catalog, Constraint, Counter, Error, LiveConstraint, Placement, ReadRequest, Result, Scan,
    Session, Split, SplitStream,
};
use url::Url;

use crate::affinity::{Homes, Next};
use crate::caches::Caches;

pub(crate) struct SplitQueues {
    session: Arc<Session>,
    batch_size: usize,
    split_size: tributary_exec::SplitSize,
    scans: HashMap<u32, ScanQueue>,
    /// Empty if it does not matter which reads a split.
    workers: Vec<Url>,
    affinity_wait: Duration,
    scheduled: Counter,
    filters: FilterBoard,
}

struct ScanQueue {
    catalog: Catalog,
    planned: PlannedScan,
    /// What the splits pass whose data workers are to keep.
    cached: Constraint,
    listing: Mutex<Option<Listing>>,
    /// Wakes the tasks that wait for others to take their own splits.
    taken: Notify,
    /// For each worker's task: wakes it when a split of its own has been listed.
    kept: Vec<Notify>,
}

struct Listing {
    run: u32,
    splits: Fuse<SplitStream>,
    constraint: LiveConstraint,
    /// One split is kept for each task, so that the first to start does not take them all.
    first_splits: HashMap<u32, Split>,
    dealt: u32,
    /// Takes the place of those, if the splits have homes and each worker has a task.
    homes: Option<Homes>,
    /// Every task that asks after a failure gets it too, and never a clean end.
    failure: Option<Error>,
}

impl SplitQueues {
    /// `scheduled` counts the splits handed out.
    pub fn new(
        plan: &Plan,
        query: &QueryContext,
        caches: &Caches,
        scheduled: Counter,
    ) -> Result<Self> {
        let queue = |planned: &PlannedScan| {
            let queue = ScanQueue {
                catalog: query.catalog(&planned.catalog)?,
                planned: planned.clone(),
                cached: caches.wanted(&planned.catalog, &planned.scan.table),
                listing: Mutex::default(),
                taken: Notify::new(),
                kept: plan.workers.iter().map(|_| Notify::new()).collect(),
            };
            Ok((planned.id, queue))
        };
        Ok(Self {
            session: Arc::clone(&query.session),
            batch_size: query.settings.batch_size,
            split_size: plan.split_size,
            scans: plan.scans.iter().map(queue).collect::<Result<_>>()?,
            workers: Vec::from_iter(
                plan.workers
                    .iter()
                    .filter(|_| query.settings.split_affinity)
                    .cloned(),
            ),
            affinity_wait: query.settings.split_affinity_wait,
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

    /// `is_idle` says that the task has nothing to go on with.
    async fn take(
        &self,
        queue: &ScanQueue,
        request: &SplitRequest,
        is_idle: bool,
    ) -> Result<Option<Split>> {
        loop {
            let taken = queue.taken.notified();
            let kept = queue.kept.get(request.task_index as usize);
            let kept = OptionFuture::from(kept.map(Notify::notified));
            match self.try_take(queue, request, is_idle).await? {
                Next::None => {
                    // An idle task gets none only when none is left for any.
                    if is_idle {
                        queue.taken.notify_waiters();
                    }
                    return Ok(None);
                }
                Next::After(wait) => {
                    tokio::select! {
                        () = tokio::time::sleep(wait) => {}
                        () = taken => {}
                        Some(()) = kept => {}
                    }
                }
                Next::Split(split) => {
                    // One is enough to go on with the listing, which wakes those that it finds work for.
                    queue.taken.notify_one();
                    self.scheduled.add(1);
                    return Ok(Some(split));
                }
            }
        }
    }

    async fn try_take(
        &self,
        queue: &ScanQueue,
        request: &SplitRequest,
        is_idle: bool,
    ) -> Result<Next> {
        let tasks = request.task_count.max(1);
        let mut listing = queue.listing.lock().await;
        let listing = match &mut *listing {
            Some(listing) if listing.run >= request.run => listing,
            earlier => {
                let (session, scan) = (Arc::clone(&self.session), queue.listed_scan());
                let mut readers = tasks as usize * queue.planned.partitions;
                if queue.catalog.connector.stored_files(&scan.table).is_some() {
                    readers = self.split_size.readers(readers);
                }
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
                let has_homes = queue.planned.scan.is_steady
                    && tasks > 1
                    && tasks as usize == self.workers.len();
                earlier.insert(Listing {
                    run: request.run,
                    splits,
                    constraint,
                    first_splits: HashMap::new(),
                    failure: None,
                    dealt: 0,
                    homes: has_homes.then(|| Homes::new(&self.workers, self.affinity_wait)),
                })
            }
        };
        if listing.homes.is_some() {
            return queue
                .next_at_home(listing, request.task_index as usize, is_idle)
                .await;
        }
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
        Ok(split.map_or(Next::None, Next::Split))
    }
}

impl ScanQueue {
    /// With the column that tells which splits are cached, so that the listing says what it holds.
    fn listed_scan(&self) -> Arc<Scan> {
        let mut scan = Arc::clone(&self.planned.scan);
        for column in self.cached.alternatives().iter().flat_map(|it| it.keys()) {
            if !scan.columns.contains(column) {
                Arc::make_mut(&mut scan).columns.push(*column);
            }
        }
        scan
    }

    async fn next_at_home(
        &self,
        listing: &mut Listing,
        task: usize,
        is_idle: bool,
    ) -> Result<Next> {
        let mut is_listed = false;
        while let Some(homes) = &mut listing.homes {
            let found = match homes.own(task) {
                Some(split) => Next::Split(split),
                None if !is_listed && !homes.is_full() => {
                    match self.next_listed(listing).await?.zip(listing.homes.as_mut()) {
                        Some((split, homes)) => {
                            if let Some(owner) = self.kept.get(homes.keep(split)) {
                                owner.notify_waiters();
                            }
                        }
                        None => is_listed = true,
                    }
                    continue;
                }
                None if is_idle => homes.leftover(task),
                None => Next::None,
            };
            if !matches!(&found, Next::Split(split) if !listing.constraint.admits(&split.known)) {
                return Ok(found);
            }
        }
        Ok(Next::None)
    }

    async fn next_listed(&self, listing: &mut Listing) -> Result<Option<Split>> {
        while listing.failure.is_none() {
            match listing.splits.next().await {
                Some(Ok(split)) if !listing.constraint.admits(&split.known) => {
                    tokio::task::coop::consume_budget().await
                }
                Some(Ok(split)) => {
                    let is_cached = self.cached.may_match(&split.known);
                    return Ok(Some(Split { is_cached, ..split }));
                }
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
            && let Some(split) = self.take(queue, &request, work.is_empty()).await?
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
