//! A cache of bounded size that forgets what was used longest ago, and the figures of all caches.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::Counter;

static GAUGES: Mutex<Vec<Weak<CacheGauge>>> = Mutex::new(Vec::new());

/// Of all the caches in this process that have one name.
#[derive(Debug, Clone, Copy, Default)]
pub struct CacheFigures {
    pub hits: u64,
    pub misses: u64,
    pub entries: u64,
    pub bytes: u64,
    pub max_bytes: u64,
}

pub fn cache_figures() -> BTreeMap<&'static str, CacheFigures> {
    let mut all = BTreeMap::<_, CacheFigures>::new();
    for gauge in GAUGES.lock().iter().filter_map(Weak::upgrade) {
        let figures = all.entry(gauge.name).or_default();
        figures.hits += gauge.hits.get();
        figures.misses += gauge.misses.get();
        figures.entries += gauge.entries.load(Ordering::Relaxed);
        figures.bytes += gauge.bytes.load(Ordering::Relaxed);
        figures.max_bytes += gauge.max_bytes;
    }
    all
}

struct CacheGauge {
    name: &'static str,
    max_bytes: u64,
    hits: Counter,
    misses: Counter,
    entries: AtomicU64,
    bytes: AtomicU64,
}

pub struct Cache<K, V> {
    gauge: Arc<CacheGauge>,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    slots: HashMap<K, Slot<V>>,
    /// By each slot's `queued`. A hit leaves it alone, and an eviction catches up.
    queue: BTreeMap<u64, K>,
    bytes: usize,
    clock: u64,
}

struct Slot<V> {
    value: V,
    bytes: usize,
    queued: u64,
    last_use: u64,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    /// Users see its figures under this name.
    pub fn new(name: &'static str, max_bytes: usize) -> Self {
        let gauge = Arc::new(CacheGauge {
            name,
            max_bytes: max_bytes as u64,
            hits: Counter::default(),
            misses: Counter::default(),
            entries: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
        });
        let mut gauges = GAUGES.lock();
        gauges.retain(|gauge| gauge.strong_count() > 0);
        gauges.push(Arc::downgrade(&gauge));
        let state = State {
            slots: HashMap::new(),
            queue: BTreeMap::new(),
            bytes: 0,
            clock: 0,
        };
        Self {
            gauge,
            state: Mutex::new(state),
        }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.get_if(key, |_| true)
    }

    /// A value that is no longer `valid` counts as a miss.
    pub fn get_if(&self, key: &K, valid: impl FnOnce(&V) -> bool) -> Option<V> {
        let found = self.peek(key).filter(valid);
        match found {
            Some(_) => self.gauge.hits.add(1),
            None => self.gauge.misses.add(1),
        }
        found
    }

    /// For a look that is no use of the cache, and counts as neither a hit nor a miss.
    pub fn peek(&self, key: &K) -> Option<V> {
        let state = &mut *self.state.lock();
        let slot = state.slots.get_mut(key)?;
        state.clock += 1;
        slot.last_use = state.clock;
        Some(slot.value.clone())
    }

    /// The newest value is kept even if it alone is over the bound: its user is about to ask again.
    /// Returns the keys that had to go.
    pub fn insert(&self, key: K, value: V, bytes: usize) -> Vec<K> {
        let (state, mut evicted) = (&mut *self.state.lock(), Vec::new());
        state.remove(&key);
        while (state.bytes + bytes) as u64 > self.gauge.max_bytes
            && let Some(oldest) = state.least_recently_used()
        {
            state.remove(&oldest);
            evicted.push(oldest);
        }
        state.clock += 1;
        state.bytes += bytes;
        state.queue.insert(state.clock, key.clone());
        let slot = Slot {
            value,
            bytes,
            queued: state.clock,
            last_use: state.clock,
        };
        state.slots.insert(key, slot);
        self.publish(state);
        evicted
    }

    pub fn remove(&self, key: &K) {
        let state = &mut *self.state.lock();
        state.remove(key);
        self.publish(state);
    }

    pub fn remove_all(&self, matches: impl Fn(&K) -> bool) {
        let state = &mut *self.state.lock();
        let keys = state.slots.keys().filter(|key| matches(key));
        for key in keys.cloned().collect::<Vec<_>>() {
            state.remove(&key);
        }
        self.publish(state);
    }

    pub fn bytes_of(&self, matches: impl Fn(&K) -> bool) -> usize {
        let state = self.state.lock();
        let slots = state.slots.iter().filter(|(key, _)| matches(key));
        slots.map(|(_, slot)| slot.bytes).sum()
    }

    fn publish(&self, state: &State<K, V>) {
        let CacheGauge { entries, bytes, .. } = &*self.gauge;
        entries.store(state.slots.len() as u64, Ordering::Relaxed);
        bytes.store(state.bytes as u64, Ordering::Relaxed);
    }
}

impl<K: Eq + Hash, V> State<K, V> {
    /// Takes it off the queue.
    fn least_recently_used(&mut self) -> Option<K> {
        loop {
            let (queued, key) = self.queue.pop_first()?;
            match self.slots.get_mut(&key) {
                Some(slot) if slot.last_use > queued => {
                    slot.queued = slot.last_use;
                    self.queue.insert(slot.queued, key);
                }
                _ => return Some(key),
            }
        }
    }

    fn remove(&mut self, key: &K) {
        if let Some(slot) = self.slots.remove(key) {
            self.queue.remove(&slot.queued);
            self.bytes -= slot.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_goes_first() {
        let cache = Cache::new("test", 30);
        for key in ["a", "b", "c"] {
            assert!(cache.insert(key, (), 10).is_empty());
        }
        assert!(cache.get(&"b").is_some() && cache.get(&"a").is_some());
        assert_eq!(cache.insert("d", (), 20), ["c", "b"]);
        assert!(cache.get(&"c").is_none());
        let figures = cache_figures()["test"];
        assert_eq!((figures.hits, figures.misses), (2, 1));
        assert_eq!((figures.entries, figures.bytes), (2, 30));
    }
}
