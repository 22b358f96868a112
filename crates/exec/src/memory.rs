//! The memory limits of a node and of each query on it.

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::human_readable_size;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;

use crate::partial_bound::PartialBound;

#[derive(Debug)]
pub(crate) struct NodeMemory {
    pub limit: usize,
    used: AtomicUsize,
}

impl NodeMemory {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            used: AtomicUsize::new(0),
        }
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }
}

/// What all the tasks of one query hold on one node.
#[derive(Debug)]
pub struct QueryMemory {
    node: Arc<NodeMemory>,
    limit: usize,
    can_spill: bool,
    partial_bound: PartialBound,
    usage: Mutex<Usage>,
}

#[derive(Debug, Default)]
struct Usage {
    total: usize,
    peak: usize,
    spillable: usize,
    /// Operators that hold some of `spillable`.
    spillers: usize,
    sorts: usize,
    /// What their merges hold.
    merging: usize,
    /// The most that the runs of one have held.
    largest_sort: usize,
    /// What each of [`HOLDERS`] holds, and the most that it has.
    by_holder: [(usize, usize); HOLDERS.len()],
}

const SORT: &str = "ExternalSorter";
/// How the names begin under which DataFusion's operators ask for memory. They do not tell one
/// operator from another of its kind.
const HOLDERS: [(&str, &[&str]); 4] = [
    ("partial aggregation", &["PartialHash", "OrderedPartial"]),
    (
        "aggregation",
        &[
            "FinalHash",
            "SingleHash",
            "OrderedFinal",
            "GroupedHash",
            "AggregateStream",
        ],
    ),
    ("sort", &[SORT, "TopK"]),
    ("exchange", &["RepartitionExec"]),
];
const MERGE_OF_SORTS: &str = "SortPreservingMergeExec";
/// A few large batches.
const MAX_BYTES_TO_GO_ON: usize = 32 << 20;

/// The part of a sort that merges its runs, in memory or from disk.
fn is_merge(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with("ExternalSorterMerge")
}

fn holder(consumer: &MemoryConsumer) -> Option<usize> {
    HOLDERS
        .iter()
        .position(|(_, names)| names.iter().any(|it| consumer.name().starts_with(it)))
}

/// The kind under which [`QueryMemory::peaks`] counts an operator.
pub(crate) fn holder_of(operator: &dyn ExecutionPlan) -> Option<&'static str> {
    let position = match operator.downcast_ref::<AggregateExec>() {
        Some(aggregate) => usize::from(*aggregate.mode() != AggregateMode::Partial),
        None if operator.is::<SortExec>() => 2,
        None if operator.is::<RepartitionExec>() => 3,
        None => return None,
    };
    Some(HOLDERS[position].0)
}

impl QueryMemory {
    pub(crate) fn new(
        node: Arc<NodeMemory>,
        limit: usize,
        can_spill: bool,
        partial_bytes: usize,
    ) -> Self {
        Self {
            node,
            limit,
            can_spill,
            partial_bound: PartialBound::new(partial_bytes),
            usage: Mutex::default(),
        }
    }

    pub fn peak(&self) -> usize {
        self.usage.lock().peak
    }

    pub fn used(&self) -> usize {
        self.usage.lock().total
    }

    /// By the kind of operator.
    pub(crate) fn peaks(&self) -> BTreeMap<String, u64> {
        let peaks = HOLDERS
            .iter()
            .zip(self.usage.lock().by_holder)
            .filter(|(_, (_, peak))| *peak > 0);
        peaks
            .map(|((kind, _), (_, peak))| ((*kind).to_owned(), peak as u64))
            .collect()
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.min(self.node.limit)
    }

    /// A sort that holds less makes one run of all its batches.
    pub(crate) fn small_sort_bytes(&self) -> usize {
        (self.limit() / 32).min(1 << 20)
    }

    /// An operator that can spill is refused before the limit, once it holds more than its share.
    /// If it took all there is, its siblings would fail with nothing of their own to spill.
    fn exceeds_share(
        &self,
        usage: &Usage,
        reservation: &MemoryReservation,
        additional: usize,
    ) -> bool {
        let others = self.node.used().saturating_sub(usage.total);
        let room = self.limit.min(self.node.limit.saturating_sub(others));
        let shared = room.saturating_sub(usage.total - usage.spillable) / 2;
        self.can_spill
            && reservation.consumer().can_spill()
            && reservation.size() > 0
            && usage.spillable + additional > shared
            && reservation.size() + additional > shared / usage.spillers.max(1)
    }

    /// Whether a refusal would fail an operator that is about to free memory, or that has next to
    /// none while others have some to spill. It is then granted past the limit, by a bounded amount.
    fn needs_it_to_spill(
        &self,
        usage: &Usage,
        reservation: &MemoryReservation,
        additional: usize,
    ) -> bool {
        let (consumer, held, limit) = (reservation.consumer(), reservation.size(), self.limit());
        let wanted = held.saturating_add(additional);
        if !self.can_spill || is_merge(consumer) {
            // A merge of runs in memory takes them over, and copies their keys.
            let share = (limit / 2 / usage.sorts.max(1)).max(2 * usage.largest_sort);
            return self.can_spill && wanted <= share;
        }
        let is_little = match consumer.can_spill() {
            // A sort cannot spill instead when it asks for more for a small run that it has sorted.
            true if consumer.name().starts_with(SORT) => {
                held / 2 <= additional.max(self.small_sort_bytes())
            }
            // An aggregation that has just spilled still holds its empty table.
            true => held <= self.small_sort_bytes(),
            // The sorts below it give up their memory only as it takes their rows.
            false if consumer.name().starts_with(MERGE_OF_SORTS) => true,
            false => wanted <= limit / 16,
        };
        let pinned = usage.total - usage.spillable - usage.merging;
        is_little
            && additional <= MAX_BYTES_TO_GO_ON.min(limit / 2)
            && pinned + additional <= limit
            && self.node.used() + additional <= self.node.limit.saturating_add(limit / 2)
    }

    fn grant(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let mut usage = self.usage.lock();
        let mut limit = self.limit;
        if self.needs_it_to_spill(&usage, reservation, additional) {
            self.node.used.fetch_add(additional, Ordering::Relaxed);
            Self::add(&mut usage, reservation, additional);
            return Ok(());
        }
        // A merge of spill files takes all that it is given, so it must leave some to others.
        if self.can_spill && is_merge(reservation.consumer()) {
            limit = self.limit() - self.limit() / 4;
        }
        if usage.total.saturating_add(additional) > limit
            || self.exceeds_share(&usage, reservation, additional)
        {
            return Err(self.refusal("the per-node memory limit", self.limit(), reservation));
        }
        let within_node = |used: usize| {
            used.checked_add(additional)
                .filter(|used| *used <= self.node.limit)
        };
        if self
            .node
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, within_node)
            .is_err()
        {
            return Err(self.refusal(
                "what other queries leave of the node's memory",
                self.node.limit,
                reservation,
            ));
        }
        Self::add(&mut usage, reservation, additional);
        Ok(())
    }

    fn add(usage: &mut Usage, reservation: &MemoryReservation, additional: usize) {
        usage.total += additional;
        usage.peak = usage.peak.max(usage.total);
        if let Some((held, peak)) =
            holder(reservation.consumer()).map(|it| &mut usage.by_holder[it])
        {
            *held += additional;
            *peak = (*peak).max(*held);
        }
        if is_merge(reservation.consumer()) {
            usage.merging += additional;
        } else if reservation.consumer().name().starts_with(SORT) {
            usage.largest_sort = usage.largest_sort.max(reservation.size() + additional);
        }
        if reservation.consumer().can_spill() {
            usage.spillable += additional;
            usage.spillers += usize::from(reservation.size() == 0 && additional > 0);
        }
    }

    fn refusal(
        &self,
        limit: &str,
        bytes: usize,
        reservation: &MemoryReservation,
    ) -> DataFusionError {
        DataFusionError::ResourcesExhausted(format!(
            "Query exceeded {limit} of {} in {}",
            human_readable_size(bytes),
            reservation.consumer().name()
        ))
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        "query"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.usage.lock().sorts += usize::from(is_merge(consumer));
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.usage.lock().sorts -= usize::from(is_merge(consumer));
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.node.used.fetch_add(additional, Ordering::Relaxed);
        Self::add(&mut self.usage.lock(), reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.node.used.fetch_sub(shrink, Ordering::Relaxed);
        let mut usage = self.usage.lock();
        usage.total -= shrink;
        if let Some((held, _)) = holder(reservation.consumer()).map(|it| &mut usage.by_holder[it]) {
            *held = held.saturating_sub(shrink);
        }
        if is_merge(reservation.consumer()) {
            usage.merging -= shrink;
        }
        if reservation.consumer().can_spill() {
            usage.spillable -= shrink;
            usage.spillers = usage
                .spillers
                .saturating_sub(usize::from(reservation.size() == 0 && shrink > 0));
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if self.partial_bound.refuses(reservation, additional) {
            let reason = "A partial aggregation is full".to_owned();
            return Err(DataFusionError::ResourcesExhausted(reason));
        }
        self.grant(reservation, additional)
            .inspect_err(|_| self.partial_bound.note_refusal(reservation.consumer()))
    }

    fn reserved(&self) -> usize {
        self.used()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit())
    }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "query memory of {}", human_readable_size(self.limit()))
    }
}
