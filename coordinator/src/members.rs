//! The workers of the cluster, as they announce themselves.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tributary_exec::WorkerSet;
use tributary_proto::{Announcement, NodeLoad};
use tributary_spi::{Error, Result};
use url::Url;

/// A worker that has not announced itself for this long gets no more queries.
pub(crate) const SILENCE: Duration = Duration::from_secs(5);
/// A worker announces itself three times in this.
const ROLL_CALL: Duration = Duration::from_millis(650);

#[derive(Debug, Clone, Default)]
pub struct Member {
    pub node_id: String,
    /// Differs after a restart.
    pub incarnation: String,
    /// Both `None` in a process that opens no socket.
    pub http_uri: Option<Url>,
    pub grpc_uri: Option<Url>,
    pub coordinates: bool,
    pub works: bool,
    pub threads: usize,
    pub leaving: bool,
    pub load: NodeLoad,
}

impl Member {
    /// One that has not yet said more of itself.
    pub(crate) fn coordinator(member: tributary_state::Member) -> Self {
        Self {
            node_id: member.name,
            http_uri: member.http_uri.parse().ok(),
            grpc_uri: member.grpc_uri.parse().ok(),
            coordinates: true,
            ..Self::default()
        }
    }

    pub(crate) fn is_same_run(&self, other: &Self) -> bool {
        self.incarnation == other.incarnation
    }
}

pub(crate) struct Members {
    this_node: Member,
    workers: Mutex<BTreeMap<String, Worker>>,
    /// The incarnations that the active coordinator has found lost.
    judged_lost: Mutex<HashSet<String>>,
}

struct Worker {
    member: Member,
    heard: Instant,
    /// It has missed a roll call, and not been heard since.
    doubted: bool,
}

impl Members {
    pub fn new(this_node: Member) -> Self {
        Self {
            this_node,
            workers: Mutex::default(),
            judged_lost: Mutex::default(),
        }
    }

    pub fn this_node(&self) -> &Member {
        &self.this_node
    }

    pub fn announce(&self, announcement: &Announcement) -> Result<Member> {
        let url = |text: &str| {
            Url::parse(text)
                .map(Some)
                .map_err(|error| Error::configuration(format!("Bad address '{text}': {error}")))
        };
        let member = Member {
            node_id: announcement.node_id.clone(),
            incarnation: announcement.incarnation.clone(),
            http_uri: url(&announcement.http_uri)?,
            grpc_uri: url(&announcement.grpc_uri)?,
            coordinates: false,
            works: true,
            threads: announcement.threads as usize,
            leaving: announcement.leaving,
            load: announcement.load.clone().unwrap_or_default(),
        };
        if member.grpc_uri == self.this_node.grpc_uri {
            return Ok(member);
        }
        let mut workers = self.workers.lock();
        let holder = workers.get(&member.node_id);
        let is_taken = holder.is_some_and(|holder| holder.member.grpc_uri != member.grpc_uri);
        if is_taken || member.node_id == self.this_node.node_id {
            return Err(Error::configuration(format!(
                "Another node has the node.id '{}'",
                member.node_id
            )));
        }
        if holder.is_none() {
            // A worker that restarted under a new id replaces its former self.
            workers.retain(|_, other| other.member.grpc_uri != member.grpc_uri);
            if !member.leaving {
                tracing::info!(
                    node = member.node_id,
                    address = announcement.grpc_uri,
                    "a worker joined"
                );
            }
        }
        let worker = Worker {
            member: member.clone(),
            heard: Instant::now(),
            doubted: false,
        };
        workers.insert(member.node_id.clone(), worker);
        Ok(member)
    }

    pub fn remove(&self, node_id: &str) {
        self.workers.lock().remove(node_id);
        tracing::info!(node = node_id, "a worker left");
    }

    pub fn drop_silent(&self) {
        let mut workers = self.workers.lock();
        for (node, _) in workers.extract_if(.., |_, worker| worker.heard.elapsed() > SILENCE) {
            tracing::warn!(node, "a worker stopped announcing itself");
        }
    }

    /// After this process was paused, silence says nothing about the others.
    pub fn forgive_silence(&self) {
        for worker in self.workers.lock().values_mut() {
            worker.heard = Instant::now();
        }
    }

    /// After a failure: waits for each worker's next announcement, and stops using those with none.
    pub async fn call_the_roll(&self) {
        let called = Instant::now();
        let has_answered = |worker: &Worker| worker.doubted || worker.heard > called;
        loop {
            tokio::time::sleep(ROLL_CALL / 20).await;
            let mut workers = self.workers.lock();
            let is_complete = !workers.is_empty() && workers.values().all(has_answered);
            if is_complete || called.elapsed() > ROLL_CALL {
                let silent = workers.values_mut().filter(|it| it.heard <= called);
                return silent.for_each(|worker| worker.doubted = true);
            }
        }
    }

    pub fn accept_verdicts(&self, lost: HashSet<String>) {
        *self.judged_lost.lock() = lost;
    }

    pub fn is_judged_lost(&self, member: &Member) -> bool {
        self.judged_lost.lock().contains(&member.incarnation)
    }

    /// One of these gRPC addresses that is of no node that is heard.
    pub fn unheard(&self, mut addresses: BTreeSet<Url>) -> Option<Url> {
        if addresses.is_empty() {
            return None;
        }
        let workers = self.workers.lock();
        let heard = workers
            .values()
            .map(|it| &it.member)
            .chain([&self.this_node]);
        for address in heard.filter_map(|it| it.grpc_uri.as_ref()) {
            addresses.remove(address);
        }
        addresses.pop_first()
    }

    /// This node first.
    pub fn all(&self) -> Vec<Member> {
        self.select(|_| true)
    }

    pub fn worker_set(&self) -> WorkerSet {
        let mut workers = self.select(|worker| !worker.doubted);
        workers.retain(|member| member.works && !member.leaving);
        // If the active coordinator hears none of those that this one does, the fault is its own.
        if !workers.iter().all(|member| self.is_judged_lost(member)) {
            workers.retain(|it| it.is_same_run(&self.this_node) || !self.is_judged_lost(it));
        }
        WorkerSet {
            coordinator: self.this_node.grpc_uri.clone(),
            coordinator_works: self.this_node.works,
            threads: workers
                .iter()
                .map(|member| member.threads)
                .min()
                .unwrap_or(1),
            workers: workers
                .into_iter()
                .filter_map(|member| member.grpc_uri)
                .collect(),
        }
    }

    fn select(&self, wanted: impl Fn(&Worker) -> bool) -> Vec<Member> {
        let workers = self.workers.lock();
        let others = workers.values().filter(|worker| wanted(worker));
        let others = others.map(|worker| worker.member.clone());
        [self.this_node.clone()].into_iter().chain(others).collect()
    }
}
