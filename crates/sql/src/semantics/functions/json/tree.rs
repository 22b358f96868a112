//! Writing a document again without its blanks: straight from the reader, or through a tree where
//! keys must be sorted or made distinct.

use super::reader::{Read, Reader, Token};
use super::strings::Quoted;
use crate::semantics::text::{write_decimal, write_formatted, write_java_float};

/// Trino's functions do not all write a document alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Characters beyond U+FFFF are escaped.
    Escaped,
    /// They stand as they are.
    Plain,
}

/// A value in which no object holds a key twice: the last member with a key counts.
#[derive(Debug, Clone)]
pub enum Node<'a> {
    Scalar(Token<'a>),
    Array(Vec<Node<'a>>),
    Object(Vec<Member<'a>>),
}

#[derive(Debug, Clone)]
pub struct Member<'a> {
    pub key: Quoted<'a>,
    pub value: Node<'a>,
    place: usize,
}

impl<'a> Node<'a> {
    /// Reads the next value. Members keep the place in which their key first stood.
    pub fn read(reader: &mut Reader<'a>) -> Read<Self> {
        Self::read_in_order(reader, false)
    }

    pub fn read_sorted(reader: &mut Reader<'a>) -> Read<Self> {
        Self::read_in_order(reader, true)
    }

    fn read_in_order(reader: &mut Reader<'a>, sorted: bool) -> Read<Self> {
        Ok(match reader.token()? {
            Token::Array => {
                let mut elements = Vec::new();
                while reader.next_element()? {
                    elements.push(Self::read_in_order(reader, sorted)?);
                }
                Self::Array(elements)
            }
            Token::Object => {
                let mut members = Vec::new();
                while let Some(key) = reader.next_key()? {
                    let value = Self::read_in_order(reader, sorted)?;
                    members.push(Member {
                        key,
                        value,
                        place: members.len(),
                    });
                }
                arrange(&mut members, sorted);
                Self::Object(members)
            }
            scalar => Self::Scalar(scalar),
        })
    }

    pub fn write(&self, out: &mut String, style: Style) {
        match self {
            Self::Scalar(token) => write_token(out, *token, style),
            Self::Array(elements) => {
                out.push('[');
                for (index, element) in elements.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    element.write(out, style);
                }
                out.push(']');
            }
            Self::Object(members) => {
                out.push('{');
                for (index, member) in members.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    write_token(out, Token::Text(member.key), style);
                    out.push(':');
                    member.value.write(out, style);
                }
                out.push('}');
            }
        }
    }
}

fn arrange(members: &mut Vec<Member<'_>>, sorted: bool) {
    members.sort_by(|left, right| left.key.compare(right.key));
    members.dedup_by(|later, kept| {
        let same = later.key.compare(kept.key).is_eq();
        if same {
            std::mem::swap(&mut later.value, &mut kept.value);
        }
        same
    });
    if !sorted {
        members.sort_unstable_by_key(|member| member.place);
    }
}

/// Copies the next value with all its members, in their order.
pub(super) fn copy_value(reader: &mut Reader<'_>, out: &mut String) -> Read<()> {
    let token = reader.token()?;
    write_token(out, token, Style::Escaped);
    let start = out.len();
    match token {
        Token::Array => {
            while reader.next_element()? {
                out.extend((out.len() > start).then_some(','));
                copy_value(reader, out)?;
            }
            out.push(']');
        }
        Token::Object => {
            while let Some(key) = reader.next_key()? {
                out.extend((out.len() > start).then_some(','));
                key.write_json(out, true);
                out.push(':');
                copy_value(reader, out)?;
            }
            out.push('}');
        }
        _ => {}
    }
    Ok(())
}

/// A number with a fraction or an exponent is rounded to a double.
fn write_token(out: &mut String, token: Token<'_>, style: Style) {
    match token {
        Token::Null => out.push_str("null"),
        Token::Boolean(value) => out.push_str(if value { "true" } else { "false" }),
        Token::Integer("-0") => out.push('0'),
        Token::Integer(number) => out.push_str(number),
        Token::Float(number) => write_float(out, number.parse().unwrap_or(f64::NAN), false),
        Token::Text(text) => text.write_json(out, style == Style::Escaped),
        Token::Array => out.push('['),
        Token::Object => out.push('{'),
    }
}

/// JSON has no number for NaN or an infinity, so these become strings.
pub fn write_float(out: &mut String, value: f64, real: bool) {
    let quote = (!value.is_finite()).then_some('"');
    out.extend(quote);
    write_java_float(out, value, real);
    out.extend(quote);
}

/// Below a millionth, Java gives a decimal an exponent: `1.2E-7`.
pub fn write_java_decimal(out: &mut String, digits: i128, scale: u8) {
    let after_first = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8;
    match scale.saturating_sub(after_first) {
        ..=6 => write_decimal(out, digits, scale),
        exponent => {
            write_decimal(out, digits, after_first);
            write_formatted(out, format_args!("E-{exponent}"));
        }
    }
}
