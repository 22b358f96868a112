//! Keeps each split for the worker that is best placed to read it, for as long as that pays.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use tokio::time::Instant;
use tributary_spi::{Home, Split};
use url::Url;

/// A slow worker must not make the coordinator list a whole table ahead.
const MAX_WAITING_PER_WORKER: usize = 256;
/// Splits are hashed into slots, so that the workers are compared once for a slot, not for a split.
const SLOTS: u64 = 1 << 16;

pub(crate) struct Homes {
    /// In the order of their tasks.
    workers: Vec<Worker>,
    tasks_on_host: HashMap<String, Vec<usize>>,
    /// Of the slots met so far.
    owners: HashMap<u64, usize>,
    /// How many splits wait, and for which task. None is zero.
    backlogs: BTreeSet<(usize, usize)>,
    /// How long a worker with nothing to do leaves the splits of others alone.
    patience: Duration,
}

struct Worker {
    /// Of its address.
    digest: u64,
    waiting: VecDeque<Split>,
    idle_since: Option<Instant>,
}

pub(crate) enum Next {
    None,
    /// There are some, which their own workers may yet take.
    After(Duration),
    Split(Split),
}

/// SplitMix64's last step, which costs a small part of what the standard hasher does.
fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

impl Homes {
    pub fn new(workers: &[Url], patience: Duration) -> Self {
        let worker = |address: &Url| Worker {
            digest: BuildHasherDefault::<DefaultHasher>::default().hash_one(address),
            waiting: VecDeque::new(),
            idle_since: None,
        };
        let mut tasks_on_host: HashMap<String, Vec<usize>> = HashMap::new();
        for (task, address) in workers.iter().enumerate() {
            let host = address.host_str().unwrap_or_default().to_owned();
            tasks_on_host.entry(host).or_default().push(task);
        }
        Self {
            workers: workers.iter().map(worker).collect(),
            tasks_on_host,
            owners: HashMap::new(),
            backlogs: BTreeSet::new(),
            patience,
        }
    }

    /// Returns the task that it is kept for.
    pub fn keep(&mut self, split: Split) -> usize {
        let owner = self.owner(&split.home);
        let waiting = &mut self.workers[owner].waiting;
        self.backlogs.remove(&(waiting.len(), owner));
        waiting.push_back(split);
        self.backlogs.insert((waiting.len(), owner));
        owner
    }

    /// By rendezvous hashing: a worker that comes or goes moves no split between the others.
    fn owner(&mut self, home: &Home) -> usize {
        let (slot, workers) = (home.key % SLOTS, &self.workers);
        let seed = mix(slot);
        let claim = |task: &usize| mix(workers[*task].digest ^ seed);
        let near = (home.hosts.iter()).filter_map(|host| self.tasks_on_host.get(host));
        if let Some(task) = near.flatten().copied().max_by_key(claim) {
            return task;
        }
        let of_all = || (0..workers.len()).max_by_key(claim).unwrap_or_default();
        *self.owners.entry(slot).or_insert_with(of_all)
    }

    pub fn is_full(&self) -> bool {
        (self.backlogs.last()).is_some_and(|(waiting, _)| *waiting >= MAX_WAITING_PER_WORKER)
    }

    pub fn own(&mut self, task: usize) -> Option<Split> {
        let split = self.take(task, VecDeque::pop_front)?;
        self.workers[task].idle_since = None;
        Some(split)
    }

    /// For a task that has run out of its own: the last of the worker that is furthest behind.
    pub fn leftover(&mut self, task: usize) -> Next {
        let idle_since = self
            .workers
            .get_mut(task)
            .map(|it| *it.idle_since.get_or_insert_with(Instant::now));
        let idle_for = idle_since.map_or(self.patience, |since| since.elapsed());
        let left = self.patience.saturating_sub(idle_for);
        match self.backlogs.last().copied() {
            None => Next::None,
            Some(_) if !left.is_zero() => Next::After(left),
            Some((_, behind)) => self
                .take(behind, VecDeque::pop_back)
                .map_or(Next::None, Next::Split),
        }
    }

    fn take(
        &mut self,
        task: usize,
        pop: impl FnOnce(&mut VecDeque<Split>) -> Option<Split>,
    ) -> Option<Split> {
        let waiting = &mut self.workers.get_mut(task)?.waiting;
        let split = pop(waiting)?;
        let left = waiting.len();
        self.backlogs.remove(&(left + 1, task));
        if left > 0 {
            self.backlogs.insert((left, task));
        }
        Some(split)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn owners(workers: &[&str], hosts: &[&str]) -> Vec<String> {
        let addresses = Vec::from_iter(
            workers
                .iter()
                .map(|it| format!("http://{it}:1").parse().unwrap()),
        );
        let (mut homes, hosts) = (
            Homes::new(&addresses, Duration::ZERO),
            Vec::from_iter(hosts.iter().map(|it| it.to_string())),
        );
        let owner = |key| {
            workers[homes.owner(&Home {
                key,
                hosts: hosts.clone(),
            })]
            .to_owned()
        };
        (0..3000).map(owner).collect()
    }

    #[test]
    fn only_the_splits_of_a_worker_that_has_gone_move() {
        let (before, after) = (owners(&["a", "b", "c"], &[]), owners(&["c", "a"], &[]));
        assert!(
            before
                .iter()
                .counts()
                .values()
                .all(|count| (900..1100).contains(count))
        );
        assert!(
            before
                .iter()
                .zip(&after)
                .all(|(old, new)| old == new || old == "b")
        );
    }

    #[test]
    fn the_workers_on_the_hosts_of_a_block_share_it() {
        let distinct = |hosts| {
            owners(&["a", "b", "c"], hosts)
                .into_iter()
                .sorted()
                .dedup()
                .join("")
        };
        assert_eq!(distinct(&["b", "c", "x"]), "bc");
        assert_eq!(distinct(&["x"]), "abc");
    }
}
