//! The rows of a CSV file, with their line numbers.
//!
//! The `csv` crate accepts any quoting, so one stray quote would silently join many rows into one.
//! Each row is therefore checked against the bytes that it came from.

use std::io::{self, Read};

use csv::{ErrorKind, Position, Reader, ReaderBuilder, StringRecord};

use super::{MAX_ROW_BYTES, NOT_UTF8, too_long};

const QUOTE: u8 = b'"';

pub struct Records<R> {
    reader: Reader<Recorder<R>>,
    /// The current row, the line on which it starts, and its length in the file.
    pub fields: StringRecord,
    pub line: u64,
    pub length: u64,
}

impl<R: Read> Records<R> {
    pub fn new(text: R, delimiter: u8) -> Self {
        let recorder = Recorder {
            text,
            kept: Vec::new(),
            kept_from: 0,
            row_start: 0,
        };
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(64 << 10)
            .from_reader(recorder);
        Self {
            reader,
            fields: StringRecord::new(),
            line: 0,
            length: 0,
        }
    }

    /// Moves to the next row that is not blank, if there is one.
    pub fn advance(&mut self) -> Result<bool, String> {
        loop {
            let start = self.reader.position().clone();
            self.reader.get_mut().row_start = start.byte();
            let outcome = self.reader.read_record(&mut self.fields);
            self.length = self.reader.position().byte() - start.byte();
            let (line, written) = locate(&start, self.reader.get_ref().row(self.length));
            self.line = line;
            match outcome {
                Err(error) if matches!(error.kind(), ErrorKind::Utf8 { .. }) => {
                    return Err(format!("line {line}: {NOT_UTF8}"));
                }
                Err(error) => return Err(format!("line {line}: {error}")),
                Ok(false) => return Ok(false),
                Ok(true) if written.contains(&QUOTE) && !is_well_quoted(&self.fields, written) => {
                    return Err(format!(
                        "line {line}: a quoted field does not end with its closing quote. A quote inside such a field is written twice"
                    ));
                }
                Ok(true) if self.fields.iter().all(is_blank) => {}
                Ok(true) => return Ok(true),
            }
        }
    }
}

pub fn is_blank(field: &str) -> bool {
    field.trim_ascii().is_empty()
}

/// A row's line and bytes, past the line ends that the reader skipped before it.
fn locate<'a>(start: &Position, written: &'a [u8]) -> (u64, &'a [u8]) {
    let (skipped, row) = written.split_at(
        written
            .iter()
            .take_while(|byte| matches!(byte, b'\r' | b'\n'))
            .count(),
    );
    let line = start.line() + skipped.iter().filter(|byte| **byte == b'\n').count() as u64;
    // The reader does not count lines that end with a bare carriage return.
    (line.max(start.record() + 1), row)
}

/// Whether each field that opens with a quote has the closing one just where its value ends.
fn is_well_quoted(fields: &StringRecord, written: &[u8]) -> bool {
    let mut at = 0;
    for field in fields {
        if written.get(at) == Some(&QUOTE) {
            at += 1 + field.len() + field.bytes().filter(|byte| *byte == QUOTE).count();
            if written.get(at) != Some(&QUOTE) {
                return false;
            }
            at += 1;
        } else {
            at += field.len();
        }
        at += 1;
    }
    at <= written.len() + 1
}

/// Keeps the bytes of the row that is being read, and bounds their number.
struct Recorder<R> {
    text: R,
    kept: Vec<u8>,
    kept_from: u64,
    row_start: u64,
}

impl<R> Recorder<R> {
    fn row(&self, length: u64) -> &[u8] {
        let start = (self.row_start - self.kept_from) as usize;
        self.kept
            .get(start..start + length as usize)
            .unwrap_or_default()
    }
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.kept
            .drain(..(self.row_start - self.kept_from) as usize);
        self.kept_from = self.row_start;
        if self.kept.len() > MAX_ROW_BYTES {
            return Err(io::Error::other(format!(
                "{}; is a quote left open?",
                too_long()
            )));
        }
        let count = self.text.read(buffer)?;
        self.kept.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}
