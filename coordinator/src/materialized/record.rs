//! A materialized view in the state store.
//!
//! These fields are a stored format, which `docs/materialized-views.md` describes.

use serde::{Deserialize, Serialize};
use tributary_spi::{Catalog, FullName, MaterializedView, Merge, Result, Table};
use tributary_sql::StandIn;
use tributary_state::{Record, key_of_names};

use super::{Stamp, Tables};
use crate::cubes::Versions;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ViewRecord {
    pub name: FullName,
    /// Tells it from an earlier view of that name.
    pub id: u32,
    pub definition: MaterializedView,
    /// Those that its query read when it was made.
    pub tables: Vec<FullName>,
    pub refreshed: Option<Refreshed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refreshed {
    /// Milliseconds since the epoch.
    pub at: i64,
    pub stored: Stamp,
    pub rows: u64,
    /// How many of those may be of groups that other rows have too, and how to merge them.
    pub unmerged: Option<(u64, Vec<Merge>)>,
    /// `None` if more decides its rows than these could tell.
    pub sources: Option<Vec<Stamp>>,
    /// Whether its query is one that can answer others.
    pub has_outline: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    Fresh,
    Stale,
    Unknown,
}

impl Record for ViewRecord {
    const KIND: &'static str = "materialized-view";

    fn key(&self) -> String {
        key_of_names(&[
            &self.name.catalog,
            &self.name.name.schema,
            &self.name.name.table,
        ])
    }
}

impl Freshness {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fresh => "FRESH",
            Self::Stale => "STALE",
            Self::Unknown => "UNKNOWN",
        }
    }
}

impl Refreshed {
    pub fn unmerged_rows(&self) -> u64 {
        self.unmerged.as_ref().map_or(0, |(rows, _)| *rows)
    }

    /// It does not look at the view's own table.
    pub async fn freshness(&self, versions: Versions<'_>, known: &Tables) -> Result<Freshness> {
        let Some(sources) = &self.sources else {
            return Ok(Freshness::Unknown);
        };
        for source in sources {
            if !source.holds(versions, known).await? {
                return Ok(Freshness::Stale);
            }
        }
        Ok(Freshness::Fresh)
    }
}

impl ViewRecord {
    pub async fn freshness(&self, versions: Versions<'_>) -> Result<Freshness> {
        match &self.refreshed {
            Some(refreshed) if refreshed.stored.holds(versions, &Tables::new()).await? => {
                refreshed.freshness(versions, &Tables::new()).await
            }
            _ => Ok(Freshness::Stale),
        }
    }

    /// The last refresh, if the view's table is still as that left it.
    pub async fn refresh_in(
        &self,
        versions: Versions<'_>,
        catalog: &Catalog,
        table: &Table,
    ) -> Result<Option<&Refreshed>> {
        match &self.refreshed {
            Some(refreshed) if refreshed.stored.fits(versions, catalog, table).await? => {
                Ok(Some(refreshed))
            }
            _ => Ok(None),
        }
    }

    /// For a query that names it.
    pub async fn stand_in(
        &self,
        versions: Versions<'_>,
        catalog: &Catalog,
        table: &Table,
    ) -> Result<Option<StandIn>> {
        let query = || Some(StandIn::Query(self.definition.clone()));
        let Some(refreshed) = self.refresh_in(versions, catalog, table).await? else {
            return Ok(query());
        };
        let age = versions.session.start_time / 1000 - refreshed.at;
        let is_past_grace = self
            .definition
            .grace_millis
            .is_some_and(|grace| grace == 0 || age > grace);
        if is_past_grace && refreshed.freshness(versions, &Tables::new()).await? != Freshness::Fresh
        {
            return Ok(query());
        }
        Ok(refreshed
            .unmerged
            .clone()
            .map(|(_, merges)| StandIn::Merged(merges)))
    }
}
