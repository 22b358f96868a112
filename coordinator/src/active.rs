//! What only the active coordinator does: it judges which nodes are alive, and tidies the store.

use std::collections::HashMap;
use std::sync::Weak;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use tributary_state::{Lease, Record, Result};

use crate::members::SILENCE;
use crate::summary::QueryStates;
use crate::takeover::Claim;
use crate::{Coordinator, Member};

const INTERVAL: Duration = Duration::from_millis(250);
const TIDY_INTERVAL: Duration = Duration::from_secs(10);
const LOST_NODE_KEPT: TimeDelta = TimeDelta::hours(1);
/// Far longer than a paused coordinator can be expected to come back and commit.
const CLAIM_KEPT: TimeDelta = TimeDelta::days(7);
const QUERY_STATES_KEPT: TimeDelta = TimeDelta::hours(1);
const ENDED_DERIVATION_KEPT: TimeDelta = TimeDelta::days(90);
const FORMER_RUNS_KEPT: usize = 5;

/// The verdict on one node.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NodeRecord {
    node_id: String,
    /// The verdict is on this run of it, and on no later one.
    pub incarnation: String,
    http_uri: Option<String>,
    coordinator: bool,
    leaving: bool,
    /// When it was found lost, in milliseconds since the epoch.
    pub lost: Option<i64>,
}

impl Record for NodeRecord {
    const KIND: &'static str = "node";

    fn key(&self) -> String {
        self.node_id.clone()
    }
}

impl NodeRecord {
    fn alive(member: Member) -> Self {
        Self {
            node_id: member.node_id,
            incarnation: member.incarnation,
            http_uri: member.http_uri.map(Into::into),
            coordinator: member.coordinates,
            leaving: member.leaving,
            lost: None,
        }
    }
}

/// Runs until it is dropped, which is when the lease runs out.
pub(crate) async fn act(coordinator: Weak<Coordinator>, lease: Lease) {
    tracing::info!(term = lease.term(), "this coordinator is active");
    let mut tidied = tokio::time::Instant::now();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(coordinator) = coordinator.upgrade() else {
            return;
        };
        let mut outcome = judge(&coordinator, &lease).await;
        if outcome.is_ok() && tidied.elapsed() > TIDY_INTERVAL {
            tidied = tokio::time::Instant::now();
            outcome = tidy(&coordinator, &lease).await;
        }
        if let Err(error) = outcome {
            tracing::warn!(%error, "the active coordinator cannot store its findings");
        }
    }
}

async fn judge(coordinator: &Coordinator, lease: &Lease) -> Result<()> {
    let stored = coordinator.store.all::<NodeRecord>().into_iter();
    let mut unheard: HashMap<_, _> = stored.map(|it| (it.key(), it)).collect();
    for record in coordinator.nodes_heard().into_iter().map(NodeRecord::alive) {
        if unheard.remove(&record.node_id).as_ref() != Some(&record) {
            lease.put(&record).await?;
        }
    }
    // One that has just started has not yet heard from all.
    if coordinator.started.elapsed() < SILENCE {
        return Ok(());
    }
    for record in unheard.into_values() {
        if record.leaving || record.lost.is_some_and(|it| is_older(it, LOST_NODE_KEPT)) {
            lease.remove::<NodeRecord>(&record.node_id).await?;
        } else if record.lost.is_none() {
            tracing::warn!(node = record.node_id, "a node is lost");
            let lost = Some(Utc::now().timestamp_millis());
            lease.put(&NodeRecord { lost, ..record }).await?;
        }
    }
    Ok(())
}

async fn tidy(coordinator: &Coordinator, lease: &Lease) -> Result<()> {
    for claim in coordinator.store.all::<Claim>() {
        if is_older(claim.made, CLAIM_KEPT) {
            lease.remove::<Claim>(&claim.query_id).await?;
        }
    }
    for key in coordinator
        .derivations
        .ended_before((Utc::now() - ENDED_DERIVATION_KEPT).timestamp_millis())
    {
        lease.remove::<crate::derivations::Derivation>(&key).await?;
    }
    let heard = coordinator.nodes_heard();
    let mut former = coordinator.store.all::<QueryStates>();
    former.retain(|states| heard.iter().all(|it| it.incarnation != states.incarnation));
    former.sort_by_key(|states| std::cmp::Reverse(states.saved));
    for (newer, states) in former.into_iter().enumerate() {
        if newer >= FORMER_RUNS_KEPT || is_older(states.saved, QUERY_STATES_KEPT) {
            lease.remove::<QueryStates>(&states.incarnation).await?;
        }
    }
    Ok(())
}

fn is_older(millis: i64, age: TimeDelta) -> bool {
    millis < (Utc::now() - age).timestamp_millis()
}
