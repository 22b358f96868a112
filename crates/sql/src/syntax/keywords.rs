//! Which words are keywords. To sqlparser every other word is a plain name, so that other dialects'
//! clauses are syntax errors, and their keywords are free for columns, as in Trino.

use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// Trino's reserved words, which are names only when quoted.
#[rustfmt::skip]
pub fn is_reserved(keyword: Keyword) -> bool {
    matches!(
        keyword,
        ALTER | AND | AS | BETWEEN | BY | CASE | CAST | CONSTRAINT | CREATE | CROSS | CUBE
            | DEALLOCATE | DELETE | DESCRIBE | DISTINCT | DROP | ELSE | END | ESCAPE | EXCEPT
            | EXECUTE | EXISTS | EXTRACT | FALSE | FOR | FROM | FULL | GROUP | GROUPING | HAVING
            | IN | INNER | INSERT | INTERSECT | INTO | IS | JOIN | LEFT | LIKE | NATURAL | NOT
            | NULL | ON | OR | ORDER | OUTER | PREPARE | RECURSIVE | RIGHT | ROLLUP | SELECT
            | TABLE | THEN | TRIM | TRUE | UNION | UNNEST | USING | VALUES | WHEN | WHERE | WITH
    )
}

/// The other words that sqlparser must know to read a query.
#[rustfmt::skip]
pub(super) fn is_contextual(keyword: Keyword) -> bool {
    matches!(
        keyword,
        ALL | ANY | ASC | AT | CURRENT | DESC | FETCH | FILTER | FIRST | FOLLOWING | GROUPS
            | IGNORE | LAST | LATERAL | LIMIT | NEXT | NULLS | OFFSET | ONLY | ORDINALITY | OVER
            | PARTITION | PRECEDING | RANGE | RESPECT | ROW | ROWS | SETS | SOME | TIES | TIME
            | UNBOUNDED | WINDOW | WITHIN | ZONE
    )
}

/// Whether a word may follow a query's body.
pub(super) fn follows_query_body(keyword: Keyword) -> bool {
    matches!(
        keyword,
        UNION | INTERSECT | EXCEPT | ORDER | LIMIT | OFFSET | FETCH
    )
}

/// The keywords that a misspelt word is compared with.
#[rustfmt::skip]
pub(super) const SUGGESTED: &[&str] = &[
    "SELECT", "FROM", "WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "OFFSET", "JOIN", "INNER",
    "LEFT", "RIGHT", "OUTER", "CROSS", "USING", "UNION", "INTERSECT", "EXCEPT", "DISTINCT",
    "BETWEEN", "LIKE", "CASE", "WHEN", "THEN", "ELSE", "VALUES", "WITH", "INSERT", "INTO", "CREATE",
    "DROP", "TABLE", "TABLES", "SCHEMA", "SCHEMAS", "CATALOGS", "COLUMNS", "SESSION", "SHOW",
    "DESCRIBE", "EXPLAIN", "ANALYZE", "EXISTS", "PARTITION", "OVER", "DESC", "NULL", "AND",
];

pub(super) fn keyword_of(token: &TokenWithSpan) -> Keyword {
    match &token.token {
        Token::Word(word) => word.keyword,
        _ => NoKeyword,
    }
}

/// Whether a token is this word, unquoted, be it a keyword or not.
pub fn is_word(token: &TokenWithSpan, text: &str) -> bool {
    matches!(&token.token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

/// Whether it begins a query, or the stub of a subquery.
pub fn is_select(word: &datafusion::sql::sqlparser::tokenizer::Word) -> bool {
    word.keyword == SELECT
}
