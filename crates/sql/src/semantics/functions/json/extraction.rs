//! `json_extract`, `json_extract_scalar` and `json_size`. They read a document only as far as the
//! value that the path names, and give NULL if it is absent or the text before it is malformed.

use arrow::array::ArrayRef;
use tributary_spi::{Result, SqlType};

use super::documents::DOCUMENT;
use super::reader::{Fault, Read, Reader, Token};
use super::tree::copy_value;
use crate::semantics::arguments::{Arguments, Texts};
use crate::semantics::expression::invalid_argument;
use crate::semantics::functions::text::compiled::Compiled;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::Varchar;
use crate::semantics::signature::returns::{BIGINT, FIRST, JSON};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["json_extract"],
        &[DOCUMENT, Varchar],
        JSON,
        Kernel::new("$json_extract", extract),
    ),
    Function::kernel(
        &["json_extract_scalar"],
        &[DOCUMENT, Varchar],
        scalar_type,
        Kernel::new("$json_extract_scalar", extract_scalar),
    ),
    Function::kernel(
        &["json_size"],
        &[DOCUMENT, Varchar],
        BIGINT,
        Kernel::new("$json_size", size),
    ),
];

/// A step names an object's key and, if it is a number, an array's index too.
struct Step {
    key: String,
    index: Option<usize>,
}

fn parse_path(path: &str) -> Option<Vec<Step>> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut steps = Vec::new();
    let mut rest = path.strip_prefix('$')?;
    while !rest.is_empty() {
        let key;
        (key, rest) = if let Some(name) = rest.strip_prefix('.') {
            bare_key(name, |character| is_word(character) || character == ':')?
        } else {
            let subscript = rest.strip_prefix('[')?;
            let (key, rest) = match subscript.strip_prefix('"') {
                Some(quoted) => quoted_key(quoted)?,
                None => bare_key(subscript, is_word)?,
            };
            (key, rest.strip_prefix(']')?)
        };
        let index = key
            .parse::<i32>()
            .ok()
            .and_then(|index| index.try_into().ok());
        steps.push(Step { key, index });
    }
    Some(steps)
}

fn bare_key(text: &str, allowed: impl Fn(char) -> bool) -> Option<(String, &str)> {
    let (key, rest) = text.split_at(
        text.find(|character| !allowed(character))
            .unwrap_or(text.len()),
    );
    (!key.is_empty()).then(|| (key.to_owned(), rest))
}

fn quoted_key(text: &str) -> Option<(String, &str)> {
    let mut key = String::new();
    let mut characters = text.chars();
    loop {
        key.push(match characters.next()? {
            '"' => return Some((key, characters.as_str())),
            '\\' => characters
                .next()
                .filter(|next| matches!(next, '"' | '\\'))?,
            character => character,
        });
    }
}

/// Moves to just before the value that a step names, if there is one.
#[inline]
fn descend(reader: &mut Reader<'_>, step: &Step) -> Read<bool> {
    match (reader.token()?, step.index) {
        (Token::Object, _) => {
            while let Some(key) = reader.next_key()? {
                if key.equals(&step.key) {
                    return Ok(true);
                }
                reader.skip_value()?;
            }
            Ok(false)
        }
        (Token::Array, Some(index)) => seek_element(reader, index),
        _ => Ok(false),
    }
}

/// Moves to just before an element of the array that was just opened, if it has that many.
pub(super) fn seek_element(reader: &mut Reader<'_>, index: usize) -> Read<bool> {
    for _ in 0..index {
        if !reader.next_element()? {
            return Ok(false);
        }
        reader.skip_value()?;
    }
    reader.next_element()
}

struct Extractor<'a> {
    documents: Texts<'a>,
    paths: Texts<'a>,
    steps: Compiled<&'a str, Vec<Step>>,
}

impl<'a> Extractor<'a> {
    fn new(args: &'a Arguments) -> Result<Self> {
        Ok(Self {
            documents: args.texts(0)?,
            paths: args.texts(1)?,
            steps: Compiled::new(),
        })
    }

    /// `read` is given a reader that stands before the value at the row's path.
    #[inline]
    fn read<T>(
        &mut self,
        row: usize,
        read: impl FnOnce(&mut Reader<'a>) -> Read<Option<T>>,
    ) -> Result<Option<T>> {
        let steps = self.steps.get(self.paths.at(row), |path| {
            parse_path(path).ok_or_else(|| invalid_argument(format!("Invalid JSON path: '{path}'")))
        })?;
        let mut reader = Reader::new(self.documents.at(row));
        for step in steps.iter() {
            if Fault::forgive(descend(&mut reader, step))? != Some(true) {
                return Ok(None);
            }
        }
        Ok(Fault::forgive(read(&mut reader))?.flatten())
    }
}

fn extract(args: &Arguments) -> Result<ArrayRef> {
    let mut extractor = Extractor::new(args)?;
    args.map_optional_texts(&mut |row, out| {
        extractor.read(row, |reader| copy_value(reader, out).map(Some))
    })
}

fn scalar_type(args: &[Typed]) -> SqlType {
    match FIRST(args) {
        SqlType::Json => SqlType::VARCHAR,
        text => text,
    }
}

fn extract_scalar(args: &Arguments) -> Result<ArrayRef> {
    let mut extractor = Extractor::new(args)?;
    args.map_optional_texts(&mut |row, out| {
        extractor.read(row, |reader| Ok(reader.token()?.write_plain(out)))
    })
}

fn size(args: &Arguments) -> Result<ArrayRef> {
    let mut extractor = Extractor::new(args)?;
    let (sizes, nulls) = args.map_rows(|row| {
        extractor.read(row, |reader| {
            let token = reader.token()?;
            Ok(Some(reader.skip(token)? as i64))
        })
    })?;
    args.finish(sizes, nulls)
}
