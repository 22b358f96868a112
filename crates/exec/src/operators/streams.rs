//! Steps on a stream of batches that several operators take.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce::{LimitedBatchCoalescer, PushBatchStatus};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::CompactExec;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A batch of this share of the usual size is not worth copying into a larger one.
const LARGE_ENOUGH: usize = 8;

/// Merges small batches, and ends after `fetch` rows.
pub(super) fn coalesced(
    mut batches: Batches,
    schema: SchemaRef,
    batch_size: usize,
    fetch: Option<usize>,
) -> Batches {
    let mut coalescer = LimitedBatchCoalescer::new(schema, batch_size, fetch);
    Box::pin(try_stream! {
        while let Some(batch) = batches.try_next().await? {
            if fetch.is_none() && coalescer.is_empty() && batch.num_rows() > batch_size / LARGE_ENOUGH {
                yield batch;
                continue;
            }
            let status = coalescer.push_batch(batch)?;
            while let Some(batch) = coalescer.next_completed_batch() {
                yield batch;
            }
            if status == PushBatchStatus::LimitReached {
                break;
            }
        }
        drop(batches);
        coalescer.finish()?;
        while let Some(batch) = coalescer.next_completed_batch() {
            yield batch;
        }
    })
}

pub(super) fn sorted(
    batches: Batches,
    schema: SchemaRef,
    ordering: LexOrdering,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let only = Arc::new(Once(Arc::clone(&schema), Mutex::new(Some(batches))));
    let input = StreamingTableExec::try_new(schema, vec![only], None, [], false, None)?;
    SortExec::new(ordering, CompactExec::above(Arc::new(input))).execute(0, context)
}

struct Once(SchemaRef, Mutex<Option<Batches>>);

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Once")
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter(self.1.lock().take()).flatten();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.0), batches))
    }
}
