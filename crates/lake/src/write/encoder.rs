//! From rows to the bytes of one file.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use datafusion::parquet::basic::Compression as ParquetCodec;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::schema::types::ColumnPath;
use flate2::write::GzEncoder;
use orc_rust::compression::CompressionType;
use parking_lot::Mutex;
use tributary_spi::Result;

use super::{Codec, Encoding, FileSettings, cannot_encode};
use crate::conform::cast;
use crate::format::Compression;
use crate::lines::{render_header, render_rows};
use crate::text::write_blocks;
use crate::{LineFormat, orc};

/// Small enough that a lookup by a bloom filter reads little, and that a writer holds little.
const ROW_GROUP_ROWS: usize = 1 << 18;
/// A row group with more numbers than fit repeats each too seldom to pay for looking them up.
const NUMBER_DICTIONARY_BYTES: usize = 256 << 10;
const STRIPE_BYTES: usize = 32 << 20;

pub struct Encoder {
    kind: Kind,
    output: Output,
}

enum Kind {
    Parquet(Box<ArrowWriter<Output>>),
    Orc(OrcWriter, SchemaRef),
    Lines {
        format: LineFormat,
        compression: Compression,
        header: Vec<u8>,
    },
}

impl Encoder {
    pub fn new(settings: &FileSettings) -> Result<Self> {
        settings.check()?;
        let output = Output::default();
        let kind = match &settings.encoding {
            Encoding::Parquet {
                bloom_filters,
                row_group_bytes,
            } => {
                let properties = parquet_properties(settings, bloom_filters, *row_group_bytes);
                let options = ArrowWriterOptions::new()
                    .with_properties(properties)
                    .with_skip_arrow_metadata(true);
                let writer = ArrowWriter::try_new_with_options(
                    output.clone(),
                    Arc::clone(&settings.schema),
                    options,
                );
                Kind::Parquet(Box::new(writer.map_err(cannot_encode)?))
            }
            Encoding::Orc => {
                let schema = without_views(&settings.schema);
                Kind::Orc(
                    OrcWriter::start(output.clone(), Arc::clone(&schema), settings.codec),
                    schema,
                )
            }
            Encoding::Lines(format) => Kind::Lines {
                header: render_header(format),
                format: format.clone(),
                compression: settings.codec.of_text(),
            },
        };
        Ok(Self { kind, output })
    }

    /// Returns the bytes that are ready.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<Bytes> {
        match &mut self.kind {
            Kind::Parquet(writer) => writer.write(rows).map_err(cannot_encode)?,
            Kind::Orc(writer, schema) => {
                let arrays = rows.columns().iter().zip(schema.fields());
                let arrays = arrays.map(|(array, field)| cast(array, field.data_type()));
                writer.send(Some(RecordBatch::try_new(
                    Arc::clone(schema),
                    arrays.collect::<Result<_, _>>()?,
                )?))?;
            }
            Kind::Lines {
                format,
                compression,
                header,
            } => {
                let text = [std::mem::take(header), render_rows(format, rows)?].concat();
                return Ok(compressed(text, *compression)
                    .map_err(cannot_encode)?
                    .into());
            }
        }
        Ok(self.output.take())
    }

    /// About how many bytes the rows that it still holds will take.
    pub fn pending_bytes(&self) -> u64 {
        match &self.kind {
            Kind::Parquet(writer) => writer.in_progress_size() as u64,
            Kind::Orc(..) | Kind::Lines { .. } => 0,
        }
    }

    pub fn finish(self) -> Result<(Bytes, Option<ParquetMetaData>)> {
        match self.kind {
            Kind::Parquet(writer) => {
                let metadata = writer.close().map_err(cannot_encode)?;
                Ok((self.output.take(), Some(metadata)))
            }
            Kind::Orc(writer, schema) => {
                writer.send(None)?;
                let ids = schema
                    .fields()
                    .iter()
                    .map(|it| it.metadata().get(PARQUET_FIELD_ID_META_KEY).cloned());
                Ok((
                    orc::with_field_ids(&self.output.take(), &Vec::from_iter(ids))
                        .map_err(cannot_encode)?,
                    None,
                ))
            }
            Kind::Lines { .. } => Ok((Bytes::new(), None)),
        }
    }
}

fn parquet_properties(
    settings: &FileSettings,
    bloom_filters: &[(String, f64)],
    row_group_bytes: usize,
) -> WriterProperties {
    let codec = match settings.codec {
        Codec::None => ParquetCodec::UNCOMPRESSED,
        Codec::Snappy => ParquetCodec::SNAPPY,
        Codec::Lz4 => ParquetCodec::LZ4_RAW,
        Codec::Zstd => ParquetCodec::ZSTD(Default::default()),
        Codec::Gzip => ParquetCodec::GZIP(Default::default()),
    };
    let mut properties = WriterProperties::builder()
        .set_compression(codec)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_max_row_group_bytes(Some(row_group_bytes.max(1)));
    let fields = settings.schema.fields().iter();
    for field in fields.filter(|field| field.data_type().is_primitive()) {
        let path = ColumnPath::from(field.name().as_str());
        properties =
            properties.set_column_dictionary_page_size_limit(path, NUMBER_DICTIONARY_BYTES);
    }
    for (column, error) in bloom_filters {
        let path = || ColumnPath::from(column.as_str());
        properties = properties
            .set_column_bloom_filter_fpp(path(), *error)
            .set_column_bloom_filter_max_ndv(path(), ROW_GROUP_ROWS as u64);
    }
    properties.build()
}

fn without_views(schema: &Schema) -> SchemaRef {
    let plain = |field: &Arc<Field>| match field.data_type() {
        DataType::Utf8View => Field::clone(field).with_data_type(DataType::Utf8),
        _ => Field::clone(field),
    };
    Arc::new(Schema::new(Vec::from_iter(
        schema.fields().iter().map(plain),
    )))
}

/// Each of these formats may be concatenated.
fn compressed(text: Vec<u8>, compression: Compression) -> io::Result<Vec<u8>> {
    match compression {
        Compression::Gzip => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&text)?;
            encoder.finish()
        }
        Compression::Zstd => zstd::encode_all(&text[..], 0),
        Compression::Snappy | Compression::Lz4 => write_blocks(&text, compression),
        _ => Ok(text),
    }
}

/// The library's writer cannot move between threads, so it has one of its own.
struct OrcWriter {
    batches: std::sync::mpsc::Sender<Option<RecordBatch>>,
    outcomes: Mutex<std::sync::mpsc::Receiver<orc_rust::error::Result<()>>>,
}

impl OrcWriter {
    fn start(output: Output, schema: SchemaRef, codec: Codec) -> Self {
        let ((batches, received), (sent, outcomes)) =
            (std::sync::mpsc::channel(), std::sync::mpsc::channel());
        let compression = match codec {
            Codec::None => None,
            Codec::Snappy => Some(CompressionType::Snappy),
            Codec::Lz4 => Some(CompressionType::Lz4),
            Codec::Zstd => Some(CompressionType::Zstd),
            Codec::Gzip => Some(CompressionType::Zlib),
        };
        std::thread::spawn(move || {
            let write_all = || {
                let builder = orc_rust::ArrowWriterBuilder::new(output, schema)
                    .with_stripe_byte_size(STRIPE_BYTES);
                let mut writer = compression
                    .into_iter()
                    .fold(builder, |it, kind| it.with_compression(kind))
                    .try_build()?;
                while let Ok(Some(batch)) = received.recv() {
                    drop(sent.send(writer.write(&batch)));
                }
                writer.close()
            };
            drop(sent.send(write_all()));
        });
        let outcomes = Mutex::new(outcomes);
        Self { batches, outcomes }
    }

    /// `None` ends the file. Waits for as long as the work would have taken here.
    fn send(&self, rows: Option<RecordBatch>) -> Result<()> {
        drop(self.batches.send(rows));
        self.outcomes
            .lock()
            .recv()
            .map_err(cannot_encode)?
            .map_err(cannot_encode)
    }
}

/// Where an encoder that owns its sink leaves its bytes.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Output {
    fn take(&self) -> Bytes {
        std::mem::take(&mut *self.0.lock()).into()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
