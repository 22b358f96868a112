//! The lines of a file, or of a range of its bytes. A line ends in LF, CRLF or CR.

use std::io::{BufRead, BufReader};
use std::ops::Range;

use tributary_spi::Result;

use crate::FileEntry;
use crate::format::Compression;
use crate::storage::OpenFile;
use crate::text::input::{BUFFER_BYTES, BYTE_ORDER_MARK, Text, decompressed};
use crate::text::{MAX_ROW_BYTES, NOT_UTF8, too_long};

const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

pub struct Lines {
    entry: FileEntry,
    text: Text,
    offset: u64,
    /// No line that begins after this is read.
    last_start: u64,
    /// How many have been read, unless the first was not the file's.
    pub count: Option<u64>,
}

impl Lines {
    /// Only for a thread that may block.
    pub fn open(
        file: OpenFile,
        compression: Compression,
        bytes: Option<Range<u64>>,
    ) -> Result<Self> {
        let Range { start, end } = bytes.unwrap_or(0..u64::MAX);
        let mut lines = Self {
            entry: file.entry.clone(),
            text: Box::new(BufReader::with_capacity(
                BUFFER_BYTES,
                decompressed(file, compression, start)?,
            )),
            offset: start,
            last_start: end,
            count: (start == 0).then_some(0),
        };
        if start > 0 {
            // The range before this one has read it to its end.
            lines.next(&mut Vec::new())?;
        }
        Ok(lines)
    }

    /// Whether the file has no more, even for another range.
    pub fn is_at_end(&mut self) -> bool {
        self.text.fill_buf().is_ok_and(<[u8]>::is_empty)
    }

    /// Puts the next in `line`, without its end. Returns whether there was one.
    pub fn next(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        let (start, entry) = (self.offset, &self.entry);
        if start > self.last_start {
            return Ok(false);
        }
        loop {
            let buffer = self
                .text
                .fill_buf()
                .map_err(|error| entry.bad_data(error))?;
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            line.extend_from_slice(&buffer[..end.unwrap_or(buffer.len())]);
            let (is_return, used) = (
                end.is_some_and(|it| buffer[it] == b'\r'),
                end.map_or(buffer.len(), |it| it + 1),
            );
            self.text.consume(used);
            self.offset += used as u64;
            if is_return
                && self
                    .text
                    .fill_buf()
                    .map_err(|error| entry.bad_data(error))?
                    .starts_with(b"\n")
            {
                self.text.consume(1);
                self.offset += 1;
            }
            if line.len() > MAX_ROW_BYTES {
                return Err(entry.bad_data(too_long()));
            }
            if end.is_some() || used == 0 {
                break;
            }
        }
        if start == 0 && line.starts_with(BYTE_ORDER_MARK) {
            line.drain(..BYTE_ORDER_MARK.len());
        } else if start == 0 && UTF16_MARKS.iter().any(|mark| line.starts_with(mark)) {
            return Err(entry.bad_data(NOT_UTF8));
        }
        self.count = self.count.map(|count| count + 1);
        Ok(self.offset > start)
    }
}
