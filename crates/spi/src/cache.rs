//! A cache of bounded size that forgets what was used longest ago, and the figures of all caches.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use lru::LruCache;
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
    /// It sets no bound of its own, since it would count entries and not bytes.
    slots: LruCache<K, Slot<V>>,
    bytes: usize,
}

struct Slot<V> {
    value: V,
    bytes: usize,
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
            slots: LruCache::unbounded(),
            bytes: 0,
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
        state.slots.get(key).map(|slot| slot.value.clone())
    }

    /// The newest value is kept even if it alone is over the bound: its user is about to ask again.
    /// Returns the keys that had to go.
    pub fn insert(&self, key: K, value: V, bytes: usize) -> Vec<K> {
        let (state, mut evicted) = (&mut *self.state.lock(), Vec::new());
        state.remove(&key);
        while (state.bytes + bytes) as u64 > self.gauge.max_bytes
            && let Some((oldest, slot)) = state.slots.pop_lru()
        {
            state.bytes -= slot.bytes;
            evicted.push(oldest);
        }
        state.bytes += bytes;
        state.slots.put(key, Slot { value, bytes });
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
        let keys = state.slots.iter().map(|(key, _)| key);
        for key in keys.filter(|key| matches(key)).cloned().collect::<Vec<_>>() {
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
    fn remove(&mut self, key: &K) {
        if let Some(slot) = self.slots.pop(key) {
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
