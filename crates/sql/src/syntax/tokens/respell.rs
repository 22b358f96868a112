//! Trino's clauses that sqlparser cannot read, in words that it can.
//!
//! | Trino | sqlparser |
//! |---|---|
//! | `TABLE t` | `SELECT * FROM t` |
//! | `GROUP BY ALL a` | `GROUP BY a` |
//! | `GROUP BY DISTINCT a` | `GROUP BY $distinct, a` |
//! | `t.* AS (a, b)` | `t.*, $aliases(a, b)` |
//! | `t FOR VERSION AS OF 1` | `t FOR SYSTEM_TIME AS OF 1` |
//! | `t FOR TIMESTAMP AS OF x` | `t TIMESTAMP AS OF x` |
//! | `TABLE(f(1))` | `($table.f(1))` |
//! | `TABLESAMPLE SYSTEM (1) OFFSET 2`, whose `OFFSET` it would take for the sample's | `… WHERE TRUE OFFSET 2` |

use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use crate::syntax::TABLE_FUNCTION_MARK;
use crate::syntax::keywords::{follows_query_body, is_word, keyword_of};

pub(super) fn respell(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut result = Vec::with_capacity(tokens.len());
    let mut rest = tokens;
    while let [token, after @ ..] = rest {
        let of_one = || Some((replacement(&result, keyword_of(token), after)?, after));
        let (words, after) = phrase_replacement(rest)
            .or_else(of_one)
            .unwrap_or_else(|| (vec![token.token.clone()], after));
        let placed = |word| TokenWithSpan::new(word, token.span);
        result.extend(words.into_iter().map(placed));
        rest = after;
    }
    result
}

/// Returns also what follows the phrase.
fn phrase_replacement(tokens: &[TokenWithSpan]) -> Option<(Vec<Token>, &[TokenWithSpan])> {
    let keywords = |words: &[&str]| words.iter().map(|it| Token::make_keyword(it)).collect();
    match tokens {
        [table, open, rest @ ..] if keyword_of(table) == TABLE && open.token == Token::LParen => {
            let mark = Token::make_keyword(TABLE_FUNCTION_MARK);
            Some((vec![Token::LParen, mark, Token::Period], rest))
        }
        [first, kind, third, of, rest @ ..]
            if keyword_of(first) == FOR && keyword_of(third) == AS && is_word(of, "of") =>
        {
            if is_word(kind, "version") {
                Some((keywords(&["FOR", "SYSTEM_TIME", "AS", "OF"]), rest))
            } else {
                is_word(kind, "timestamp").then(|| (keywords(&["TIMESTAMP", "AS", "OF"]), rest))
            }
        }
        _ => None,
    }
}

/// Whether the tokens end with the `THEN INSERT` of a `MERGE`, and perhaps its columns.
fn ends_merge_insert(tokens: &[TokenWithSpan]) -> bool {
    let is_in_list = |it: &&TokenWithSpan| matches!(it.token, Token::Word(_) | Token::Comma);
    let mut back = tokens.iter().rev().peekable();
    if back.next_if(|it| it.token == Token::RParen).is_some() {
        back.find(|it| !is_in_list(it));
    }
    back.map(keyword_of).take(2).eq([INSERT, THEN])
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
        (TABLE, [cache]) if is_word(cache, "cache") => None,
        (TABLE, [.., from, cache]) if is_word(from, "from") && is_word(cache, "cache") => None,
        (TABLE, _) if !before.last().is_some_and(takes_table) && is_whole_query(after) => {
            Some(vec![word("SELECT"), Token::Mul, word("FROM")])
        }
        // These values are no query.
        (VALUES, _) if ends_merge_insert(before) => Some(vec![Token::Word(Word {
            value: "VALUES".to_owned(),
            quote_style: None,
            keyword: NoKeyword,
        })]),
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
    [
        "create",
        "replace",
        "drop",
        "alter",
        "truncate",
        "on",
        "overwrite",
    ]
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
