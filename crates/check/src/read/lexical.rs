//! Other dialects' quotes, numbers and operators, as Trino's tokens.

use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};
use tributary_spi::Result;
use tributary_sql::grammar;

use super::Dialect;
use super::dialect::Foreign;
use super::tokens::{Tokens, is_any, is_word, spelled, starts_with};

const NUMBER_SUFFIXES: &[&str] = &["l", "s", "y", "d", "f", "bd"];
const GENERIC_TYPES: &[&str] = &["array", "map", "struct", "row", "multiset", "uniontype"];
/// Trino reserves these, and the others have columns of such names.
const UNRESERVED: &[&str] = &["deallocate", "prepare", "execute"];
/// Functions whose first argument is the bare name of a unit of time.
const TAKE_UNITS: &[&str] = &[
    "timestampadd",
    "timestampdiff",
    "dateadd",
    "date_add",
    "datediff",
    "date_diff",
];
#[rustfmt::skip]
pub(super) const TIME_UNITS: &[&str] = &[
    "year", "years", "quarter", "month", "months", "week", "weeks", "day", "days", "hour", "hours",
    "minute", "minutes", "second", "seconds", "millisecond", "milliseconds", "microsecond",
    "microseconds",
];

/// They end in `Token::EOF`.
pub(super) fn tokenize(text: &str, dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    if dialect == Dialect::Trino {
        return grammar::lex(&grammar::Trino::default(), text);
    }
    let tokens = grammar::lex(&Foreign::new(dialect), text)?;
    let (mut result, mut rest) = (Vec::with_capacity(tokens.len()), tokens.as_slice());
    let mut open_types = 0_usize;
    while let [token, after @ ..] = rest {
        let follows_type = result
            .last()
            .is_some_and(|last| is_any(last, GENERIC_TYPES));
        let (replacement, taken) = match token.token {
            Token::Lt if follows_type => {
                open_types += 1;
                (None, 1)
            }
            Token::Gt => {
                open_types = open_types.saturating_sub(1);
                (None, 1)
            }
            Token::Word(_)
                if dialect == Dialect::Flink
                    && is_word(token, "default_catalog")
                    && after.first().is_some_and(|it| it.token == Token::Period) =>
            {
                (Some(Vec::new()), 2)
            }
            Token::Word(_) if dialect == Dialect::Flink && is_word(token, "default_database") => {
                let name = Token::make_word("default", Some('"'));
                (Some(vec![TokenWithSpan::new(name, token.span)]), 1)
            }
            Token::ShiftRight
                if open_types == 0 && after.first().is_some_and(|it| it.token == Token::Gt) =>
            {
                (None, 2)
            }
            Token::ShiftRight if open_types > 0 => {
                open_types = open_types.saturating_sub(2);
                (Some(spelled("> >", token)), 1)
            }
            _ => pair(&result, token, after).map_or_else(
                || (single(&result, token, after), 1),
                |it| (Some(vec![it]), 2),
            ),
        };
        match replacement {
            Some(tokens) => result.extend(tokens),
            None => result.push(token.clone()),
        }
        rest = &rest[taken..];
    }
    Ok(result)
}

/// Two tokens that touch, and are one.
fn pair(before: &Tokens, first: &TokenWithSpan, after: &Tokens) -> Option<TokenWithSpan> {
    let second = after.first()?;
    let token = match (&first.token, &second.token) {
        _ if starts_with(after, "to") && is_word(first, "similar") => Token::make_keyword("LIKE"),
        (Token::SingleQuotedString(one), Token::SingleQuotedString(other))
            if !before.last().is_some_and(|it| is_word(it, "comment")) =>
        {
            Token::SingleQuotedString(format!("{one}{other}"))
        }
        _ if first.span.end != second.span.start => return None,
        (Token::Number(digits, _), _) if is_any(second, NUMBER_SUFFIXES) => {
            Token::Number(digits.clone(), false)
        }
        (Token::Number(digits, is_long), Token::Word(word)) if word.quote_style.is_none() => {
            let letter = if *is_long { "l" } else { "" };
            Token::make_word(&format!("{digits}{letter}{}", word.value), Some('"'))
        }
        (_, Token::SingleQuotedString(text) | Token::DoubleQuotedString(text))
            if is_word(first, "r") =>
        {
            Token::SingleQuotedString(text.clone())
        }
        _ => return None,
    };
    Some(TokenWithSpan::new(
        token,
        Span::new(first.span.start, second.span.end),
    ))
}

fn single(before: &Tokens, token: &TokenWithSpan, after: &Tokens) -> Option<Vec<TokenWithSpan>> {
    let one = |new| Some(vec![TokenWithSpan::new(new, token.span)]);
    let is_called = starts_with(after, "(");
    let is_followed_by_operand = after.first().is_some_and(|next| {
        !matches!(
            next.token,
            Token::Comma | Token::RParen | Token::Period | Token::Eq | Token::EOF
        )
    });
    let follows_operand = before.last().is_some_and(|last| match &last.token {
        Token::Word(word) => !grammar::is_reserved(word.keyword) || is_any(last, &["not", "end"]),
        other => matches!(
            other,
            Token::RParen | Token::RBracket | Token::Number(..) | Token::SingleQuotedString(_)
        ),
    });
    let is_infix = follows_operand && is_followed_by_operand;
    let phrase = match &token.token {
        Token::DoubleQuotedString(text) => return one(Token::SingleQuotedString(text.clone())),
        Token::Number(digits, true) => return one(Token::Number(digits.clone(), false)),
        Token::Word(word) if word.quote_style.is_some() => {
            return one(Token::make_word(&word.value, Some('"')));
        }
        Token::Word(word)
            if (is_any(token, UNRESERVED) && !before.is_empty())
                || (is_any(token, &["left", "right"]) && is_called)
                || (is_word(token, "exists") && is_called && !opens_query(after)) =>
        {
            return one(Token::make_word(&word.value, Some('"')));
        }
        Token::Word(word) if is_unit_argument(before, token, after) => {
            return one(Token::SingleQuotedString(word.value.clone()));
        }
        Token::DoubleEq => "=",
        Token::Spaceship => "IS NOT DISTINCT FROM",
        Token::ExclamationMark => "NOT",
        Token::Overlap => "AND",
        Token::Tilde => "-",
        _ if is_infix && is_any(token, &["rlike", "regexp", "ilike"]) => "LIKE",
        _ if is_infix && is_word(token, "div") => "/",
        _ if is_word(token, "minus") && (opens_query(after) || starts_with(after, "all")) => {
            "EXCEPT"
        }
        _ => return None,
    };
    Some(spelled(phrase, token))
}

fn opens_query(tokens: &Tokens) -> bool {
    // More than this are refused later.
    let mut nearby = tokens.iter().take(200);
    let first = nearby.find(|it| it.token != Token::LParen);
    first.is_some_and(|it| is_any(it, &["select", "with", "values"]))
}

/// `TIMESTAMPADD(DAY, 1, t)` has one, and `date_add(day, 1)` adds to a column.
fn is_unit_argument(before: &Tokens, token: &TokenWithSpan, after: &Tokens) -> bool {
    let [.., function, open] = before else {
        return false;
    };
    let commas = || {
        let nearby = &after[..after.len().min(200)];
        let own = super::tokens::outermost(nearby).map(|at| &nearby[at].token);
        own.take_while(|it| **it != Token::RParen)
            .filter(|it| **it == Token::Comma)
            .count()
    };
    open.token == Token::LParen
        && is_any(function, TAKE_UNITS)
        && is_any(token, TIME_UNITS)
        && after.first().is_some_and(|it| it.token == Token::Comma)
        && commas() == 2
}
