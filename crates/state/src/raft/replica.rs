//! One member of the group, and how it reads and writes through the leader.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::{Config, RaftMetrics, StoredMembership};
use parking_lot::Mutex;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};
use url::Url;

use super::elections::Timers;
use super::log::{Identity, Log};
use super::machine::Machine;
use super::network::{Call, Network};
use super::upkeep::Inbox;
use super::{HEARTBEAT, LOYALTY, Member, Raft, Status, Transport};
use crate::command::{Outcome, Proposal};
use crate::memory::Memory;
use crate::{Error, Result};

/// An election ends sooner, so a read waits no longer for one.
const READ_PATIENCE: Duration = Duration::from_secs(3);
pub(super) const WRITE_PATIENCE: Duration = Duration::from_secs(5);
/// A sole voter is its own quorum. It waits only for its disk, which others may keep busy.
const DISK_PATIENCE: Duration = Duration::from_secs(60);
const READ_INDEX_TIMEOUT: Duration = Duration::from_millis(400);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// A member that lags by more gets a snapshot instead.
const ENTRIES_KEPT: u64 = 100;

pub struct Setup {
    /// With `None` nothing outlives the process.
    pub dir: Option<PathBuf>,
    pub member: Member,
    /// The HTTP addresses of the coordinators. With fewer than two, this one founds a group alone.
    pub listed: Vec<Url>,
    pub transport: Arc<dyn Transport>,
}

pub struct Replica {
    pub(super) id: u64,
    pub(super) member: Member,
    pub(super) raft: Raft,
    pub(super) machine: Machine,
    pub(super) network: Network,
    pub(super) timers: Mutex<Timers>,
    /// Held by the leader while it changes the members.
    pub(super) changing: tokio::sync::Mutex<()>,
    pub(super) identity: tokio::sync::Mutex<Identity>,
    log: Log,
    tasks: Mutex<JoinSet<()>>,
}

impl Replica {
    /// Returns with the last known state. The group forms in the background, on this runtime.
    pub async fn start(setup: Setup) -> Result<Arc<Self>> {
        let dir = setup.dir.clone();
        let open = move || -> Result<_> {
            let inbox = dir.as_deref().map(Inbox::open).transpose()?;
            let log = Log::open(dir.as_deref())?;
            Ok((inbox, log, Machine::open(dir.as_deref())?))
        };
        let (inbox, (mut log, identity), machine) = spawn_blocking(open).await??;
        log.snapshot = Some(machine.saved_up_to());
        let network = Network {
            transport: setup.transport,
            group: Arc::new(Mutex::new(identity.group)),
            sightings: Arc::default(),
        };
        let (config, links) = (Arc::new(config()), network.clone());
        let raft = Raft::new(identity.id, config, links, log.clone(), machine.clone()).await;
        let raft = raft.map_err(|cause| Error::Damaged {
            path: (setup.dir.unwrap_or_default()).join(crate::snapshot::RAFT_FOLDER),
            cause: cause.to_string(),
        })?;
        // Until its first report, openraft names no members, as if this node were in no group.
        let _ = raft.metrics().changed().await;
        let replica = Arc::new(Self {
            id: identity.id,
            member: setup.member,
            raft,
            machine,
            network,
            timers: Mutex::new(Timers::new()),
            changing: Default::default(),
            identity: identity.into(),
            log,
            tasks: Mutex::default(),
        });
        // A lone entry may be the default, or a name of this node that it cannot resolve.
        let is_alone = setup.listed.len() < 2;
        let listed = if is_alone { Vec::new() } else { setup.listed };
        replica.spawn(Arc::clone(&replica).stay_joined(listed));
        replica.spawn(Arc::clone(&replica).keep_a_leader());
        replica.spawn(Arc::clone(&replica).keep_snapshot_fresh());
        if let Some(mut inbox) = inbox {
            if is_alone {
                replica.take_in(&mut inbox).await;
            }
            replica.spawn(Arc::clone(&replica).follow(inbox));
        }
        Ok(replica)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.lock().spawn(task);
    }

    pub async fn stop(&self) {
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        self.timers.lock().lease = None;
        // It only spares the folder's other readers a stale view.
        let _ = self.save_snapshot().await;
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!(%error, "the state store did not stop cleanly");
        }
    }

    pub fn status(&self) -> Status {
        let (metrics, membership) = (self.metrics(), self.membership());
        let members = membership.nodes();
        Status {
            id: self.id,
            member: self.member.clone(),
            group: self.group(),
            term: metrics.current_term,
            is_active: self.leased_term().is_some(),
            has_leader: self.timers.lock().heard_within(LOYALTY),
            last_log: self.raft.data_metrics().borrow().last_log,
            applied: metrics.last_applied.map(|id| id.index),
            purged: metrics.purged.map(|id| id.index),
            members: members.map(|(id, member)| (*id, member.clone())).collect(),
            voters: membership.voter_ids().collect(),
            is_changing: membership.membership().get_joint_config().len() > 1,
        }
    }

    /// The other coordinators of the group.
    pub fn peers(&self) -> Vec<Member> {
        let membership = self.membership();
        let others = membership.nodes().filter(|(id, _)| **id != self.id);
        others.map(|(_, member)| member.clone()).collect()
    }

    /// Whether this member votes, and has heard from a leader more recently than an election takes.
    pub fn has_quorum(&self) -> bool {
        self.is_voter() && self.timers.lock().heard_within(READ_PATIENCE)
    }

    pub(crate) fn memory(&self) -> Arc<Memory> {
        self.machine.memory()
    }

    pub(crate) async fn catch_up(&self) -> bool {
        // It has applied all that it acknowledged, and a question would wait behind a slow sync.
        if self.is_sole_voter() && self.leased_term().is_some() {
            return true;
        }
        let patience = READ_PATIENCE.saturating_sub(self.timers.lock().silence());
        if patience.is_zero() && !self.is_sole_voter() {
            return false;
        }
        match self.find_leader(patience).await {
            Ok((_, index)) => self.wait_until_applied(index).await,
            Err(_) => false,
        }
    }

    /// Returns whether the records were as the proposal expects. It is sent at most once.
    pub(crate) async fn write(&self, proposal: Proposal) -> Result<bool> {
        let deadline = Instant::now() + self.write_patience();
        loop {
            let patience = deadline.saturating_duration_since(Instant::now());
            let ((id, leader), _) = self.find_leader(patience).await?;
            let written = if id == self.id {
                self.propose(proposal.clone()).await
            } else {
                let call = Call::Propose(proposal.clone());
                self.network.ask((id, &leader), call, WRITE_PATIENCE).await
            };
            match written {
                Ok((outcome, index)) => {
                    self.wait_until_applied(Some(index)).await;
                    return Ok(outcome == Outcome::Applied);
                }
                // The leader has not put it in its log.
                Err(Error::NoQuorum) if !patience.is_zero() => {}
                Err(Error::Unreachable { .. }) => return Err(Error::Unconfirmed),
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) fn write_patience(&self) -> Duration {
        let silence = self.timers.lock().silence();
        self.longest_write().saturating_sub(silence).max(LOYALTY)
    }

    fn longest_write(&self) -> Duration {
        match self.is_sole_voter() {
            true => DISK_PATIENCE,
            false => WRITE_PATIENCE,
        }
    }

    /// Asking the quorum first lets a leader that has lost it refuse for certain.
    pub(super) async fn propose(&self, proposal: Proposal) -> Result<(Outcome, u64)> {
        self.confirm_leadership().await?;
        match timeout(self.longest_write(), self.raft.client_write(proposal)).await {
            Ok(Ok(written)) => Ok((written.data, written.log_id.index)),
            // Even an entry that a new leader has cut from this log may live on in another.
            _ => Err(Error::Unconfirmed),
        }
    }

    /// A leader that a quorum has just confirmed, and how far a read must then have applied the log.
    pub(super) async fn find_leader(
        &self,
        patience: Duration,
    ) -> Result<((u64, Member), Option<u64>)> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some((id, leader)) = self.believed_leader() {
                let index = if id == self.id {
                    self.confirm_leadership().await
                } else {
                    let (leader, call) = ((id, &leader), Call::ReadIndex);
                    self.network.ask(leader, call, READ_INDEX_TIMEOUT).await
                };
                if let Ok(index) = index {
                    return Ok(((id, leader), index));
                }
            }
            if let Err(fault) = &self.raft.metrics().borrow().running_state {
                return Err(Error::interrupted(fault));
            }
            if Instant::now() >= deadline {
                return Err(Error::NoQuorum);
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    fn believed_leader(&self) -> Option<(u64, Member)> {
        let id = self.raft.metrics().borrow().current_leader?;
        Some((id, self.membership().membership().get_node(&id)?.clone()))
    }

    async fn wait_until_applied(&self, index: Option<u64>) -> bool {
        let is_applied = || self.machine.position().map(|id| id.index) >= index;
        let mut changes = self.raft.metrics();
        let applied = timeout(READ_PATIENCE, changes.wait_for(|_| is_applied())).await;
        applied.is_ok_and(|running| running.is_ok())
    }

    pub(super) fn metrics(&self) -> RaftMetrics<u64, Member> {
        self.raft.metrics().borrow().clone()
    }

    pub(super) fn membership(&self) -> Arc<StoredMembership<u64, Member>> {
        Arc::clone(&self.raft.metrics().borrow().membership_config)
    }

    pub(super) fn is_voter(&self) -> bool {
        self.membership().voter_ids().any(|id| id == self.id)
    }

    pub(super) fn is_sole_voter(&self) -> bool {
        self.membership().voter_ids().eq([self.id])
    }

    pub(super) fn group(&self) -> Option<u64> {
        *self.network.group.lock()
    }

    pub(super) async fn change_identity(&self, change: impl FnOnce(&mut Identity)) -> Result<()> {
        let mut identity = self.identity.lock().await;
        let before = *identity;
        // First in memory, so that no other change slips in if this future is dropped.
        change(&mut identity);
        if *identity != before || identity.group != self.group() {
            self.log.save_identity(*identity).await?;
            *self.network.group.lock() = identity.group;
        }
        Ok(())
    }
}

fn config() -> Config {
    Config {
        heartbeat_interval: HEARTBEAT.as_millis() as u64,
        // With our own elections these two are only the wait for a vote, and a follower's loyalty.
        election_timeout_min: LOYALTY.as_millis() as u64 / 2,
        election_timeout_max: LOYALTY.as_millis() as u64,
        enable_elect: false,
        install_snapshot_timeout: 10_000,
        snapshot_max_chunk_size: 256 << 10,
        max_in_snapshot_log_to_keep: ENTRIES_KEPT,
        purge_batch_size: ENTRIES_KEPT / 2,
        replication_lag_threshold: 10,
        ..Config::default()
    }
}
