//! Answers of the remote cluster, kept for a while, since each costs a round trip.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tributary_spi::Result;

const MAX_ENTRIES: usize = 10_000;

pub struct Cache<K, V> {
    ttl: Duration,
    entries: Mutex<HashMap<K, (Instant, V)>>,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(ttl: Duration) -> Self {
        Self {
            ttl,
            entries: Mutex::default(),
        }
    }

    pub fn fresh(&self, key: &K) -> Option<V> {
        let entries = self.entries.lock();
        let (made, value) = entries.get(key)?;
        (made.elapsed() < self.ttl).then(|| value.clone())
    }

    /// A failure is not kept. No caller waits for another, since in a cycle of clusters it would
    /// wait for itself.
    pub async fn get(&self, key: K, fetch: impl Future<Output = Result<V>>) -> Result<V> {
        if let Some(value) = self.fresh(&key) {
            return Ok(value);
        }
        let value = fetch.await?;
        let mut entries = self.entries.lock();
        if entries.len() >= MAX_ENTRIES {
            entries.clear();
        }
        entries.insert(key, (Instant::now(), value.clone()));
        Ok(value)
    }
}
