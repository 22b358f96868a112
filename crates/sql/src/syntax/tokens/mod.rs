//! The token pass: sqlparser's tokens, made Trino's, each still at its place in the text.

mod respell;

use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{self, Span, Token, TokenWithSpan, Tokenizer};
use tributary_spi::{Error, ErrorCode, Result};

use super::dialect::Trino;
use super::errors::{mismatched, syntax_error};
use super::keywords::{is_contextual, is_reserved, is_word, keyword_of};
use super::location;
use crate::limits;

/// Trino's clauses that sqlparser cannot read, by their first words.
const REFUSED: &[(&[&str], &str)] = &[(&["on", "overflow", "truncate"], "ON OVERFLOW TRUNCATE")];

/// The same, by the word before their parenthesis.
const REFUSED_CALLS: &[(&str, &str)] = &[
    ("match_recognize", "MATCH_RECOGNIZE"),
    ("json_table", "JSON_TABLE"),
];

pub(super) fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    as_trinos(lex(&Trino::default(), sql)?)
}

/// All that comes between [`lex`] and the parser. Parameters may be written in either way.
pub fn adapt_tokens(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = as_trinos(tokens)?;
    super::placeholders::number(&mut tokens, true)?;
    super::size::check(&tokens).map(|()| tokens)
}

/// The tokens without white space and without a last semicolon, ending in `Token::EOF`.
pub fn lex(dialect: &dyn Dialect, sql: &str) -> Result<Vec<TokenWithSpan>> {
    let length = sql.chars().count();
    if length > limits::TEXT_LENGTH {
        return Err(Error::new(
            ErrorCode::QueryTextTooLarge,
            format!(
                "Query text length ({length}) exceeds the maximum length ({})",
                limits::TEXT_LENGTH
            ),
        ));
    }
    let mut tokens = Tokenizer::new(dialect, sql)
        .tokenize_with_location()
        .map_err(|error| {
            syntax_error(error.message).at(location(Span::new(error.location, error.location)))
        })?;
    let end = tokens
        .last()
        .map_or(tokenizer::Location::new(1, 1), |token| token.span.end);
    // Trino ends a comment there, and the tokenizer would drop what follows.
    let hides_text = |it: &&TokenWithSpan| {
        matches!(&it.token, Token::Whitespace(tokenizer::Whitespace::SingleLineComment { comment, .. })
            if comment.trim_end().contains('\r'))
    };
    if let Some(comment) = tokens.iter().find(hides_text) {
        let message = "A comment ends in a bare carriage return; end lines with LF or CRLF";
        return Err(syntax_error(message).at(location(comment.span)));
    }
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    tokens.pop_if(|token| token.token == Token::SemiColon);
    tokens.push(TokenWithSpan::new(Token::EOF, Span::new(end, end)));
    Ok(tokens)
}

fn as_trinos(mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let start = Token::EOF;
    let mut previous = &start;
    let mut rest = tokens.as_mut_slice();
    while let Some((token, following)) = rest.split_first_mut() {
        if let Some(next) = following.first() {
            let at = location(token.span);
            adapt(previous, token, next).map_err(|error| error.at(at))?;
        }
        previous = &token.token;
        rest = following;
    }
    refuse_clauses(&tokens)?;
    Ok(respell::respell(&tokens))
}

fn adapt(previous: &Token, token: &mut TokenWithSpan, next: &TokenWithSpan) -> Result<()> {
    use Keyword::{ANY, AT, BERNOULLI, FILTER, LATERAL, SOME, SYSTEM, TABLESAMPLE};
    let Span { start, end } = token.span;
    let touches_word = end == next.span.start
        && matches!(&next.token, Token::Word(word) if word.quote_style.is_none());
    match &mut token.token {
        Token::Word(word) if word.quote_style == Some('`') => {
            return Err(syntax_error(
                "backquoted identifiers are not supported; use double quotes to quote identifiers",
            ));
        }
        Token::Word(word) if word.value.is_empty() => {
            return Err(syntax_error("Zero-length delimited identifier not allowed"));
        }
        Token::Word(word) => {
            let is_keyword = match word.keyword {
                ANY | SOME | FILTER | LATERAL => next.token == Token::LParen,
                AT => is_word(next, "time"),
                TABLESAMPLE => matches!(keyword_of(next), BERNOULLI | SYSTEM),
                BERNOULLI | SYSTEM => {
                    matches!(previous, Token::Word(word) if word.keyword == TABLESAMPLE)
                }
                keyword => is_reserved(keyword) || is_contextual(keyword),
            };
            if *previous == Token::Period || !is_keyword {
                word.keyword = Keyword::NoKeyword;
            }
        }
        Token::Number(_, long) if *long || touches_word => {
            return Err(syntax_error(
                "identifiers must not start with a digit; surround the identifier with double quotes",
            ));
        }
        Token::Number(digits, _) => digits.retain(|digit| digit != '_'),
        // sqlparser gives `0xFF`, a number, the token of `X'FF'`, which is one character longer.
        Token::HexStringLiteral(digits)
            if start.line == end.line && end.column - start.column == digits.len() as u64 + 2 =>
        {
            let value = i64::from_str_radix(digits, 16)
                .map_err(|_| syntax_error(format!("Invalid numeric literal: 0x{digits}")))?;
            token.token = Token::Number(value.to_string(), false);
        }
        Token::UnicodeStringLiteral(text) => {
            token.token = Token::SingleQuotedString(std::mem::take(text));
        }
        Token::Placeholder(text) if is_parameter(text) => {}
        Token::Placeholder(_) => return Err(mismatched(token, None)),
        _ => {}
    }
    Ok(())
}

fn is_parameter(text: &str) -> bool {
    text == "?"
        || text
            .strip_prefix('$')
            .is_some_and(|number| number.parse::<usize>().is_ok())
}

fn refuse_clauses(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::{FROM, GROUP, HAVING, JOIN, ON, ORDER, SELECT, UNION, WHERE};
    let mut rest = match tokens {
        [first, _name, _from, statement @ ..] if is_word(first, "prepare") => statement,
        _ => tokens,
    };
    while let [token, next, ..] = rest {
        let starts_with = |words: &[&str]| {
            words.len() <= rest.len() && rest.iter().zip(words).all(|(t, word)| is_word(t, word))
        };
        if let Some((_, clause)) = REFUSED.iter().find(|(words, _)| starts_with(words)) {
            return Err(refusal(clause).at(location(token.span)));
        }
        if next.token == Token::LParen
            && let Some((_, clause)) = REFUSED_CALLS.iter().find(|(word, _)| is_word(token, word))
        {
            return Err(refusal(clause).at(location(token.span)));
        }
        // sqlparser would take any keyword for the name of a table.
        if matches!(keyword_of(token), FROM | JOIN)
            && matches!(
                keyword_of(next),
                SELECT | FROM | JOIN | ON | WHERE | GROUP | HAVING | ORDER | UNION
            )
        {
            return Err(mismatched(next, Some("a table or a subquery")));
        }
        rest = &rest[1..];
    }
    Ok(())
}

fn refusal(what: &str) -> Error {
    Error::not_supported(format!("{what} is not supported"))
}
