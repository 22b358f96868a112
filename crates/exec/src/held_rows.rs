//! Keeps a whole result back, so that its query can run again at any time before its end.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::{StreamExt, TryStreamExt, stream};
use tributary_spi::{BatchStream, Error, ErrorCode, Result};

use crate::batch_size::compact_batch;
use crate::{QueryContext, decoded_size};

const BYTES_IN_MEMORY: usize = 16 << 20;

/// Returns once `batches` has ended. The same rows then come in the same order, from no worker.
pub async fn hold_until_complete(
    mut batches: BatchStream,
    schema: SchemaRef,
    query: &QueryContext,
) -> Result<BatchStream> {
    let (mut first, mut bytes) = (Vec::new(), 0);
    while bytes < BYTES_IN_MEMORY {
        let Some(batch) = batches.try_next().await? else {
            return Ok(stream::iter(first).map(Ok).boxed());
        };
        bytes += decoded_size(&batch);
        first.push(compact_batch(&batch)?);
    }
    if !query.runtime.disk_manager.tmp_files_enabled() {
        let message = "With spilling off, the retry policy QUERY can hold a result of only 16MB";
        return Err(Error::new(ErrorCode::ExceededLocalMemoryLimit, message));
    }
    let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
    let files = SpillManager::new(Arc::clone(&query.runtime), metrics, schema);
    let mut file = files.create_in_progress_file("a held result")?;
    let mut all = stream::iter(first).map(Ok).chain(batches);
    while let Some(batch) = all.try_next().await? {
        file.append_batch(&compact_batch(&batch)?)?;
    }
    let file = file.finish()?;
    let file = file.ok_or_else(|| Error::internal("A held result has no file"))?;
    let rows = files.read_spill_as_stream_unbuffered(file, None)?;
    Ok(rows.err_into().boxed())
}
