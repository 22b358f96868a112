//! JSON strings: reading their escapes, and writing them as Trino does.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::reader::plain_length;
use crate::semantics::text::write_formatted;

/// A well-formed string as it stands in a document.
#[derive(Debug, Clone, Copy)]
pub struct Quoted<'a> {
    source: &'a str,
    escaped: bool,
}

impl<'a> Quoted<'a> {
    #[inline]
    pub(super) fn new(source: &'a str, escaped: bool) -> Self {
        Self { source, escaped }
    }

    /// With its quotes and escapes.
    pub fn source(self) -> &'a str {
        self.source
    }

    #[inline]
    fn inner(self) -> &'a str {
        self.source
            .get(1..self.source.len().saturating_sub(1))
            .unwrap_or_default()
    }

    /// Escapes name UTF-16 units, and may name half of a pair.
    fn units(self) -> impl Iterator<Item = u16> {
        let mut units = self.inner().encode_utf16();
        std::iter::from_fn(move || {
            let unit = units.next()?;
            if unit != u16::from(b'\\') {
                return Some(unit);
            }
            Some(match units.next()? as u8 {
                b'b' => 0x08,
                b't' => 0x09,
                b'n' => 0x0A,
                b'f' => 0x0C,
                b'r' => 0x0D,
                b'u' => units.by_ref().take(4).try_fold(0_u16, |code, digit| {
                    Some((code << 4) | char::from(digit as u8).to_digit(16)? as u16)
                })?,
                other => other.into(),
            })
        })
    }

    #[inline]
    pub fn equals(self, text: &str) -> bool {
        if self.escaped {
            self.units().eq(text.encode_utf16())
        } else {
            self.inner() == text
        }
    }

    pub fn compare(self, other: Self) -> Ordering {
        if self.escaped || other.escaped {
            self.units().cmp(other.units())
        } else {
            compare_utf16(self.inner(), other.inner())
        }
    }

    /// Half of a pair becomes `?`.
    #[inline]
    pub fn write_plain(self, out: &mut String) {
        if self.escaped {
            out.extend(char::decode_utf16(self.units()).map(|character| character.unwrap_or('?')));
        } else {
            out.push_str(self.inner());
        }
    }

    pub fn plain(self) -> Cow<'a, str> {
        if !self.escaped {
            return Cow::Borrowed(self.inner());
        }
        let mut text = String::new();
        self.write_plain(&mut text);
        Cow::Owned(text)
    }

    pub(super) fn write_json(self, out: &mut String, escape_pairs: bool) {
        if self.escaped || (escape_pairs && has_pairs(self.source)) {
            write_units(out, self.units(), escape_pairs);
        } else {
            out.push_str(self.source);
        }
    }
}

/// Java's order of strings, in which Trino keeps an object's keys.
pub fn compare_utf16(left: &str, right: &str) -> Ordering {
    if has_pairs(left) || has_pairs(right) {
        left.encode_utf16().cmp(right.encode_utf16())
    } else {
        left.cmp(right)
    }
}

/// Whether any character takes two UTF-16 units.
fn has_pairs(text: &str) -> bool {
    !text.is_ascii() && text.bytes().any(|byte| byte >= 0xF0)
}

pub fn write_string(out: &mut String, text: &str) {
    if plain_length(text.as_bytes()) == text.len() && !has_pairs(text) {
        out.extend(["\"", text, "\""]);
    } else {
        write_units(out, text.encode_utf16(), true);
    }
}

fn write_units(out: &mut String, units: impl Iterator<Item = u16>, escape_pairs: bool) {
    let escape = |out: &mut String, unit: u16| write_formatted(out, format_args!("\\u{unit:04X}"));
    out.push('"');
    for character in char::decode_utf16(units) {
        match character {
            Ok('"') => out.push_str("\\\""),
            Ok('\\') => out.push_str("\\\\"),
            Ok('\u{8}') => out.push_str("\\b"),
            Ok('\t') => out.push_str("\\t"),
            Ok('\n') => out.push_str("\\n"),
            Ok('\u{C}') => out.push_str("\\f"),
            Ok('\r') => out.push_str("\\r"),
            Ok(character) if character < ' ' || (escape_pairs && character.len_utf16() == 2) => {
                for &unit in character.encode_utf16(&mut [0; 2]).iter() {
                    escape(out, unit);
                }
            }
            Ok(character) => out.push(character),
            Err(half) if escape_pairs => escape(out, half.unpaired_surrogate()),
            Err(_) => out.push('?'),
        }
    }
    out.push('"');
}
