//! One query, between its client and its driver: a state, statistics and a bounded buffer of rows.

use crate::history::Notes;
use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};
use tributary_advisor::{Phase, PhaseName};

use arrow::array::RecordBatch;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tributary_exec::{ResultFilter, Sealed};
use tributary_spi::{Column, Error, ErrorCode, Result, Session, SessionChange};
use tributary_sql::Parameter;
use url::Url;

use crate::admission::Group;
use crate::audit::Touched;
use crate::execution::Execution;
use crate::takeover::Cover;
use crate::warnings::{Warning, Warnings};
use crate::{Coordinator, slug};

/// The query pauses while this much waits for the client.
const BUFFER_BYTES: usize = 8 << 20;
/// A batch of wide rows is cut into pieces of this size, so that no page outgrows the buffer.
const SLICE_BYTES: usize = 1 << 20;
/// How long rows wait for more rows, or for the end, to share their page.
const PAGE_GRACE: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueryState {
    Queued,
    Planning,
    Running,
    /// All rows are made, and some still wait for the client. One that has committed skips this.
    Finishing,
    Finished,
    Failed,
}

impl QueryState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "QUEUED",
            Self::Planning => "PLANNING",
            Self::Running => "RUNNING",
            Self::Finishing => "FINISHING",
            Self::Finished => "FINISHED",
            Self::Failed => "FAILED",
        }
    }

    pub fn is_done(self) -> bool {
        matches!(self, Self::Finished | Self::Failed)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct QueryStats {
    /// Nodes that ran a task.
    pub nodes: u64,
    /// Splits scheduled so far, after pruning.
    pub total_splits: u64,
    pub running_splits: u64,
    pub completed_splits: u64,
    /// Rows that scans produced, and their decoded size.
    pub processed_rows: u64,
    pub processed_bytes: u64,
    pub physical_input_bytes: u64,
    /// The sum of each node's peak.
    pub peak_memory_bytes: u64,
    pub spilled_bytes: u64,
    pub cpu_time: Duration,
}

#[derive(Debug, Clone)]
pub struct QueryStatus {
    pub state: QueryState,
    pub error: Option<Error>,
    pub created: DateTime<Utc>,
    pub queued_time: Duration,
    pub planning_time: Duration,
    /// From submission until now, or until the end.
    pub elapsed_time: Duration,
    /// Since the client last asked for a page.
    pub idle_time: Duration,
    pub stats: QueryStats,
    pub warnings: Vec<Warning>,
}

/// What a statement other than a query does.
#[derive(Debug, Clone)]
pub struct Update {
    /// Trino's `updateType`, such as `INSERT`.
    pub kind: &'static str,
    pub count: Option<u64>,
    pub session_changes: Vec<SessionChange>,
}

impl Progress {
    /// Trino's protocol alone can say that a statement is an update, and give rows too. The others
    /// must choose, and a procedure's report is worth more than its tag.
    pub(crate) fn update_without_report(&self) -> Option<Update> {
        let has_report = self.columns.as_ref().is_some_and(|it| it.len() > 1);
        self.update.clone().filter(|_| !has_report)
    }
}

/// What has come of a query since the last poll.
#[derive(Debug)]
pub struct Progress {
    /// In every poll once known; empty for a statement with no result.
    pub columns: Option<Arc<[Column]>>,
    pub batches: Vec<RecordBatch>,
    /// In every poll once known, which is no later than the columns are.
    pub update: Option<Update>,
    /// All so far. The pre-check's are known no later than the columns are.
    pub warnings: Vec<Warning>,
    /// Set when nothing more will come.
    pub end: Option<Result<()>>,
}

/// What only analysis needs, and is too large to keep with a query that has ended.
#[derive(Default, Clone)]
pub(crate) struct Inputs {
    /// `None` for a protocol that binds none, whose statements then may not hold `$1`.
    pub parameters: Option<Vec<Parameter>>,
    pub prepared_statements: BTreeMap<String, String>,
    pub result_filters: Vec<ResultFilter>,
    pub is_advisors: bool,
    /// Whether it is a step of a statement that already has a place in its resource group.
    pub is_nested: bool,
}

pub struct Query {
    sql: String,
    /// Only for a statement that may hold a secret.
    masked_sql: Option<String>,
    pub(crate) slug: String,
    session: Arc<Session>,
    created: Instant,
    pub(crate) cover: Cover,
    pub(crate) warnings: Arc<Warnings>,
    pub(crate) touched: Mutex<Touched>,
    pub(crate) notes: Sealed<Mutex<Notes>>,
    group: OnceLock<Group>,
    coordinator: Weak<Coordinator>,
    inner: Mutex<Inner>,
    changed: Notify,
    stop: CancellationToken,
}

/// A query that is dismissed, with that error, once nobody wants its rows.
pub(crate) struct Wanted(pub Arc<Query>, pub fn() -> Error);

impl Drop for Wanted {
    fn drop(&mut self) {
        self.0.dismiss(self.1());
    }
}

struct Inner {
    state: QueryState,
    error: Option<Error>,
    inputs: Arc<Inputs>,
    /// Whether it has been polled, and so has a driver.
    launched: bool,
    /// Whether a row has been taken for the client.
    has_given_rows: bool,
    /// Whether the client has been told of the end, or has said that it wants no more.
    dismissed: bool,
    /// A write that has begun to commit can no longer be cancelled.
    committing: bool,
    may_have_written: bool,
    started: Option<Instant>,
    planned: Option<Instant>,
    ended: Option<Instant>,
    /// Each with when it began.
    phases: Vec<(PhaseName, Instant)>,
    output_rows: u64,
    last_poll: Instant,
    columns: Option<Arc<[Column]>>,
    update: Option<Update>,
    buffer: VecDeque<(RecordBatch, usize)>,
    buffered_bytes: usize,
    execution: Option<Arc<Execution>>,
    attachment: Option<Arc<dyn Any + Send + Sync>>,
}

impl Query {
    pub(crate) fn new(
        sql: String,
        inputs: Inputs,
        session: Session,
        coordinator: Weak<Coordinator>,
    ) -> Self {
        // One that was taken over began elsewhere.
        let age = Utc::now()
            .timestamp_micros()
            .saturating_sub(session.start_time);
        let (age, now) = (Duration::from_micros(age.max(0) as u64), Instant::now());
        let created = now.checked_sub(age).unwrap_or(now);
        Self {
            masked_sql: tributary_sql::without_secrets(&sql, &inputs.prepared_statements),
            sql,
            slug: slug::new(session.identity.principal.as_deref()),
            session: Arc::new(session),
            created,
            cover: Cover::default(),
            warnings: Arc::default(),
            touched: Mutex::default(),
            notes: Sealed::new(Mutex::new(Notes::new(inputs.is_advisors))),
            group: OnceLock::new(),
            coordinator,
            inner: Mutex::new(Inner {
                state: QueryState::Queued,
                error: None,
                inputs: Arc::new(inputs),
                launched: false,
                has_given_rows: false,
                dismissed: false,
                committing: false,
                may_have_written: false,
                started: None,
                planned: None,
                ended: None,
                phases: vec![(PhaseName::Queued, created)],
                output_rows: 0,
                last_poll: now,
                columns: None,
                update: None,
                buffer: VecDeque::new(),
                buffered_bytes: 0,
                execution: None,
                attachment: None,
            }),
            changed: Notify::new(),
            stop: CancellationToken::new(),
        }
    }

    pub fn id(&self) -> &str {
        &self.session.query_id
    }

    /// A secret that only the query's client is told.
    pub fn slug(&self) -> &str {
        &self.slug
    }

    pub(crate) fn sql(&self) -> &str {
        &self.sql
    }

    /// The statement as others than its client may see it.
    pub fn shown_sql(&self) -> &str {
        self.masked_sql.as_ref().unwrap_or(&self.sql)
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    pub fn state(&self) -> QueryState {
        self.inner.lock().state
    }

    pub fn status(&self) -> QueryStatus {
        let stats = self
            .execution()
            .map(|execution| execution.stats())
            .unwrap_or_default();
        let inner = self.inner.lock();
        let end = inner.ended.unwrap_or_else(Instant::now);
        let started = inner.started.unwrap_or(end);
        QueryStatus {
            state: inner.state,
            error: inner.error.clone(),
            created: DateTime::from_timestamp_micros(self.session.start_time).unwrap_or_default(),
            queued_time: started - self.created,
            planning_time: inner
                .planned
                .unwrap_or(end)
                .saturating_duration_since(started),
            elapsed_time: end - self.created,
            idle_time: inner.last_poll.elapsed(),
            stats,
            warnings: self.warnings.all(),
        }
    }

    /// Fails the query, unless it has ended, and frees its tasks and rows.
    pub fn cancel(&self, why: Error) {
        let mut inner = self.inner.lock();
        if !inner.committing {
            self.end(&mut inner, Err(why));
        }
    }

    /// Cancels for the query's own client, for whom nothing need be kept.
    pub fn dismiss(&self, why: Error) {
        self.cancel(why);
        self.inner.lock().dismissed = true;
    }

    /// Notes that the client is still there, though it takes no rows yet.
    pub fn keep_alive(&self) {
        self.inner.lock().last_poll = Instant::now();
    }

    /// Takes up to about `max_bytes` of rows, waiting up to `wait` for rows or the end.
    /// The first call starts the query. Dropping the future loses nothing.
    pub async fn poll(self: &Arc<Self>, wait: Duration, max_bytes: usize) -> Progress {
        self.start();
        let mut deadline = Instant::now() + wait;
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            {
                let mut inner = self.inner.lock();
                let now = Instant::now();
                inner.last_poll = now;
                let complete = inner.state.is_done() || inner.state == QueryState::Finishing;
                if complete
                    || now >= deadline
                    || inner.buffered_bytes >= max_bytes.min(BUFFER_BYTES)
                {
                    return self.take(&mut inner, max_bytes);
                }
                if !inner.buffer.is_empty() {
                    deadline = deadline.min(now + PAGE_GRACE);
                }
            }
            let _ = tokio::time::timeout_at(deadline.into(), changed).await;
        }
    }

    /// A protocol's own state for this query, released a while after the end.
    pub fn attachment<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut inner = self.inner.lock();
        let held = inner
            .attachment
            .clone()
            .and_then(|held| held.downcast().ok())
            .unwrap_or_default();
        inner.attachment = Some(Arc::clone(&held) as _);
        held
    }

    pub(crate) fn start(self: &Arc<Self>) {
        let mut inner = self.inner.lock();
        if inner.state == QueryState::Queued
            && !std::mem::replace(&mut inner.launched, true)
            && let Some(coordinator) = self.coordinator.upgrade()
        {
            drop(inner);
            coordinator.start(Arc::clone(self));
        }
    }

    fn take(&self, inner: &mut Inner, max_bytes: usize) -> Progress {
        let (mut batches, mut taken) = (Vec::new(), 0);
        while taken < max_bytes.max(1)
            && let Some((batch, bytes)) = inner.buffer.pop_front()
        {
            batches.push(batch);
            taken += bytes;
        }
        inner.buffered_bytes -= taken;
        inner.has_given_rows |= !batches.is_empty();
        if inner.state == QueryState::Finishing && inner.buffer.is_empty() {
            self.end(inner, Ok(()));
        }
        let is_last = inner.state.is_done() && inner.buffer.is_empty();
        inner.dismissed |= is_last;
        self.changed.notify_waiters();
        Progress {
            columns: inner.columns.clone(),
            batches,
            update: inner.update.clone(),
            warnings: self.warnings.all(),
            end: is_last.then(|| inner.error.clone().map_or(Ok(()), Err)),
        }
    }

    fn end(&self, inner: &mut Inner, outcome: Result<()>) {
        if inner.state.is_done() {
            return;
        }
        inner.error = outcome.err();
        inner.state = if inner.error.is_some() {
            QueryState::Failed
        } else {
            QueryState::Finished
        };
        inner.ended = Some(Instant::now());
        inner.inputs = Arc::default();
        if inner.error.is_some() || inner.buffer.is_empty() {
            inner.buffer = VecDeque::new();
            inner.buffered_bytes = 0;
        }
        self.stop.cancel();
        self.changed.notify_waiters();
        if let Some(coordinator) = self.coordinator.upgrade() {
            let error = inner.error.as_ref().map(|error| error.code.error_type());
            (coordinator.counters).count_end(self.created.elapsed(), error);
            coordinator.audit_end(self, self.created.elapsed(), inner.error.as_ref());
            if !inner.launched {
                coordinator.record_unstarted(self.id().to_owned());
            }
        }
        tracing::info!(
            query = self.id(),
            user = self.session.identity.user,
            elapsed = ?self.created.elapsed(),
            error = inner.error.as_ref().map(|error| error.code.name()),
            "query {}",
            inner.state.name().to_lowercase(),
        );
    }
}

/// The side that the driver and the coordinator see.
impl Query {
    pub(crate) async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    pub(crate) fn inputs(&self) -> Arc<Inputs> {
        Arc::clone(&self.inner.lock().inputs)
    }

    pub(crate) fn age(&self) -> Duration {
        self.created.elapsed()
    }

    pub(crate) fn group(&self) -> Option<&Group> {
        self.group.get()
    }

    pub(crate) fn set_group(&self, group: Group) {
        self.group.get_or_init(|| group);
    }

    pub(crate) fn set_planning(&self) {
        let mut inner = self.inner.lock();
        if inner.state == QueryState::Queued {
            inner.state = QueryState::Planning;
            inner.started = Some(Instant::now());
            inner.enter(PhaseName::Analysis);
        }
    }

    pub(crate) fn enter(&self, phase: PhaseName) {
        self.inner.lock().enter(phase);
    }

    pub(crate) fn phases(&self) -> Vec<Phase> {
        let inner = self.inner.lock();
        let ends = inner
            .phases
            .iter()
            .skip(1)
            .map(|(_, start)| *start)
            .chain([inner.ended.unwrap_or_else(Instant::now)]);
        let micros = |time: Instant| (time - self.created).as_micros() as u64;
        let phase = |(&(name, start), end): (&(PhaseName, Instant), Instant)| Phase {
            name,
            start_micros: micros(start),
            duration_micros: micros(end).saturating_sub(micros(start)),
        };
        inner.phases.iter().zip(ends).map(phase).collect()
    }

    /// Those that it has written, if it writes.
    pub(crate) fn output_rows(&self) -> u64 {
        let inner = self.inner.lock();
        inner
            .update
            .as_ref()
            .and_then(|it| it.count)
            .unwrap_or(inner.output_rows)
    }

    pub(crate) fn can_rewind(&self) -> bool {
        self.inner.lock().can_rewind()
    }

    /// Readies it for another attempt, unless a row has gone out or a write may have shown.
    pub(crate) fn rewind(&self) -> bool {
        let mut inner = self.inner.lock();
        let can_rewind = inner.can_rewind();
        if can_rewind {
            inner.buffer.clear();
            inner.buffered_bytes = 0;
            inner.output_rows = 0;
            inner.enter(PhaseName::Analysis);
            inner.state = QueryState::Planning;
        }
        can_rewind
    }

    pub(crate) fn execution(&self) -> Option<Arc<Execution>> {
        self.inner.lock().execution.clone()
    }

    pub(crate) fn set_running(&self, execution: Arc<Execution>) {
        let mut inner = self.inner.lock();
        inner.execution = Some(execution);
        inner.enter(PhaseName::Execution);
        inner.planned = Some(Instant::now());
        if inner.state == QueryState::Planning {
            inner.state = QueryState::Running;
        }
    }

    /// Fails if the client may have been told of other columns, by an earlier attempt.
    pub(crate) fn describe_result(
        &self,
        columns: Vec<Column>,
        update: Option<Update>,
    ) -> Result<()> {
        let mut inner = self.inner.lock();
        let told_elsewhere = self.cover.handover.as_ref().and_then(|it| it.columns);
        let told = inner.columns.as_deref().map(fingerprint).or(told_elsewhere);
        if told.is_some_and(|told| told != fingerprint(&columns)) {
            let message =
                "A node was lost, and the query's columns have changed since. Run it again";
            return Err(Error::new(ErrorCode::RemoteHostGone, message));
        }
        inner.columns = Some(columns.into());
        inner.update = update;
        Ok(())
    }

    /// Waits for room in the buffer, unless it has begun to commit: nothing could end that wait.
    pub(crate) async fn emit(&self, batch: RecordBatch) {
        let rows = batch.num_rows();
        let row_bytes = tributary_exec::decoded_size(&batch)
            .div_ceil(rows.max(1))
            .max(1);
        let step = SLICE_BYTES.div_ceil(row_bytes);
        for start in (0..rows).step_by(step) {
            let length = step.min(rows - start);
            self.push(batch.slice(start, length), length * row_bytes)
                .await;
        }
    }

    async fn push(&self, batch: RecordBatch, bytes: usize) {
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            {
                let mut inner = self.inner.lock();
                if inner.state.is_done() {
                    return;
                }
                if inner.buffered_bytes < BUFFER_BYTES || inner.committing {
                    inner.output_rows += batch.num_rows() as u64;
                    inner.buffer.push_back((batch, bytes));
                    inner.buffered_bytes += bytes;
                    return self.changed.notify_waiters();
                }
            }
            changed.await;
        }
    }

    /// From here on the client learns the true outcome, whoever cancels.
    pub(crate) fn begin_commit(&self) -> Result<()> {
        let mut inner = self.inner.lock();
        inner.committing = inner.error.is_none();
        inner.enter(PhaseName::Execution);
        inner.error.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn forbid_retries(&self) {
        self.inner.lock().may_have_written = true;
    }

    pub(crate) fn has_begun_commit(&self) -> bool {
        self.inner.lock().committing
    }

    pub(crate) fn finish(&self, outcome: Result<()>) {
        let mut inner = self.inner.lock();
        inner.planned.get_or_insert_with(Instant::now);
        // What has committed has succeeded, whether or not its client comes for the report.
        if outcome.is_err() || inner.buffer.is_empty() || inner.committing {
            self.end(&mut inner, outcome);
        } else {
            inner.state = QueryState::Finishing;
            inner.enter(PhaseName::Delivery);
            self.changed.notify_waiters();
        }
    }

    /// Whether a worker that wants to leave must wait for this query.
    pub(crate) fn may_use(&self, worker: &Url) -> bool {
        self.state() == QueryState::Planning
            || (self.execution()).is_some_and(|execution| execution.may_use(worker))
    }

    pub(crate) fn idle_time(&self) -> Duration {
        self.inner.lock().last_poll.elapsed()
    }

    /// No client could be heard while this process was paused.
    pub(crate) fn forgive_silence(&self, pause: Duration) {
        let mut inner = self.inner.lock();
        inner.last_poll = (inner.last_poll + pause).min(Instant::now());
    }

    pub(crate) fn ended(&self) -> Option<Instant> {
        self.inner.lock().ended
    }

    /// Whether the client of an ended query may yet come back: to learn of the end, if it reads
    /// slowly, or to ask again for a last page that was lost on the way.
    pub(crate) fn is_awaited(&self, last_page_kept: Duration, client_timeout: Duration) -> bool {
        let inner = self.inner.lock();
        let since = inner
            .ended
            .map_or(inner.last_poll, |end| end.max(inner.last_poll));
        let patience = if inner.dismissed {
            last_page_kept
        } else {
            client_timeout.max(last_page_kept)
        };
        since.elapsed() < patience
    }

    pub(crate) fn release_attachment(&self) {
        self.inner.lock().attachment = None;
    }
}

impl Inner {
    fn enter(&mut self, phase: PhaseName) {
        if !self.state.is_done() && self.phases.last().is_none_or(|(last, _)| *last != phase) {
            self.phases.push((phase, Instant::now()));
        }
    }

    fn can_rewind(&self) -> bool {
        !self.has_given_rows && !self.committing && !self.may_have_written && !self.state.is_done()
    }
}

/// Tells the columns of a result from others.
pub(crate) fn fingerprint(columns: &[Column]) -> u32 {
    let spelled = columns.iter().map(|it| format!("{:?} {},", it.name, it.ty));
    crc32fast::hash(spelled.collect::<String>().as_bytes())
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array};
    use futures::FutureExt;

    use super::*;

    fn query() -> Arc<Query> {
        Arc::new(Query::new(
            String::new(),
            Inputs::default(),
            Session::default(),
            Weak::new(),
        ))
    }

    #[tokio::test]
    async fn a_committed_statement_ends_without_its_client_and_keeps_its_whole_report() {
        let (query, rows) = (query(), BUFFER_BYTES / 4);
        let column: ArrayRef = Arc::new(Int64Array::from(vec![0; rows]));
        let report = RecordBatch::try_from_iter([("n", column)]).unwrap();
        query.begin_commit().unwrap();
        query.cancel(Error::new(ErrorCode::UserCanceled, ""));
        assert_eq!(query.emit(report).now_or_never(), Some(()));
        query.finish(Ok(()));
        assert_eq!(query.state(), QueryState::Finished);

        let (mut taken, mut end) = (0, None);
        while end.is_none() {
            assert!(query.is_awaited(Duration::ZERO, Duration::MAX));
            let progress = query.poll(Duration::ZERO, 1).await;
            taken += progress.batches[0].num_rows();
            end = progress.end;
        }
        assert_eq!((taken, end), (rows, Some(Ok(()))));
    }

    #[tokio::test]
    async fn an_ended_query_waits_for_a_slow_client_until_it_has_seen_the_end() {
        let query = query();
        let is_awaited = || query.is_awaited(Duration::ZERO, Duration::MAX);
        query.finish(Ok(()));
        assert!(is_awaited());
        assert_eq!(query.poll(Duration::ZERO, 1).await.end, Some(Ok(())));
        assert!(!is_awaited());
    }
}
