//! Materialized views: recorded in the state store, kept in Iceberg tables, and offered to the optimizer as summaries.
//!
//! Start at [`ViewRecord`]. A view is fresh while each table that it reads has the rows that it had at the
//! last refresh.

mod record;
mod stamp;
mod summary;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tributary_exec::Sealed;
use tributary_spi::{FullName, Summary, TableName};
use tributary_state::Store;

pub(crate) use self::record::{Freshness, Refreshed, ViewRecord};
pub(crate) use self::stamp::{Stamp, Tables};
pub(crate) use self::summary::ViewQuery;

type ByName = BTreeMap<FullName, Arc<KnownView>>;

pub(crate) struct Views {
    store: Store,
    /// Every query looks through them, so they are decoded once for each revision of the store.
    decoded: Mutex<Option<(u64, Arc<ByName>)>>,
}

pub(crate) struct KnownView {
    pub record: ViewRecord,
    /// Once it has been worked out.
    summary: Sealed<Mutex<Option<Summary>>>,
}

impl Views {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            decoded: Mutex::default(),
        }
    }

    pub fn all(&self) -> Arc<ByName> {
        let (revision, mut decoded) = (self.store.revision(), self.decoded.lock());
        let earlier = match decoded.clone() {
            Some((known, all)) if known == revision => return all,
            other => other.map(|(_, all)| all).unwrap_or_default(),
        };
        let known = |record: ViewRecord| {
            let unchanged = earlier
                .get(&record.name)
                .filter(|it| it.record == record)
                .cloned();
            (
                record.name.clone(),
                unchanged.unwrap_or_else(|| {
                    Arc::new(KnownView {
                        record,
                        summary: Sealed::default(),
                    })
                }),
            )
        };
        let all = Arc::new(self.store.all().into_iter().map(known).collect::<ByName>());
        *decoded = Some((revision, Arc::clone(&all)));
        all
    }

    pub fn find(&self, catalog: &str, name: &TableName) -> Option<Arc<KnownView>> {
        Some(self.all())
            .filter(|all| !all.is_empty())?
            .get(&FullName::new(catalog, name))
            .cloned()
    }
}
