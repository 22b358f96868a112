//! Cuts a file into statements, and finds the comments that suppress warnings.

use std::ops::Range;

use crate::Dialect;

const DIRECTIVE: &str = "tributary:";

/// One statement, without the comments before it and without its semicolon.
pub(crate) struct Piece {
    pub range: Range<usize>,
    /// Where the next is to be looked for.
    pub next: usize,
    /// Where it would end, had one of its quotes been left open by mistake.
    pub early_end: Option<usize>,
    pub suppressed: Suppressed,
}

#[derive(Default)]
pub(crate) struct Suppressed {
    all: bool,
    rules: Vec<String>,
}

impl Suppressed {
    pub fn covers(&self, rule: &str) -> bool {
        self.all || self.rules.iter().any(|it| it == rule)
    }

    /// Reads `tributary: ignore a, b`. With no names it is for every rule, and a reason may follow.
    fn note(&mut self, comment: &str) {
        let text = comment
            .trim_matches(['-', '/', '*', ' ', '\t', '\r'])
            .to_lowercase();
        let names = text.strip_prefix(DIRECTIVE).map(str::trim_start);
        if let Some(names) = names.and_then(|it| it.strip_prefix("ignore")) {
            self.all |= names.trim().is_empty();
            let names = names
                .split(',')
                .filter_map(|it| it.split_whitespace().next());
            self.rules
                .extend(names.map(|it| it.trim_end_matches(':').replace('_', "-")));
        }
    }
}

/// The next statement from `from` on.
pub(crate) fn next_piece(file: &str, from: usize, dialect: Dialect) -> Option<Piece> {
    let (mut suppressed, mut early_end) = (Suppressed::default(), None);
    let (mut start, mut end, mut position) = (None, from, from);
    while let Some(first) = file[position..].chars().next() {
        let rest = &file[position..];
        if let Some(comment) = comment_at(rest) {
            suppressed.note(comment);
            position += comment.len();
            continue;
        }
        let length = match first {
            ';' if start.is_some() => break,
            ';' | '\u{feff}' => first.len_utf8(),
            _ if first.is_whitespace() => first.len_utf8(),
            _ => {
                let length = match first {
                    '\'' | '"' | '`' => quoted_length(rest, first, dialect),
                    '/' if rest.starts_with("/*") => rest.len(),
                    '\\' if rest.starts_with("\\;") => 2,
                    _ => first.len_utf8(),
                };
                if early_end.is_none() && length > 2 {
                    early_end = line_ending_semicolon(&rest[..length]).map(|at| position + at);
                }
                start.get_or_insert(position);
                end = position + length;
                length
            }
        };
        position += length;
    }
    // A comment on the semicolon's own line is about the statement before it.
    let after = file[position..].strip_prefix(';').unwrap_or_default();
    let after = after.trim_start_matches([' ', '\t']);
    let trailing = comment_at(after).filter(|it| it.starts_with("--"));
    suppressed.note(trailing.unwrap_or_default());
    Some(Piece {
        range: start?..end,
        next: file.len() - after.len() + trailing.map_or(0, str::len),
        early_end,
        suppressed,
    })
}

/// One that is never closed is no comment, so that the parser reports it.
fn comment_at(text: &str) -> Option<&str> {
    if text.starts_with("--") {
        return text.split(['\n', '\r']).next();
    }
    let inside = text.strip_prefix("/*")?;
    Some(&text[..inside.find("*/").map_or(0, |end| end + 4)]).filter(|it| !it.is_empty())
}

/// A doubled quote reads as the end of one string and the start of another.
fn quoted_length(text: &str, quote: char, dialect: Dialect) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        if character == quote {
            return at + 1;
        }
        if character == '\\' && quote != '`' && dialect.has_backslash_escapes() {
            characters.next();
        }
    }
    text.len()
}

fn line_ending_semicolon(text: &str) -> Option<usize> {
    let ends_line = |at: &usize| {
        text[at + 1..]
            .trim_start_matches([' ', '\t', '\r'])
            .starts_with('\n')
    };
    text.match_indices(';').map(|(at, _)| at).find(ends_line)
}
