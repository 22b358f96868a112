//! A Raft group of coordinators, on openraft.
//!
//! `log` and `machine` are what a member stores, and `network` and `service` how members talk.
//! `replica` reads and writes through the leader, which `elections` keeps and `lease` fences.
//! `joining` forms the group, `membership` changes it, and `admin` is an operator's view of it.

mod admin;
mod elections;
mod joining;
mod lease;
mod log;
mod machine;
mod membership;
mod network;
mod replica;
mod service;
#[cfg(test)]
mod tests;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::time::Duration;

use openraft::LogId;
use serde::{Deserialize, Serialize};

pub use admin::Admin;
pub use lease::Lease;
pub use network::Transport;
pub use replica::{Replica, Setup};

use crate::command::{Outcome, Proposal};

openraft::declare_raft_types!(pub(crate) Types: D = Proposal, R = Outcome, Node = Member);

type Raft = openraft::Raft<Types>;
type StorageResult<T> = Result<T, openraft::StorageError<u64>>;

/// Also how long openraft waits for a follower's answer.
const HEARTBEAT: Duration = Duration::from_millis(150);
/// For this long after it has heard from its leader, a follower votes for nobody else.
const LOYALTY: Duration = Duration::from_millis(800);

/// A coordinator as the group knows it. Its number in the group is drawn when its log is created,
/// so one that has lost its disk comes back as a stranger, and can never vote twice.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Its `node.id`.
    pub name: String,
    pub http_uri: String,
    pub grpc_uri: String,
}

/// What one coordinator knows of itself and its group.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    pub id: u64,
    pub member: Member,
    /// The number of the member that founded it.
    pub group: Option<u64>,
    pub term: u64,
    /// Whether it holds the lease.
    pub is_active: bool,
    /// Whether it is active, or has just heard from the one that is.
    pub has_leader: bool,
    pub(crate) last_log: Option<LogId<u64>>,
    pub applied: Option<u64>,
    /// The last entry that compaction has removed from the log.
    pub purged: Option<u64>,
    pub members: BTreeMap<u64, Member>,
    pub voters: BTreeSet<u64>,
    /// Whether a change of voters is under way, in which both the old and the new need a majority.
    pub is_changing: bool,
}
