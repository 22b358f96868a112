//! A cache of bounded size that forgets what was used longest ago.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use parking_lot::Mutex;

pub struct Cache<K, V> {
    max_bytes: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    slots: HashMap<K, Slot<V>>,
    by_last_use: BTreeMap<u64, K>,
    bytes: usize,
    clock: u64,
}

struct Slot<V> {
    value: V,
    bytes: usize,
    last_use: u64,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(max_bytes: usize) -> Self {
        let state = State {
            slots: HashMap::new(),
            by_last_use: BTreeMap::new(),
            bytes: 0,
            clock: 0,
        };
        Self {
            max_bytes,
            state: Mutex::new(state),
        }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let state = &mut *self.state.lock();
        let slot = state.slots.get_mut(key)?;
        let key = state.by_last_use.remove(&slot.last_use)?;
        state.clock += 1;
        slot.last_use = state.clock;
        state.by_last_use.insert(state.clock, key);
        Some(slot.value.clone())
    }

    /// The newest value is kept even if it alone is over the bound: its user is about to ask again.
    pub fn insert(&self, key: K, value: V, bytes: usize) {
        let state = &mut *self.state.lock();
        state.remove(&key);
        while state.bytes + bytes > self.max_bytes
            && let Some((_, oldest)) = state.by_last_use.pop_first()
        {
            state.remove(&oldest);
        }
        state.clock += 1;
        state.bytes += bytes;
        state.by_last_use.insert(state.clock, key.clone());
        state.slots.insert(
            key,
            Slot {
                value,
                bytes,
                last_use: state.clock,
            },
        );
    }
}

impl<K: Eq + Hash, V> State<K, V> {
    fn remove(&mut self, key: &K) {
        if let Some(slot) = self.slots.remove(key) {
            self.by_last_use.remove(&slot.last_use);
            self.bytes -= slot.bytes;
        }
    }
}
