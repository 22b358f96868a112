//! Writes rows as lines. A value that would not read back the same is refused.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Fields};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tributary_spi::{Error, ErrorCode, Result};

use super::columns::Marks;
use super::{LineFormat, LineSyntax};

const AS_IN_HIVE: FormatOptions<'static> =
    FormatOptions::new().with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"));

/// A value that is neither NULL nor nested, as Hive writes it.
pub fn render_value(array: &dyn Array, row: usize) -> Result<String, ArrowError> {
    if let Some(bytes) = array.as_binary_opt::<i32>() {
        return Ok(STANDARD.encode(bytes.value(row)));
    }
    let text = ArrayFormatter::try_new(array, &AS_IN_HIVE)?
        .value(row)
        .try_to_string()?;
    Ok(if array.data_type().is_floating() {
        text.replace("inf", "Infinity")
    } else {
        text
    })
}

pub(crate) fn render_header(format: &LineFormat) -> Vec<u8> {
    let Some(separator) = format
        .syntax
        .separator()
        .filter(|_| format.header_lines > 0)
    else {
        return b"\n".repeat(format.header_lines as usize);
    };
    let names: Vec<_> = format.columns.iter().map(|it| it.name.as_bytes()).collect();
    [
        b"\n".repeat(format.header_lines as usize - 1),
        names.join(&separator),
        b"\n".to_vec(),
    ]
    .concat()
}

pub(crate) fn render_rows(format: &LineFormat, rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for row in 0..rows.num_rows() {
        let written = match &format.syntax {
            LineSyntax::Delimited {
                separators,
                escape,
                null,
                ..
            } => {
                let marks = Marks {
                    separators,
                    escape: *escape,
                    null: null.as_bytes(),
                };
                Delimited {
                    all: marks,
                    text: &mut text,
                }
                .fields(rows.columns(), row, marks)
            }
            LineSyntax::Csv {
                separator,
                quote,
                escape,
            } => csv_row(
                rows.columns(),
                row,
                [*separator, *quote, *escape],
                &mut text,
            ),
            LineSyntax::Json => {
                json_object(rows.schema_ref().fields(), rows.columns(), row, &mut text)
            }
        };
        written.map_err(|problem| {
            Error::new(
                ErrorCode::HiveWriterDataError,
                format!("Cannot write a row as text: {problem}"),
            )
        })?;
        text.push(b'\n');
    }
    Ok(text)
}

fn leaf(array: &dyn Array, row: usize) -> Result<String, String> {
    render_value(array, row).map_err(|error| error.to_string())
}

fn on_one_line(value: String) -> Result<String, String> {
    match value.contains(['\n', '\r']) {
        true => Err("a value holds a line break".to_owned()),
        false => Ok(value),
    }
}

struct Delimited<'a> {
    all: Marks<'a>,
    text: &'a mut Vec<u8>,
}

impl Delimited<'_> {
    fn fields(&mut self, columns: &[ArrayRef], row: usize, marks: Marks<'_>) -> Result<(), String> {
        let (separator, below) = marks.descend()?;
        for (position, column) in columns.iter().enumerate() {
            self.text.extend((position > 0).then_some(separator));
            self.value(column, row, below)?;
        }
        Ok(())
    }

    fn value(&mut self, array: &dyn Array, row: usize, marks: Marks<'_>) -> Result<(), String> {
        let elements: ArrayRef = match array.data_type() {
            _ if array.is_null(row) => {
                self.text.extend(marks.null);
                return Ok(());
            }
            DataType::Struct(_) => return self.fields(array.as_struct().columns(), row, marks),
            DataType::List(_) => array.as_list::<i32>().value(row),
            DataType::Map(..) => std::sync::Arc::new(array.as_map().value(row)),
            _ => return self.escaped(&on_one_line(leaf(array, row)?)?, marks),
        };
        let (separator, below) = marks.descend()?;
        for position in 0..elements.len() {
            self.text.extend((position > 0).then_some(separator));
            self.value(&elements, position, below)?;
        }
        Ok(())
    }

    fn escaped(&mut self, value: &str, marks: Marks<'_>) -> Result<(), String> {
        let in_use = &self.all.separators[..self.all.separators.len() - marks.separators.len()];
        let start = self.text.len();
        for byte in value.bytes() {
            if in_use.contains(&byte) || Some(byte) == marks.escape {
                self.text.push(
                    marks.escape.ok_or(
                        "a value holds a separator, and the table has no escape character",
                    )?,
                );
            }
            self.text.push(byte);
        }
        if self.text[start..] == *marks.null && !value.is_empty() {
            return Err(format!("the value '{value}' is the table's mark for NULL"));
        }
        Ok(())
    }
}

/// CSV has no NULL, which is written as an empty field.
fn csv_row(
    columns: &[ArrayRef],
    row: usize,
    [separator, quote, escape]: [u8; 3],
    text: &mut Vec<u8>,
) -> Result<(), String> {
    for (position, column) in columns.iter().enumerate() {
        text.extend((position > 0).then_some(separator));
        if column.is_valid(row) {
            text.push(quote);
            for byte in on_one_line(leaf(column, row)?)?.bytes() {
                text.extend((byte == quote || byte == escape).then_some(byte));
                text.push(byte);
            }
            text.push(quote);
        }
    }
    Ok(())
}

fn json_object(
    fields: &Fields,
    columns: &[ArrayRef],
    row: usize,
    text: &mut Vec<u8>,
) -> Result<(), String> {
    text.push(b'{');
    for (position, (field, column)) in fields.iter().zip(columns).enumerate() {
        text.extend((position > 0).then_some(b','));
        json_string(field.name(), text)?;
        text.push(b':');
        json(column, row, text)?;
    }
    text.push(b'}');
    Ok(())
}

fn json(array: &dyn Array, row: usize, text: &mut Vec<u8>) -> Result<(), String> {
    match array.data_type() {
        _ if array.is_null(row) => text.extend(b"null"),
        DataType::Struct(fields) => json_object(fields, array.as_struct().columns(), row, text)?,
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            text.push(b'[');
            for position in 0..elements.len() {
                text.extend((position > 0).then_some(b','));
                json(&elements, position, text)?;
            }
            text.push(b']');
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            text.push(b'{');
            for position in 0..entries.len() {
                text.extend((position > 0).then_some(b','));
                json_string(&leaf(entries.column(0), position)?, text)?;
                text.push(b':');
                json(entries.column(1), position, text)?;
            }
            text.push(b'}');
        }
        layout => {
            let value = leaf(array, row)?;
            let is_number =
                layout.is_numeric() && value.ends_with(|last: char| last.is_ascii_digit());
            match is_number || *layout == DataType::Boolean {
                true => text.extend(value.bytes()),
                false => json_string(&value, text)?,
            }
        }
    }
    Ok(())
}

fn json_string(value: &str, text: &mut Vec<u8>) -> Result<(), String> {
    serde_json::to_writer(text, value).map_err(|error| error.to_string())
}
