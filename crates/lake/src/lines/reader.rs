//! Makes rows of lines.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use tributary_spi::{Error, Result};

use super::columns::{ColumnBuilder, Marks, member, members};
use super::fields::{csv, delimited};
use super::layout_checks::LINES_SEARCHED_FOR_HEADER;
use super::source::Lines;
use super::{LENIENT_HINT, LineFormat, LineSyntax};
use crate::format::Compression;
use crate::read::{DecodedStream, FileRead};
use crate::text::{NOT_UTF8, RowReader, is_total_label, read_rows};

pub(crate) fn read(
    read: Arc<FileRead>,
    format: Arc<LineFormat>,
    compression: Compression,
    bytes: Option<Range<u64>>,
) -> DecodedStream {
    read_rows(read, move |read, file| {
        let builder =
            |index: usize| Some((index, ColumnBuilder::new(&format.columns.get(index)?.ty)));
        let builders = read.stored_columns().map(|it| builder(it.index)).collect();
        let mut reader = LineReader {
            lines: Lines::open(file, compression, bytes)?,
            ahead: VecDeque::new(),
            header_fields: None,
            ends_in_total: false,
            rows: 0,
            builders,
            format,
            read,
        };
        reader.skip_header()?;
        Ok(Box::new(reader))
    })
}

struct LineReader {
    read: Arc<FileRead>,
    format: Arc<LineFormat>,
    lines: Lines,
    /// Lines that may yet turn out to be the footer, each with its number.
    ahead: VecDeque<(Vec<u8>, Option<u64>)>,
    header_fields: Option<usize>,
    /// Whether the latest row is labelled as a total, in a file that may be a spreadsheet's.
    ends_in_total: bool,
    /// For each stored column that the file was written with, its position and its values.
    builders: Vec<Option<(usize, ColumnBuilder)>>,
    rows: usize,
}

impl LineReader {
    fn skip_header(&mut self) -> Result<()> {
        let (format, mut line) = (Arc::clone(&self.format), Vec::new());
        while self
            .lines
            .count
            .is_some_and(|count| count < format.header_lines)
            && self.lines.next(&mut line)?
        {}
        if !format.is_wary() || line.is_empty() {
            return Ok(());
        }
        // A header need not be in the syntax of the rows.
        if let Ok(Some(fields)) = split(&format, &line) {
            format
                .check_header(&line, &fields)
                .map_err(|problem| self.malformed(self.lines.count, problem))?;
            self.header_fields = Some(fields.len().max(format.columns.len()));
        }
        Ok(())
    }

    /// Only in a table of one column can a writer have meant an empty line as a row. A spreadsheet
    /// writes an empty row as its separators.
    fn is_blank(&self, line: &[u8]) -> bool {
        let (format, separator) = (&self.format, self.format.syntax.separator());
        let is_filler = |byte: &u8| byte.is_ascii_whitespace() || Some(*byte) == separator;
        match separator {
            None => line.trim_ascii().is_empty(),
            _ if !format.is_wary() || format.columns.len() == 1 => false,
            _ => line.is_empty() || (format.header_lines > 0 && line.iter().all(is_filler)),
        }
    }

    fn add(&mut self, line: &[u8], number: Option<u64>) -> Result<(), String> {
        let format = &*self.format;
        let mut builders = self.builders.iter_mut().flatten();
        let Some(fields) = split(format, line)? else {
            let json = std::str::from_utf8(line).map_err(|_| NOT_UTF8)?;
            let members =
                members(json).map_err(|error| format!("it is not one JSON object ({error})"))?;
            return builders.try_for_each(|(index, builder)| {
                let name = &format.columns[*index].name;
                builder
                    .add_json(member(&members, name))
                    .map_err(|problem| format!("column '{name}': {problem}"))
            });
        };
        if format.is_wary() {
            format.check_separator(line, &fields)?;
            if number.is_some_and(|it| it <= format.header_lines + LINES_SEARCHED_FOR_HEADER) {
                format.check_is_no_header(&fields)?;
            }
            if format.header_lines > 0 && fields.len() > 1 {
                self.ends_in_total = is_total_label(&fields[0]);
                if number == Some(format.header_lines + 1) {
                    LineFormat::check_has_no_units(&fields)?;
                }
            }
            let mut extra = fields.iter().skip(self.header_fields.unwrap_or(usize::MAX));
            if extra.any(|field| !field.trim_ascii().is_empty()) {
                return Err("it has more fields than the header".to_owned());
            }
        }
        builders.try_for_each(|(index, builder)| {
            let field = fields.get(*index).map(|it| &**it);
            match (&format.syntax, field) {
                (
                    LineSyntax::Delimited {
                        separators,
                        escape,
                        null,
                        ..
                    },
                    _,
                ) => {
                    let marks = Marks {
                        separators,
                        escape: *escape,
                        null: null.as_bytes(),
                    };
                    return builder.add_delimited(field, marks.descend()?.1);
                }
                (_, Some(text)) => builder.add_text(text),
                (_, None) => builder.add_null(),
            }
            Ok(())
        })
    }

    fn malformed(&self, line: Option<u64>, problem: String) -> Error {
        let place = line.map_or("in a line".to_owned(), |number| format!("line {number}"));
        let is_fatal =
            self.format.lenient || self.format.syntax == LineSyntax::Json || problem == OPEN_QUOTE;
        let hint = if is_fatal {
            String::new()
        } else {
            format!(". {LENIENT_HINT}")
        };
        self.read
            .file
            .entry
            .bad_data(format_args!("{place}: {problem}{hint}"))
    }
}

const OPEN_QUOTE: &str = "a quote is not closed. In Hive's CSV no value can hold a line break";

/// `None` for JSON.
fn split<'l>(
    format: &LineFormat,
    line: &'l [u8],
) -> Result<Option<Vec<Cow<'l, [u8]>>>, &'static str> {
    Ok(Some(match (&format.syntax, format.syntax.separator()) {
        (
            LineSyntax::Delimited {
                escape,
                last_takes_rest,
                ..
            },
            Some(separator),
        ) => {
            let most = if *last_takes_rest {
                format.columns.len()
            } else {
                usize::MAX
            };
            delimited(line, separator, *escape, most)
                .map(Cow::Borrowed)
                .collect()
        }
        (
            LineSyntax::Csv {
                separator,
                quote,
                escape,
            },
            _,
        ) => {
            let fields = csv(line, *separator, *quote, *escape).ok_or(OPEN_QUOTE)?;
            fields.into_iter().map(Cow::Owned).collect()
        }
        _ => return Ok(None),
    }))
}

impl RowReader for LineReader {
    fn add_row(&mut self) -> Result<Option<u64>> {
        while self.ahead.len() as u64 <= self.format.footer_lines {
            let mut line = Vec::new();
            if !self.lines.next(&mut line)? {
                if self.ends_in_total && self.format.footer_lines == 0 && self.lines.is_at_end() {
                    let problem =
                        "the last row reads as totals. skip_footer_line_count can leave it out";
                    return Err(self.malformed(None, problem.to_owned()));
                }
                return Ok(None);
            }
            self.ahead.push_back((line, self.lines.count));
            // An empty line counts toward the footer, so it is dropped only once it is none of it.
            let is_past_footer = self.ahead.len() as u64 > self.format.footer_lines;
            if is_past_footer
                && self
                    .ahead
                    .front()
                    .is_some_and(|(line, _)| self.is_blank(line))
            {
                self.ahead.pop_front();
            }
        }
        let (line, number) = self.ahead.pop_front().unwrap_or_default();
        self.add(&line, number)
            .map_err(|problem| self.malformed(number, problem))?;
        self.rows += 1;
        Ok(Some(line.len() as u64))
    }

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>> {
        let (entry, rows, lenient) = (
            &self.read.file.entry,
            std::mem::take(&mut self.rows),
            self.format.lenient,
        );
        let mut arrays = Vec::with_capacity(self.builders.len());
        for (wanted, builder) in self.read.stored_columns().zip(&mut self.builders) {
            let Some((_, builder)) = builder else {
                arrays.push(new_null_array(&wanted.column.ty.arrow_type(), rows));
                continue;
            };
            let array = builder.finish(lenient).map_err(|problem| {
                let hint = if lenient {
                    String::new()
                } else {
                    format!(". {LENIENT_HINT}")
                };
                entry.bad_data(format_args!(
                    "column '{}': {problem}{hint}",
                    wanted.column.name
                ))
            })?;
            arrays.push(wanted.conform(entry, &array)?);
        }
        Ok(arrays)
    }
}
