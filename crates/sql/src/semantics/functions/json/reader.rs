//! Reads JSON text token by token, and allocates nothing.
//!
//! It checks all that it passes over and nothing that lies beyond, so that a document which is
//! malformed further on still gives its early values, as in Trino.

use tributary_spi::{Error, Result};

use super::strings::Quoted;

const MAX_DEPTH: usize = 1000;

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Malformed,
    TooDeep,
}

pub type Read<T> = std::result::Result<T, Fault>;

impl Fault {
    /// Malformed text gives `None`. Text that is too deep may be good JSON, so it is an error.
    pub fn forgive<T>(read: Read<T>) -> Result<Option<T>> {
        match read {
            Ok(value) => Ok(Some(value)),
            Err(Self::Malformed) => Ok(None),
            Err(Self::TooDeep) => Err(Error::not_supported(format!(
                "JSON with more than {MAX_DEPTH} levels is not supported"
            ))),
        }
    }
}

/// A whole scalar, or the bracket that opens an array or an object.
#[derive(Debug, Clone, Copy)]
pub enum Token<'a> {
    Null,
    Boolean(bool),
    Integer(&'a str),
    Float(&'a str),
    Text(Quoted<'a>),
    Array,
    Object,
}

impl Token<'_> {
    pub fn is_scalar(self) -> bool {
        !matches!(self, Self::Array | Self::Object)
    }

    /// Writes a string without its quotes, or a number or a boolean as it stands. The rest have no
    /// such text.
    pub fn write_plain(self, out: &mut String) -> Option<()> {
        match self {
            Self::Boolean(value) => out.push_str(if value { "true" } else { "false" }),
            Self::Integer(number) | Self::Float(number) => out.push_str(number),
            Self::Text(text) => text.write_plain(out),
            Self::Null | Self::Array | Self::Object => return None,
        }
        Some(())
    }
}

pub struct Reader<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    /// Whether the last thing read was an opening bracket, after which no comma comes.
    just_opened: bool,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            depth: 0,
            just_opened: false,
        }
    }

    /// Reads the start of a value. After a bracket, go on with [`Self::next_element`],
    /// [`Self::next_key`] or [`Self::skip`].
    #[inline]
    pub fn token(&mut self) -> Read<Token<'a>> {
        match self.peek_past_blanks() {
            Some(b'"') => self.string().map(Token::Text),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b'{') => self.open(Token::Object),
            Some(b'[') => self.open(Token::Array),
            Some(b't') => self.word("true", Token::Boolean(true)),
            Some(b'f') => self.word("false", Token::Boolean(false)),
            Some(b'n') => self.word("null", Token::Null),
            _ => Err(Fault::Malformed),
        }
    }

    /// Whether the open array has another element, which is then the next value.
    #[inline]
    pub fn next_element(&mut self) -> Read<bool> {
        self.next_item(b']')
    }

    /// The open object's next key, whose value is then the next value.
    #[inline]
    pub fn next_key(&mut self) -> Read<Option<Quoted<'a>>> {
        if !self.next_item(b'}')? {
            return Ok(None);
        }
        if self.peek_past_blanks() != Some(b'"') {
            return Err(Fault::Malformed);
        }
        let key = self.string()?;
        self.expect(b':')?;
        Ok(Some(key))
    }

    /// Passes over the rest of the value that `token` began, and counts its elements or members.
    pub fn skip(&mut self, token: Token<'_>) -> Read<usize> {
        let mut count = 0;
        while match token {
            Token::Array => self.next_element()?,
            Token::Object => self.next_key()?.is_some(),
            _ => false,
        } {
            self.skip_value()?;
            count += 1;
        }
        Ok(count)
    }

    #[inline]
    pub fn skip_value(&mut self) -> Read<()> {
        let token = self.token()?;
        if !token.is_scalar() {
            self.skip(token)?;
        }
        Ok(())
    }

    /// The text of the whole next value.
    pub fn value_text(&mut self) -> Read<&'a str> {
        self.peek_past_blanks();
        let start = self.at;
        self.skip_value()?;
        self.since(start)
    }

    /// Checks that only blanks are left.
    pub fn end(&mut self) -> Read<()> {
        self.peek_past_blanks()
            .map_or(Ok(()), |_| Err(Fault::Malformed))
    }

    #[inline]
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline]
    fn peek_past_blanks(&mut self) -> Option<u8> {
        while self.peek().is_some_and(is_blank) {
            self.at += 1;
        }
        self.peek()
    }

    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Read<()> {
        self.peek_past_blanks();
        if self.take(byte) {
            Ok(())
        } else {
            Err(Fault::Malformed)
        }
    }

    #[inline]
    fn since(&self, start: usize) -> Read<&'a str> {
        self.text.get(start..self.at).ok_or(Fault::Malformed)
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn open(&mut self, token: Token<'a>) -> Read<Token<'a>> {
        self.at += 1;
        self.depth += 1;
        self.just_opened = true;
        if self.depth > MAX_DEPTH {
            Err(Fault::TooDeep)
        } else {
            Ok(token)
        }
    }

    #[inline]
    fn next_item(&mut self, closer: u8) -> Read<bool> {
        let first = std::mem::take(&mut self.just_opened);
        if self.peek_past_blanks() == Some(closer) {
            self.at += 1;
            self.depth = self.depth.saturating_sub(1);
            return Ok(false);
        }
        if first || self.take(b',') {
            Ok(true)
        } else {
            Err(Fault::Malformed)
        }
    }

    fn word(&mut self, word: &str, token: Token<'a>) -> Read<Token<'a>> {
        let rest = self
            .rest()
            .strip_prefix(word.as_bytes())
            .ok_or(Fault::Malformed)?;
        if rest
            .first()
            .is_some_and(|&next| next.is_ascii_alphanumeric() || next == b'_' || !next.is_ascii())
        {
            return Err(Fault::Malformed);
        }
        self.at += word.len();
        Ok(token)
    }

    #[inline]
    fn digits(&mut self) -> Read<usize> {
        let count = self
            .rest()
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        self.at += count;
        if count > 0 {
            Ok(count)
        } else {
            Err(Fault::Malformed)
        }
    }

    #[inline]
    fn number(&mut self) -> Read<Token<'a>> {
        let start = self.at;
        self.take(b'-');
        let leading_zero = self.peek() == Some(b'0');
        if self.digits()? > 1 && leading_zero {
            return Err(Fault::Malformed);
        }
        let whole_end = self.at;
        if self.take(b'.') {
            self.digits()?;
        }
        if self.take(b'e') || self.take(b'E') {
            self.at += usize::from(matches!(self.peek(), Some(b'+' | b'-')));
            self.digits()?;
        }
        if self.depth == 0 && self.peek().is_some_and(|next| !is_blank(next)) {
            return Err(Fault::Malformed);
        }
        let number = self.since(start)?;
        Ok(if self.at == whole_end {
            Token::Integer(number)
        } else {
            Token::Float(number)
        })
    }

    #[inline]
    fn string(&mut self) -> Read<Quoted<'a>> {
        let start = self.at;
        let mut escaped = false;
        self.at += 1;
        loop {
            self.at += plain_length(self.rest());
            if self.take(b'"') {
                return Ok(Quoted::new(self.since(start)?, escaped));
            }
            escaped = true;
            self.at += match self.rest() {
                [
                    b'\\',
                    b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                    ..,
                ] => 2,
                [b'\\', b'u', a, b, c, d, ..]
                    if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) =>
                {
                    6
                }
                _ => return Err(Fault::Malformed),
            };
        }
    }
}

#[inline]
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

/// How many bytes come before the first quote, backslash or control character. Looks at eight at once.
#[inline]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    const fn each(byte: u8) -> u64 {
        u64::from_le_bytes([byte; 8])
    }
    // Sets the top bit of the first byte that is below `bound`, and of no earlier byte.
    let below = |word: u64, bound: u8| word.wrapping_sub(each(bound)) & !word & each(0x80);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = below(word, b' ') | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| !matches!(**byte, ..b' ' | b'"' | b'\\');
    words.len() * 8 + tail.iter().take_while(is_plain).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_special_byte_is_found_in_every_place() {
        for byte in 0..=u8::MAX {
            for filler in [b' ', b'#', b']', 0x80, 0xFF] {
                for place in 0..19 {
                    let mut bytes = [filler; 19];
                    bytes[place] = byte;
                    let special = byte < b' ' || byte == b'"' || byte == b'\\';
                    assert_eq!(plain_length(&bytes), if special { place } else { 19 });
                }
            }
        }
    }
}
