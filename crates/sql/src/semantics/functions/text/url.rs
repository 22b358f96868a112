//! The parts of a URL, and the escapes of a query's values. A URL that is not valid gives NULL.

use arrow::array::ArrayRef;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tributary_spi::{Result, SqlType};

use super::characters::{announced_length, write_repaired};
use super::limits::{check_encoded_size, excerpt};
use super::strings::varchar_of;
use super::uri::Uri;
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::{Kernel, Run};
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::Varchar;
use crate::semantics::signature::returns::{BIGINT, FIRST};
use crate::typed::Typed;

const ESCAPED_IN_FORMS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'*');

pub(super) const FUNCTIONS: &[Function] = &[
    part(&["url_extract_protocol"], "$url_protocol", |args| {
        extract(args, |uri| uri.scheme, false)
    }),
    part(&["url_extract_host"], "$url_host", |args| {
        extract(args, |uri| uri.host, false)
    }),
    part(&["url_extract_path"], "$url_path", |args| {
        extract(args, |uri| uri.path, true)
    }),
    part(&["url_extract_query"], "$url_query", |args| {
        extract(args, |uri| uri.query.unwrap_or_default(), true)
    }),
    part(&["url_extract_fragment"], "$url_fragment", |args| {
        extract(args, |uri| uri.fragment, true)
    }),
    Function::kernel(
        &["url_extract_port"],
        &[Varchar],
        BIGINT,
        Kernel::new("$url_port", port),
    ),
    Function::kernel(
        &["url_extract_parameter"],
        &[Varchar, Varchar],
        FIRST,
        Kernel::new("$url_parameter", parameter),
    ),
    Function::kernel(
        &["url_encode"],
        &[Varchar],
        encoded_type,
        Kernel::new("$url_encode", encode),
    ),
    Function::kernel(
        &["url_decode"],
        &[Varchar],
        FIRST,
        Kernel::new("$url_decode", decode),
    ),
];

const fn part(names: &'static [&'static str], kernel: &'static str, run: Run) -> Function {
    Function::kernel(names, &[Varchar], FIRST, Kernel::new(kernel, run))
}

fn extract(
    args: &Arguments,
    part: for<'a> fn(Uri<'a>) -> &'a str,
    escaped: bool,
) -> Result<ArrayRef> {
    let urls = args.texts(0)?;
    args.map_optional_texts(&mut |row, out| {
        let Some(text) = Uri::parse(urls.at(row)).map(part) else {
            return Ok(None);
        };
        if escaped {
            write_unescaped(out, text, b'+')?;
        } else {
            out.push_str(text);
        }
        Ok(Some(()))
    })
}

fn port(args: &Arguments) -> Result<ArrayRef> {
    let urls = args.texts(0)?;
    let (ports, nulls) = args.map_rows(|row| {
        Ok(Uri::parse(urls.at(row))
            .and_then(|uri| uri.port)
            .map(i64::from))
    })?;
    args.finish(ports, nulls)
}

fn parameter(args: &Arguments) -> Result<ArrayRef> {
    let (urls, names) = (args.texts(0)?, args.texts(1)?);
    args.map_optional_texts(&mut |row, out| {
        let query = Uri::parse(urls.at(row)).and_then(|uri| uri.query);
        let pairs = query.into_iter().flat_map(|query| query.split('&'));
        let found = pairs
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .find(|(name, _)| *name == names.at(row));
        found
            .map(|(_, value)| write_unescaped(out, value, b' '))
            .transpose()
    })
}

/// A character has up to four bytes, and each takes three characters.
fn encoded_type(args: &[Typed]) -> SqlType {
    args.first().map_or(SqlType::VARCHAR, |text| {
        varchar_of([text], |[length]| length * 12)
    })
}

fn encode(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_texts(|row, out| {
        let pieces = utf8_percent_encode(texts.at(row), ESCAPED_IN_FORMS);
        out.extend(pieces.map(|piece| if piece == "%20" { "+" } else { piece }));
        check_encoded_size(out.len())
    })
}

fn decode(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_texts(|row, out| write_unescaped(out, texts.at(row), b' '))
}

/// `plus` is what a plus sign stands for.
fn write_unescaped(out: &mut String, text: &str, plus: u8) -> Result<()> {
    if !text.contains(['%', '+']) {
        out.push_str(text);
        return Ok(());
    }
    let mut bytes = Vec::with_capacity(text.len());
    let mut source = text.bytes().enumerate();
    while let Some((place, byte)) = source.next() {
        bytes.push(match byte {
            b'+' => plus,
            b'%' => {
                source.nth(1);
                let code = text
                    .get(place + 1..place + 3)
                    .and_then(|digits| u8::from_str_radix(digits, 16).ok());
                code.ok_or_else(|| {
                    invalid_argument(format!(
                        "A '%' must be followed by two hexadecimal digits: {}",
                        excerpt(text)
                    ))
                })?
            }
            _ => byte,
        });
    }
    // Java gives one replacement for an encoded surrogate, and Rust three.
    write_repaired(
        out,
        &bytes,
        Some(char::REPLACEMENT_CHARACTER),
        |faulty, length| match faulty {
            [0xED, ..] => announced_length(faulty),
            _ => length,
        },
    );
    Ok(())
}
