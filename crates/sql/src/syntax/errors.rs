//! Syntax errors in Trino's words, with their position.

use std::sync::LazyLock;

use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use regex::Regex;
use tributary_spi::{Error, ErrorCode, Location, nearest_name};

use super::keywords::SUGGESTED;
use super::location;
use crate::limits;

pub(super) fn syntax_error(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::SyntaxError, message)
}

pub(super) fn mismatched(found: &TokenWithSpan, expected: Option<&str>) -> Error {
    let text = match &found.token {
        Token::EOF => "<EOF>".to_owned(),
        token => token.to_string(),
    };
    let expecting = expected
        .map(|what| format!(". Expecting: {what}"))
        .unwrap_or_default();
    syntax_error(format!("mismatched input '{text}'{expecting}")).at(location(found.span))
}

/// sqlparser's errors are text, which ends in the position if it knows one.
static PARSER_MESSAGE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?s)^(?:Expected: (.*?), found:? .*|(.*)) at Line: (\d+), Column: (\d+)$").ok()
});

/// `tokens` are the whole statement's.
pub(super) fn from_parser(error: ParserError, tokens: &[TokenWithSpan]) -> Error {
    let message = match error {
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => message,
        ParserError::RecursionLimitExceeded => return limits::NESTING.exceeded(),
    };
    let Some(parts) = PARSER_MESSAGE
        .as_ref()
        .and_then(|pattern| pattern.captures(&message))
    else {
        // Only the end of the text has no position.
        let expected = message
            .strip_prefix("Expected: ")
            .and_then(|rest| rest.split_once(", found"));
        return match (expected, tokens.last()) {
            (Some((expected, _)), Some(end)) => mismatched(end, Some(expected)),
            _ => syntax_error(message),
        };
    };
    let number = |group| {
        parts
            .get(group)
            .and_then(|digits| digits.as_str().parse().ok())
    };
    let at = number(3)
        .zip(number(4))
        .map(|(line, column)| Location { line, column });
    match (
        parts.get(1),
        index_at(tokens, at).and_then(|index| tokens.get(index)),
    ) {
        (Some(expected), Some(found)) => mismatched(found, Some(expected.as_str())),
        _ => syntax_error(parts.get(2).map_or(message.as_str(), |text| text.as_str())).at(at),
    }
}

fn index_at(tokens: &[TokenWithSpan], at: Option<Location>) -> Option<usize> {
    let Location { line, column } = at?;
    let start = |token: &TokenWithSpan| (token.span.start.line, token.span.start.column);
    // Another dialect's clauses may have been put in another order.
    tokens
        .iter()
        .position(|token| start(token) == (line.into(), column.into()))
}

/// A misspelt keyword is often taken for an alias, so the word before the error is suspect too.
pub fn suggest_keyword(error: Error, tokens: &[TokenWithSpan]) -> Error {
    let Some(index) = index_at(tokens, error.location) else {
        return error;
    };
    if error.code != ErrorCode::SyntaxError {
        return error;
    }
    let misspelt = tokens
        .iter()
        .take(index + 1)
        .skip(index.saturating_sub(1))
        .filter_map(|token| match &token.token {
            Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_uppercase()),
            _ => None,
        })
        .filter(|word| word.len() > 2 && !SUGGESTED.contains(&word.as_str()))
        .find(|word| nearest_name(word, SUGGESTED).is_some());
    match misspelt {
        Some(word) => error.suggest(&word, SUGGESTED),
        None => error,
    }
}
