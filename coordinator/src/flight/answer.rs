//! A result on its way to a client, and its encoding as Flight's messages.

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions};
use arrow_flight::{FlightData, IpcMessage, SchemaAsIpc};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tributary_spi::{BatchStream, Result};

pub(super) struct Answer {
    pub schema: SchemaRef,
    /// Each fits in a message, and has no dictionary.
    pub batches: BatchStream,
    pub warnings: Vec<crate::Warning>,
}

impl Answer {
    pub fn of_batches(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self {
            schema,
            batches: stream::iter(batches).map(Ok).boxed(),
            warnings: Vec::new(),
        }
    }

    /// arrow-flight's own encoder would cut a slice by the size of the buffers that it shares.
    pub fn into_messages(self) -> BoxStream<'static, Result<FlightData>> {
        let options = IpcWriteOptions::default();
        let schema = FlightData::from(SchemaAsIpc::new(&self.schema, &options));
        let (mut dictionaries, mut context) =
            (DictionaryTracker::new(false), IpcWriteContext::default());
        // Each body then starts at the size of the last, and is not copied as it grows.
        context.set_reserve_scratch(true);
        let batches = self.batches.map(move |batch| -> Result<FlightData> {
            let (_, encoded) = IpcDataGenerator::default().encode(
                &batch?,
                &mut dictionaries,
                &options,
                &mut context,
            )?;
            Ok(encoded.into())
        });
        stream::iter([Ok(schema)]).chain(batches).boxed()
    }
}

pub(super) fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    let IpcMessage(bytes) = SchemaAsIpc::new(schema, &IpcWriteOptions::default()).try_into()?;
    Ok(bytes)
}
