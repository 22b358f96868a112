//! Places in a statement, and the way back from them to the file that the user wrote.

use std::collections::BTreeMap;
use std::ops::Range;

use datafusion::sql::sqlparser::tokenizer;
use tributary_spi::{Error, ErrorCode, Location, Result};

/// Stands in for a variable that has no value. A name or a string that holds it is unknown.
pub(crate) const UNDEFINED: &str = "__undefined__";
const MAX_EXPANDED_BYTES: usize = 4_000_000;

/// Lines and characters of a statement, counted from 1. An empty one is no place.
pub(crate) use tokenizer::Span;

pub(crate) fn span_at(at: Option<Location>) -> Span {
    let at = at.map_or((0, 0), |at| (at.line.into(), at.column.into()));
    Span::new(at.into(), at.into())
}

/// A statement with its `${variables}` filled in.
#[derive(Default)]
pub(crate) struct Expanded {
    pub text: String,
    /// Where each value lies here, and where its variable does in the original.
    values: Vec<(Range<usize>, Range<usize>)>,
    line_starts: Vec<usize>,
    /// Each name, and where it lies in the original.
    pub undefined: Vec<(String, Range<usize>)>,
}

impl Expanded {
    /// With no `variables`, the text stays as it is.
    pub fn new(original: &str, variables: Option<&BTreeMap<String, String>>) -> Result<Self> {
        let (mut text, mut values, mut undefined) = (String::new(), Vec::new(), Vec::new());
        let mut copied = 0;
        for (start, _) in original.match_indices("${").filter(|_| variables.is_some()) {
            let rest = &original[start + 2..];
            let end = rest.find(['}', '\n', '$']);
            let Some(length) = end.filter(|end| rest[*end..].starts_with('}')) else {
                continue;
            };
            let (name, written) = (rest[..length].trim(), start..start + length + 3);
            let value = variables.and_then(|all| all.get(plain_variable(name)));
            if value.is_none() {
                undefined.push((name.to_owned(), written.clone()));
            }
            text.push_str(&original[copied..start]);
            let begin = text.len();
            text.push_str(value.map_or(UNDEFINED, String::as_str));
            if text.len() > MAX_EXPANDED_BYTES {
                let message =
                    format!("Its variables make it longer than {MAX_EXPANDED_BYTES} bytes");
                return Err(Error::new(ErrorCode::QueryTextTooLarge, message));
            }
            copied = written.end;
            values.push((begin..text.len(), written));
        }
        text.push_str(&original[copied..]);
        let ends = text.match_indices('\n').map(|(at, _)| at + 1);
        Ok(Self {
            line_starts: [0].into_iter().chain(ends).collect(),
            text,
            values,
            undefined,
        })
    }

    /// The span's bytes, with the brackets that it opens. One that is a point covers its word.
    pub fn range(&self, span: Span) -> Range<usize> {
        let start = self.offset(span.start);
        let mut end = self.offset(span.end).max(start);
        if start == end {
            let rest = &self.text[start..];
            let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_');
            end += word.unwrap_or(rest.len()).max(rest.ceil_char_boundary(1));
        }
        // The tree has no place for the `(*)` of a call, or for the string of `DATE '…'`.
        let rest = &self.text[end..];
        if self.text[start..end].ends_with(char::is_alphabetic) {
            let string = rest.strip_prefix(" '").and_then(|it| it.find('\''));
            end += string.map_or(usize::from(rest.starts_with('(')), |length| length + 3);
        }
        let count = |bracket| self.text[start..end].matches(bracket).count();
        for _ in count(')')..count('(') {
            match self.text[end..].find(')') {
                Some(more) => end += more + 1,
                None => break,
            }
        }
        start..end
    }

    pub fn quote(&self, span: Span) -> &str {
        &self.text[self.range(span)]
    }

    /// A range that begins or ends in a value takes in its whole variable.
    pub fn in_original(&self, range: Range<usize>) -> Range<usize> {
        let place = |offset: usize, is_end: bool| {
            let is_past =
                |value: &Range<usize>| value.start < offset || (value.start == offset && !is_end);
            let before = self.values.partition_point(|(value, _)| is_past(value));
            match before.checked_sub(1).and_then(|last| self.values.get(last)) {
                None => offset,
                Some((value, written)) if offset >= value.end => written.end + offset - value.end,
                Some((_, written)) if is_end => written.end,
                Some((_, written)) => written.start,
            }
        };
        let start = place(range.start, false);
        start..place(range.end, true).max(start)
    }

    fn offset(&self, at: tokenizer::Location) -> usize {
        let line = (at.line as usize).saturating_sub(1);
        let start = self
            .line_starts
            .get(line)
            .copied()
            .unwrap_or(self.text.len());
        let mut characters = self.text[start..].char_indices();
        let found = characters.nth((at.column as usize).saturating_sub(1));
        found.map_or(self.text.len(), |(within, _)| start + within)
    }
}

/// Hive's namespaces make no difference to a check.
pub(crate) fn plain_variable(name: &str) -> &str {
    let namespaces = ["hivevar:", "hiveconf:", "var:", "sparkconf:"];
    namespaces
        .iter()
        .find_map(|it| name.strip_prefix(it))
        .unwrap_or(name)
}

/// A place in a file, from which later ones are found without reading all before it again.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    offset: usize,
    pub line: usize,
    pub column: usize,
}

impl Cursor {
    pub const START: Self = Self {
        offset: 0,
        line: 1,
        column: 1,
    };

    pub fn forward_to(self, offset: usize, file: &str) -> Self {
        let passed = file.get(self.offset..offset).unwrap_or_default();
        let (column, last_line) = match passed.rsplit_once('\n') {
            Some((_, last_line)) => (1, last_line),
            None => (self.column, passed),
        };
        Self {
            offset,
            line: self.line + passed.matches('\n').count(),
            column: column + last_line.chars().count(),
        }
    }
}
