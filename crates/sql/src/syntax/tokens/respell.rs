//! Trino's clauses that sqlparser cannot read, in words that it can.
//!
//! | Trino | sqlparser |
//! |---|---|
//! | `TABLE t` | `SELECT * FROM t` |
//! | `GROUP BY ALL a` | `GROUP BY a` |
//! | `GROUP BY DISTINCT a` | `GROUP BY $distinct, a` |
//! | `t.* AS (a, b)` | `t.*, $aliases(a, b)` |
//! | `TABLESAMPLE SYSTEM (1) OFFSET 2`, whose `OFFSET` it would take for the sample's | `… WHERE TRUE OFFSET 2` |

use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::keywords::{follows_query_body, is_word, keyword_of};

pub(super) fn respell(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut result = Vec::with_capacity(tokens.len());
    let mut rest = tokens;
    while let [token, after @ ..] = rest {
        match replacement(&result, keyword_of(token), after) {
            Some(words) => {
                result.extend(
                    words
                        .into_iter()
                        .map(|word| TokenWithSpan::new(word, token.span)),
                );
            }
            None => result.push(token.clone()),
        }
        rest = after;
    }
    result
}

fn replacement(
    before: &[TokenWithSpan],
    keyword: Keyword,
    after: &[TokenWithSpan],
) -> Option<Vec<Token>> {
    let word = Token::make_keyword;
    let next = after.first()?;
    let opens_group_by =
        || matches!(before, [.., group, by] if keyword_of(group) == GROUP && keyword_of(by) == BY);
    match (keyword, before) {
        (TABLE, _) if !before.last().is_some_and(takes_table) && is_whole_query(after) => {
            Some(vec![word("SELECT"), Token::Mul, word("FROM")])
        }
        (DISTINCT, _) if opens_group_by() => Some(vec![word("$distinct"), Token::Comma]),
        (ALL, _) if opens_group_by() && starts_group_key(next) => Some(Vec::new()),
        (ALL, _) if opens_group_by() => Some(vec![Token::make_word("all", Some('"'))]),
        (AS, [.., period, star])
            if period.token == Token::Period
                && star.token == Token::Mul
                && next.token == Token::LParen =>
        {
            Some(vec![Token::Comma, word("$aliases")])
        }
        (OFFSET, [.., sample, _, _, _, close])
            if keyword_of(sample) == TABLESAMPLE && close.token == Token::RParen =>
        {
            Some(vec![word("WHERE"), word("TRUE"), word("OFFSET")])
        }
        _ => None,
    }
}

/// Whether `TABLE` after this word belongs to a statement on a table.
fn takes_table(token: &TokenWithSpan) -> bool {
    ["create", "replace", "drop", "alter", "truncate", "on"]
        .iter()
        .any(|word| is_word(token, word))
}

/// Whether the tokens start with a name that ends a query's body.
fn is_whole_query(mut tokens: &[TokenWithSpan]) -> bool {
    while let [part, next, rest @ ..] = tokens {
        if !matches!(part.token, Token::Word(_)) {
            return false;
        }
        if next.token != Token::Period {
            return ends_body(next) || keyword_of(next) == WITH;
        }
        tokens = rest;
    }
    false
}

fn ends_body(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::EOF | Token::RParen) || follows_query_body(keyword_of(token))
}

/// `all` may also be the name of a column.
fn starts_group_key(token: &TokenWithSpan) -> bool {
    match token.token {
        Token::Word(_) => !ends_body(token) && !matches!(keyword_of(token), HAVING | WINDOW | IS),
        Token::LParen | Token::Number(..) | Token::SingleQuotedString(_) => true,
        _ => false,
    }
}
