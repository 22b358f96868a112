//! Keeps the table of a partial aggregation small enough for the CPU's cache.
//!
//! One that is refused memory passes its groups on and starts afresh. Keys that repeat only near each
//! other lose nothing by that, and DataFusion leaves out the partial step for those that are scattered.

use std::collections::HashSet;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use parking_lot::Mutex;

const PARTIAL_AGGREGATION: &str = "PartialHashAggregateStream";

#[derive(Debug)]
pub(crate) struct PartialBound {
    bytes: usize,
    /// The operators whose next request is for their emptied table, a refusal of which would fail them.
    refused: Mutex<HashSet<usize>>,
}

impl PartialBound {
    pub fn new(bytes: usize) -> Self {
        let refused = Mutex::default();
        Self { bytes, refused }
    }

    pub fn refuses(&self, reservation: &MemoryReservation, additional: usize) -> bool {
        let (consumer, held) = (reservation.consumer(), reservation.size());
        // Its first request may be for no group at all, and then it has nothing to pass on.
        if !is_partial(consumer) || held == 0 {
            return false;
        }
        let mut refused = self.refused.lock();
        !refused.remove(&consumer.id())
            && held.saturating_add(additional) > self.bytes
            && refused.insert(consumer.id())
    }

    /// For a request that was refused for another reason.
    pub fn note_refusal(&self, consumer: &MemoryConsumer) {
        if is_partial(consumer) {
            self.refused.lock().insert(consumer.id());
        }
    }
}

fn is_partial(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with(PARTIAL_AGGREGATION)
}
