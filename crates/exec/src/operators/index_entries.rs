//! What a scan that builds an index gives in place of rows: one entry for each file.

use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool};
use futures::TryStreamExt;
use tributary_index::EntryBuilder;
use tributary_spi::{BatchStream, Connector, IndexMethod, ReadRequest, Result, Split, refuse};

pub(super) fn index_entries(
    connector: &dyn Connector,
    request: &ReadRequest,
    split: &Split,
    method: IndexMethod,
    memory: &Arc<dyn MemoryPool>,
) -> Result<BatchStream> {
    let files = connector.stored_files(&request.scan.table);
    let mut columns = files
        .ok_or_else(|| refuse("indexes"))?
        .stored_columns(request, split);
    let (schema, held) = (
        request.scan.schema(),
        MemoryConsumer::new("Index").register(memory),
    );
    Ok(Box::pin(async_stream::try_stream! {
        while let Some(mut column) = columns.try_next().await? {
            let mut builder = EntryBuilder::new(column.key, method, column.group_rows);
            while let Some(batch) = column.values.try_next().await? {
                batch.columns().iter().try_for_each(|values| builder.push(values))?;
                held.try_resize(builder.memory_size())?;
                tokio::task::coop::consume_budget().await;
            }
            let entry = BinaryArray::from_iter_values([builder.finish()?.encode()]);
            yield RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(entry)])?;
        }
    }))
}
