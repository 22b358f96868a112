//! Files with one JSON object on each line.

use std::io::{BufRead, Read};
use std::sync::Arc;

use arrow::array::ArrayRef;
use serde_json::error::Category;
use tributary_spi::{Error, Result};

use super::input::Text;
use super::json_columns::{Fault, Member, ObjectBuilder, members, shape_of};
use super::shape::Sample;
use super::{MAX_ROW_BYTES, NOT_UTF8, RowReader, misfit, too_long};
use crate::FileEntry;
use crate::read::FileRead;

const FORM: &str = "Each line must hold one whole JSON object; an array of rows or an indented document is not read";

pub struct JsonFile {
    entry: FileEntry,
    text: Text,
    line: Vec<u8>,
    line_number: u64,
}

impl JsonFile {
    pub fn new(entry: FileEntry, text: Text) -> Self {
        Self {
            entry,
            text,
            line: Vec::new(),
            line_number: 0,
        }
    }

    pub fn sample(mut self, max_bytes: u64) -> Result<Sample> {
        let mut sample = Sample::default();
        while sample.bytes <= max_bytes && self.advance()? {
            for (key, value) in self.object()? {
                sample
                    .columns
                    .add(key.to_lowercase(), shape_of(value.get(), 0));
            }
            sample.rows += 1;
            sample.bytes += self.line.len() as u64;
        }
        Ok(sample)
    }

    /// Moves to the next line that is not blank, if there is one.
    fn advance(&mut self) -> Result<bool> {
        loop {
            self.line.clear();
            self.line_number += 1;
            let read = self
                .text
                .by_ref()
                .take(MAX_ROW_BYTES as u64)
                .read_until(b'\n', &mut self.line);
            match read.map_err(|error| self.fault(error))? {
                0 => return Ok(false),
                MAX_ROW_BYTES => return Err(self.fault(format_args!("{}. {FORM}", too_long()))),
                _ if self.line.trim_ascii().is_empty() => {}
                _ => return Ok(true),
            }
        }
    }

    fn object(&self) -> Result<Vec<Member<'_>>> {
        let line = str::from_utf8(&self.line).map_err(|_| self.fault(NOT_UTF8))?;
        members(line.trim_ascii_end()).map_err(|error| match error.classify() {
            Category::Eof => self.fault(format_args!("it ends in the middle of a value. {FORM}")),
            Category::Data => self.fault(format_args!("it is not an object. {FORM}")),
            Category::Io | Category::Syntax => self.fault(format_args!(
                "it is not valid JSON at character {}. {FORM}",
                error.column()
            )),
        })
    }

    fn fault(&self, problem: impl std::fmt::Display) -> Error {
        self.entry
            .bad_data(format_args!("line {}: {problem}", self.line_number))
    }
}

pub struct JsonReader {
    file: JsonFile,
    read: Arc<FileRead>,
    columns: ObjectBuilder,
}

impl JsonReader {
    pub fn new(file: JsonFile, read: Arc<FileRead>) -> Result<Self> {
        let columns = ObjectBuilder::new(
            read.stored_columns()
                .map(|it| (it.column.name.clone(), it.column.ty.clone()))
                .collect(),
        )?;
        Ok(Self {
            file,
            read,
            columns,
        })
    }
}

impl RowReader for JsonReader {
    fn add_row(&mut self) -> Result<Option<u64>> {
        if !self.file.advance()? {
            return Ok(None);
        }
        let mut unread = |name: &str| self.read.check_is_in_table(name).map_err(Fault::Other);
        self.columns
            .append(self.file.object()?, &mut unread)
            .map_err(|fault| match fault {
                Fault::Misfit { key, value, ty } => self.file.fault(misfit(&key, &value, &ty)),
                Fault::RepeatedKey(key) => self.file.fault(format_args!(
                    "the key '{key}' appears twice; letter case does not tell keys apart"
                )),
                Fault::Other(error) => error,
            })?;
        Ok(Some(self.file.line.len() as u64))
    }

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>> {
        self.columns.finish()
    }
}
