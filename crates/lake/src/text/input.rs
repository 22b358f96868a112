//! A file's text as a blocking reader.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use bytes::{Buf, Bytes};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use flate2::read::ZlibDecoder;
use tokio::runtime::Handle;
use tributary_spi::Result;

use super::hadoop_blocks::Blocks;
use crate::format::Compression;
use crate::storage::OpenFile;

/// Requests start small, for samples and limits, and double.
const FIRST_REQUEST_BYTES: u64 = 256 << 10;
const MAX_REQUEST_BYTES: u64 = 8 << 20;
pub const BUFFER_BYTES: usize = 64 << 10;
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub type Text = Box<dyn BufRead + Send>;

/// Decompressed, and without a byte-order mark. Only for a thread that may block.
pub fn open(file: OpenFile, compression: Compression) -> Result<Text> {
    let entry = file.entry.clone();
    let mut text = decompressed(file, compression, 0)?;
    let mut start = Vec::new();
    text.by_ref()
        .take(BYTE_ORDER_MARK.len() as u64)
        .read_to_end(&mut start)
        .map_err(|error| entry.bad_data(error))?;
    if start == BYTE_ORDER_MARK {
        start.clear();
    }
    Ok(Box::new(BufReader::with_capacity(
        BUFFER_BYTES,
        Read::chain(Cursor::new(start), text),
    )))
}

/// The bytes from an offset in the file. Only for a thread that may block.
pub fn decompressed(
    file: OpenFile,
    compression: Compression,
    offset: u64,
) -> Result<Box<dyn Read + Send>> {
    let entry = file.entry.clone();
    let stored = Stored {
        file,
        runtime: Handle::current(),
        fetched: Bytes::new(),
        first_offset: offset,
        next_offset: offset,
    };
    let codec = match compression {
        Compression::None => FileCompressionType::UNCOMPRESSED,
        Compression::Gzip => FileCompressionType::GZIP,
        Compression::Zstd => FileCompressionType::ZSTD,
        Compression::Bzip2 => FileCompressionType::BZIP2,
        Compression::Deflate => return Ok(Box::new(ZlibDecoder::new(stored))),
        Compression::Snappy | Compression::Lz4 => {
            return Ok(Box::new(Blocks::new(stored, compression)));
        }
    };
    codec
        .convert_read(stored)
        .map_err(|error| entry.bad_data(error))
}

/// Fetches by ranges, so that no connection is held open while a slow query takes its time.
struct Stored {
    file: OpenFile,
    runtime: Handle,
    fetched: Bytes,
    first_offset: u64,
    next_offset: u64,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() {
            let start = self.next_offset;
            let end = self.file.entry.size.min(
                start + (start - self.first_offset).clamp(FIRST_REQUEST_BYTES, MAX_REQUEST_BYTES),
            );
            self.fetched = self
                .runtime
                .block_on(self.file.read(start..end))
                .map_err(|error| io::Error::other(error.into_envelope()))?;
            self.next_offset = end;
        }
        (&mut self.fetched).reader().read(buffer)
    }
}
