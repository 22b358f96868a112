//! The bytes of one stream, decompressed as they are needed.

use std::io;

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress, Status};
use orc_rust::compression::{Compression, CompressionType};

use super::damaged;
use crate::orc::messages::{CHUNK_HEADER_BYTES, decompress};

/// What a chunk usually holds, at most.
const CHUNK_BYTES: usize = 256 << 10;
/// A chunk's header cannot count more, so no writer's buffer is larger.
const MAX_CHUNK_BYTES: u64 = 8 << 20;

pub struct Input {
    stored: Bytes,
    compression: Option<Compression>,
    inflater: Option<Decompress>,
    buffer: Vec<u8>,
    /// Where in the buffer the unread bytes begin.
    start: usize,
}

impl Input {
    pub fn new(stored: Bytes, compression: Option<Compression>) -> Self {
        Self {
            stored,
            compression,
            inflater: None,
            buffer: Vec::new(),
            start: 0,
        }
    }

    /// Lets `read` take from the next bytes, of which it is shown `wanted` or more unless the stream ends.
    /// It gives `None` if they are not what it needs.
    pub fn read<T>(
        &mut self,
        wanted: usize,
        read: impl FnOnce(&mut &[u8]) -> Option<T>,
    ) -> io::Result<T> {
        self.fill(wanted)?;
        let mut rest = &self.buffer[self.start..];
        let value =
            read(&mut rest).ok_or_else(|| damaged("a stream is cut short, or malformed"))?;
        self.start = self.buffer.len() - rest.len();
        Ok(value)
    }

    pub fn is_at_end(&mut self) -> io::Result<bool> {
        self.read(1, |rest| Some(rest.is_empty()))
    }

    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        while self.buffer.len() - self.start < wanted && !self.stored.is_empty() {
            self.buffer.drain(..std::mem::take(&mut self.start));
            self.add_chunk()?;
        }
        Ok(())
    }

    fn add_chunk(&mut self) -> io::Result<()> {
        let Some(compression) = self.compression else {
            self.buffer
                .extend_from_slice(&self.stored.split_to(self.stored.len().min(CHUNK_BYTES)));
            return Ok(());
        };
        let header = self
            .stored
            .iter()
            .take(CHUNK_HEADER_BYTES)
            .rfold(0, |header, byte| header << 8 | usize::from(*byte));
        let (length, is_plain) = (CHUNK_HEADER_BYTES + (header >> 1), header & 1 == 1);
        if length > self.stored.len() {
            return Err(damaged("a stream ends within a chunk"));
        }
        let chunk = self.stored.split_to(length);
        match compression.compression_type() {
            _ if is_plain => self.buffer.extend_from_slice(&chunk[CHUNK_HEADER_BYTES..]),
            CompressionType::Zlib => self.inflate(&chunk[CHUNK_HEADER_BYTES..])?,
            _ => self.buffer.extend(decompress(chunk, self.compression)?),
        }
        Ok(())
    }

    /// The library's way takes several times as long, since it starts each chunk with an empty buffer.
    fn inflate(&mut self, chunk: &[u8]) -> io::Result<()> {
        let inflater = self.inflater.get_or_insert_with(|| Decompress::new(false));
        inflater.reset(false);
        loop {
            self.buffer.reserve(CHUNK_BYTES);
            let (rest, before) = (&chunk[inflater.total_in() as usize..], inflater.total_out());
            match inflater.decompress_vec(rest, &mut self.buffer, FlushDecompress::None)? {
                Status::StreamEnd => return Ok(()),
                _ if inflater.total_out() == before || inflater.total_out() > MAX_CHUNK_BYTES => {
                    return Err(damaged("a chunk cannot be inflated"));
                }
                _ => {}
            }
        }
    }
}
