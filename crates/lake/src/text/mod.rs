//! CSV and JSON lines, streamed. Parsing blocks, so it runs off the query's threads, a batch at a time.

mod csv;
mod csv_layout;
mod csv_records;
mod hadoop_blocks;
pub(crate) mod input;
mod json;
mod json_columns;
mod scalar;
mod shape;

use std::sync::Arc;

use arrow::array::ArrayRef;
use async_stream::try_stream;
use futures::StreamExt;
use tokio::task::spawn_blocking;
use tributary_spi::{Counter, Error, Result};

pub(crate) use hadoop_blocks::write_blocks;
pub use scalar::parse_date;
pub use shape::Sample;

use crate::format::{Compression, Syntax};
use crate::options::{ALL_VARCHAR, SAMPLE_SIZE};
use crate::read::{Decoded, DecodedStream, FileRead};
use crate::storage::OpenFile;
use crate::{FileEntry, Lake};

/// A batch ends early once it holds this much text.
const MAX_BATCH_BYTES: u64 = 8 << 20;
pub(crate) const MAX_ROW_BYTES: usize = 32 << 20;
const MAX_CHARACTERS_SHOWN: usize = 60;
pub(crate) const NOT_UTF8: &str = "the text is not UTF-8. Save the file as UTF-8";

/// Gathers a file's rows into the columns that a scan reads from it.
pub(crate) trait RowReader: Send {
    /// Adds one row and returns its length in the file, or `None` at the end.
    fn add_row(&mut self) -> Result<Option<u64>>;

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>>;
}

/// What the start of a file shows of its columns.
pub(crate) async fn sample(
    lake: &Lake,
    entry: &FileEntry,
    syntax: Syntax,
    compression: Compression,
) -> Result<Sample> {
    let (file, options) = (
        lake.storage.open(entry, Counter::default()).await?,
        lake.options,
    );
    let owned_entry = entry.clone();
    parse(entry, move || {
        let text = input::open(file, compression)?;
        match syntax {
            Syntax::Csv { usual_delimiter } => {
                csv::CsvFile::open(owned_entry, text, usual_delimiter, &options)?
                    .sample(options.sample_bytes)
            }
            Syntax::JsonLines => {
                json::JsonFile::new(owned_entry, text).sample(options.sample_bytes)
            }
        }
    })
    .await
}

pub(crate) fn read(read: Arc<FileRead>, syntax: Syntax, compression: Compression) -> DecodedStream {
    read_rows(read, move |read, file| {
        open(read, file, syntax, compression)
    })
}

/// `open` may block.
pub(crate) fn read_rows(
    read: Arc<FileRead>,
    open: impl FnOnce(Arc<FileRead>, OpenFile) -> Result<Box<dyn RowReader>> + Send + 'static,
) -> DecodedStream {
    let decoded = try_stream! {
        let (entry, batch_size) = (read.file.entry.clone(), read.batch_size());
        let file = read.open().await?;
        let mut reader = parse(&entry, move || open(read, file)).await?;
        while let Some((batch, rest)) = parse(&entry, move || next_batch(reader, batch_size)).await? {
            reader = rest;
            yield batch;
        }
    };
    decoded.boxed()
}

fn open(
    read: Arc<FileRead>,
    file: OpenFile,
    syntax: Syntax,
    compression: Compression,
) -> Result<Box<dyn RowReader>> {
    let entry = read.file.entry.clone();
    let text = input::open(file, compression)?;
    Ok(match syntax {
        Syntax::Csv { usual_delimiter } => Box::new(csv::CsvReader::new(
            csv::CsvFile::open(entry, text, usual_delimiter, &read.lake.options)?,
            &read,
        )?),
        Syntax::JsonLines => Box::new(json::JsonReader::new(
            json::JsonFile::new(entry, text),
            read,
        )?),
    })
}

fn next_batch(
    mut reader: Box<dyn RowReader>,
    batch_size: usize,
) -> Result<Option<(Decoded, Box<dyn RowReader>)>> {
    let (mut rows, mut bytes) = (0, 0);
    while rows < batch_size
        && bytes < MAX_BATCH_BYTES
        && let Some(length) = reader.add_row()?
    {
        rows += 1;
        bytes += length;
    }
    if rows == 0 {
        return Ok(None);
    }
    Ok(Some((
        Decoded {
            arrays: reader.take_columns()?,
            rows,
            positions: None,
        },
        reader,
    )))
}

async fn parse<T: Send + 'static>(
    entry: &FileEntry,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await.map_err(|stopped| {
        if stopped.is_panic() {
            entry.undecodable()
        } else {
            Error::internal(stopped)
        }
    })?
}

/// The start of a value, for a message.
pub(crate) fn shown(text: &str) -> String {
    let mut shown: String = text.chars().take(MAX_CHARACTERS_SHOWN).collect();
    if shown.len() < text.len() {
        shown.push('…');
    }
    shown
}

/// For a value that does not fit the type that the sample gave its column.
fn misfit(column: &str, text: &str, ty: &tributary_spi::SqlType) -> String {
    let shown = shown(text);
    format!(
        "column '{column}' was found to be {ty} from the first rows, but here it holds '{shown}'. \
         In a catalog, set {ALL_VARCHAR}=true to read every column as varchar, or raise {SAMPLE_SIZE}"
    )
}

pub(crate) fn too_long() -> String {
    format!("a row is longer than {} MB", MAX_ROW_BYTES >> 20)
}

/// Of a row's first field.
pub(crate) fn is_total_label(field: impl AsRef<[u8]>) -> bool {
    let labels: [&[u8]; 3] = [b"total", b"totals", b"grand total"];
    labels
        .iter()
        .any(|label| field.as_ref().trim_ascii().eq_ignore_ascii_case(label))
}
