//! Rows, columns, filters and errors as they pass from one data centre to another.

use std::cell::RefCell;
use std::io::Read;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use bytes::Bytes;
use prost::Message;
use tributary_proto::{Failure, KeyFilters, RemoteColumn};
use tributary_spi::{Column, Error, ErrorCode, Result, SqlType, Zone, ipc};

use crate::{ResultFilter, filters_from_proto, filters_to_proto};

/// Of a message on the wire, and of its contents once they are decompressed.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// One core compresses faster at this level than most links between data centres carry.
const ZSTD_LEVEL: i32 = 3;

fn compress(bytes: &[u8]) -> Result<Bytes> {
    Ok(zstd::bulk::compress(bytes, ZSTD_LEVEL)
        .map_err(Error::internal)?
        .into())
}

fn decompress(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    let decoder = zstd::Decoder::with_buffer(bytes).map_err(malformed)?;
    decoder
        .take(MAX_MESSAGE_BYTES as u64 + 1)
        .read_to_end(&mut contents)
        .map_err(malformed)?;
    if contents.len() > MAX_MESSAGE_BYTES {
        return Err(malformed(format!(
            "it holds more than {} MB",
            MAX_MESSAGE_BYTES >> 20
        )));
    }
    Ok(contents)
}

fn malformed(problem: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorCode::RemoteClusterError,
        format!("A message of another cluster cannot be read: {problem}"),
    )
}

/// Empty if there are no rows.
pub fn encode_rows(batches: &[RecordBatch]) -> Result<Bytes> {
    let Some(first) = batches.iter().find(|batch| batch.num_rows() > 0) else {
        return Ok(Bytes::new());
    };
    let rows = concat_batches(first.schema_ref(), batches)?;
    let fields: Vec<_> = rows
        .schema_ref()
        .fields()
        .iter()
        .map(without_views)
        .collect();
    let columns = rows
        .columns()
        .iter()
        .zip(&fields)
        .map(|(column, field)| cast(column, field.data_type()));
    let columns = columns.collect::<Result<_, _>>()?;
    let schema = Arc::new(Schema::new(fields));
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    let rows = RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?;
    compress(&ipc::encode(&schema, &[rows])?)
}

/// Views take 16 bytes each, and bring along the text of rows that were filtered out.
fn without_views(field: &FieldRef) -> FieldRef {
    let layout = match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::List(element) => DataType::List(without_views(element)),
        DataType::Map(entries, sorted) => DataType::Map(without_views(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(without_views).collect()),
        other => other.clone(),
    };
    Arc::new(Field::new(field.name(), layout, field.is_nullable()))
}

/// Their text is in the layout `Utf8`.
pub fn decode_rows(bytes: &[u8]) -> Result<Vec<RecordBatch>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    ipc::decode(&decompress(bytes)?).map_err(malformed)
}

pub fn encode_filters(filters: &[ResultFilter]) -> Result<Bytes> {
    if filters.is_empty() {
        return Ok(Bytes::new());
    }
    let numbered = filters
        .iter()
        .map(|it| (it.column as u32, Arc::clone(&it.keys)));
    let filters = filters_to_proto(&numbered.collect())?;
    compress(&KeyFilters { filters }.encode_to_vec())
}

pub fn decode_filters(bytes: &[u8]) -> Result<Vec<ResultFilter>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let message = KeyFilters::decode(&decompress(bytes)?[..]).map_err(malformed)?;
    let filters = filters_from_proto(message.filters)?.into_iter();
    Ok(filters
        .map(|(column, keys)| ResultFilter {
            column: column as usize,
            keys,
        })
        .collect())
}

pub fn encode_column(column: &Column) -> RemoteColumn {
    let zones = RefCell::new(Vec::new());
    column.ty.with_zones(&column.ty, &|ty, _| {
        let zone = ty.zone().filter(|zone| *zone != Zone::MIXED);
        zones
            .borrow_mut()
            .push(zone.map(|zone| zone.to_string()).unwrap_or_default());
        Zone::UNSET
    });
    RemoteColumn {
        name: column.name.clone(),
        r#type: tributary_sql::spell_type(&column.ty),
        zones: zones.into_inner(),
    }
}

/// `None` if its type is not one of ours. A zone that is not told is taken to differ from row to row.
pub fn decode_type(column: &RemoteColumn) -> Option<SqlType> {
    let ty = tributary_sql::parse_sql_type(&column.r#type).ok()?;
    let zones = RefCell::new(column.zones.iter());
    Some(ty.with_zones(&ty, &|_, _| {
        let name = zones.borrow_mut().next();
        name.and_then(|name| Zone::named(name).ok())
            .unwrap_or(Zone::MIXED)
    }))
}

/// Without its position, which is one in SQL that the user did not write.
pub fn encode_failure(error: Error) -> Failure {
    Failure {
        name: error.code.name().to_owned(),
        message: error.message,
    }
}

pub fn decode_failure(failure: Failure) -> Error {
    match ErrorCode::named(&failure.name) {
        Some(code) => Error::new(code, failure.message),
        None => Error::new(
            ErrorCode::RemoteClusterError,
            format!("{} ({})", failure.message, failure.name),
        ),
    }
}
