//! `INSERT`, and Hive's ways to write its `WITH` and `FROM` first.

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use tributary_spi::{Error, ErrorCode, Result};
use tributary_sql::grammar::{Parsed, identifier};

use super::Reader;
use super::tokens::{Tokens, is_any, is_word, outermost, spelled, starts_with};
use crate::tree::{Body, Insert};

const MAX_BRANCHES: usize = 100;
/// Each branch has its own copy of what they share.
const MAX_TOKENS: usize = 2_000_000;
const AFTER_FROM: &[&str] = &[
    "lateral",
    "where",
    "group",
    "having",
    "order",
    "sort",
    "distribute",
    "cluster",
    "limit",
    "window",
];

/// `WITH w FROM f INSERT a SELECT x INSERT b SELECT y` as `INSERT a WITH w SELECT x FROM f` and
/// `INSERT b WITH w SELECT y FROM f`. Any other statement stays as it is.
pub(super) fn branches(tokens: &Tokens) -> Result<Vec<Vec<TokenWithSpan>>> {
    let unchanged = || Ok(vec![tokens.to_vec()]);
    let Some((end, words)) = tokens
        .split_last()
        .filter(|_| starts_with(tokens, "with") || starts_with(tokens, "from"))
    else {
        return unchanged();
    };
    let find = |tokens: &Tokens, wanted: &[&str]| {
        outermost(tokens).find(|at| is_any(&tokens[*at], wanted))
    };
    let Some(first) = find(words, &["insert", "select"]) else {
        return unchanged();
    };
    let (with, from) = words[..first].split_at(find(&words[..first], &["from"]).unwrap_or(first));
    let starts = outermost(words).filter(|at| *at == first || is_word(&words[*at], "insert"));
    let starts = Vec::from_iter(starts.chain([words.len()]));
    if from.is_empty() && is_word(&words[first], "select") {
        return unchanged();
    }
    if starts.len() > MAX_BRANCHES + 1 || starts.len() * first > MAX_TOKENS {
        let message = format!(
            "The statement is too large: it has more than {MAX_BRANCHES} inserts, or they share too much"
        );
        return Err(Error::new(ErrorCode::QueryTextTooLarge, message));
    }
    let branch = |bounds: &[usize]| {
        let own = &words[bounds[0]..bounds[1]];
        let opens_query = |at: &usize| {
            let word = own.get(at + usize::from(own[*at].token == Token::LParen));
            word.is_some_and(|it| is_any(it, &["select", "values"]))
        };
        let (target, query) = own.split_at(outermost(own).find(opens_query).unwrap_or(own.len()));
        let (select, rest) = query.split_at(find(query, AFTER_FROM).unwrap_or(query.len()));
        [target, with, select, from, rest, std::slice::from_ref(end)].concat()
    };
    let mut branches: Vec<_> = starts.windows(2).map(branch).collect();
    for tokens in branches
        .iter_mut()
        .filter(|it| starts_with(it, "insert table"))
    {
        tokens.splice(1..1, spelled("INTO", &tokens[0]));
    }
    Ok(branches)
}

impl Reader<'_, '_> {
    pub(super) fn insert(&mut self, overwrites: bool) -> Parsed<Body> {
        let is_directory = matches!(
            self.parser.peek_nth_token_ref(1).token,
            Token::SingleQuotedString(_)
        );
        let table = match (is_directory && self.words("directory")) || self.words("local directory")
        {
            true => {
                while !self.at_end() && !is_any(self.parser.peek_token_ref(), &["select", "with"]) {
                    self.skip();
                }
                None
            }
            false => Some(self.name()?),
        };
        let (listed, partition) = (self.column_names()?, self.partition()?);
        self.words("if not exists");
        Ok(Body::Insert(Insert {
            table,
            columns: listed.or(self.column_names()?),
            partition,
            is_by_name: self.words("by name"),
            overwrites,
            query: self.query()?,
        }))
    }

    pub(super) fn partition(&mut self) -> Parsed<Vec<(Ident, Option<Expr>)>> {
        if !self.words("partition") {
            return Ok(Vec::new());
        }
        self.list(|this| {
            let column = identifier(this.parser)?;
            let has_value = this.parser.consume_token(&Token::Eq);
            Ok((column, has_value.then(|| this.expression()).transpose()?))
        })
    }
}
