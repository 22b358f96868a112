//! The cubes and materialized views that may serve a query, and whether those that it has chosen are fresh.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use tributary_exec::{Plan, Reuse};
use tributary_spi::{Catalog, Result, Summary, Table, Version};

use super::Driver;
use crate::WarningKind;
use crate::cubes::{CubeRecord, State};
use crate::materialized::KnownView;

pub(super) struct Offer {
    pub summary: Summary,
    of: Offered,
}

enum Offered {
    /// Its own table is as it was loaded. Its source, which had this version, may not be.
    Cube {
        name: String,
        catalog: Catalog,
        table: Arc<Table>,
        version: Version,
    },
    View {
        view: Arc<KnownView>,
        is_renewed: bool,
    },
}

impl Driver<'_> {
    pub(super) async fn offers(&self, logical: &LogicalPlan) -> Result<Vec<Offer>> {
        let (settings, mut offers) = (&self.context.settings, Vec::new());
        if settings.cubes.unwrap_or(self.coordinator.config.cubes) {
            offers = self.cube_offers(logical).await?;
        }
        let views = self.coordinator.views.all();
        if settings.materialized_views && !views.is_empty() {
            let scanned = Reuse::tables_of(logical)?;
            for view in views.values() {
                offers.extend(self.view_offer(view, &scanned, false).await);
            }
        }
        Ok(offers)
    }

    /// A view that fails must not fail a query that does not name it.
    async fn view_offer(
        &self,
        view: &Arc<KnownView>,
        scanned: &[(Catalog, Arc<Table>)],
        is_renewed: bool,
    ) -> Option<Offer> {
        let summary =
            Box::pin(view.offer(self.coordinator, self.versions(), scanned, &self.context)).await;
        let summary = summary.inspect_err(
            |error| tracing::debug!(view = %view.record.name, %error, "a view is not offered"),
        );
        Some(Offer {
            summary: summary.ok()??,
            of: Offered::View {
                view: Arc::clone(view),
                is_renewed,
            },
        })
    }

    async fn cube_offers(&self, logical: &LogicalPlan) -> Result<Vec<Offer>> {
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
            summary: cube.summary(table, storage, *rows, &self.context.session)?,
            of: Offered::Cube {
                name: cube.to_string(),
                catalog: catalog.clone(),
                table: Arc::clone(table),
                version: source.clone(),
            },
        }))
    }

    /// Takes out an offer that the plan reads and that is not known to be fresh. Returns whether there was one.
    pub(super) async fn withdraw_stale(
        &self,
        plan: &Plan,
        logical: &LogicalPlan,
        offers: &mut Vec<Offer>,
    ) -> Result<bool> {
        let versions = self.versions();
        for (position, Offer { summary, of }) in offers.iter().enumerate() {
            if !plan
                .scans
                .iter()
                .any(|it| it.catalog == summary.catalog.name && it.scan.table == summary.table)
            {
                continue;
            }
            let renewed = match of {
                Offered::Cube {
                    name,
                    catalog,
                    table,
                    version,
                } => {
                    if versions
                        .pin(catalog, table)
                        .await
                        .is_ok_and(|(_, now)| now == *version)
                    {
                        continue;
                    }
                    self.warn_of(name, "its table has changed");
                    None
                }
                // Upkeep gives its table a new state with the same rows.
                Offered::View { view, is_renewed }
                    if !view.is_stored_as(versions, summary).await.unwrap_or(false) =>
                {
                    match is_renewed {
                        true => None,
                        false => {
                            self.view_offer(view, &Reuse::tables_of(logical)?, true)
                                .await
                        }
                    }
                }
                Offered::View { view, .. }
                    if view
                        .is_fresh_for(versions, summary, self.usage.tables())
                        .await
                        .unwrap_or(false) =>
                {
                    continue;
                }
                Offered::View { .. } => None,
            };
            offers.splice(position..=position, renewed);
            return Ok(true);
        }
        Ok(false)
    }

    fn warn_of(&self, cube: &str, why: &str) {
        let message =
            format!("Cube '{cube}' was not used: {why}. RELOAD CUBE brings it up to date");
        self.query.warnings.add(WarningKind::ExpiredCube, &message);
    }
}
