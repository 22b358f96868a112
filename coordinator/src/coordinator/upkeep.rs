//! What a coordinator does every so often: it watches the nodes, measures the groups and forgets old queries.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tributary_spi::{Error, ErrorCode};
use tributary_state::Store;

use super::{Coordinator, Queries};
use crate::active::NodeRecord;
use crate::{Query, QueryState};

const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);
/// A longer gap between two rounds of upkeep means that this process was paused.
const PAUSE: Duration = Duration::from_secs(1);
/// How soon it shows here that another process has changed the stored state.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a client may still repeat its request for the last page.
const LAST_PAGE_KEPT: Duration = Duration::from_secs(15);

pub(super) async fn keep_up(coordinator: Weak<Coordinator>) {
    let mut last_round = Instant::now();
    while let Some(coordinator) = coordinator.upgrade() {
        let gap = std::mem::replace(&mut last_round, Instant::now()).elapsed();
        if gap > PAUSE {
            coordinator.members.forgive_silence();
            coordinator.peers.forgive_silence();
            for query in coordinator.live_queries() {
                query.forgive_silence(gap);
            }
        }
        coordinator.watch_nodes();
        if coordinator.admission.limits_memory() {
            coordinator.measure_groups();
        }
        coordinator.forget_old_queries();
        drop(coordinator);
        tokio::time::sleep(UPKEEP_INTERVAL).await;
    }
}

pub(super) async fn follow_other_processes(store: Store) {
    loop {
        tokio::time::sleep(REFRESH_INTERVAL).await;
        if let Err(error) = store.refresh().await {
            tracing::warn!(%error, "Going on with the state that was loaded before");
        }
    }
}

impl Coordinator {
    fn watch_nodes(self: &Arc<Self>) {
        self.members.drop_silent();
        self.follow_group();
        // Without a quorum, a verdict could never be taken back.
        let judged = self.has_quorum().then(|| self.store.all::<NodeRecord>());
        let lost = judged.into_iter().flatten().filter(|it| it.lost.is_some());
        (self.members).accept_verdicts(lost.map(|it| it.incarnation).collect());
    }

    fn measure_groups(&self) {
        let of_query =
            |query: &Arc<Query>| Some((query.group()?.clone(), query.execution()?.memory()));
        let running = self
            .live_queries()
            .into_iter()
            .filter(|it| it.state() == QueryState::Running);
        let held: Vec<_> = running.filter_map(|query| of_query(&query)).collect();
        self.admission.measure(&held, self.workers_memory());
    }

    fn forget_old_queries(&self) {
        let timeout = self.config.client_timeout;
        self.copies.expire(timeout);
        for query in self.live_queries() {
            if query.idle_time() > timeout {
                let message = format!(
                    "Query {} was abandoned: its client has asked for nothing in {timeout:?}",
                    query.id()
                );
                query.cancel(Error::new(ErrorCode::AbandonedQuery, message));
            }
        }
        let Queries { live, ended } = &mut *self.queries.lock();
        ended.extend(live.extract_if(.., |_, query| query.ended().is_some()));
        let mut surplus = ended.len().saturating_sub(self.config.max_history);
        ended.retain(|_, query| {
            if query.is_awaited(LAST_PAGE_KEPT, timeout) {
                return true;
            }
            query.release_attachment();
            let forget = surplus > 0;
            surplus -= usize::from(forget);
            !forget
        });
    }
}
