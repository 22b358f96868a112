//! Keeps what a source has said of its tables, which has no version, for a set time.

use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

use crate::{Cache, Result, Session};

const MAX_BYTES: usize = 64 << 20;
/// About what an answer takes beside its own size.
const SLOT_BYTES: usize = 256;

/// An answer is also forgotten when the cluster writes, by [`Session::write_epoch`].
pub struct Expiring<K, V> {
    lifetime: Duration,
    /// `None` if nothing is kept.
    slots: Option<Cache<K, Arc<Slot<V>>>>,
    size_of: fn(&V) -> usize,
}

struct Slot<V> {
    asked: Instant,
    epoch: u64,
    /// Queries that come while the source is being asked wait for that answer.
    answer: OnceCell<Option<V>>,
}

impl<K: Clone + Eq + Hash, V: Clone> Expiring<K, V> {
    pub fn new(name: &'static str, lifetime: Duration, size_of: fn(&V) -> usize) -> Self {
        Self {
            lifetime,
            slots: (!lifetime.is_zero()).then(|| Cache::new(name, MAX_BYTES)),
            size_of,
        }
    }

    pub fn is_on(&self) -> bool {
        self.slots.is_some()
    }

    /// Neither a failure nor `None` is kept.
    pub async fn get_or_ask(
        &self,
        session: &Session,
        key: &K,
        ask: impl Future<Output = Result<Option<V>>>,
    ) -> Result<Option<V>> {
        let Some((slots, epoch)) = self.slots.as_ref().zip(session.write_epoch) else {
            return ask.await;
        };
        let is_valid = |slot: &Arc<Slot<V>>| {
            slot.epoch == epoch
                && slot.asked.elapsed() < self.lifetime
                && !matches!(slot.answer.get(), Some(None))
        };
        let slot = slots.get_if(key, is_valid).unwrap_or_else(|| {
            let (asked, answer) = (Instant::now(), OnceCell::new());
            let slot = Arc::new(Slot {
                asked,
                epoch,
                answer,
            });
            slots.insert(key.clone(), Arc::clone(&slot), SLOT_BYTES);
            slot
        });
        let ask_and_weigh = async {
            let answer = ask.await?;
            let bytes = SLOT_BYTES + answer.as_ref().map_or(0, self.size_of);
            slots.insert(key.clone(), Arc::clone(&slot), bytes);
            Ok(answer)
        };
        slot.answer.get_or_try_init(|| ask_and_weigh).await.cloned()
    }
}

impl<K, V> std::fmt::Debug for Expiring<K, V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Expiring({:?})", self.lifetime)
    }
}
