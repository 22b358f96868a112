//! What `ANALYZE` has counted: kept in the state store, and lent to planning.

mod enforced;
mod record;

use tributary_exec::StoredStatistics;
use tributary_spi::{Error, Estimate, Result, Scan, TableName};
use tributary_state::{Store, key_of_table};

pub(crate) use record::{ColumnStatistics, TableStatistics};

#[derive(Debug)]
pub(crate) struct Statistics {
    pub store: Store,
}

impl Statistics {
    /// Keeps the counts of other columns that were made on the same rows.
    pub async fn save(&self, mut counted: TableStatistics) -> Result<()> {
        if let Some(earlier) = self.find(&counted.catalog, &counted.table) {
            counted.complete_from(earlier);
        }
        self.store.put(&counted).await.map_err(Error::from)
    }

    /// A record that stays behind can only worsen a plan, so this fails no statement.
    pub async fn forget(&self, catalog: &str, table: &TableName) {
        let key = key_of_table(catalog, table);
        if let Err(error) = self.store.remove::<TableStatistics>(&key).await {
            tracing::warn!(catalog, %table, %error, "Cannot remove a table's statistics");
        }
    }

    pub fn has(&self, catalog: &str, table: &TableName) -> bool {
        self.find(catalog, table).is_some()
    }

    fn find(&self, catalog: &str, table: &TableName) -> Option<TableStatistics> {
        let found = self.store.get(&key_of_table(catalog, table));
        found.unwrap_or_else(|error| {
            tracing::warn!(catalog, %table, %error, "Ignoring a table's statistics");
            None
        })
    }
}

impl StoredStatistics for Statistics {
    fn refine(&self, catalog: &str, scan: &Scan, estimate: &mut Estimate) {
        if let Some(counted) = self.find(catalog, &scan.table.name) {
            counted.refine(scan, estimate);
        }
        enforced::narrow(scan, estimate);
    }
}
