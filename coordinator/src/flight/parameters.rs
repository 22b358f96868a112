//! The rows of values that a client binds to a statement's placeholders.

use std::panic::AssertUnwindSafe;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::DataType;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::{FlightData, FlightDescriptor};
use datafusion::scalar::ScalarValue;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::{Status, Streaming};
use tributary_spi::{Error, ErrorCode, Result, SqlType};
use tributary_sql::Parameter;

use super::status::{failed, malformed};

const MAX_BYTES: usize = 16 << 20;
/// Of rows, and of the elements of one column. Bytes do not bound these: NULLs can take none.
const MAX_VALUES: usize = 1_000_000;

fn too_many() -> Status {
    let message = format!(
        "Parameters are limited to {MAX_VALUES} rows and {} MB in one call",
        MAX_BYTES >> 20
    );
    failed(Error::new(ErrorCode::InvalidArguments, message))
}

/// What a `DoPut` is about, and the messages that hold its parameters.
pub(super) async fn receive(
    mut stream: Streaming<FlightData>,
) -> Result<(FlightDescriptor, Vec<FlightData>), Status> {
    let (mut descriptor, mut messages, mut bytes) = (None, Vec::new(), 0);
    while let Some(mut message) = stream.message().await? {
        descriptor = descriptor.or(message.flight_descriptor.take());
        bytes += size_of::<FlightData>() + message.encoded_len();
        if bytes > MAX_BYTES {
            return Err(too_many());
        }
        if !message.data_header.is_empty() {
            messages.push(message);
        }
    }
    let descriptor = descriptor.ok_or_else(|| malformed("DoPut", "it has no descriptor"))?;
    Ok((descriptor, messages))
}

/// `None` if nothing is bound, and the statement runs once as it is.
pub(super) struct Bindings(Option<Vec<RecordBatch>>);

impl Bindings {
    pub async fn decode(messages: Vec<FlightData>) -> Result<Self, Status> {
        messages.iter().try_for_each(check_sizes)?;
        let mut decoder =
            FlightRecordBatchStream::new_from_flight_data(stream::iter(messages).map(Ok));
        // Arrow's reader panics on some malformed input.
        let batches = AssertUnwindSafe((&mut decoder).try_collect::<Vec<_>>())
            .catch_unwind()
            .await
            .map_err(|_| malformed("parameters", "they are not valid Arrow data"))?
            .map_err(|error| malformed("parameters", error))?;
        let has_columns = decoder
            .schema()
            .is_some_and(|schema| !schema.fields().is_empty());
        let bindings = Self(has_columns.then_some(batches));
        if bindings.len() > MAX_VALUES {
            return Err(too_many());
        }
        Ok(bindings)
    }

    pub fn len(&self) -> usize {
        self.0
            .as_ref()
            .map_or(1, |batches| batches.iter().map(RecordBatch::num_rows).sum())
    }

    pub fn into_rows(self) -> impl Iterator<Item = Result<Vec<Parameter>>> + Send {
        let unbound = self.0.is_none().then(|| Ok(Vec::new()));
        let rows = self
            .0
            .into_iter()
            .flatten()
            .flat_map(|batch| (0..batch.num_rows()).map(move |row| values(&batch, row)));
        unbound.into_iter().chain(rows)
    }
}

/// Refuses a message that would decode to far more than its own size.
fn check_sizes(message: &FlightData) -> Result<(), Status> {
    let header = arrow::ipc::root_as_message(&message.data_header)
        .map_err(|error| malformed("parameters", error))?;
    let dictionary = header
        .header_as_dictionary_batch()
        .and_then(|dictionary| dictionary.data());
    let Some(batch) = header.header_as_record_batch().or(dictionary) else {
        return Ok(());
    };
    if batch.compression().is_some() {
        return Err(failed(Error::not_supported(
            "Compressed parameters are not supported",
        )));
    }
    let mut lengths = batch
        .nodes()
        .into_iter()
        .flatten()
        .map(|node| node.length())
        .chain([batch.length()]);
    if lengths.all(|length| usize::try_from(length).is_ok_and(|length| length <= MAX_VALUES)) {
        Ok(())
    } else {
        Err(too_many())
    }
}

fn values(batch: &RecordBatch, row: usize) -> Result<Vec<Parameter>> {
    let numbered = batch.columns().iter().zip(1usize..);
    numbered
        .map(|(column, number)| {
            parameter(&column.slice(row, 1))
                .map_err(|error| error.context(format_args!("Parameter {number}")))
        })
        .collect()
}

fn parameter(given: &ArrayRef) -> Result<Parameter> {
    let arrow_type = given.data_type();
    let ty = match arrow_type {
        DataType::Duration(_) => SqlType::IntervalDayToSecond,
        other => SqlType::from_arrow(other)?,
    };
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let held = cast_with_options(given, &ty.arrow_type(), &strict)?;
    // Only times lose digits in that cast.
    if (arrow_type.is_temporal() || arrow_type.is_nested())
        && cast(&held, arrow_type).is_ok_and(|back| back.as_ref() != given.as_ref())
    {
        return Err(Error::not_supported(format!(
            "The value has more fraction digits than {ty} holds"
        )));
    }
    Ok(Parameter {
        value: ScalarValue::try_from_array(&held, 0)?,
        ty,
    })
}
