//! The unit that a column's numbers are in.

use std::sync::{Arc, LazyLock};

use regex::Regex;

pub(crate) const SECONDS: &str = "seconds";

#[rustfmt::skip]
const SPELLINGS: &[(&str, &[&str])] = &[
    ("nanoseconds", &["ns", "nanos", "nanosecond"]),
    ("microseconds", &["us", "µs", "micros", "microsecond"]),
    ("milliseconds", &["ms", "millis", "millisecond"]),
    (SECONDS, &["s", "sec", "secs", "second"]),
    ("minutes", &["min", "mins", "minute"]),
    ("hours", &["h", "hour"]),
    ("days", &["d", "day"]),
    ("bytes", &["b", "byte"]),
    ("cents", &["cent"]),
];

/// Any other word is a unit of its own.
pub(crate) fn named(word: &str) -> Arc<str> {
    let word = word.trim().to_lowercase();
    let known = SPELLINGS
        .iter()
        .find(|(_, others)| others.contains(&word.as_str()));
    known.map_or(word.as_str(), |(name, _)| name).into()
}

/// `@unit(ms)`, `unit: ms` or `unit=ms`, anywhere in a column's comment.
pub(crate) fn in_comment(comment: &str) -> Option<Arc<str>> {
    static DECLARED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(?:@unit\s*\(|\bunit\s*[:=])\s*(\w+)").expect("a valid pattern")
    });
    // The pattern is slow to compile, and few comments have the word.
    comment.to_lowercase().contains("unit").then_some(())?;
    Some(named(DECLARED.captures(comment)?.get(1)?.as_str()))
}

pub(crate) fn is_time(unit: &str) -> bool {
    SPELLINGS.iter().take(7).any(|(name, _)| *name == unit)
}
