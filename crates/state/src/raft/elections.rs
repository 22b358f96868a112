//! Starts an election only when it can be won, and renews the winner's lease.
//!
//! openraft has no pre-vote: a member that is cut off would raise its term again and again, and
//! depose a healthy leader when it is back. So its timer is off, and a member first asks around.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use openraft::ServerState;
use tokio::time::{sleep, timeout};

use super::network::Call;
use super::{HEARTBEAT, LOYALTY, Replica, Status};
use crate::{Error, Result};

/// Shorter than the followers' loyalty, by a margin for clocks that run at different rates.
const LEASE: Duration = Duration::from_millis(700);
const CHECK_INTERVAL: Duration = Duration::from_millis(25);
const POLL_TIMEOUT: Duration = Duration::from_millis(200);
/// A longer gap between two rounds of `keep_a_leader` means that this process was paused.
const PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Timers {
    /// The start of this process, or the end of its last pause.
    awake_since: Instant,
    last_round: Instant,
    /// When this member last heard from a leader or, as the leader, from a quorum.
    contact: Option<Instant>,
    next_campaign: Instant,
    /// A term, and the end of the lease in it.
    pub lease: Option<(u64, Instant)>,
}

impl Timers {
    pub fn new() -> Self {
        let started = Instant::now();
        Self {
            awake_since: started,
            last_round: started,
            contact: None,
            next_campaign: started + LOYALTY + jitter(),
            lease: None,
        }
    }

    /// Its own pause does not count, since that says nothing of the quorum.
    pub fn silence(&self) -> Duration {
        if self.last_round.elapsed() > PAUSE {
            return Duration::ZERO;
        }
        let contact = self.contact.unwrap_or(self.awake_since);
        contact.max(self.awake_since).elapsed()
    }

    fn note_round(&mut self) {
        if std::mem::replace(&mut self.last_round, Instant::now()).elapsed() > PAUSE {
            self.awake_since = self.last_round;
        }
    }

    pub fn heard_within(&self, span: Duration) -> bool {
        self.contact.is_some_and(|contact| contact.elapsed() < span)
    }
}

/// Keeps members from standing at the same moment.
fn jitter() -> Duration {
    Duration::from_millis(rand::random_range(50..350))
}

impl Replica {
    pub(super) fn note_contact(&self) {
        let (now, mut timers) = (Instant::now(), self.timers.lock());
        timers.contact = Some(now);
        timers.next_campaign = now + LOYALTY + jitter();
    }

    pub(super) fn postpone_campaign(&self) {
        self.timers.lock().next_campaign = Instant::now() + HEARTBEAT + jitter();
    }

    pub(super) fn leased_term(&self) -> Option<u64> {
        let (term, end) = self.timers.lock().lease?;
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow();
        let still_leads = metrics.state == ServerState::Leader && metrics.current_term == term;
        // Nobody can be elected in place of the only voter, however long it stalls.
        let is_unopposed = metrics.membership_config.voter_ids().eq([self.id]);
        (still_leads && (is_unopposed || Instant::now() < end)).then_some(term)
    }

    /// Asks a quorum whether this member leads. Returns the index up to which all is committed.
    pub(super) async fn confirm_leadership(&self) -> Result<Option<u64>> {
        // The lease counts from before the question, however long the answers take.
        let (asked, term) = (Instant::now(), self.raft.metrics().borrow().current_term);
        let Ok(Ok((committed, _))) = timeout(LOYALTY, self.raft.get_read_log_id()).await else {
            return Err(Error::NoQuorum);
        };
        self.note_contact();
        // Until it has applied an entry of its own term, a leader may lack committed ones.
        let applied = self.machine.position();
        if applied.is_some_and(|last| last.leader_id.term == term) {
            let mut timers = self.timers.lock();
            timers.lease = timers.lease.max(Some((term, asked + LEASE)));
        }
        Ok(committed.map(|id| id.index))
    }

    pub(super) async fn keep_a_leader(self: Arc<Self>) {
        loop {
            self.timers.lock().note_round();
            let metrics = self.metrics();
            if let Err(fault) = metrics.running_state {
                tracing::error!(%fault, "the state store has stopped; mend the cause and restart");
                return;
            }
            if metrics.state == ServerState::Leader {
                let confirmed = self.confirm_leadership().await.is_ok();
                if confirmed && self.leased_term().is_some() {
                    sleep(HEARTBEAT).await;
                    continue;
                }
            } else if self.is_due(metrics.state) {
                if self.would_win().await && self.raft.trigger().elect().await.is_err() {
                    continue;
                }
                self.postpone_campaign();
            }
            sleep(CHECK_INTERVAL).await;
        }
    }

    fn is_due(&self, state: ServerState) -> bool {
        let is_unopposed = self.is_sole_voter() && state != ServerState::Candidate;
        is_unopposed || (self.is_voter() && Instant::now() >= self.timers.lock().next_campaign)
    }

    async fn would_win(&self) -> bool {
        let (own, membership) = (self.status(), self.membership());
        let others = own.members.iter().filter(|(id, _)| **id != self.id);
        let ask = |(id, member)| self.network.ask((id, member), Call::Status, POLL_TIMEOUT);
        let mut answers: FuturesUnordered<_> =
            others.map(|(id, member)| (*id, member)).map(ask).collect();
        let mut supporters = BTreeSet::from([self.id]);
        let configs = membership.membership().get_joint_config();
        while !(configs.iter()).all(|voters| is_majority(&supporters, voters)) {
            let Some::<Result<Status>>(answer) = answers.next().await else {
                return false;
            };
            let supports = |peer: &Status| !peer.has_leader && peer.last_log <= own.last_log;
            supporters.extend(answer.ok().filter(supports).map(|peer| peer.id));
        }
        true
    }
}

pub(super) fn is_majority(some: &BTreeSet<u64>, voters: &BTreeSet<u64>) -> bool {
    2 * some.intersection(voters).count() > voters.len()
}
