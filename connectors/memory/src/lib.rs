//! The `memory` connector: tables that live on the coordinator that made them, until it stops.
//!
//! Start at [`connector`]. Only the coordinator's instance holds rows. Writers on the workers hand
//! theirs back as fragments, and each fragment becomes one chunk of the table, and so one split.
//!
//! A table only grows, by whole commits, so a snapshot is its id and a count of chunks.

mod batches;
mod store;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::RwLock;
use tributary_config::{DataSize, Properties};
use tributary_spi::{
    BatchStream, CatalogDefinition, ColumnEstimate, Connector, Error, Estimate, Handle,
    LiveConstraint, PropertyList, ReadRequest, Result, Scan, Session, Split, SplitStream, Table,
    TableName, WriteTarget, ipc, refuse,
};

use crate::batches::compact;
use crate::store::{Snapshot, Store};
use crate::write::Write;

const DEFAULT_MAX_BYTES: u64 = 1 << 30;

/// Makes an empty catalog, with the one schema `default`.
pub fn connector(definition: &CatalogDefinition) -> Result<Arc<dyn Connector>> {
    let mut properties = Properties::new(&definition.file, definition.properties.clone());
    let max_data = properties
        .parsed::<DataSize>("memory.max-data-per-node")
        .map_err(Error::configuration)?;
    properties.ignore(&[
        "memory.splits-per-node",
        "memory.enable-lazy-dynamic-filtering",
        "memory.logical-part-processing-delay",
        "memory.max-logical-part-size",
        "memory.max-page-size",
        "memory.spill-path",
        "memory.table-statistics-enabled",
        "memory.thread-pool-size",
    ]);
    properties.finish_with(&[]).map_err(Error::configuration)?;
    let store = Store::new(max_data.map_or(DEFAULT_MAX_BYTES, |size| size.0));
    Ok(Arc::new(MemoryConnector {
        store: RwLock::new(store),
    }))
}

#[derive(Debug)]
struct MemoryConnector {
    store: RwLock<Store>,
}

impl MemoryConnector {
    fn batches(&self, request: &ReadRequest, split: &Split) -> Result<BatchStream> {
        let scan = &request.scan;
        let rows = self
            .store
            .read()
            .chunk(&scan.table, split.handle.decode()?)?
            .project(&scan.columns)?;
        let end = rows.num_rows().min(scan.limit.unwrap_or(usize::MAX));
        let batch_size = request.batch_size.max(1);
        let starts = (0..end).step_by(batch_size);
        Ok(stream::iter(
            starts.map(move |start| compact(&rows.slice(start, batch_size.min(end - start)))),
        )
        .boxed())
    }
}

#[async_trait]
impl Connector for MemoryConnector {
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        Ok(self.store.read().schema_names())
    }

    async fn tables(&self, _: &Session, schema: &str) -> Result<Vec<String>> {
        Ok(self.store.read().table_names(schema))
    }

    async fn table(&self, _: &Session, name: &TableName) -> Result<Option<Table>> {
        self.store.read().snapshot(name)
    }

    async fn estimate(&self, _: &Session, scan: &Scan) -> Result<Estimate> {
        let store = self.store.read();
        let chunks = store.chunks(&scan.table)?;
        let arrays = chunks.iter().flat_map(|chunk| {
            scan.columns
                .iter()
                .filter_map(|column| chunk.columns().get(*column))
        });
        let column_estimate = |column: &usize| {
            let arrays = chunks
                .iter()
                .filter_map(|chunk| chunk.columns().get(*column));
            ColumnEstimate {
                nulls: Some(arrays.map(|array| array.null_count() as u64).sum()),
                ..ColumnEstimate::default()
            }
        };
        Ok(Estimate {
            rows: Some(chunks.iter().map(|chunk| chunk.num_rows() as u64).sum()),
            bytes: Some(
                arrays
                    .map(|array| array.get_buffer_memory_size() as u64)
                    .sum(),
            ),
            columns: scan.columns.iter().map(column_estimate).collect(),
        })
    }

    fn splits(&self, _: Arc<Session>, scan: Arc<Scan>, _: LiveConstraint, _: usize) -> SplitStream {
        stream::once(async move { scan.table.handle.decode::<Snapshot>() })
            .map_ok(|snapshot| {
                stream::iter(0..snapshot.chunks).map(|index| Handle::new(&index).map(Split::new))
            })
            .try_flatten()
            .boxed()
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        stream::iter([self.batches(request, &split)])
            .try_flatten()
            .boxed()
    }

    async fn create_schema(
        &self,
        _: &Session,
        schema: &str,
        properties: PropertyList,
    ) -> Result<()> {
        properties.finish()?;
        self.store.write().create_schema(schema)
    }

    async fn drop_schema(&self, _: &Session, schema: &str) -> Result<()> {
        self.store.write().drop_schema(schema)
    }

    async fn drop_table(&self, _: &Session, table: &Table) -> Result<()> {
        self.store.write().drop_table(table)
    }

    async fn begin_write(&self, session: &Session, target: WriteTarget) -> Result<Handle> {
        let store = self.store.read();
        let (name, mut columns, existing) = match target {
            WriteTarget::NewTable {
                comment: Some(_), ..
            } => return Err(refuse("table comments")),
            WriteTarget::NewTable {
                name,
                columns,
                properties,
                ..
            } => {
                properties.finish()?;
                store.check_vacant(&name)?;
                if let Some(column) = columns.iter().find(|column| !column.nullable) {
                    return Err(Error::not_supported(format!(
                        "The memory connector does not support NOT NULL, on column '{}'",
                        column.name
                    )));
                }
                (name, columns, None)
            }
            WriteTarget::Existing(table) => (
                table.name.clone(),
                table.columns.clone(),
                Some(table.handle.decode()?),
            ),
            other => return Err(refuse(other.ability())),
        };
        for column in &mut columns {
            column.ty = column.ty.settle_zones(session);
        }
        Handle::new(&Write {
            name,
            columns,
            existing,
            budget: store.budget(),
        })
    }

    async fn write(&self, _: &Session, write: &Handle, rows: BatchStream) -> Result<Vec<Bytes>> {
        write.decode::<Write>()?.fragments(rows).await
    }

    async fn commit_write(
        &self,
        _: &Session,
        write: &Handle,
        fragments: Vec<Bytes>,
        _: Vec<Arc<Scan>>,
    ) -> Result<()> {
        let Write {
            name,
            columns,
            existing,
            ..
        } = write.decode()?;
        let mut chunks = Vec::with_capacity(fragments.len());
        for fragment in fragments {
            for decoded in ipc::decode(&fragment)? {
                // Decoded columns share one buffer, whose size would count once for each of them.
                chunks.push(compact(&decoded)?);
            }
        }
        match existing {
            Some(snapshot) => self
                .store
                .write()
                .append(&name, &snapshot, &columns, chunks),
            None => self.store.write().create_table(name, columns, chunks),
        }
    }
}
