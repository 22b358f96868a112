//! Copies of batches that own exactly their rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array, make_array,
};
use arrow::compute::take;
use tributary_spi::Result;

/// A slice, or a filtered string view, keeps all of its source's buffers, and Arrow's stream format
/// sends those of string views whole. The copy has only what its rows need, at any depth.
pub(crate) fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .map(compact_array)
        .collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        columns,
        &options,
    )?)
}

fn compact_array(array: &ArrayRef) -> Result<ArrayRef> {
    let copy = take(
        array,
        &UInt64Array::from_iter_values(0..array.len() as u64),
        None,
    )?;
    if let Some(views) = copy.as_string_view_opt() {
        return Ok(Arc::new(views.gc()));
    }
    if !copy.data_type().is_nested() {
        return Ok(copy);
    }
    let data = copy.to_data();
    let children = data
        .child_data()
        .iter()
        .map(|child| Ok(compact_array(&make_array(child.clone()))?.to_data()))
        .collect::<Result<_>>()?;
    Ok(make_array(
        data.into_builder().child_data(children).build()?,
    ))
}
