//! Hadoop's framing for Snappy and LZ4: a block is its length, and then compressed chunks, each
//! after its own length.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use crate::format::Compression;

/// Hadoop's blocks are 256 kB unless configured.
const MAX_BYTES: usize = 64 << 20;
const WRITTEN_BLOCK_BYTES: usize = 128 << 10;

pub struct Blocks<R> {
    stored: BufReader<R>,
    compression: Compression,
    left_in_block: usize,
    chunk: Cursor<Vec<u8>>,
}

impl<R: Read> Blocks<R> {
    pub fn new(stored: R, compression: Compression) -> Self {
        Self {
            stored: BufReader::new(stored),
            compression,
            left_in_block: 0,
            chunk: Cursor::default(),
        }
    }

    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.stored.read_exact(&mut bytes)?;
        let length = Some(u32::from_be_bytes(bytes) as usize).filter(|it| *it <= MAX_BYTES);
        length.ok_or_else(|| {
            io::Error::other("it is not compressed in Hadoop's blocks, as its name says")
        })
    }

    fn next_chunk(&mut self) -> io::Result<()> {
        let mut compressed = vec![0; self.length()?];
        self.stored.read_exact(&mut compressed)?;
        let mut chunk = vec![0; self.left_in_block];
        let length = match self.compression {
            Compression::Snappy => snap::raw::Decoder::new().decompress(&compressed, &mut chunk)?,
            _ => lz4_flex::block::decompress_into(&compressed, &mut chunk)
                .map_err(io::Error::other)?,
        };
        chunk.truncate(length);
        self.left_in_block -= length;
        self.chunk = Cursor::new(chunk);
        Ok(())
    }
}

impl<R: Read> Read for Blocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.fill_buf()?.is_empty() {
            if self.left_in_block > 0 {
                self.next_chunk()?;
            } else if self.stored.fill_buf()?.is_empty() {
                break;
            } else {
                self.left_in_block = self.length()?;
            }
        }
        self.chunk.read(buffer)
    }
}

pub fn write_blocks(text: &[u8], compression: Compression) -> io::Result<Vec<u8>> {
    let mut stored = Vec::new();
    for block in text.chunks(WRITTEN_BLOCK_BYTES) {
        let chunk = match compression {
            Compression::Snappy => snap::raw::Encoder::new().compress_vec(block)?,
            _ => lz4_flex::block::compress(block),
        };
        stored.extend((block.len() as u32).to_be_bytes());
        stored.extend((chunk.len() as u32).to_be_bytes());
        stored.extend(chunk);
    }
    Ok(stored)
}
