//! Plans a statement's query, with the cubes, caches and indexes that may serve it.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use tributary_exec::{Plan, PlanRequest, PlannedWrite, Reuse};
use tributary_spi::{Catalog, Result, Summary, Table, Version};

use super::Driver;
use crate::WarningKind;
use crate::cubes::{CubeRecord, State, Versions};

/// A cube whose own table is as it was loaded. Its source may not be.
struct Offer {
    cube: String,
    summary: Summary,
    source_catalog: Catalog,
    source_version: Version,
}

impl Driver<'_> {
    pub(super) async fn plan(
        &self,
        logical: LogicalPlan,
        write: Option<PlannedWrite>,
    ) -> Result<Arc<Plan>> {
        // A write's commit is checked against what it has read, so it reads the tables themselves.
        let plan = match write.is_none() && Reuse::is_deterministic(&logical)? {
            true => self.plan_with_reuse(logical).await?,
            false => self.plan_once(logical, write, Reuse::default()).await?,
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

    /// To learn a source's version may take a listing of it, so that waits until a cube is chosen.
    async fn plan_with_reuse(&self, logical: LogicalPlan) -> Result<Plan> {
        let (settings, config) = (&self.context.settings, &self.coordinator.config);
        let (revision, mut offers) = (self.coordinator.store.revision(), Vec::new());
        if settings.cubes.unwrap_or(config.cubes) {
            offers = self.offers(&logical).await?;
        }
        loop {
            let summaries = Vec::from_iter(offers.iter().map(|it| it.summary.clone()));
            let reuse = Reuse {
                plan: settings.plan_cache.then(|| (self.query.sql(), revision)),
                aggregates: settings.aggregate_cache.unwrap_or(config.aggregate_cache),
                summaries: &summaries,
                ..Reuse::default()
            };
            let plan = self.plan_once(logical.clone(), None, reuse).await?;
            let Some(stale) = self.stale_in(&plan, &offers).await else {
                return Ok(plan);
            };
            self.warn_of(&offers.swap_remove(stale).cube, "its table has changed");
        }
    }

    async fn plan_once(
        &self,
        logical: LogicalPlan,
        write: Option<PlannedWrite>,
        mut reuse: Reuse<'_>,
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
            query: &self.context,
            workers: self.coordinator.members.worker_set(),
            statistics: Arc::clone(&self.coordinator.statistics) as _,
        };
        self.coordinator.engine.plan(request).await
    }

    async fn offers(&self, logical: &LogicalPlan) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        if !logical.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_))))? {
            return Ok(offers);
        }
        let tables = Reuse::tables_of(logical)?;
        for cube in self.coordinator.cubes.all() {
            let mut sources = Vec::from_iter(
                tables
                    .iter()
                    .filter(|(it, table)| cube.is_of(&it.name, &table.name)),
            );
            sources.dedup_by(|one, other| one.1 == other.1);
            for (catalog, table) in sources {
                match self.offer(&cube, catalog, table).await {
                    Ok(offer) => offers.extend(offer),
                    Err(error) => self.warn_of(&cube.to_string(), &error.message),
                }
            }
        }
        Ok(offers)
    }

    async fn offer(
        &self,
        cube: &CubeRecord,
        catalog: &Catalog,
        table: &Arc<Table>,
    ) -> Result<Option<Offer>> {
        let State::Loaded {
            source,
            stored,
            rows,
        } = &cube.state
        else {
            return Ok(None);
        };
        let Some(storage) = self
            .versions()
            .unchanged(&cube.catalog, &cube.name, stored)
            .await?
        else {
            self.warn_of(&cube.to_string(), "its own rows have been changed or lost");
            return Ok(None);
        };
        Ok(Some(Offer {
            cube: cube.to_string(),
            summary: cube.summary(table, storage, *rows, &self.context.session)?,
            source_catalog: catalog.clone(),
            source_version: source.clone(),
        }))
    }

    /// The position of an offer that the plan reads, and that is not known to be fresh.
    async fn stale_in(&self, plan: &Plan, offers: &[Offer]) -> Option<usize> {
        for (position, offer) in offers.iter().enumerate() {
            let Summary {
                catalog,
                table,
                source,
                ..
            } = &offer.summary;
            if plan
                .scans
                .iter()
                .any(|it| it.catalog == catalog.name && it.scan.table == *table)
            {
                let now = self.versions().pin(&offer.source_catalog, source).await;
                if !now.is_ok_and(|(_, version)| version == offer.source_version) {
                    return Some(position);
                }
            }
        }
        None
    }

    fn warn_of(&self, cube: &str, why: &str) {
        let message =
            format!("Cube '{cube}' was not used: {why}. RELOAD CUBE brings it up to date");
        self.query.warnings.add(WarningKind::ExpiredCube, &message);
    }
}
