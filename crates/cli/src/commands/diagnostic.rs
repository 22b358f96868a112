//! A failed statement as the user sees it:
//!
//! ```text
//! COLUMN_NOT_FOUND: line 1:8: Column 'totalprise' cannot be resolved
//!   SELECT totalprise FROM orders
//!          ^^^^^^^^^^
//!   Did you mean 'totalprice'?
//! ```

use tributary_client::{Location, QueryError};
use unicode_width::UnicodeWidthStr;

use super::script::Statement;
use super::terminal::harmless;

const SUGGESTION: &str = ". Did you mean ";
/// How many characters of a long line are shown on each side of the fault.
const CONTEXT: usize = 70;

pub fn describe(error: &QueryError, statement: &Statement) -> String {
    let (message, suggestion) = match error.message.rsplit_once(SUGGESTION) {
        Some((message, name)) => (message, format!("\n  Did you mean {name}")),
        None => (error.message.as_str(), String::new()),
    };
    let name = &error.name;
    let Some((at, offset)) = error
        .location
        .filter(|_| !names_prepared_statement(statement.text))
        .and_then(|at| Some((at, offset_of(at, statement.text)?)))
    else {
        return format!("{name}: {message}{suggestion}");
    };
    // The server counts from the start of the statement, and the user from the start of the script.
    let message = message
        .strip_prefix(&format!("line {}:{}: ", at.line, at.column))
        .unwrap_or(message);
    let (before, after) = statement.script.split_at(statement.offset + offset);
    let line = before.matches('\n').count() + 1;
    let before = before.rsplit('\n').next().unwrap_or_default();
    let column = before.chars().count() + 1;
    let excerpt = excerpt(before, after.lines().next().unwrap_or_default());
    format!("{name}: line {line}:{column}: {message}\n{excerpt}{suggestion}")
}

/// The position of an error is then most likely one in the prepared text, which is not at hand.
fn names_prepared_statement(sql: &str) -> bool {
    let words: Vec<_> = sql
        .split_whitespace()
        .take(3)
        .map(str::to_lowercase)
        .collect();
    match words.as_slice() {
        [first, second, ..] if first == "execute" => !second.starts_with("immediate"),
        [first, second, _] if first == "describe" => second == "input" || second == "output",
        _ => false,
    }
}

fn offset_of(at: Location, text: &str) -> Option<usize> {
    let mut lines = text.split('\n');
    let start: usize = lines
        .by_ref()
        .take(at.line.checked_sub(1)?)
        .map(|line| line.len() + 1)
        .sum();
    let line = lines.next()?;
    let within = line
        .char_indices()
        .nth(at.column.saturating_sub(1))
        .map_or(line.len(), |(index, _)| index);
    Some(start + within)
}

/// The line, and carets under the word that `after` begins with.
fn excerpt(before: &str, after: &str) -> String {
    let before = match before.char_indices().nth_back(CONTEXT) {
        Some((start, _)) => format!("...{}", &before[start..]),
        None => before.to_owned(),
    };
    let after = match after.char_indices().nth(CONTEXT) {
        Some((end, _)) => format!("{}...", &after[..end]),
        None => after.to_owned(),
    };
    let shown = |text: &str| harmless(&text.replace('\t', " ")).into_owned();
    let (before, after) = (shown(&before), shown(&after));
    let word = after
        .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.')
        .next()
        .unwrap_or_default();
    let carets = "^".repeat(word.trim_end_matches('.').width().max(1));
    format!(
        "  {before}{after}\n  {}{carets}",
        " ".repeat(before.width())
    )
}
