//! Makes a query wait until its resource group has room, counted over all coordinators.

mod expected_memory;
mod queues;
mod rules;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tributary_config::NodeConfig;
use tributary_spi::{Error, ErrorCode, Result, Session};
use tributary_sql::QueryType;

pub(crate) use self::expected_memory::{ExpectedMemory, SetAside};
pub(crate) use self::queues::Usage;
use self::queues::{Queues, Rank};
pub(crate) use self::rules::Group;
use self::rules::{Policy, Rules};

/// What one coordinator has in each group, by the names on its path.
pub(crate) type GroupUsage = Vec<(Vec<String>, Usage)>;

pub(crate) struct Admission {
    rules: Rules,
    queues: Mutex<Queues>,
    /// Marked when other coordinators should hear of this one's usage at once.
    pub urgent: watch::Sender<()>,
}

/// A query's place in its group's queue, and then among those that run, until it is dropped.
pub(crate) struct Place<'a> {
    admission: &'a Admission,
    pub group: Group,
    rank: Rank,
    go: oneshot::Receiver<()>,
}

impl Admission {
    pub fn load(config: &NodeConfig) -> Result<Self> {
        Rules::load(config).map(Self::new)
    }

    fn new(rules: Rules) -> Self {
        Self {
            rules,
            queues: Mutex::default(),
            urgent: watch::Sender::new(()),
        }
    }

    pub fn enqueue(
        &self,
        session: &Session,
        priority: u32,
        query_type: QueryType,
    ) -> Result<Place<'_>> {
        let group = self.rules.select(session, query_type)?;
        let ranks = |policy| matches!(policy, Policy::QueryPriority | Policy::Weighted);
        let heeds_priority = group.limits.last().is_some_and(|leaf| ranks(leaf.policy));
        let rank = Rank {
            priority: Reverse(if heeds_priority { priority } else { 1 }),
            submitted: session.start_time,
            lot: rand::random(),
        };
        let (start, go) = oneshot::channel();
        self.change(&group, |queues| queues.join(&group, rank, start))
            .map_err(|full| {
                let message = format!("Too many queued queries for \"{}\"", full.join("."));
                Error::new(ErrorCode::QueryQueueFull, message)
            })?;
        Ok(Place {
            admission: self,
            group,
            rank,
            go,
        })
    }

    pub fn usage(&self) -> GroupUsage {
        self.queues.lock().usage()
    }

    /// `None` frees the places of a coordinator that is lost.
    pub fn hear(&self, coordinator: &str, usage: Option<&GroupUsage>) {
        let mut queues = self.queues.lock();
        let before = queues.starts();
        queues.hear(coordinator, usage.map(Vec::as_slice));
        if queues.starts() != before {
            self.urgent.send_replace(());
        }
    }

    pub fn limits_memory(&self) -> bool {
        self.rules.limit_memory()
    }

    /// Takes what each running query holds, and the memory of all workers.
    pub fn measure(&self, held: &[(Group, u64)], cluster_memory: u64) {
        let held = held.iter().map(|(group, bytes)| (group, *bytes));
        self.queues.lock().measure(held, cluster_memory);
    }

    fn change<T>(&self, group: &Group, change: impl FnOnce(&mut Queues) -> T) -> T {
        let mut queues = self.queues.lock();
        let outcome = change(&mut queues);
        if queues.is_near_a_limit(group) {
            self.urgent.send_replace(());
        }
        outcome
    }
}

impl Place<'_> {
    /// Returns when the query may run.
    pub async fn turn(&mut self) {
        // Only dropping this place removes the sender unused.
        let _ = (&mut self.go).await;
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Self { group, rank, .. } = self;
        (self.admission).change(group, |queues| queues.leave(group, *rank));
    }
}
