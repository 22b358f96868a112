//! A view's query as it reads the tables now, and its table as a summary of them.

use crate::history::Flow;
use std::sync::Arc;
use tributary_spi::Rights;

use tributary_exec::{Outlined, QueryContext, Reuse};
use tributary_spi::{Catalog, Result, Session, Summary, Table};
use tributary_sql::{Context, QueryPlan, Reader, Storing, Usage};

use super::{Freshness, KnownView, Tables, ViewRecord};
use crate::Coordinator;
use crate::cubes::Versions;

pub(crate) struct ViewQuery {
    pub rows: QueryPlan,
    pub tables: Tables,
    pub usage: Usage,
}

impl ViewQuery {
    pub async fn of(
        coordinator: &Coordinator,
        versions: Versions<'_>,
        view: &ViewRecord,
        storing: Option<Storing<'_>>,
        query: &QueryContext,
    ) -> Result<Self> {
        let usage = Usage::default();
        let context = Context {
            session: versions.session,
            catalogs: versions.catalogs,
            table_source: tributary_exec::table_source(&query.settings),
            records: coordinator,
            reader: Reader::of(versions.session),
            usage: &usage,
        };
        let rows = tributary_sql::materialized_rows(&view.name, &view.definition, storing, context)
            .await?;
        Ok(Self {
            rows,
            tables: usage.tables(),
            usage,
        })
    }

    /// Passes the masks of its tables on to the view.
    pub async fn note_derivation(
        &self,
        coordinator: &Coordinator,
        view: &ViewRecord,
    ) -> Result<()> {
        let creator = coordinator
            .entrance
            .access
            .identity_of(view.definition.view.definer.as_deref().unwrap_or_default());
        coordinator
            .derivations
            .note_write(&view.name, &Flow::of(&self.rows), &self.usage, &creator)
            .await
    }

    /// Whether each scan is of one of its `tables`, and nothing else that can be seen here decides its rows.
    pub fn is_of_its_tables(&self, coordinator: &Coordinator) -> Result<bool> {
        let is_listed = |(catalog, table): &(Catalog, Arc<Table>)| {
            self.tables
                .values()
                .any(|(own, found)| own.name == catalog.name && Arc::ptr_eq(found, table))
        };
        // What such a view gives changes with the time.
        let has_grace = |(catalog, name): &(String, _)| {
            coordinator
                .views
                .find(catalog, name)
                .is_some_and(|it| it.record.definition.grace_millis.is_some())
        };
        Ok(!self.usage.is_restricted()
            && Reuse::is_deterministic(&self.rows.plan)?
            && Reuse::tables_of(&self.rows.plan)?.iter().all(is_listed)
            && !self.tables.keys().any(has_grace))
    }

    pub fn outline(
        &self,
        coordinator: &Coordinator,
        stored: &Table,
        session: &Session,
        query: &QueryContext,
    ) -> Result<Option<Outlined>> {
        let columns = self.rows.columns.iter().enumerate();
        let restored = Vec::from_iter(columns.map(|(position, it)| {
            tributary_sql::restored_column(stored, position, &it.ty, session)
        }));
        coordinator
            .engine
            .outline(&self.rows.plan, &restored, query)
    }
}

impl KnownView {
    /// `None` unless it may serve a query that scans these tables. Whether it is fresh is not yet known.
    pub async fn offer(
        &self,
        coordinator: &Coordinator,
        versions: Versions<'_>,
        scanned: &[(Catalog, Arc<Table>)],
        query: &QueryContext,
    ) -> Result<Option<Summary>> {
        let Some((refreshed, stamps)) = self
            .record
            .refreshed
            .as_ref()
            .filter(|it| it.has_outline)
            .and_then(|it| Some((it, it.sources.as_ref()?)))
        else {
            return Ok(None);
        };
        let reads_of = |catalog: &str, name: &tributary_spi::TableName| {
            Vec::from_iter(
                scanned
                    .iter()
                    .filter(|(own, table)| own.name == catalog && table.name == *name),
            )
        };
        let is_scanned =
            |(catalog, table): &(String, Arc<Table>)| !reads_of(catalog, &table.name).is_empty();
        if self
            .summary
            .lock()
            .as_ref()
            .is_some_and(|it| !it.outline.sources.iter().all(is_scanned))
        {
            return Ok(None);
        }
        let mut is_concerned = false;
        for stamp in stamps {
            let Some((catalog, table)) = reads_of(&stamp.table.catalog, &stamp.table.name).pop()
            else {
                continue;
            };
            // To learn the version of any other takes a listing, which waits until the view is chosen.
            if table.version.is_some() && !stamp.fits(versions, catalog, table).await? {
                return Ok(None);
            }
            is_concerned = true;
        }
        let known = self.summary.lock().clone();
        let mut summary = match known {
            _ if !is_concerned => return Ok(None),
            Some(summary) => summary,
            None => match self.work_out(coordinator, versions, query).await? {
                Some(summary) => self.summary.lock().insert(summary).clone(),
                None => return Ok(None),
            },
        };
        for (catalog, table) in &mut summary.outline.sources {
            match &reads_of(catalog, &table.name)[..] {
                [(_, read), others @ ..]
                    if read.columns == table.columns && others.iter().all(|(_, it)| it == read) =>
                {
                    *table = Arc::clone(read)
                }
                _ => return Ok(None),
            }
        }
        if let (Some(groups), Some(_)) = (&mut summary.outline.groups, &refreshed.unmerged) {
            groups.results = None;
        }
        // The catalog may have been made anew since.
        Ok(versions
            .catalogs
            .get(&summary.catalog.name)
            .map(|catalog| Summary { catalog, ..summary }))
    }

    /// A refresh has just worked it out, which spares the next query that.
    pub fn remember(&self, summary: Summary) {
        *self.summary.lock() = Some(summary);
    }

    async fn work_out(
        &self,
        coordinator: &Coordinator,
        versions: Versions<'_>,
        query: &QueryContext,
    ) -> Result<Option<Summary>> {
        let Some((catalog, table)) = versions
            .find(&self.record.name.catalog, &self.record.name.name)
            .await?
        else {
            return Ok(None);
        };
        let Some(refreshed) = self.record.refresh_in(versions, &catalog, &table).await? else {
            return Ok(None);
        };
        let now = ViewQuery::of(coordinator, versions, &self.record, None, query).await?;
        let is_as_refreshed = refreshed
            .sources
            .as_ref()
            .is_some_and(|it| it.len() == now.tables.len())
            && now.is_of_its_tables(coordinator)?
            && refreshed.freshness(versions, &now.tables).await? == Freshness::Fresh;
        let outlined = if is_as_refreshed {
            now.outline(coordinator, &table, versions.session, query)?
        } else {
            None
        };
        Ok(outlined.map(|it| Summary {
            catalog,
            table: Arc::new(table),
            rows: refreshed.rows,
            outline: it.outline,
        }))
    }

    /// Whether its table is still that of this summary. If not, the next offer is worked out anew.
    pub async fn is_stored_as(&self, versions: Versions<'_>, summary: &Summary) -> Result<bool> {
        let now = versions
            .find(&self.record.name.catalog, &self.record.name.name)
            .await?;
        let is_same = now.is_some_and(|(_, table)| table == *summary.table);
        self.summary.lock().take_if(|_| !is_same);
        Ok(is_same)
    }

    /// `named` are the tables that the query has found.
    pub async fn is_fresh_for(
        &self,
        versions: Versions<'_>,
        summary: &Summary,
        mut named: Tables,
    ) -> Result<bool> {
        for (catalog, table) in &summary.outline.sources {
            named.extend(versions.catalogs.get(catalog).map(|it| {
                (
                    (catalog.clone(), table.name.clone()),
                    (it, Arc::clone(table)),
                )
            }));
        }
        match &self.record.refreshed {
            Some(refreshed) => Ok(refreshed.freshness(versions, &named).await? == Freshness::Fresh),
            None => Ok(false),
        }
    }
}
