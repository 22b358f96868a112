//! A writer's part of a write: turning rows into fragments of a bounded size.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use bytes::Bytes;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tributary_spi::{BatchStream, Column, Result, TableName, ipc};

use crate::batches::compact;
use crate::store::{Budget, Snapshot};

/// Rows are gathered until they reach this size.
const TARGET_FRAGMENT_BYTES: usize = 1 << 20;
/// A fragment, and later its split, crosses nodes in one message. Only a single row can be larger.
const MAX_FRAGMENT_BYTES: usize = 3 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Write {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// The table to append to; `None` when the commit creates it.
    pub existing: Option<Snapshot>,
    /// The coordinator's, as the write began, so that a writer stops before it fills its own node.
    pub budget: Budget,
}

impl Write {
    pub(crate) async fn fragments(mut self, mut rows: BatchStream) -> Result<Vec<Bytes>> {
        let mut fragments = Vec::new();
        let mut pending = Vec::new();
        let mut pending_bytes = 0;
        while let Some(batch) = rows.try_next().await? {
            let batch = compact(&batch)?;
            pending_bytes += batch.get_array_memory_size();
            pending.push(batch);
            if pending_bytes >= TARGET_FRAGMENT_BYTES {
                self.encode(&pending, &mut fragments)?;
                pending.clear();
                pending_bytes = 0;
            }
        }
        self.encode(&pending, &mut fragments)?;
        Ok(fragments)
    }

    /// Adds one fragment for these batches, or several if it would be too large.
    fn encode(&mut self, batches: &[RecordBatch], fragments: &mut Vec<Bytes>) -> Result<()> {
        let schema = Column::schema(&self.columns);
        let batch = concat_batches(&schema, batches)?;
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        let fragment = ipc::encode(&schema, &[compact(&batch)?])?;
        if fragment.len() > MAX_FRAGMENT_BYTES && rows > 1 {
            drop(fragment);
            self.encode(&[batch.slice(0, rows / 2)], fragments)?;
            return self.encode(&[batch.slice(rows / 2, rows - rows / 2)], fragments);
        }
        self.budget.spend(fragment.len() as u64)?;
        fragments.push(fragment);
        Ok(())
    }
}
