//! What every kind of job does: it runs statements as its owner, and tells how that went.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tributary_spi::{
    Catalog, Catalogs, Checkpoint, Error, ErrorCode, ErrorType, FullName, JobStep, Result, Session,
    Table,
};
use tributary_sql::spell_identifier;
use tributary_state::Store;

use crate::{Host, Job, Outcome, State, Status};

const SOURCE: &str = "tributary-job";
const CHECKPOINT_FORMAT: u32 = 1;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
const ERROR_CHARACTERS: usize = 2000;

pub struct Runner {
    pub job: Job,
    pub status: Status,
    host: Arc<dyn Host>,
    store: Store,
    saved: (Instant, Status),
    failures: u32,
}

/// How far a job has come, as a table holds it.
#[derive(Serialize, Deserialize)]
pub struct Mark<P> {
    format: u32,
    /// Of the job that began it. Ingest adds a mark of that beginning.
    pub job_id: String,
    pub source: String,
    pub position: P,
}

/// A table's mark, and the way to replace just that one.
pub struct Stored<P> {
    pub mark: Option<Mark<P>>,
    key: String,
    text: Option<String>,
}

pub fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

pub fn spelled(table: &FullName) -> String {
    [&table.catalog, &table.name.schema, &table.name.table]
        .map(|it| spell_identifier(it))
        .join(".")
}

pub async fn find(
    catalogs: &Catalogs,
    session: &Session,
    name: &FullName,
) -> Result<(Catalog, Table)> {
    let missing = |code, what: String| Error::new(code, format!("{what} does not exist"));
    let catalog = catalogs.get(&name.catalog).ok_or_else(|| {
        missing(
            ErrorCode::CatalogNotFound,
            format!("Catalog '{}'", name.catalog),
        )
    })?;
    let table = catalog
        .connector
        .table(session, &name.name)
        .await
        .map_err(|error| catalog.blame(error))?;
    Ok((
        catalog,
        table.ok_or_else(|| missing(ErrorCode::TableNotFound, format!("Table '{name}'")))?,
    ))
}

/// Whether trying again could help, with nobody changing anything.
pub fn is_passing(error: &Error) -> bool {
    use ErrorCode::*;
    error.code.error_type() != ErrorType::User
        || matches!(
            error.code,
            TransactionConflict | UserCanceled | AdministrativelyKilled | AbandonedQuery
        )
}

impl Runner {
    pub fn new(job: Job, host: Arc<dyn Host>, store: Store) -> Self {
        let status = store
            .get::<Status>(&job.id)
            .ok()
            .flatten()
            .unwrap_or_default();
        let status = Status {
            job_id: job.id.clone(),
            ..status
        };
        Self {
            job,
            host,
            store,
            saved: (Instant::now(), status.clone()),
            status,
            failures: 0,
        }
    }

    pub fn is_wanted(&self) -> bool {
        let stored = self.store.get::<Job>(&self.job.name).ok().flatten();
        stored.is_some_and(|it| it.id == self.job.id && it.state == State::Running)
    }

    pub async fn catalogs(&self) -> Result<Arc<Catalogs>> {
        self.host.catalogs().await
    }

    pub fn session(&self, catalogs: &Catalogs) -> Session {
        Session {
            identity: catalogs.rights().identity_of(&self.job.owner),
            source: Some(SOURCE.to_owned()),
            client_tags: vec![self.job.name.clone()],
            catalog: self.job.catalog.clone(),
            schema: self.job.schema.clone(),
            time_zone: Some(self.job.time_zone.clone()),
            ..Session::default()
        }
    }

    pub async fn table(&self, name: &FullName) -> Result<(Catalog, Table)> {
        let catalogs = self.catalogs().await?;
        find(&catalogs, &self.session(&catalogs), name).await
    }

    pub async fn run(&self, sql: String, step: Option<JobStep>) -> Result<Outcome> {
        let session = Session {
            step: step.map(Arc::new),
            ..self.session(&*self.catalogs().await?)
        };
        self.host.run(sql, session).await
    }

    /// A job may have several marks in one table, which `part` tells apart.
    pub async fn stored<P: DeserializeOwned>(
        &self,
        table: &FullName,
        part: &str,
    ) -> Result<Stored<P>> {
        let ((catalog, found), key) = (
            self.table(table).await?,
            format!("tributary.{part}.{}", self.job.name),
        );
        let text = catalog.connector.checkpoint(&found, &key).await?;
        let mark = text.as_deref().map(|text| {
            let mark = serde_json::from_str::<Mark<P>>(text)
                .ok()
                .filter(|it| it.format <= CHECKPOINT_FORMAT);
            mark.ok_or_else(|| {
                Error::not_supported(format!(
                    "The property {key} of {table} is damaged, or from a later release"
                ))
            })
        });
        Ok(Stored {
            mark: mark.transpose()?,
            key,
            text,
        })
    }

    pub fn checkpoint<P: Serialize>(
        &self,
        stored: &Stored<P>,
        job_id: &str,
        position: P,
    ) -> Result<Checkpoint> {
        let source = self
            .job
            .source()
            .map(ToString::to_string)
            .unwrap_or_default();
        let mark = Mark {
            format: CHECKPOINT_FORMAT,
            job_id: job_id.to_owned(),
            source,
            position,
        };
        Ok(Checkpoint {
            key: stored.key.clone(),
            previous: stored.text.clone(),
            next: serde_json::to_string(&mark).map_err(Error::internal)?,
        })
    }

    pub fn note_commit(&mut self, rows: u64) {
        self.status.rows += rows;
        self.status.last_commit = Some(now());
    }

    /// Returns how long to wait before the next step, which is none if the source `has_more`.
    pub async fn conclude(&mut self, began: Instant, has_more: Result<bool>) -> Duration {
        self.status.is_retrying = has_more.as_ref().is_err_and(is_passing);
        let is_urgent = has_more != Ok(true);
        let (pause, is_final) = match has_more {
            Ok(has_more) => {
                self.failures = 0;
                (
                    self.job.interval.saturating_sub(began.elapsed()) * u32::from(!has_more),
                    false,
                )
            }
            Err(error) => {
                tracing::warn!(job = self.job.name, %error, "a job's step has failed");
                self.status.last_error = Some((
                    now(),
                    error.message.chars().take(ERROR_CHARACTERS).collect(),
                ));
                self.failures = (self.failures + 1).min(16);
                (
                    (Duration::from_millis(100) * (1 << self.failures)).min(LONGEST_PAUSE),
                    !is_passing(&error),
                )
            }
        };
        let is_due = is_urgent || self.saved.0.elapsed() > STATUS_INTERVAL;
        if self.status != self.saved.1 && is_due && self.store.put(&self.status).await.is_ok() {
            self.saved = (Instant::now(), self.status.clone());
        }
        if is_final {
            // If this fails, so will the next step.
            let failed = Job {
                state: State::Failed,
                ..self.job.clone()
            };
            drop(
                self.store
                    .replace(&failed, |stored| stored == self.job)
                    .await,
            );
        }
        pause
    }
}
