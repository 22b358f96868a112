//! Keeps each split for the worker that is best placed to read it, for as long as that pays.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use tokio::time::Instant;
use tributary_spi::{Home, Split};
use url::Url;

/// How long a worker with nothing to do leaves the splits of others alone.
const PATIENCE: Duration = Duration::from_millis(200);
/// A slow worker must not make the coordinator list a whole table ahead.
const MAX_WAITING_PER_WORKER: usize = 256;

/// In the order of their tasks.
pub(crate) struct Homes(Vec<Worker>);

struct Worker {
    /// Of its address.
    digest: u64,
    host: String,
    waiting: VecDeque<Split>,
    idle_since: Option<Instant>,
}

pub(crate) enum Next {
    None,
    /// There are some, which their own workers may yet take.
    NotBefore(Instant),
    Split(Split),
}

fn digest(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Homes {
    pub fn new(workers: &[Url]) -> Self {
        let worker = |address: &Url| Worker {
            digest: digest(address),
            host: address.host_str().unwrap_or_default().to_owned(),
            waiting: VecDeque::new(),
            idle_since: None,
        };
        Self(workers.iter().map(worker).collect())
    }

    pub fn keep(&mut self, split: Split) {
        let owner = self.owner(&split.home);
        self.0[owner].waiting.push_back(split);
    }

    /// By rendezvous hashing: a worker that comes or goes moves no split between the others.
    fn owner(&self, home: &Home) -> usize {
        let claim = |worker: &Worker| {
            (
                home.hosts.contains(&worker.host),
                digest((worker.digest, home.key)),
            )
        };
        (0..self.0.len())
            .max_by_key(|task| claim(&self.0[*task]))
            .unwrap_or_default()
    }

    pub fn is_full(&self) -> bool {
        self.0
            .iter()
            .any(|it| it.waiting.len() >= MAX_WAITING_PER_WORKER)
    }

    pub fn own(&mut self, task: usize) -> Option<Split> {
        let worker = self.0.get_mut(task)?;
        let split = worker.waiting.pop_front()?;
        worker.idle_since = None;
        Some(split)
    }

    /// For a task that has run out of its own: the last of the worker that is furthest behind.
    pub fn leftover(&mut self, task: usize) -> Next {
        let now = Instant::now();
        let idle_since = self
            .0
            .get_mut(task)
            .map(|it| *it.idle_since.get_or_insert(now));
        let deadline = idle_since.map_or(now, |since| since + PATIENCE);
        match self
            .0
            .iter_mut()
            .map(|it| &mut it.waiting)
            .max_by_key(|it| it.len())
        {
            Some(waiting) if !waiting.is_empty() && now < deadline => Next::NotBefore(deadline),
            waiting => waiting
                .and_then(VecDeque::pop_back)
                .map_or(Next::None, Next::Split),
        }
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
        let (homes, hosts) = (
            Homes::new(&addresses),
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
