//! The queries of all coordinators, as any one of them lists and stops them.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};
use tributary_proto::QueryReport;
use tributary_spi::{Action, Error, ErrorCode, Identity, Result, Rights};
use tributary_state::Record;

use crate::peers::Method;
use crate::{Coordinator, Query, QueryState};

const SAVE_INTERVAL: Duration = Duration::from_secs(2);
const QUERIES_SAVED: usize = 100;
const CHARACTERS_SAVED: usize = 200;

/// Points in time are milliseconds since the epoch.
#[derive(Serialize, Deserialize)]
pub(crate) struct Summary {
    pub query_id: String,
    pub state: QueryState,
    pub user: String,
    pub source: Option<String>,
    pub sql: String,
    pub coordinator: String,
    pub resource_group: Option<String>,
    pub queued_ms: u64,
    pub planning_ms: u64,
    pub created: i64,
    pub started: Option<i64>,
    pub last_heartbeat: i64,
    pub ended: Option<i64>,
    pub error: Option<ErrorCode>,
}

/// The latest queries of one run of a coordinator, for when it is gone. No query waits for it.
#[derive(Serialize, Deserialize)]
pub(crate) struct QueryStates {
    pub incarnation: String,
    pub saved: i64,
    queries: Vec<Summary>,
}

impl Record for QueryStates {
    const KIND: &'static str = "query-states";

    fn key(&self) -> String {
        self.incarnation.clone()
    }
}

impl Summary {
    fn of(query: &Query, coordinator: &str) -> Self {
        let (status, session) = (query.status(), query.session());
        let after = |span: Duration| (status.created + span).timestamp_millis();
        Self {
            query_id: query.id().to_owned(),
            state: status.state,
            user: session.identity.user.clone(),
            source: session.source.clone(),
            sql: query.shown_sql().to_owned(),
            coordinator: coordinator.to_owned(),
            resource_group: query.group().map(ToString::to_string),
            queued_ms: status.queued_time.as_millis() as u64,
            planning_ms: status.planning_time.as_millis() as u64,
            created: status.created.timestamp_millis(),
            started: (status.state != QueryState::Queued).then(|| after(status.queued_time)),
            last_heartbeat: (Utc::now() - status.idle_time).timestamp_millis(),
            ended: status.state.is_done().then(|| after(status.elapsed_time)),
            error: status.error.as_ref().map(|error| error.code),
        }
    }

    fn shortened(mut self) -> Self {
        let texts = [&mut self.sql, &mut self.user].into_iter();
        for text in texts
            .chain(&mut self.source)
            .chain(&mut self.resource_group)
        {
            text.truncate(text.floor_char_boundary(CHARACTERS_SAVED));
        }
        self
    }

    fn with_its_coordinator_gone(self, when: i64) -> Self {
        if self.state.is_done() {
            return self;
        }
        Self {
            state: QueryState::Failed,
            error: Some(ErrorCode::RemoteHostGone),
            ended: Some(when),
            ..self
        }
    }
}

impl Coordinator {
    pub(crate) fn own_summaries(&self) -> Vec<Summary> {
        let queries = self.all_queries();
        (queries.iter().map(|it| Summary::of(it, self.node_id()))).collect()
    }

    /// When the oldest statement began that any coordinator still runs, in milliseconds.
    pub(crate) async fn running_since(&self) -> i64 {
        let answers = self.ask_all::<Vec<Summary>>(Method::ListQueries, &()).await;
        let mut all = self.own_summaries();
        for (_, answer) in answers {
            // One that does not answer could have been running anything, since any time.
            let Ok(summaries) = answer else {
                return 0;
            };
            all.extend(summaries);
        }
        let running = all.into_iter().filter(|it| !it.state.is_done());
        running
            .map(|it| it.created)
            .fold(chrono::Utc::now().timestamp_millis(), i64::min)
    }

    /// Those that the user may see.
    pub(crate) async fn summaries(&self, who: &Identity) -> Vec<Summary> {
        let answers = self.ask_all::<Vec<_>>(Method::ListQueries, &()).await;
        let mut all = self.own_summaries();
        let mut answered = vec![self.members.this_node().incarnation.clone()];
        for (peer, answer) in answers {
            if let Ok(summaries) = answer {
                all.extend(summaries);
                answered.push(peer.incarnation);
            }
        }
        for states in self.store.all::<QueryStates>() {
            if !answered.contains(&states.incarnation) {
                let queries = states.queries.into_iter();
                all.extend(queries.map(|it| it.with_its_coordinator_gone(states.saved)));
            }
        }
        all.retain(|it| {
            self.entrance
                .access
                .allows(who, Action::ViewQueriesOf(&it.user))
        });
        // A query that was taken over is shown once, as its new coordinator has it.
        all.sort_by_key(|it| it.error != Some(ErrorCode::RemoteHostGone));
        let by_id: BTreeMap<_, _> = (all.into_iter().map(|it| (it.query_id.clone(), it))).collect();
        by_id.into_values().collect()
    }

    pub(crate) fn own_task_reports(&self) -> Vec<QueryReport> {
        let mut all = Vec::new();
        for query in self.all_queries() {
            let reports = query.execution().map(|execution| execution.reports());
            all.extend(reports.into_iter().flatten().map(|report| QueryReport {
                query_id: query.id().to_owned(),
                ..report
            }));
        }
        all
    }

    pub(crate) async fn task_reports(&self) -> Vec<QueryReport> {
        let answers = self.ask_all::<Vec<_>>(Method::ListTasks, &()).await;
        let theirs = answers.into_iter().flat_map(|(_, answer)| answer).flatten();
        self.own_task_reports().into_iter().chain(theirs).collect()
    }

    /// Whether that ended the query, or `None` if it is unknown here.
    pub(crate) fn kill_here(
        &self,
        query_id: &str,
        who: &Identity,
        why: Error,
    ) -> Result<Option<bool>> {
        let Some(target) = self.query(query_id) else {
            return Ok(None);
        };
        let owner = &target.session().identity.user;
        self.entrance
            .access
            .require(who, Action::KillQueriesOf(owner))?;
        let was_running = !target.state().is_done();
        target.cancel(why);
        // A write that has begun to commit goes on.
        Ok(Some(was_running && target.state() == QueryState::Failed))
    }

    /// As [`Self::kill_here`], on whichever coordinator has the query.
    pub(crate) async fn kill(
        &self,
        query_id: &str,
        who: &Identity,
        why: Error,
    ) -> Result<Option<bool>> {
        let mut outcome = self.kill_here(query_id, who, why.clone())?;
        let mut failure = None;
        if outcome != Some(true) {
            for (_, answer) in self.ask_all(Method::KillQuery, &(query_id, who, why)).await {
                match answer {
                    Ok(theirs) => outcome = outcome.max(theirs),
                    Err(error) => failure = Some(error),
                }
            }
        }
        failure
            .filter(|_| outcome.is_none())
            .map_or(Ok(outcome), Err)
    }
}

pub(crate) async fn keep_saving_query_states(coordinator: Weak<Coordinator>) {
    let mut saved: Vec<(String, QueryState)> = Vec::new();
    loop {
        tokio::time::sleep(SAVE_INTERVAL).await;
        let Some(coordinator) = coordinator.upgrade() else {
            return;
        };
        if coordinator.peers.is_empty() || !coordinator.has_quorum() {
            continue;
        }
        // Those that still run come last, and so are kept first.
        let queries = coordinator.all_queries();
        let latest = queries.iter().rev().take(QUERIES_SAVED);
        let as_saved = saved.iter().map(|(id, state)| (id.as_str(), *state));
        if as_saved.eq(latest.clone().map(|query| (query.id(), query.state()))) {
            continue;
        }
        let queries: Vec<_> = latest
            .map(|query| Summary::of(query, coordinator.node_id()).shortened())
            .collect();
        let states: Vec<_> = (queries.iter().map(|it| (it.query_id.clone(), it.state))).collect();
        let record = QueryStates {
            incarnation: coordinator.members.this_node().incarnation.clone(),
            saved: Utc::now().timestamp_millis(),
            queries,
        };
        if coordinator.store.put(&record).await.is_ok() {
            saved = states;
        }
    }
}
