//! The build side of a join, in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::compute::concat;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};

use super::index::{BYTES_PER_ROW, Index, NO_ROW};
use super::keys::{Keys, evaluate};
use super::run::Run;
use crate::batch_size::compact_batch;
use crate::decoded_size;

const CONSUMER: &str = "HashJoinInput";

/// Batches on their way into a table.
pub(super) struct Gathered {
    pub batches: Vec<RecordBatch>,
    rows: usize,
    reservation: MemoryReservation,
}

pub(super) struct Table {
    pub rows: RecordBatch,
    pub index: Index,
    /// A bit for each row that has had a match, if the join needs to know.
    matched: Vec<AtomicU64>,
    _reservation: MemoryReservation,
}

impl Gathered {
    pub fn new(run: &Run) -> Self {
        let consumer = MemoryConsumer::new(CONSUMER).with_can_spill(true);
        let reservation = consumer.register(run.context.memory_pool());
        Self {
            batches: Vec::new(),
            rows: 0,
            reservation,
        }
    }

    /// Fails if there is no room for the batch.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.rows + batch.num_rows() >= NO_ROW as usize {
            let message = format!("Query exceeded the limit of {NO_ROW} rows in {CONSUMER}");
            return Err(DataFusionError::ResourcesExhausted(message));
        }
        self.reservation
            .try_grow(decoded_size(batch) + batch.num_rows() * BYTES_PER_ROW)?;
        self.rows += batch.num_rows();
        self.batches.push(compact_batch(batch)?);
        Ok(())
    }

    /// Also returns the table's keys.
    pub fn into_table(self, run: &Run) -> Result<(Table, Vec<ArrayRef>)> {
        let _timer = run.metrics.elapsed_compute().timer();
        let schema = run.plan.left().schema();
        let mut pieces = vec![Vec::new(); schema.fields().len()];
        for batch in self.batches {
            pieces
                .iter_mut()
                .zip(batch.into_parts().1)
                .for_each(|(all, one)| all.push(one));
        }
        // A column at a time, so that little is held twice.
        let columns = pieces
            .into_iter()
            .zip(schema.fields())
            .map(|(pieces, field)| match pieces.is_empty() {
                true => Ok(new_empty_array(field.data_type())),
                false => concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())
                    .map(in_few_buffers),
            });
        let columns = columns.collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        let rows = RecordBatch::try_new_with_options(schema, columns, &options)?;
        let keys = evaluate(&run.build_keys, &rows)?;
        let words = if run.settles_build_rows() {
            self.rows.div_ceil(64)
        } else {
            0
        };
        // From here on it cannot spill.
        let reservation = MemoryConsumer::new(CONSUMER).register(run.context.memory_pool());
        reservation.grow(self.reservation.free());
        run.memory.set_max(reservation.size());
        let table = Table {
            index: Index::new(Keys::new(&keys, run.null_matches())?),
            rows,
            matched: (0..words).map(|_| AtomicU64::new(0)).collect(),
            _reservation: reservation,
        };
        Ok((table, keys))
    }
}

impl Table {
    #[inline]
    pub fn is_matched(&self, row: u32) -> bool {
        self.matched[row as usize / 64].load(Ordering::Relaxed) >> (row % 64) & 1 == 1
    }

    #[inline]
    pub fn set_matched(&self, row: u32) {
        if !self.is_matched(row) {
            self.matched[row as usize / 64].fetch_or(1 << (row % 64), Ordering::Relaxed);
        }
    }
}

/// Each batch of the result would otherwise copy a long list of buffers.
fn in_few_buffers(array: ArrayRef) -> ArrayRef {
    match array.as_string_view_opt() {
        Some(strings) if strings.data_buffers().len() > 4 => Arc::new(strings.gc()),
        _ => array,
    }
}
