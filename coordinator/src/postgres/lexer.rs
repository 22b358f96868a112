//! Just enough of SQL's tokens to cut a text into statements and to read their first words.
//!
//! It never fails: whoever parses a statement reports what is wrong with it.

use std::ops::Range;
use std::sync::Arc;

use tributary_spi::Error;

use super::failure::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A keyword, a name or a number.
    Word,
    QuotedName,
    String,
    Symbol,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// In bytes.
    pub start: usize,
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// A word in lower case, or what stands between the quotes.
    pub fn value(&self) -> String {
        let quote = match self.kind {
            Kind::Word | Kind::Symbol => return self.text.to_lowercase(),
            Kind::QuotedName => "\"",
            Kind::String => "'",
        };
        let inside = self.text.split_once(quote).map_or("", |(_, rest)| rest);
        let inside = inside.strip_suffix(quote).unwrap_or(inside);
        inside.replace(&quote.repeat(2), quote)
    }
}

#[derive(Clone)]
pub struct Tokens<'a> {
    rest: &'a str,
    length: usize,
}

pub fn tokens(sql: &str) -> Tokens<'_> {
    Tokens {
        rest: sql,
        length: sql.len(),
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let rest = without_leading_blanks(self.rest);
        let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let (kind, length) = match rest.chars().next()? {
            '"' => (Kind::QuotedName, quoted_length(rest, '"', false)),
            '\'' => (Kind::String, quoted_length(rest, '\'', false)),
            _ if rest.starts_with("E'") || rest.starts_with("e'") => {
                (Kind::String, 1 + quoted_length(rest.get(1..)?, '\'', true))
            }
            // A comment that has no end.
            _ if rest.starts_with("/*") => (Kind::Symbol, rest.len()),
            first if in_word(first) => {
                (Kind::Word, rest.find(|c| !in_word(c)).unwrap_or(rest.len()))
            }
            first => (Kind::Symbol, first.len_utf8()),
        };
        let (text, after) = rest.split_at_checked(length)?;
        self.rest = after;
        Some(Token {
            kind,
            text,
            start: self.length - rest.len(),
        })
    }
}

fn without_leading_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        if let Some(comment) = text.strip_prefix("--") {
            text = comment
                .split_once(['\n', '\r'])
                .map_or("", |(_, rest)| rest);
        } else if let Some((_, rest)) = text.strip_prefix("/*").and_then(|c| c.split_once("*/")) {
            text = rest;
        } else {
            return text;
        }
    }
}

/// The bytes from the opening quote to the closing one, or to the end if there is none.
fn quoted_length(text: &str, quote: char, backslash_escapes: bool) -> usize {
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((at, character)) = characters.next() {
        if character == '\\' && backslash_escapes {
            characters.next();
        } else if character == quote && characters.next_if(|(_, c)| *c == quote).is_none() {
            return at + 1;
        }
    }
    text.len()
}

/// A part of the text of a message.
#[derive(Clone)]
pub struct Text {
    message: Arc<str>,
    range: Range<usize>,
}

impl Text {
    pub fn new(message: String) -> Self {
        Self {
            range: 0..message.len(),
            message: message.into(),
        }
    }

    pub fn as_str(&self) -> &str {
        self.message.get(self.range.clone()).unwrap_or_default()
    }

    pub fn after(&self, bytes: usize) -> Self {
        Self {
            message: Arc::clone(&self.message),
            range: self.range.start + bytes..self.range.end,
        }
    }

    /// Cuts off the first statement that is not empty.
    pub fn next_statement(&mut self) -> Option<Self> {
        let (mut start, mut end, mut is_empty) = (0, self.range.len(), true);
        for token in tokens(self.as_str()) {
            if !token.is(";") {
                is_empty = false;
            } else if is_empty {
                start = token.start + 1;
            } else {
                end = token.start;
                break;
            }
        }
        let mut statement = self.after(start);
        statement.range.end = self.range.start + end;
        self.range.start += end;
        (!is_empty).then_some(statement)
    }

    /// The highest `n` of a `$n`.
    pub fn parameter_count(&self) -> usize {
        tokens(self.as_str())
            .filter_map(|token| token.text.strip_prefix('$')?.parse::<u16>().ok())
            .max()
            .map_or(0, usize::from)
    }

    /// An error in this part, with its position in the whole message.
    pub fn blame(&self, error: Error) -> Failure {
        let position = error.location.map(|location| {
            let before = self.message.get(..self.range.start).unwrap_or_default();
            let lines = self.as_str().split_inclusive('\n');
            let above = lines.take((location.line as usize).saturating_sub(1));
            before.chars().chain(above.flat_map(str::chars)).count() + location.column as usize
        });
        let mut failure = Failure::from(error);
        failure.position = position;
        failure
    }
}
