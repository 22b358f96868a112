//! Plans a statement's query, with the history, summaries, caches and indexes that may serve it.

use std::sync::Arc;
use std::time::Duration;

use datafusion::logical_expr::LogicalPlan;
use tributary_advisor::PhaseName;
use tributary_exec::{Plan, PlanRequest, PlannedWrite, Reuse, Signature, Tuning};
use tributary_spi::Result;
use tributary_state::Record;

use super::Driver;
use crate::cubes::Versions;
use crate::state::RUNNING_STATE;

const TUNING_SWITCH: &str = "history_tuning_enabled";
/// A query that needs less than this share of the workers' memory does not wait for it.
const NEGLIGIBLE_SHARE: u64 = 100;
/// Those ahead may themselves wait for this query's client.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

impl Driver<'_> {
    pub(super) async fn plan(
        &self,
        logical: LogicalPlan,
        write: Option<PlannedWrite>,
    ) -> Result<Arc<Plan>> {
        let tuning = self.tuning(&logical, write.is_some()).await;
        // A write's commit is checked against what it has read, so it reads the tables themselves.
        let plan = match write.is_none() && Reuse::is_deterministic(&logical)? {
            true => self.plan_with_reuse(logical, &tuning).await?,
            false => {
                self.plan_once(logical, write, Reuse::default(), &tuning)
                    .await?
            }
        };
        if self.context.settings.indexes && self.coordinator.config.indexes.enabled {
            for scan in &plan.scans {
                if let Some(pruner) = self.coordinator.indexes.pruner(scan, &self.query.warnings) {
                    scan.constraint.prune_with(pruner);
                }
            }
        }
        Ok(Arc::new(plan))
    }

    pub(super) fn versions(&self) -> Versions<'_> {
        Versions {
            registry: &self.coordinator.catalogs,
            catalogs: &self.catalogs,
            session: &self.context.session,
        }
    }

    /// Also waits for the memory that it is expected to need, if it is to run.
    async fn tuning(&self, logical: &LogicalPlan, writes: bool) -> Tuning {
        let (coordinator, config) = (self.coordinator, &self.coordinator.config.history);
        if !config.is_on || !self.context.settings.history_tuning.unwrap_or(config.tunes) {
            return Tuning::default();
        }
        let properties = Vec::from_iter(
            self.context
                .session
                .properties
                .iter()
                .filter(|(name, _)| *name != TUNING_SWITCH),
        );
        let signature = tributary_exec::signature(logical);
        let key = signature.then(Signature::of(&(writes, properties)));
        let lesson = coordinator.history.tuner.lesson(key);
        let (tuning, expected) = (lesson.tuning.clone(), lesson.memory_bytes);
        let will_run = {
            let mut notes = self.query.notes.lock();
            notes.lesson = Some((key, lesson));
            notes
                .flow
                .as_mut()
                .map(|flow| flow.signature = Some(signature))
                .is_some()
        };
        if let Some(bytes) = expected.filter(|_| will_run)
            && let capacity @ 1.. = coordinator.workers_memory()
            && bytes > capacity / NEGLIGIBLE_SHARE
        {
            self.query.enter(PhaseName::Memory);
            self.memory.lock().take();
            let waiting = coordinator.expected_memory.set_aside(bytes, capacity);
            let set_aside = tokio::time::timeout(LONGEST_WAIT, waiting).await.ok();
            *self.memory.lock() = set_aside;
            self.query.enter(PhaseName::Planning);
        }
        tuning
    }

    /// To learn a source's version may take a listing of it, so that waits until a summary is chosen.
    async fn plan_with_reuse(&self, logical: LogicalPlan, tuning: &Tuning) -> Result<Plan> {
        let (settings, config) = (&self.context.settings, &self.coordinator.config);
        // A cluster writes these by itself all the time, and no plan depends on them.
        let bookkeeping = [&RUNNING_STATE[..], &[tributary_jobs::Status::KIND]].concat();
        let revision = self.coordinator.store.revision_without(&bookkeeping);
        let mut offers = self.offers(&logical).await?;
        loop {
            let summaries = Vec::from_iter(offers.iter().map(|it| it.summary.clone()));
            let reuse = Reuse {
                plan: settings.plan_cache.then(|| (self.query.sql(), revision)),
                aggregates: settings.aggregate_cache.unwrap_or(config.aggregate_cache),
                summaries: &summaries,
                ..Reuse::default()
            };
            let plan = self.plan_once(logical.clone(), None, reuse, tuning).await?;
            if !self.withdraw_stale(&plan, &logical, &mut offers).await? {
                return Ok(plan);
            }
        }
    }

    async fn plan_once(
        &self,
        logical: LogicalPlan,
        write: Option<PlannedWrite>,
        mut reuse: Reuse<'_>,
        tuning: &Tuning,
    ) -> Result<Plan> {
        let mut result_filters = self.query.inputs().result_filters.clone();
        let columns = logical.schema().fields().len();
        result_filters.retain(|filter| filter.column < columns && write.is_none());
        let cached = self.coordinator.caches.all().into_iter();
        reuse.cached_tables = cached.map(|it| (it.catalog, it.table)).collect();
        let request = PlanRequest {
            logical,
            write,
            result_filters,
            reuse,
            tuning,
            is_observed: self.coordinator.config.history.is_on,
            query: &self.context,
            workers: self.coordinator.members.worker_set(),
            statistics: Arc::clone(&self.coordinator.statistics) as _,
        };
        self.coordinator.engine.plan(request).await
    }
}
