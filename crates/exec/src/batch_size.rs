//! What a batch takes in memory, and how to free the buffers that it only shares.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::error::Result;

/// The size of a batch's own values, without the buffers that it only shares.
pub fn decoded_size(batch: &RecordBatch) -> usize {
    let size = |array: &dyn Array| match (
        array.data_type().primitive_width(),
        array.as_string_view_opt(),
    ) {
        (Some(width), _) => width * array.len(),
        (_, Some(strings)) if strings.data_buffers().is_empty() => {
            size_of::<u128>() * strings.len()
        }
        (_, Some(strings)) => size_of::<u128>() * strings.len() + strings.total_buffer_bytes_used(),
        _ => array
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| array.get_array_memory_size()),
    };
    batch.columns().iter().map(|column| size(column)).sum()
}

/// Gives strings a buffer of their own if they use little of large ones. Whoever keeps or sends
/// them would count, or copy, all of those.
pub(crate) fn compact(array: ArrayRef) -> ArrayRef {
    const MAX_SHARED_BYTES: usize = 64 << 10;
    let Some(strings) = array.as_string_view_opt() else {
        return array;
    };
    let held: usize = strings
        .data_buffers()
        .iter()
        .map(|buffer| buffer.capacity())
        .sum();
    if held > MAX_SHARED_BYTES && held > 2 * strings.total_buffer_bytes_used() {
        return Arc::new(strings.gc());
    }
    array
}

pub(crate) fn compact_batch(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().cloned().map(compact).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        columns,
        &options,
    )?)
}
