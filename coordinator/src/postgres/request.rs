//! The messages that a client sends.
//!
//! pgwire's own decoders panic on a short message and replace bytes that are not UTF-8.

use bytes::{Buf, Bytes, TryGetError};

use super::failure::{Failure, Result};
use super::values::{Format, Formats};

pub enum Request {
    Query(String),
    Parse {
        name: String,
        sql: String,
        types: Vec<u32>,
    },
    Bind(Bind),
    Describe(Target),
    Execute {
        portal: String,
        limit: Option<u64>,
    },
    Close(Target),
    Flush,
    Sync,
}

pub struct Bind {
    pub portal: String,
    pub statement: String,
    pub formats: Formats,
    pub values: Vec<Option<Bytes>>,
    pub result_formats: Formats,
}

pub enum Target {
    Statement(String),
    Portal(String),
}

impl Request {
    pub fn decode(kind: u8, mut body: Bytes) -> Result<Self> {
        let body = &mut body;
        let request = match kind {
            b'Q' => Self::Query(text(body)?),
            b'P' => Self::Parse {
                name: text(body)?,
                sql: text(body)?,
                types: list(body, |body| Ok(body.try_get_u32()?))?,
            },
            b'B' => Self::Bind(Bind {
                portal: text(body)?,
                statement: text(body)?,
                formats: Formats(list(body, format)?),
                values: list(body, |body| Ok(value(body)?))?,
                result_formats: Formats(list(body, format)?),
            }),
            b'D' => Self::Describe(target(body)?),
            b'E' => Self::Execute {
                portal: text(body)?,
                limit: u64::try_from(body.try_get_i32()?)
                    .ok()
                    .filter(|rows| *rows > 0),
            },
            b'C' => Self::Close(target(body)?),
            b'H' => Self::Flush,
            b'S' => Self::Sync,
            b'F' => return Err(Failure::not_supported("Fast-path calls are not supported")),
            _ => return Err(Failure::protocol(format!("Unknown message type {kind}")).fatal()),
        };
        if body.has_remaining() {
            return Err(Failure::protocol("A message goes on after its last field"));
        }
        Ok(request)
    }
}

/// A string that ends at a NUL.
pub fn text(body: &mut Bytes) -> Result<String> {
    let length = body
        .iter()
        .position(|byte| *byte == 0)
        .ok_or_else(|| Failure::protocol("A string in a message has no end"))?;
    let text = body.split_to(length);
    body.advance(1);
    Ok(utf8(&text)?.to_owned())
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Failure::new("22021", "The text is not valid UTF-8"))
}

/// Bytes after their length, or NULL.
pub fn value(body: &mut Bytes) -> Result<Option<Bytes>, TryGetError> {
    let length = body.try_get_i32()?;
    let (requested, available) = (length as u32 as usize, body.len());
    match length {
        -1 => Ok(None),
        _ if requested <= available => Ok(Some(body.split_to(requested))),
        _ => Err(TryGetError {
            requested,
            available,
        }),
    }
}

fn list<T>(body: &mut Bytes, item: impl Fn(&mut Bytes) -> Result<T>) -> Result<Vec<T>> {
    (0..body.try_get_u16()?).map(|_| item(body)).collect()
}

fn format(body: &mut Bytes) -> Result<Format> {
    match body.try_get_i16()? {
        0 => Ok(Format::Text),
        1 => Ok(Format::Binary),
        code => Err(Failure::protocol(format!("Unknown format code {code}"))),
    }
}

fn target(body: &mut Bytes) -> Result<Target> {
    match body.try_get_u8()? {
        b'S' => Ok(Target::Statement(text(body)?)),
        b'P' => Ok(Target::Portal(text(body)?)),
        kind => Err(Failure::protocol(format!("Unknown kind of target {kind}"))),
    }
}
