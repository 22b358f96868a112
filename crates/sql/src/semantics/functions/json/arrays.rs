//! `json_array_length`, `json_array_get` and `json_array_contains`. What is not an array gives NULL.

use arrow::array::ArrayRef;
use tributary_spi::Result;

use super::documents::DOCUMENT;
use super::extraction::seek_element;
use super::reader::{Fault, Read, Reader, Token};
use super::tree::{Node, Style};
use crate::semantics::arguments::Arguments;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Bigint, Boolean, Double, Varchar};
use crate::semantics::signature::returns::{BIGINT, BOOLEAN, JSON};

const CONTAINS: &[&str] = &["json_array_contains"];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["json_array_length"],
        &[DOCUMENT],
        BIGINT,
        Kernel::new("$json_array_length", length),
    ),
    Function::kernel(
        &["json_array_get"],
        &[DOCUMENT, Bigint],
        JSON,
        Kernel::new("$json_array_get", get),
    ),
    Function::kernel(
        CONTAINS,
        &[DOCUMENT, Boolean],
        BOOLEAN,
        Kernel::new("$json_has_boolean", has_boolean),
    ),
    Function::kernel(
        CONTAINS,
        &[DOCUMENT, Bigint],
        BOOLEAN,
        Kernel::new("$json_has_integer", has_integer),
    ),
    Function::kernel(
        CONTAINS,
        &[DOCUMENT, Double],
        BOOLEAN,
        Kernel::new("$json_has_float", has_float),
    ),
    Function::kernel(
        CONTAINS,
        &[DOCUMENT, Varchar],
        BOOLEAN,
        Kernel::new("$json_has_text", has_text),
    ),
];

/// `read` is given a reader that has just opened the array.
fn in_array<'a, T>(
    document: &'a str,
    read: impl FnOnce(&mut Reader<'a>) -> Read<T>,
) -> Result<Option<T>> {
    let mut reader = Reader::new(document);
    match reader.token() {
        Ok(Token::Array) => Fault::forgive(read(&mut reader)),
        _ => Ok(None),
    }
}

fn length_of(document: &str) -> Result<Option<i64>> {
    in_array(document, |reader| Ok(reader.skip(Token::Array)? as i64))
}

fn length(args: &Arguments) -> Result<ArrayRef> {
    let documents = args.texts(0)?;
    let (lengths, nulls) = args.map_rows(|row| length_of(documents.at(row)))?;
    args.finish(lengths, nulls)
}

/// As in Trino, a string loses its quotes, so that the result may not be JSON at all.
fn get(args: &Arguments) -> Result<ArrayRef> {
    let (documents, indexes) = (args.texts(0)?, args.integers(1)?);
    args.map_optional_texts(&mut |row, out| {
        let document = documents.at(row);
        let index = match indexes.at(row) {
            from_end @ ..0 => length_of(document)?.map(|length| length + from_end),
            index => Some(index),
        };
        let Some(index) = index.and_then(|index| usize::try_from(index).ok()) else {
            return Ok(None);
        };
        let written = in_array(document, |reader| {
            if !seek_element(reader, index)? {
                return Ok(None);
            }
            Ok(match Node::read(reader)? {
                Node::Scalar(token) => token.write_plain(out),
                node => {
                    node.write(out, Style::Plain);
                    Some(())
                }
            })
        })?;
        Ok(written.flatten())
    })
}

fn contains(document: &str, is_sought: impl Fn(Token<'_>) -> bool) -> Result<Option<bool>> {
    in_array(document, |reader| {
        while reader.next_element()? {
            let token = reader.token()?;
            if is_sought(token) {
                return Ok(true);
            }
            reader.skip(token)?;
        }
        Ok(false)
    })
}

fn has_boolean(args: &Arguments) -> Result<ArrayRef> {
    let (documents, sought) = (args.texts(0)?, args.booleans(1)?);
    args.map_booleans(|row| {
        contains(
            documents.at(row),
            |token| matches!(token, Token::Boolean(value) if value == sought.at(row)),
        )
    })
}

fn has_integer(args: &Arguments) -> Result<ArrayRef> {
    let (documents, sought) = (args.texts(0)?, args.integers(1)?);
    args.map_booleans(|row| {
        contains(documents.at(row), |token| {
            matches!(token, Token::Integer(number) if number.parse::<i64>() == Ok(sought.at(row)))
        })
    })
}

fn has_float(args: &Arguments) -> Result<ArrayRef> {
    let (documents, sought) = (args.texts(0)?, args.floats(1)?);
    args.map_booleans(|row| {
        if !sought.at(row).is_finite() {
            return Ok(Some(false));
        }
        contains(documents.at(row), |token| {
            matches!(token, Token::Float(number) if number.parse::<f64>() == Ok(sought.at(row)))
        })
    })
}

fn has_text(args: &Arguments) -> Result<ArrayRef> {
    let (documents, sought) = (args.texts(0)?, args.texts(1)?);
    args.map_booleans(|row| {
        contains(
            documents.at(row),
            |token| matches!(token, Token::Text(text) if text.equals(sought.at(row))),
        )
    })
}
