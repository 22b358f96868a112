//! The nodes of the cluster, as they announce themselves.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tributary_exec::WorkerSet;
use tributary_proto::{Announcement, NodeLoad};
use tributary_spi::{Error, Result};
use url::Url;

/// A worker that has not announced itself for this long gets no more queries.
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Member {
    pub node_id: String,
    /// Both `None` in a process that opens no socket.
    pub http_uri: Option<Url>,
    pub grpc_uri: Option<Url>,
    pub works: bool,
    pub threads: usize,
    pub leaving: bool,
    pub load: NodeLoad,
}

pub(crate) struct Members {
    this_node: Member,
    workers: Mutex<BTreeMap<String, (Member, Instant)>>,
}

impl Members {
    pub fn new(this_node: Member) -> Self {
        Self {
            this_node,
            workers: Mutex::default(),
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
            http_uri: url(&announcement.http_uri)?,
            grpc_uri: url(&announcement.grpc_uri)?,
            works: true,
            threads: announcement.threads as usize,
            leaving: announcement.leaving,
            load: announcement.load.unwrap_or_default(),
        };
        if member.grpc_uri == self.this_node.grpc_uri {
            return Ok(member);
        }
        let mut workers = self.workers.lock();
        let holder = workers
            .get(&member.node_id)
            .map(|(holder, _)| holder)
            .filter(|holder| holder.grpc_uri != member.grpc_uri);
        if holder.is_some() || member.node_id == self.this_node.node_id {
            return Err(Error::configuration(format!(
                "Another node has the node.id '{}'",
                member.node_id
            )));
        }
        if !workers.contains_key(&member.node_id) {
            // A worker that restarted under a new id replaces its former self.
            workers.retain(|_, (other, _)| other.grpc_uri != member.grpc_uri);
            if !member.leaving {
                tracing::info!(
                    node = member.node_id,
                    address = announcement.grpc_uri,
                    "a worker joined"
                );
            }
        }
        workers.insert(member.node_id.clone(), (member.clone(), Instant::now()));
        Ok(member)
    }

    pub fn remove(&self, node_id: &str) {
        self.workers.lock().remove(node_id);
        tracing::info!(node = node_id, "a worker left");
    }

    pub fn drop_silent(&self) {
        for (node, _) in self
            .workers
            .lock()
            .extract_if(.., |_, (_, seen)| seen.elapsed() > SILENCE)
        {
            tracing::warn!(node, "a worker stopped announcing itself");
        }
    }

    /// This node first.
    pub fn all(&self) -> Vec<Member> {
        [self.this_node.clone()]
            .into_iter()
            .chain(
                self.workers
                    .lock()
                    .values()
                    .map(|(member, _)| member.clone()),
            )
            .collect()
    }

    pub fn worker_set(&self) -> WorkerSet {
        let workers: Vec<_> = self
            .all()
            .into_iter()
            .filter(|member| member.works && !member.leaving)
            .collect();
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
}
