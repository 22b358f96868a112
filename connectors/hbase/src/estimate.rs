//! A guess at a table's rows from the size of its regions, since HBase does not count them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tributary_spi::{ColumnEstimate, Estimate, Result, Scan};

use crate::HBase;
use crate::client::TableId;
use crate::mapping::Mapping;

const KEPT: Duration = Duration::from_secs(10);
/// Each cell repeats its row key, family, qualifier and timestamp.
const CELL_BYTES: u64 = 50;
const VALUE_BYTES: u64 = 16;

/// In megabytes, with the time at which each was asked for.
#[derive(Debug, Default)]
pub struct Sizes(Mutex<HashMap<TableId, (u64, Instant)>>);

impl HBase {
    pub async fn guess(&self, scan: &Scan) -> Result<Estimate> {
        let mapping: Mapping = scan.table.handle.decode()?;
        let Some(megabytes) = self.megabytes(&mapping.source).await else {
            return Ok(Estimate::default());
        };
        // Sizes are rounded down.
        let bytes = (megabytes << 20) + (1 << 19);
        let rows = bytes / (CELL_BYTES * (mapping.columns.len() as u64 - 1).max(1));
        let (row_key, _) = mapping.row_key()?;
        let column = |position: &usize| ColumnEstimate {
            distinct: (*position == row_key).then_some(rows),
            ..ColumnEstimate::default()
        };
        Ok(Estimate {
            rows: Some(rows),
            bytes: Some(rows * VALUE_BYTES * scan.columns.len() as u64),
            columns: scan.columns.iter().map(column).collect(),
        })
    }

    /// `None` if the servers do not tell: it takes a right that reading does not.
    async fn megabytes(&self, table: &TableId) -> Option<u64> {
        let kept = {
            let mut sizes = self.sizes.0.lock();
            sizes.retain(|_, (_, asked)| asked.elapsed() < KEPT);
            sizes.get(table).map(|(size, _)| *size)
        };
        if kept.is_some() {
            return kept;
        }
        let size = self.client.megabytes(table).await.ok()?;
        let mut sizes = self.sizes.0.lock();
        sizes.insert(table.clone(), (size, Instant::now()));
        Some(size)
    }
}
