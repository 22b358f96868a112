//! The statements on jobs, and the table procedures that report what they did.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use tributary_jobs::{Job, State};
use tributary_spi::{Catalog, Column, Error, ErrorCode, Finding, Result, WriteTarget, denied};
use tributary_sql::{Analysis, JobVerb, NewJob, Tending};

use super::Driver;
use crate::Update;

const MOST_JOBS: usize = 1000;

impl Driver<'_> {
    pub(super) async fn create_job(
        &self,
        catalog: Catalog,
        new_table: Option<WriteTarget>,
        new: NewJob,
    ) -> Result<&'static str> {
        let (store, name, may_exist) =
            (&self.coordinator.store, new.name.clone(), new.if_not_exists);
        if store.replica().is_none() {
            return Err(Error::not_supported(
                "A job needs a server to run it: use --server",
            ));
        }
        let others = store.all::<Job>();
        if others.len() >= MOST_JOBS {
            return Err(Error::not_supported(format!(
                "A cluster has at most {MOST_JOBS} jobs"
            )));
        }
        let mut is_made = false;
        if others.iter().all(|it| it.name != name) {
            let job = Job::new(new, &self.context.session, &self.catalogs).await?;
            others.iter().try_for_each(|it| job.check_beside(it))?;
            match new_table {
                Some(table) => {
                    self.commit_write(self.begin_write(catalog, table).await?, Vec::new())
                        .await?
                }
                None => self.begin_commit().await?,
            }
            is_made = store.insert(&job).await?;
        }
        match is_made || may_exist {
            true => Ok("CREATE JOB"),
            false => Err(Error::new(
                ErrorCode::AlreadyExists,
                format!("Job '{name}' already exists"),
            )),
        }
    }

    pub(super) async fn change_job(
        &self,
        name: &str,
        if_exists: bool,
        verb: JobVerb,
    ) -> Result<&'static str> {
        let (kind, state) = match verb {
            JobVerb::Pause => ("PAUSE JOB", Some(State::Paused)),
            JobVerb::Resume => ("RESUME JOB", Some(State::Running)),
            JobVerb::Drop => ("DROP JOB", None),
        };
        let store = &self.coordinator.store;
        let job = match store.get::<Job>(name)? {
            Some(job)
                if self
                    .coordinator
                    .may_manage(&self.context.session.identity, &job) =>
            {
                job
            }
            Some(_) => return Err(denied(format_args!("change job {name}"))),
            None if if_exists => return Ok(kind),
            None => {
                return Err(Error::new(
                    ErrorCode::NotFound,
                    format!("Job '{name}' does not exist"),
                ));
            }
        };
        self.begin_commit().await?;
        let is_done = match state {
            Some(state) => {
                store
                    .replace(
                        &Job {
                            state,
                            ..job.clone()
                        },
                        |stored| stored.id == job.id,
                    )
                    .await?
            }
            None => store.delete::<Job>(name).await? || if_exists,
        };
        let changed = || {
            Error::new(
                ErrorCode::TransactionConflict,
                format!("Job '{name}' was changed by another"),
            )
        };
        is_done.then_some(kind).ok_or_else(changed)
    }

    pub(super) async fn tend(
        &self,
        Tending {
            catalog,
            table,
            procedure,
            arguments,
            rewrite,
        }: Tending,
    ) -> Result<()> {
        match rewrite {
            Some((target, rows)) => {
                let write = self.begin_write(catalog.clone(), target).await?;
                let plan = self.plan_write(rows.plan, &write).await?;
                let (_, reports) = self.execute(Arc::clone(&plan))?;
                self.finish_write(write, &plan, reports).await?;
            }
            None => self.begin_commit().await?,
        }
        let running_since = self.coordinator.running_since().await;
        let findings = catalog
            .connector
            .tend(
                &self.context.session,
                &table,
                &procedure,
                arguments,
                running_since,
            )
            .await;
        let findings = findings.map_err(|error| catalog.blame(error))?;
        let numbers = |of: fn(&Finding) -> u64| {
            Arc::new(Int64Array::from_iter_values(
                findings.iter().map(|it| of(it) as i64),
            )) as ArrayRef
        };
        let values = vec![
            Arc::new(StringViewArray::from_iter_values(
                findings.iter().map(|it| it.action),
            )) as ArrayRef,
            Arc::new(StringViewArray::from_iter_values(
                findings.iter().map(|it| &it.item),
            )),
            numbers(|it| it.files),
            numbers(|it| it.bytes),
            Arc::new(Float64Array::from_iter(findings.iter().map(|it| it.score))),
        ];
        let columns = Analysis::finding_columns();
        let batch = RecordBatch::try_new(Column::schema(&columns), values)?;
        self.query.describe_result(
            columns,
            Some(Update {
                kind: "ALTER TABLE EXECUTE",
                count: None,
                session_changes: Vec::new(),
            }),
        )?;
        self.query.emit(batch).await;
        Ok(())
    }
}
