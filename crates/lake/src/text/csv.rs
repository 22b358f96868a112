//! CSV files. Each has its own delimiter and header, and its columns are matched by name.

use std::io::{Chain, Cursor, Read};

use arrow::array::ArrayRef;
use tributary_spi::{Column, Error, Result};

use super::csv_layout::Layout;
use super::csv_records::{Records, is_blank};
use super::input::Text;
use super::scalar::ScalarBuilder;
use super::shape::{Sample, Shape};
use super::{NOT_UTF8, RowReader, is_total_label, misfit};
use crate::FileEntry;
use crate::options::{Options, SKIP_TOTALS};
use crate::read::FileRead;

/// How much of a file decides its layout.
const HEAD_BYTES: usize = 256 << 10;

/// An open file, past its header.
pub struct CsvFile {
    entry: FileEntry,
    layout: Layout,
    records: Records<Chain<Cursor<Vec<u8>>, Text>>,
    skip_totals: Option<bool>,
    /// The line of the last row, if that is labelled as a total.
    total_line: Option<u64>,
}

impl CsvFile {
    pub fn open(
        entry: FileEntry,
        mut text: Text,
        usual_delimiter: u8,
        options: &Options,
    ) -> Result<Self> {
        let mut head = Vec::new();
        text.by_ref()
            .take(HEAD_BYTES as u64)
            .read_to_end(&mut head)
            .map_err(|error| entry.bad_data(error))?;
        // UTF-16 of plain letters is also valid UTF-8, with a NUL beside each.
        if head.iter().take(2).any(|byte| *byte == 0) {
            return Err(entry.bad_data(NOT_UTF8));
        }
        let layout = Layout::find(&head, head.len() < HEAD_BYTES, usual_delimiter, options)
            .map_err(|problem| entry.bad_data(problem))?;
        let mut records = Records::new(Cursor::new(head).chain(text), layout.delimiter);
        for _ in 0..layout.rows_before_data {
            records
                .advance()
                .map_err(|problem| entry.bad_data(problem))?;
        }
        Ok(Self {
            entry,
            layout,
            records,
            skip_totals: options.skip_totals,
            total_line: None,
        })
    }

    pub fn sample(mut self, max_bytes: u64) -> Result<Sample> {
        let mut sample = Sample::default();
        let mut shapes = vec![Shape::Empty; self.layout.names.len()];
        while sample.bytes <= max_bytes && self.advance()? {
            shapes
                .iter_mut()
                .zip(&self.records.fields)
                .for_each(|(shape, field)| shape.observe(field));
            sample.rows += 1;
            sample.bytes += self.records.length;
        }
        self.layout
            .names
            .into_iter()
            .zip(shapes)
            .for_each(|(name, shape)| sample.columns.add(name, shape));
        Ok(sample)
    }

    /// Moves to the next row of data. A total read as data would silently double every sum.
    fn advance(&mut self) -> Result<bool> {
        while self.next_row()? {
            let label = self.records.fields.get(0).unwrap_or_default();
            let is_total = self.layout.names.len() > 1 && is_total_label(label);
            self.total_line = is_total.then_some(self.records.line);
            if !is_total || self.skip_totals != Some(true) {
                return Ok(true);
            }
        }
        match (self.total_line, self.skip_totals) {
   (Some(line), None) => Err(self.entry.bad_data(format_args!(
      "line {line} reads as a row of totals. Remove it, or in a catalog set {SKIP_TOTALS} to true or false"))),
   _ => Ok(false),
 }
    }

    fn next_row(&mut self) -> Result<bool> {
        if !self
            .records
            .advance()
            .map_err(|problem| self.entry.bad_data(problem))?
        {
            return Ok(false);
        }
        let (fields, named) = (&self.records.fields, self.layout.names.len());
        if self.layout.spaced && fields.iter().skip(1).any(|field| field.starts_with(" \"")) {
            return Err(self.fault(
                "a space stands between a delimiter and an opening quote. Remove the space"
                    .to_owned(),
            ));
        }
        if fields.len() < named
            || !(named..fields.len())
                .filter_map(|extra| fields.get(extra))
                .all(is_blank)
        {
            let delimiter = char::from(self.layout.delimiter);
            return Err(self.fault(format!("the table has {named} columns, but this row has {} fields separated by {delimiter:?}", fields.len())));
        }
        Ok(true)
    }

    fn field(&self, place: usize) -> &str {
        let field = self.records.fields.get(place).unwrap_or_default();
        field
            .strip_prefix(' ')
            .filter(|_| self.layout.spaced && place > 0)
            .unwrap_or(field)
    }

    fn fault(&self, problem: String) -> Error {
        self.entry
            .bad_data(format_args!("line {}: {problem}", self.records.line))
    }
}

pub struct CsvReader {
    file: CsvFile,
    /// Each column to return, with its place in a row unless the file lacks it.
    columns: Vec<(Column, Option<usize>, ScalarBuilder)>,
}

impl CsvReader {
    pub fn new(file: CsvFile, read: &FileRead) -> Result<Self> {
        let names = &file.layout.names;
        names
            .iter()
            .try_for_each(|name| read.check_is_in_table(name))?;
        let column = |column: &Column| {
            Ok((
                column.clone(),
                names.iter().position(|name| *name == column.name),
                ScalarBuilder::new(&column.ty)?,
            ))
        };
        Ok(Self {
            columns: read
                .stored_columns()
                .map(|it| column(it.column))
                .collect::<Result<_>>()?,
            file,
        })
    }
}

impl RowReader for CsvReader {
    fn add_row(&mut self) -> Result<Option<u64>> {
        if !self.file.advance()? {
            return Ok(None);
        }
        for (column, place, values) in &mut self.columns {
            let field = place.map_or("", |place| self.file.field(place));
            match if column.ty.is_text() {
                field
            } else {
                field.trim_ascii()
            } {
                "" => values.append_null(),
                text => values
                    .append(text)
                    .ok_or_else(|| self.file.fault(misfit(&column.name, text, &column.ty)))?,
            }
        }
        Ok(Some(self.file.records.length))
    }

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(self
            .columns
            .iter_mut()
            .map(|(_, _, values)| values.finish())
            .collect())
    }
}
