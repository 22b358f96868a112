//! `REFRESH MATERIALIZED VIEW`.
//!
//! Its commit replaces a mark in the view's table, and fails if another has done so first. The record
//! follows. Until it has, it tells of an earlier state of that table, and the view counts as never refreshed.

use std::sync::Arc;

use tributary_advisor::Name;
use tributary_exec::{Outlined, Reuse};
use tributary_spi::{
    Catalog, Checkpoint, Error, ErrorCode, FullName, Growth, JobStep, Landing, Merge, Reading,
    Result, Session, Table, WriteTarget,
};
use tributary_sql::{QueryPlan, Storing};

use super::Driver;
use crate::cubes::Versions;
use crate::history::Flow;
use crate::materialized::{Refreshed, Stamp, ViewQuery, ViewRecord};

const MARK: &str = "tributary.refresh";
/// It changes every part of a date and a time.
const ANOTHER_TIME_MICROS: i64 = 34_567_891_234_567;

type Found = (Catalog, Arc<Table>);

/// A table that the view reads, pinned.
struct Source {
    stamp: Stamp,
    catalog: Catalog,
    table: Arc<Table>,
}

/// How a refresh treats the rows that the view has.
enum Way {
    Replace,
    Append,
    /// The new groups are kept beside the stored ones.
    AppendGroups(Vec<Merge>),
    Merge(Vec<Merge>),
}

impl Way {
    fn appends(&self) -> bool {
        matches!(self, Self::Append | Self::AppendGroups(_))
    }
}

impl Driver<'_> {
    /// Returns the number of rows that it wrote.
    pub(super) async fn refresh_view(&self, view: &ViewRecord) -> Result<u64> {
        let versions = self.versions();
        let (catalog, table) = self.table_of(view).await?;
        let earlier = view.refresh_in(versions, &catalog, &table).await?;
        let query = ViewQuery::of(self.coordinator, versions, view, None, &self.context).await?;
        let mut sources = self.pinned_sources(view, &query).await?;
        let outlined = match sources {
            Some(_) => query.outline(self.coordinator, &table, versions.session, &self.context)?,
            None => None,
        };

        let mut way = Way::Replace;
        if let Some((earlier, sources)) = earlier.zip(sources.as_mut()) {
            match &self.changes(earlier, sources).await?[..] {
                [] => return Ok(0),
                [(position, Growth::Appended(added))]
                    if self.context.settings.incremental_refresh =>
                {
                    way = way_to_add(
                        view,
                        earlier,
                        outlined.as_ref(),
                        &sources[*position].stamp.table,
                    );
                    if !matches!(way, Way::Replace) {
                        sources[*position].table = Arc::new(added.clone());
                    }
                }
                _ => {}
            }
        }

        let rows = self
            .rows_to_store(view, &query, sources.as_deref(), (&catalog, &table), &way)
            .await?;
        let mark = format!("{:016x}", rand::random::<u64>());
        let count = self
            .store_rows(view, rows, (&catalog, &table), &way, &mark)
            .await?;
        let (catalog, table) = self.table_of(view).await?;
        let is_own = catalog.connector.checkpoint(&table, MARK).await? == Some(mark);
        let (stored, _) = Stamp::of(versions, &catalog, &table)
            .await?
            .filter(|_| is_own)
            .ok_or_else(|| overtaken(view))?;
        let (held, unmerged) = earlier.map_or((0, 0), |it| (it.rows, it.unmerged_rows()));
        let refreshed = Refreshed {
            at: versions.session.start_time / 1000,
            stored,
            rows: if way.appends() { held + count } else { count },
            unmerged: match way {
                Way::AppendGroups(merges) if unmerged + count > 0 => {
                    Some((unmerged + count, merges))
                }
                _ => None,
            },
            sources: sources.map(|all| all.into_iter().map(|it| it.stamp).collect()),
            has_outline: outlined.is_some(),
        };
        let rows = refreshed.rows;
        let new = ViewRecord {
            refreshed: Some(refreshed),
            ..view.clone()
        };
        let is_recorded = self
            .coordinator
            .store
            .replace(&new, |stored| stored.id == view.id)
            .await?;
        let known = self
            .coordinator
            .views
            .find(&view.name.catalog, &view.name.name);
        if let Some((known, Outlined { outline, .. })) =
            known.filter(|it| it.record == new).zip(outlined)
        {
            known.remember(tributary_spi::Summary {
                catalog,
                table,
                rows,
                outline,
            });
        }
        is_recorded.then_some(count).ok_or_else(|| overtaken(view))
    }

    async fn table_of(&self, view: &ViewRecord) -> Result<(Catalog, Arc<Table>)> {
        let found = self
            .versions()
            .find(&view.name.catalog, &view.name.name)
            .await?;
        let is_its_own = |(catalog, table): &(Catalog, Table)| {
            let wanted = view.definition.view.columns.iter().map(|it| {
                (
                    &it.name,
                    catalog
                        .connector
                        .stored_type(&it.ty)
                        .without_zones()
                        .to_string(),
                )
            });
            wanted.eq(table
                .visible_columns()
                .map(|it| (&it.name, it.ty.without_zones().to_string())))
        };
        found.filter(is_its_own).map(|(catalog, table)| (catalog, Arc::new(table))).ok_or_else(|| {
            let message = format!("The table of materialized view '{}' is gone, or has other columns. Create the view anew", view.name);
            Error::new(ErrorCode::InvalidView, message)
        })
    }

    /// `None` if more decides the view's rows than the states of some tables.
    async fn pinned_sources(
        &self,
        view: &ViewRecord,
        query: &ViewQuery,
    ) -> Result<Option<Vec<Source>>> {
        if !query.is_of_its_tables(self.coordinator)? {
            return Ok(None);
        }
        // Compaction changes hidden columns such as "$path", and leaves all others.
        let inner = query.tables.values().filter_map(|(catalog, table)| {
            let materialized = || {
                Some(
                    self.coordinator
                        .views
                        .find(&catalog.name, &table.name)?
                        .record
                        .definition
                        .view
                        .clone(),
                )
            };
            catalog
                .connector
                .view_of(table)
                .ok()
                .flatten()
                .or_else(materialized)
        });
        let may_read_hidden = inner
            .chain([view.definition.view.clone()])
            .any(|it| it.sql.contains("\"$"));
        let mut sources = Vec::new();
        for (catalog, table) in query.tables.values() {
            let Some((stamp, pinned)) = Stamp::of(self.versions(), catalog, table).await? else {
                return Ok(None);
            };
            sources.push(Source {
                stamp: if may_read_hidden {
                    stamp.strict()
                } else {
                    stamp
                },
                catalog: catalog.clone(),
                table: Arc::new(pinned),
            });
        }
        // The time and the user are constants in a plan, so they show only beside another plan.
        let mut session = Session::clone(&self.context.session);
        session.start_time += ANOTHER_TIME_MICROS;
        session.identity.user.push('\'');
        let other = ViewQuery::of(
            self.coordinator,
            Versions {
                session: &session,
                ..self.versions()
            },
            view,
            None,
            &self.context,
        )
        .await;
        Ok(other
            .is_ok_and(|it| it.rows.plan == query.rows.plan)
            .then_some(sources))
    }

    /// For each source that is not as it was, its position and its change.
    async fn changes(
        &self,
        earlier: &Refreshed,
        sources: &[Source],
    ) -> Result<Vec<(usize, Growth)>> {
        let Some(stamps) = earlier.sources.as_ref().filter(|it| {
            it.iter()
                .map(|it| &it.table)
                .eq(sources.iter().map(|it| &it.stamp.table))
        }) else {
            return Ok(vec![(0, Growth::Unknown)]);
        };
        let mut changes = Vec::new();
        for (position, (stamp, now)) in stamps.iter().zip(sources).enumerate() {
            match stamp
                .growth(self.versions(), &now.catalog, &now.table)
                .await?
            {
                Growth::Same => {}
                growth => changes.push((position, growth)),
            }
        }
        Ok(changes)
    }

    async fn rows_to_store(
        &self,
        view: &ViewRecord,
        query: &ViewQuery,
        sources: Option<&[Source]>,
        (catalog, table): (&Catalog, &Arc<Table>),
        way: &Way,
    ) -> Result<QueryPlan> {
        let merged_with = match way {
            Way::Merge(merges) => Some((Arc::clone(table), &merges[..])),
            _ => None,
        };
        let storing = ViewQuery::of(
            self.coordinator,
            self.versions(),
            view,
            Some(Storing {
                catalog,
                merged_with,
            }),
            &self.context,
        )
        .await?;
        query.note_derivation(self.coordinator, view).await?;
        let mut notes = self.query.notes.lock();
        (notes.writes, notes.flow) = (Some(Name(view.name.clone())), Some(Flow::of(&query.rows)));
        let Some(sources) = sources else {
            return Ok(storing.rows);
        };
        // Its tables may have grown since they were pinned, but must not have become others.
        let is_alike =
            |((name, (catalog, one)), (other_name, (_, other))): ((_, &Found), (_, &Found))| {
                let is_view = self
                    .coordinator
                    .views
                    .find(&catalog.name, &one.name)
                    .is_some()
                    || !matches!(catalog.connector.view_of(one), Ok(None));
                name == other_name
                    && if is_view {
                        one == other
                    } else {
                        one.columns == other.columns
                    }
            };
        if storing.usage.is_restricted()
            || storing.tables.len() != query.tables.len()
            || !storing.tables.iter().zip(&query.tables).all(is_alike)
        {
            return Err(overtaken(view));
        }
        let pinned = |catalog: &Catalog, table: &Table| {
            let source = sources
                .iter()
                .find(|it| it.catalog.name == catalog.name && it.table.name == table.name);
            source.map(|it| Arc::clone(&it.table))
        };
        Ok(QueryPlan {
            plan: Reuse::with_tables(storing.rows.plan, &self.context.settings, pinned)?,
            columns: storing.rows.columns,
        })
    }

    async fn store_rows(
        &self,
        view: &ViewRecord,
        rows: QueryPlan,
        (catalog, table): (&Catalog, &Arc<Table>),
        way: &Way,
        mark: &str,
    ) -> Result<u64> {
        let step = JobStep {
            source: view.name.clone(),
            reading: Reading::Whole,
            landing: if way.appends() {
                Landing::Append
            } else {
                Landing::Replace
            },
            checkpoint: Checkpoint {
                key: MARK.to_owned(),
                previous: catalog.connector.checkpoint(table, MARK).await?,
                next: mark.to_owned(),
            },
        };
        let session = Arc::new(Session {
            step: Some(Arc::new(step)),
            ..Session::clone(&self.context.session)
        });
        let mut write = self
            .begin_write_as(
                session,
                catalog.clone(),
                WriteTarget::Existing(Arc::clone(table)),
            )
            .await?;
        let (_, reports) = self.execute(self.plan_write(rows.plan, &write).await?)?;
        let count = write.collect(reports).await?;
        let committed = self.commit_write(write, Vec::new()).await;
        committed.map_err(|error| {
            if error.code == ErrorCode::TransactionConflict {
                overtaken(view)
            } else {
                error
            }
        })?;
        Ok(count)
    }
}

/// For rows that were appended to that one of its tables.
fn way_to_add(
    view: &ViewRecord,
    earlier: &Refreshed,
    outlined: Option<&Outlined>,
    grown: &FullName,
) -> Way {
    let is_grown = |(catalog, table): &&(String, Arc<Table>)| {
        *catalog == grown.catalog && table.name == grown.name
    };
    let Some(Outlined { outline, merges }) =
        outlined.filter(|it| it.outline.sources.iter().filter(is_grown).count() == 1)
    else {
        return Way::Replace;
    };
    match (&outline.groups, merges.clone()) {
        (None, _) => Way::Append,
        (Some(_), None) => Way::Replace,
        (Some(groups), Some(merges))
            if view.definition.merges_on_read
                && !groups.is_grand_total
                && 2 * earlier.unmerged_rows() < earlier.rows =>
        {
            Way::AppendGroups(merges)
        }
        (Some(_), Some(merges)) => Way::Merge(merges),
    }
}

fn overtaken(view: &ViewRecord) -> Error {
    let message = format!(
        "Materialized view '{}' or a table that it reads was changed by another statement meanwhile",
        view.name
    );
    Error::new(ErrorCode::TransactionConflict, message)
}
