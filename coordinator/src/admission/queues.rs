//! Counts what each group runs here and on other coordinators, and chooses the query to start next.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::rules::{Group, Limits, MemoryLimit, Policy};

type Path = Vec<String>;

/// What one coordinator has in a group, with its subgroups.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub running: usize,
    pub queued: usize,
    memory: u64,
    /// Of the query that this coordinator would start next.
    first_in_line: Option<Rank>,
    #[serde(skip)]
    last_start: u64,
}

/// The lowest goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Rank {
    pub priority: Reverse<u32>,
    pub submitted: i64,
    /// Random, so that no two are equal.
    pub lot: u32,
}

struct Line {
    group: Group,
    waiting: BTreeMap<Rank, oneshot::Sender<()>>,
}

#[derive(Default)]
pub(super) struct Queues {
    own: HashMap<Path, Usage>,
    /// By the coordinator's name.
    others: HashMap<String, HashMap<Path, Usage>>,
    lines: HashMap<Path, Line>,
    cluster_memory: u64,
    starts: u64,
}

impl Group {
    /// From the root down.
    fn levels(&self) -> impl Iterator<Item = (&[String], &Limits)> {
        let paths = (1..=self.names.len()).map(|depth| &self.names[..depth]);
        paths.zip(self.limits.iter())
    }
}

impl Queues {
    /// Returns the path of the group whose queue is full, if the query can neither run nor wait.
    pub fn join(&mut self, group: &Group, rank: Rank, go: oneshot::Sender<()>) -> Result<(), Path> {
        self.change(group, |usage| usage.queued += 1);
        let line = self
            .lines
            .entry(group.names.clone())
            .or_insert_with(|| Line {
                group: group.clone(),
                waiting: BTreeMap::new(),
            });
        line.waiting.insert(rank, go);
        self.start_what_can_run();
        let waits = (self.lines.get(&group.names)).is_some_and(|it| it.waiting.contains_key(&rank));
        let mut levels = group.levels();
        match levels.find(|(path, limits)| waits && self.total(path).queued > limits.queued) {
            Some((full, _)) => {
                self.leave(group, rank);
                Err(full.to_vec())
            }
            None => Ok(()),
        }
    }

    /// Ends a query, whether it waits or runs.
    pub fn leave(&mut self, group: &Group, rank: Rank) {
        match self.take_from_line(&group.names, rank) {
            Some(_) => self.change(group, |usage| usage.queued -= 1),
            None => self.change(group, |usage| usage.running -= 1),
        }
        self.start_what_can_run();
    }

    /// `None` forgets a coordinator that is lost.
    pub fn hear(&mut self, coordinator: &str, usage: Option<&[(Path, Usage)]>) {
        match usage {
            Some(usage) => {
                (self.others).insert(coordinator.to_owned(), usage.iter().cloned().collect())
            }
            None => self.others.remove(coordinator),
        };
        self.start_what_can_run();
    }

    pub fn measure<'a>(&mut self, held: impl Iterator<Item = (&'a Group, u64)>, cluster: u64) {
        self.cluster_memory = cluster;
        self.own.values_mut().for_each(|usage| usage.memory = 0);
        for (group, bytes) in held {
            self.change(group, |usage| usage.memory += bytes);
        }
        self.start_what_can_run();
    }

    pub fn starts(&self) -> u64 {
        self.starts
    }

    pub fn usage(&self) -> Vec<(Path, Usage)> {
        let with_line = |(path, usage): (&Path, &Usage)| {
            let first_in_line = self.lines.get(path).and_then(Line::first);
            let usage = Usage {
                first_in_line,
                ..*usage
            };
            (path.clone(), usage)
        };
        self.own.iter().map(with_line).collect()
    }

    /// Whether other coordinators could decide wrongly if they heard of a change late.
    pub fn is_near_a_limit(&self, group: &Group) -> bool {
        group.levels().any(|(path, limits)| {
            let total = self.total(path);
            total.queued > 0 || 2 * (total.running + 1) >= limits.running
        })
    }

    fn change(&mut self, group: &Group, change: impl Fn(&mut Usage)) {
        for (path, _) in group.levels() {
            let usage = self.own.entry(path.to_vec()).or_default();
            change(usage);
            // Each user may have a group, so an idle one is forgotten.
            if usage.running + usage.queued == 0 {
                self.own.remove(path);
            }
        }
    }

    fn take_from_line(&mut self, path: &Path, rank: Rank) -> Option<oneshot::Sender<()>> {
        let line = self.lines.get_mut(path)?;
        let taken = line.waiting.remove(&rank);
        if line.waiting.is_empty() {
            self.lines.remove(path);
        }
        taken
    }

    fn total(&self, path: &[String]) -> Usage {
        let mut total = self.own.get(path).copied().unwrap_or_default();
        for usage in self.others.values().filter_map(|groups| groups.get(path)) {
            total.running = total.running.saturating_add(usage.running);
            total.queued = total.queued.saturating_add(usage.queued);
            total.memory = total.memory.saturating_add(usage.memory);
        }
        total
    }

    fn start_what_can_run(&mut self) {
        while let Some((group, rank)) = self.next() {
            self.starts += 1;
            let start = self.starts;
            self.change(&group, |usage| {
                (usage.queued, usage.running) = (usage.queued - 1, usage.running + 1);
                usage.last_start = start;
            });
            if let Some(go) = self.take_from_line(&group.names, rank) {
                // A query that no longer listens is about to leave.
                let _ = go.send(());
            }
        }
    }

    fn next(&self) -> Option<(Group, Rank)> {
        let firsts = (self.lines.values()).filter_map(|line| Some((&line.group, line.first()?)));
        let (group, rank) = firsts
            .filter(|(group, rank)| self.has_room(group, *rank))
            .min_by_key(|(group, rank)| (self.precedence(group, *rank), *rank))?;
        Some((group.clone(), rank))
    }

    fn has_room(&self, group: &Group, rank: Rank) -> bool {
        // A place is left for each coordinator whose query has waited longer in this group.
        let elsewhere = self.others.values().filter_map(|it| it.get(&group.names));
        let ahead = elsewhere.filter(|it| it.first_in_line.is_some_and(|first| first < rank));
        let ahead = ahead.count();
        group.levels().all(|(path, limits)| {
            let total = self.total(path);
            let memory_limit = match limits.memory {
                Some(MemoryLimit::Bytes(bytes)) => bytes,
                Some(MemoryLimit::ShareOfCluster(share)) => {
                    (self.cluster_memory as f64 * share) as u64
                }
                None => u64::MAX,
            };
            total.running.saturating_add(ahead) < limits.running && total.memory <= memory_limit
        })
    }

    /// For each level, how the group above ranks this branch among its siblings.
    fn precedence(&self, group: &Group, rank: Rank) -> Vec<(bool, u64, u64)> {
        let policies = group.limits.iter().map(|limits| limits.policy);
        let place = |((path, limits), policy): ((&[String], &Limits), Policy)| {
            let Usage {
                running,
                last_start,
                ..
            } = self.total(path);
            match policy {
                Policy::Fair => (false, 0, last_start),
                Policy::QueryPriority => (false, (u32::MAX - rank.priority.0).into(), 0),
                Policy::Weighted | Policy::WeightedFair => {
                    let share = ((running as u64 + 1) << 32) / u64::from(limits.weight);
                    (running >= limits.preferred_running, share, last_start)
                }
            }
        };
        group.levels().skip(1).zip(policies).map(place).collect()
    }
}

impl Line {
    fn first(&self) -> Option<Rank> {
        self.waiting.keys().next().copied()
    }
}
