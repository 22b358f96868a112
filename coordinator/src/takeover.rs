//! Lets a query outlive its coordinator.
//!
//! The owner leaves a copy of the query's record with one peer, its standby. A client that finds
//! the owner gone is sent there, and the standby runs the query anew under the same id. The owner
//! may only be slow, so both can run at once. That harms no read, since a client follows only one.
//! A write commits only after it has made sure that no other coordinator will: it seals the one
//! copy, or failing that, claims the query's id in the state store.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chrono::Utc;
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tributary_spi::{Error, ErrorCode, Result, Session};
use tributary_state::Record;

use crate::peers::{CALL_TIMEOUT, Method};
use crate::protocol::ClientTraits;
use crate::query::Inputs;
use crate::{Coordinator, Member, Query};

/// A client waits this long for each peer that has just begun to hang.
const COPY_TIMEOUT: Duration = Duration::from_millis(500);
/// Covers a copy that overtakes the owner's next word, and a last page that is lost on its way.
const UNLISTED_COPY_KEPT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(crate) struct QueryCopy {
    owner: String,
    incarnation: String,
    sql: String,
    slug: String,
    session: Session,
    prepared_statements: BTreeMap<String, String>,
    client: ClientTraits,
}

/// The requests that a coordinator with no quorum has sent back once.
#[derive(Default)]
pub(crate) struct Declined(Mutex<HashSet<u64>>, RandomState);

impl Declined {
    pub fn is_first(&self, request: impl Hash) -> bool {
        const REMEMBERED: usize = 100_000;
        let mut seen = self.0.lock();
        if seen.len() >= REMEMBERED {
            seen.clear();
        }
        seen.insert(self.1.hash_one(request))
    }
}

/// The copies that this coordinator keeps for others, by query id.
#[derive(Default)]
pub(crate) struct Copies(Mutex<HashMap<String, Kept>>);

struct Kept {
    copy: QueryCopy,
    sealed: bool,
    /// When its owner last named it.
    listed: Instant,
}

/// A write that one coordinator has begun to commit, and no other may.
#[derive(Serialize, Deserialize)]
pub(crate) struct Claim {
    pub query_id: String,
    /// Milliseconds since the epoch.
    pub made: i64,
}

impl Record for Claim {
    const KIND: &'static str = "write-claim";

    fn key(&self) -> String {
        self.query_id.clone()
    }
}

/// The request with which a client came to the standby.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Handover {
    pub owner: String,
    pub token: u64,
    /// The fingerprint of the columns that the client has been told, if any.
    pub columns: Option<u32>,
}

/// Who else could run a query.
#[derive(Default)]
pub(crate) struct Cover {
    pub handover: Option<Handover>,
    /// Set once the statement is known to change nothing.
    pub only_reads: AtomicBool,
    standby: Mutex<Option<Member>>,
    /// Held during a call that changes it.
    protection: tokio::sync::Mutex<Protection>,
}

#[derive(Default)]
struct Protection {
    /// A former standby may still hold a copy.
    has_moved: bool,
    is_sealed: bool,
}

impl Cover {
    pub fn standby(&self) -> Option<String> {
        self.standby.lock().as_ref().map(|it| it.node_id.clone())
    }
}

impl Copies {
    pub fn keep(&self, copy: QueryCopy) {
        let (query_id, listed) = (copy.session.query_id.clone(), Instant::now());
        let (mut copies, sealed) = (self.0.lock(), false);
        // A late repeat must not unseal it.
        let is_known = |kept: &Kept| kept.copy.incarnation == copy.incarnation;
        if !copies.get(&query_id).is_some_and(is_known) {
            let kept = Kept {
                copy,
                sealed,
                listed,
            };
            copies.insert(query_id, kept);
        }
    }

    /// Returns false if the copy is gone, and so may have been used.
    pub fn seal(&self, query_id: &str, incarnation: &str) -> bool {
        let mut copies = self.0.lock();
        let kept = copies.get_mut(query_id);
        let kept = kept.filter(|kept| kept.copy.incarnation == incarnation);
        kept.map(|kept| kept.sealed = true).is_some()
    }

    pub fn keep_only(&self, incarnation: &str, listed: &[String]) {
        let (mut copies, now) = (self.0.lock(), Instant::now());
        for query_id in listed {
            if let Some(kept) = copies.get_mut(query_id) {
                kept.listed = now;
            }
        }
        copies.retain(|_, kept| {
            kept.copy.incarnation != incarnation || now - kept.listed < UNLISTED_COPY_KEPT
        });
    }

    /// Drops those of a dead owner, whose clients have not come.
    pub fn expire(&self, patience: Duration) {
        let patience = patience.max(UNLISTED_COPY_KEPT);
        (self.0.lock()).retain(|_, kept| kept.listed.elapsed() < patience);
    }

    pub fn discard(&self, query_id: &str, slug: &str) {
        let mut copies = self.0.lock();
        if copies.get(query_id).is_some_and(|it| it.copy.slug == slug) {
            copies.remove(query_id);
        }
    }
}

pub(crate) fn owner_lost(owner: &str) -> Error {
    let message = format!(
        "The coordinator '{owner}' was lost, and this statement cannot be resumed. \
         A query can be run again. A write may or may not have committed"
    );
    Error::new(ErrorCode::RemoteHostGone, message)
}

fn may_have_committed() -> Error {
    Error::new(
        ErrorCode::OutcomeUnknown,
        "This write may or may not have committed: a coordinator was lost while it was doing so",
    )
}

impl Coordinator {
    /// Gives the query a standby, unless it has one that can be counted on.
    pub(crate) async fn protect(&self, query: &Query, client: ClientTraits) {
        let mut peers = self.peers.available();
        let mut protection = query.cover.protection.lock().await;
        let former = query.cover.standby.lock().clone();
        let is_former = |peer: &Member| (former.as_ref()).is_some_and(|it| it.is_same_run(peer));
        let is_needless = protection.is_sealed || query.state().is_done();
        if is_needless || peers.is_empty() || peers.iter().any(is_former) {
            return;
        }
        let copy = QueryCopy {
            owner: self.node_id().to_owned(),
            incarnation: self.members.this_node().incarnation.clone(),
            sql: query.sql().to_owned(),
            slug: query.slug().to_owned(),
            session: Session::clone(query.session()),
            prepared_statements: query.inputs().prepared_statements.clone(),
            client,
        };
        peers.shuffle(&mut rand::rng());
        for peer in peers {
            let kept: Result<()> = self.ask(&peer, Method::KeepCopy, &copy, COPY_TIMEOUT).await;
            if kept.is_ok() {
                protection.has_moved |= former.is_some();
                *query.cover.standby.lock() = Some(peer);
                return;
            }
        }
    }

    /// `attach` runs before any other request can find the query.
    pub(crate) fn take_over(
        self: &Arc<Self>,
        (query_id, slug): (&str, &str),
        handover: Handover,
        attach: impl FnOnce(&Query, ClientTraits),
    ) -> Result<Arc<Query>> {
        let mut copies = self.copies.0.lock();
        if let Some(taken) = self.taken_over((query_id, slug), &handover) {
            return Ok(taken);
        }
        let lost = owner_lost(&handover.owner);
        let Entry::Occupied(held) = copies.entry(query_id.to_owned()) else {
            return Err(lost);
        };
        let Kept { copy, sealed, .. } = held.get();
        if copy.slug != slug || copy.owner != handover.owner {
            return Err(lost);
        }
        if *sealed {
            return Err(may_have_committed());
        }
        if self.query(query_id).is_some_and(|it| !it.state().is_done()) {
            return Err(lost);
        }
        let Kept { copy, .. } = held.remove();
        tracing::warn!(
            query = query_id,
            from = handover.owner,
            "taking over a query"
        );
        let inputs = Inputs {
            parameters: None,
            prepared_statements: copy.prepared_statements,
            ..Inputs::default()
        };
        let mut query = Query::new(copy.sql, inputs, copy.session, Arc::downgrade(self));
        query.slug = copy.slug;
        query.cover.handover = Some(handover);
        attach(&query, copy.client);
        self.counters.takeovers.add(1);
        self.register(query).map_err(|_| lost)
    }

    /// Another request to the former owner would begin in the middle of this run's rows.
    pub(crate) fn taken_over(
        &self,
        (query_id, slug): (&str, &str),
        handover: &Handover,
    ) -> Option<Arc<Query>> {
        let query = self.query(query_id)?;
        (query.slug() == slug && query.cover.handover.as_ref() == Some(handover)).then_some(query)
    }

    /// Without this, a write that has committed could fail here on what it has itself created.
    pub(crate) fn refuse_if_claimed(&self, query: &Query) -> Result<()> {
        let claim = || self.store.get::<Claim>(query.id()).map_err(Error::from);
        if query.cover.handover.is_some() && claim()?.is_some() {
            return Err(may_have_committed());
        }
        Ok(())
    }

    /// Once this has succeeded, no other coordinator has committed the query, and none will.
    pub(crate) async fn secure_commit(&self, query: &Query) -> Result<()> {
        let mut protection = query.cover.protection.lock().await;
        if protection.is_sealed {
            return Ok(());
        }
        let standby = query.cover.standby.lock().clone();
        let mut is_sole = query.cover.handover.is_none() && !protection.has_moved;
        if let Some(standby) = standby {
            let request = (query.id(), &self.members.this_node().incarnation);
            let sealed = self.ask(&standby, Method::SealCopy, &request, CALL_TIMEOUT);
            is_sole &= sealed.await == Ok(true);
        }
        if !is_sole {
            let claim = Claim {
                query_id: query.id().to_owned(),
                made: Utc::now().timestamp_millis(),
            };
            // Whatever stops the claim, another coordinator may hold it.
            if self.store.insert(&claim).await != Ok(true) {
                return Err(may_have_committed());
            }
        }
        protection.is_sealed = true;
        Ok(())
    }

    /// A client that is told that its write failed may send it again, so no other run may commit it.
    pub(crate) async fn secure_failure(&self, query: &Query, error: Error) -> Error {
        let claims_nothing = matches!(
            error.code,
            ErrorCode::OutcomeUnknown | ErrorCode::RemoteHostGone
        );
        if claims_nothing || query.cover.only_reads.load(Ordering::Relaxed) {
            return error;
        }
        self.secure_commit(query).await.err().unwrap_or(error)
    }
}
