//! The results of a query's shared plans, which its coordinator holds and serves as tables.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use async_trait::async_trait;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tributary_spi::{
    BatchStream, Column, Connector, Error, Estimate, Handle, LiveConstraint, Placement,
    ReadRequest, Result, Scan, Session, Split, SplitStream, SqlType, Table, TableName,
};

use crate::batch_size::compact_batch;
use crate::decoded_size;

/// No catalog of a user's can have this name.
pub(crate) const SHARED_CATALOG: &str = "$shared";
const SPLIT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct SharedResults {
    results: Mutex<HashMap<usize, Kept>>,
}

struct Kept {
    splits: Vec<Piece>,
    _reservation: MemoryReservation,
}

#[derive(Clone)]
enum Piece {
    InMemory(Vec<RecordBatch>),
    OnDisk(SpillManager, Arc<dyn SpillFile>),
}

pub(crate) fn shared_table(number: usize, schema: &Schema) -> Result<Table> {
    let fields = schema.fields().iter();
    let columns = fields.map(|field| {
        Ok(Column::new(
            field.name(),
            SqlType::from_arrow(field.data_type())?,
        ))
    });
    Ok(Table {
        name: TableName::new("result", number.to_string()),
        columns: columns.collect::<Result<_>>()?,
        handle: Handle::new(&number)?,
        version: None,
        placement: Placement::Coordinator,
    })
}

impl SharedResults {
    /// What does not fit in memory goes to disk.
    pub async fn keep(
        &self,
        number: usize,
        batches: SendableRecordBatchStream,
        context: &TaskContext,
        spilled: &SpillMetrics,
    ) -> Result<()> {
        let files = SpillManager::new(context.runtime_env(), spilled.clone(), batches.schema());
        let growing = MemoryConsumer::new("SharedResult")
            .with_can_spill(true)
            .register(context.memory_pool());
        let (mut batches, mut splits) = (batches.fuse(), Vec::new());
        while !batches.is_done() {
            let (mut piece, mut bytes) = (Vec::new(), 0);
            while bytes < SPLIT_BYTES
                && let Some(batch) = batches.try_next().await?
            {
                bytes += decoded_size(&batch);
                piece.push(compact_batch(&batch)?);
            }
            match growing.try_grow(bytes) {
                _ if piece.is_empty() => {}
                Ok(()) => splits.push(Piece::InMemory(piece)),
                Err(refusal) if !context.runtime_env().disk_manager.tmp_files_enabled() => {
                    return Err(refusal.into());
                }
                Err(_) => {
                    let file = files.spill_record_batch_and_finish(&piece, "a shared result")?;
                    splits.extend(file.map(|file| Piece::OnDisk(files.clone(), file)));
                }
            }
        }
        let _reservation = MemoryConsumer::new("SharedResult").register(context.memory_pool());
        _reservation.grow(growing.free());
        self.results.lock().insert(
            number,
            Kept {
                splits,
                _reservation,
            },
        );
        Ok(())
    }

    pub fn clear(&self) {
        self.results.lock().clear();
    }

    fn with_splits<T>(&self, scan: &Scan, read: impl FnOnce(&[Piece]) -> Option<T>) -> Result<T> {
        let number: usize = scan.table.handle.decode()?;
        let results = self.results.lock();
        let found = results.get(&number).and_then(|kept| read(&kept.splits));
        found.ok_or_else(|| Error::internal("A shared result is read before it is made"))
    }

    fn batches(&self, scan: &Scan, split: &Split) -> Result<BatchStream> {
        let index: usize = split.handle.decode()?;
        Ok(
            match self.with_splits(scan, |splits| splits.get(index).cloned())? {
                Piece::InMemory(batches) => stream::iter(batches).map(Ok).boxed(),
                Piece::OnDisk(files, file) => files
                    .read_spill_as_stream_unbuffered(file, None)?
                    .err_into()
                    .boxed(),
            },
        )
    }
}

impl fmt::Debug for SharedResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(SHARED_CATALOG)
    }
}

#[async_trait]
impl Connector for SharedResults {
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn tables(&self, _: &Session, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn table(&self, _: &Session, _: &TableName) -> Result<Option<Table>> {
        Ok(None)
    }

    async fn estimate(&self, _: &Session, _: &Scan) -> Result<Estimate> {
        Ok(Estimate::default())
    }

    fn splits(&self, _: Arc<Session>, scan: Arc<Scan>, _: LiveConstraint, _: usize) -> SplitStream {
        let split = |index: usize| Handle::new(&index).map(Split::new);
        let splits = self.with_splits(&scan, |splits| {
            Some(stream::iter(0..splits.len()).map(split))
        });
        stream::iter([splits]).try_flatten().boxed()
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        let scan = Arc::clone(&request.scan);
        let batches = stream::iter([self.batches(&scan, &split)]).try_flatten();
        batches
            .map(move |batch| Ok(batch?.project(&scan.columns)?))
            .boxed()
    }
}
