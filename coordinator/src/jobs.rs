//! The coordinator's part in jobs: it runs their statements, and lists them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use tokio_util::task::AbortOnDropHandle;
use tributary_jobs::{Host, Job, Outcome, State, Status};
use tributary_spi::{Catalogs, Error, ErrorCode, Identity, Privilege, Result, Rights, Session};

use crate::query::Wanted;
use crate::rows::Cell;
use crate::{Coordinator, Query};

const POLL_WAIT: Duration = Duration::from_secs(1);

/// Until it is dropped, which is when the lease runs out.
pub(crate) async fn run_jobs(coordinator: Weak<Coordinator>) {
    let host = Arc::new(JobHost(Weak::clone(&coordinator)));
    let task = coordinator.upgrade().map(|it| {
        it.spawn_cpu(tributary_jobs::schedule(
            host,
            it.store.clone(),
            it.config.compaction_budget,
        ))
    });
    if let Some(task) = task {
        drop(AbortOnDropHandle::new(task).await);
    }
}

struct JobHost(Weak<Coordinator>);

impl JobHost {
    fn coordinator(&self) -> Result<Arc<Coordinator>> {
        self.0
            .upgrade()
            .ok_or_else(crate::coordinator::shutting_down)
    }
}

#[async_trait]
impl Host for JobHost {
    async fn catalogs(&self) -> Result<Arc<Catalogs>> {
        Ok(self.coordinator()?.catalogs.pin_latest().await)
    }

    async fn run(&self, sql: String, session: Session) -> Result<Outcome> {
        let query = self.coordinator()?.submit(sql, session)?;
        run_to_end(query).await
    }
}

/// For a statement of the cluster's own. Dropping this cancels it, unless it is committing.
pub(crate) async fn run_to_end(query: Arc<Query>) -> Result<Outcome> {
    let stopped = || Error::new(ErrorCode::UserCanceled, "What had started it was stopped");
    let (query, mut outcome) = (Wanted(query, stopped), Outcome::default());
    loop {
        let progress = query.0.poll(POLL_WAIT, usize::MAX).await;
        outcome.batches.extend(progress.batches);
        outcome.written_rows = progress
            .update
            .and_then(|it| it.count)
            .unwrap_or(outcome.written_rows);
        if let Some(end) = progress.end {
            return end.map(|()| outcome);
        }
    }
}

impl Coordinator {
    /// To see it and to change it, one must have made it or own its table.
    pub(crate) fn may_manage(&self, who: &Identity, job: &Job) -> bool {
        let rights = self
            .entrance
            .access
            .on_table(who, &job.target.catalog, &job.target.name);
        job.owner == who.user || rights.has(Privilege::Ownership)
    }

    /// Of `system.runtime.jobs`.
    pub(crate) async fn job_rows(&self, who: &Identity) -> Vec<Vec<Cell>> {
        let row = |job: Job| {
            let status: Status = self.store.get(&job.id).ok().flatten().unwrap_or_default();
            let state = match job.state {
                State::Running if status.is_retrying => "RETRYING",
                State::Running => "RUNNING",
                State::Paused => "PAUSED",
                State::Failed => "FAILED",
            };
            // A job that does not run does not look at its source.
            let is_watching = job.state == State::Running && job.source().is_some();
            let since = status.behind_since.or(status
                .last_error
                .as_ref()
                .filter(|_| status.is_retrying)
                .and(status.last_commit));
            let lag = since.map_or(0, |since| {
                (Utc::now().timestamp_millis() - since).max(0) as u64
            });
            let (failed_at, error) = status.last_error.unzip();
            vec![
                job.name.as_str().into(),
                job.kind().into(),
                state.into(),
                job.source().map(ToString::to_string).into(),
                job.target.to_string().into(),
                job.owner.into(),
                status.lag_records.filter(|_| is_watching).into(),
                is_watching.then_some(lag).into(),
                status.rows.into(),
                status.dead_letters.into(),
                Cell::time(status.last_commit),
                error.into(),
                Cell::time(failed_at),
                job.definition.into(),
            ]
        };
        self.store
            .all::<Job>()
            .into_iter()
            .filter(|it| self.may_manage(who, it))
            .map(row)
            .collect()
    }
}
