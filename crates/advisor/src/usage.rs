//! When each table was last used. It outlives the records that it is taken from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Name, Record};

/// Other coordinators may know of uses from before a drop, for about as long as they keep records.
const DROPPED_KEPT_MILLIS: i64 = 90 * 24 * 3600 * 1000;

/// A stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Usage {
    pub format: u32,
    /// When the history was last turned on again. Any table may have been read just before.
    pub resumed: Option<i64>,
    pub tables: BTreeMap<Name, TableUse>,
}

/// Times are milliseconds since the epoch.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TableUse {
    pub read: Option<i64>,
    /// With who wrote it.
    pub written: Option<(i64, String)>,
    dropped: Option<i64>,
}

impl Default for Usage {
    fn default() -> Self {
        Self {
            format: crate::FORMAT,
            resumed: None,
            tables: BTreeMap::new(),
        }
    }
}

impl TableUse {
    pub fn last(&self) -> Option<i64> {
        self.read.max(self.written.as_ref().map(|(time, _)| *time))
    }

    pub fn exists(&self) -> bool {
        self.last() > self.dropped
    }
}

impl Usage {
    pub fn add(&mut self, record: &Record) {
        let time = record.created + (record.elapsed_micros / 1000) as i64;
        // Of the advisor's statements only those count that make a table, and so have no plan.
        if !record.is_advisors() || record.stages.is_empty() {
            for name in &record.reads {
                self.merge(
                    name,
                    TableUse {
                        read: Some(time),
                        ..TableUse::default()
                    },
                );
            }
            if let Some(name) = record.writes.as_ref().filter(|_| record.has_finished()) {
                self.merge(
                    name,
                    TableUse {
                        written: Some((time, record.user.clone())),
                        ..TableUse::default()
                    },
                );
            }
        }
        if let Some(name) = record
            .evidence
            .as_ref()
            .and_then(|it| it.drops.as_ref())
            .filter(|_| record.has_finished())
        {
            self.merge(
                name,
                TableUse {
                    dropped: Some(time),
                    ..TableUse::default()
                },
            );
        }
    }

    pub fn merge(&mut self, name: &Name, other: TableUse) {
        let own = self.tables.entry(name.clone()).or_default();
        (own.read, own.dropped) = (own.read.max(other.read), own.dropped.max(other.dropped));
        own.written = own.written.take().max(other.written);
    }

    pub fn forget_dropped(&mut self) {
        let long_ago = Some(crate::now() - DROPPED_KEPT_MILLIS);
        self.tables.retain(|name, it| {
            name.0.catalog != tributary_spi::PATH_CATALOG && (it.exists() || it.dropped > long_ago)
        });
    }
}
