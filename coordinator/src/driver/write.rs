//! A write, from its beginning in the connector to its commit.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tributary_exec::{Plan, PlannedWrite, Reuse, WrittenRows};
use tributary_spi::{BatchStream, Catalog, Handle, Result, Scan, Session, WriteTarget};
use tributary_sql::{Analysis, QueryPlan};

use super::Driver;
use crate::Update;

/// Dropped before its commit was tried, as by a failure or a cancel, it has its files cleared away.
pub(super) struct OpenWrite {
    session: Arc<Session>,
    catalog: Catalog,
    handle: Handle,
    written: WrittenRows,
    commit_tried: bool,
    tracked: TaskTrackerToken,
}

impl OpenWrite {
    /// Waits for the clean end of every writer's report, and gives the number of rows.
    pub async fn collect(&mut self, mut reports: BatchStream) -> Result<u64> {
        while let Some(report) = reports.try_next().await? {
            self.written.add(&report)?;
        }
        Ok(self.written.count)
    }

    /// Whether its rows may show in the source before the commit.
    pub fn shows_early(&self) -> Result<bool> {
        let connector = &self.catalog.connector;
        Ok(connector.writes_early(&connector.write_beside(&self.handle, &[])?))
    }
}

impl Drop for OpenWrite {
    fn drop(&mut self) {
        if !self.commit_tried
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (connector, handle) = (Arc::clone(&self.catalog.connector), self.handle.clone());
            let fragments = std::mem::take(&mut self.written.fragments);
            let abort = async move { connector.abort_write(&handle, fragments).await };
            self.tracked.task_tracker().spawn_on(abort, &runtime);
        }
    }
}

impl Driver<'_> {
    pub(super) async fn write_rows(
        &self,
        catalog: Catalog,
        target: WriteTarget,
        rows: QueryPlan,
    ) -> Result<()> {
        let kind = target.update_type();
        let write = self.begin_write(catalog, target).await?;
        let plan = self.plan_write(rows.plan, &write).await?;
        let (_, reports) = self.execute(Arc::clone(&plan))?;
        let count = self.finish_write(write, &plan, reports).await?;
        self.answer_with_count(kind, count).await
    }

    pub(super) async fn plan_write(
        &self,
        rows: LogicalPlan,
        write: &OpenWrite,
    ) -> Result<Arc<Plan>> {
        let reads = Reuse::tables_of(&rows)?.into_iter();
        let reads = Vec::from_iter(reads.map(|(_, table)| table));
        let connector = &write.catalog.connector;
        let planned = PlannedWrite {
            catalog: write.catalog.name.clone(),
            handle: connector.write_beside(&write.handle, &reads)?,
            layout: connector.write_layout(&write.handle)?,
        };
        if connector.writes_early(&planned.handle) {
            self.query.forbid_retries();
            self.coordinator.secure_commit(self.query).await?;
        }
        self.plan(rows, Some(planned)).await
    }

    pub(super) async fn answer_with_count(&self, kind: &'static str, count: u64) -> Result<()> {
        let update = Update {
            kind,
            count: Some(count),
            session_changes: Vec::new(),
        };
        self.answer(
            vec![Analysis::row_count_column()],
            vec![vec![count.into()]],
            Some(update),
        )
        .await
    }

    pub(super) async fn begin_write(
        &self,
        catalog: Catalog,
        target: WriteTarget,
    ) -> Result<OpenWrite> {
        self.begin_write_as(Arc::clone(&self.context.session), catalog, target)
            .await
    }

    pub(super) async fn begin_write_as(
        &self,
        session: Arc<Session>,
        catalog: Catalog,
        target: WriteTarget,
    ) -> Result<OpenWrite> {
        // An earlier table of that name may have ended without a DROP TABLE.
        if let WriteTarget::NewTable { name, .. } = &target {
            self.coordinator
                .statistics
                .forget(&catalog.name, name)
                .await;
            self.coordinator
                .derivations
                .note_beginning(&tributary_spi::FullName::new(&catalog.name, name))
                .await?;
        }
        let handle = catalog.connector.begin_write(&session, target).await;
        Ok(OpenWrite {
            session,
            handle: handle.map_err(|error| catalog.blame(error))?,
            catalog,
            written: WrittenRows::default(),
            commit_tried: false,
            tracked: self.coordinator.writes.token(),
        })
    }

    pub(super) async fn finish_write(
        &self,
        mut write: OpenWrite,
        plan: &Plan,
        reports: BatchStream,
    ) -> Result<u64> {
        let count = write.collect(reports).await?;
        let notes = self.query.notes.lock().clone();
        if let Some((table, flow)) = notes.writes.zip(notes.flow).filter(|_| count > 0) {
            self.coordinator
                .derivations
                .note_write(&table.0, &flow, &self.usage, &self.context.session.identity)
                .await?;
        }
        let scans = plan
            .scans
            .iter()
            .filter(|it| it.catalog == write.catalog.name);
        let reads = scans.map(|planned| Arc::clone(&planned.scan)).collect();
        self.commit_write(write, reads).await?;
        Ok(count)
    }

    pub(super) async fn commit_write(
        &self,
        mut write: OpenWrite,
        reads: Vec<Arc<Scan>>,
    ) -> Result<()> {
        self.begin_commit().await?;
        write.commit_tried = true;
        let fragments = std::mem::take(&mut write.written.fragments);
        let (catalog, session) = (&write.catalog, &write.session);
        let committed = catalog
            .connector
            .commit_write(session, &write.handle, fragments, reads);
        committed.await.map_err(|error| catalog.blame(error))
    }
}
