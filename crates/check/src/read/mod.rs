//! From the text of one statement, in any dialect, to the tree.
//!
//! Queries are read by the engine's own parser, with its limits. What another dialect says in other
//! words is respelled first, token by token and at the same places, so `LATERAL VIEW explode(a) t
//! AS x` arrives as `CROSS JOIN UNNEST(explode(a)) t (x)`. The result means less than the original:
//! it names the same tables and columns in the same roles, and is never run.

mod alter;
mod clauses;
mod create;
mod dialect;
mod head;
mod inserts;
mod lexical;
mod row_changes;
#[cfg(test)]
mod tests;
mod tokens;
mod types;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, VisitMut};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use serde::{Deserialize, Serialize};
use tributary_spi::{ErrorCode, Result};
use tributary_sql::grammar::{
    self, Parsed, Subqueries, expected, identifier, parenthesized, words,
};

use self::head::{Head, Shape};
use self::tokens::Tokens;
use crate::text::Span;
use crate::tree::{Body, Name, Statement};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    #[serde(alias = "presto")]
    Trino,
    Hive,
    Spark,
    Flink,
}

impl std::str::FromStr for Dialect {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.to_lowercase().into())
            .map_err(|_| "the dialects are trino, presto, hive, spark and flink")
    }
}

impl Dialect {
    pub(crate) fn has_backslash_escapes(self) -> bool {
        matches!(self, Self::Hive | Self::Spark)
    }

    /// Whether it converts between text and numbers where Trino would refuse.
    pub(crate) fn converts_freely(self) -> bool {
        matches!(self, Self::Hive | Self::Spark)
    }
}

/// Hive's insert into several tables gives one for each.
pub(crate) fn read(text: &str, dialect: Dialect) -> Result<Vec<Statement>> {
    let tokens = lexical::tokenize(text, dialect)?;
    let (is_explained, rest) = head::without_prefix(&tokens);
    let mut statements = Vec::new();
    for branch in inserts::branches(rest)? {
        let head = Head::of(&branch, dialect);
        let rest = &branch[head.length..];
        let body = match head.shape {
            Shape::Other => other(text, dialect)?,
            _ => parse(&head, rest, dialect)
                .map_err(|error| grammar::suggest_keyword(error, &tokens))?,
        };
        statements.push(Statement {
            span: Span::union_iter(branch.iter().take(head.length.max(1)).map(|it| it.span)),
            kind: head.kind,
            is_explained,
            body,
        });
    }
    Ok(statements)
}

/// Only the engine knows the grammar of its other statements.
fn other(text: &str, dialect: Dialect) -> Result<Body> {
    match (dialect == Dialect::Trino).then(|| tributary_sql::parse_numbered(text)) {
        Some(Err(error)) if error.code == ErrorCode::SyntaxError => Err(error),
        _ => Ok(Body::Other),
    }
}

fn parse(head: &Head, rest: &Tokens, dialect: Dialect) -> Result<Body> {
    let mut tokens = grammar::adapt_tokens(clauses::respell(rest, dialect))?;
    if dialect != Dialect::Trino {
        clauses::restore_keywords(&mut tokens);
    }
    let (trino, foreign) = (grammar::Trino::default(), dialect::Foreign::new(dialect));
    let syntax: &dyn datafusion::sql::sqlparser::dialect::Dialect = match dialect {
        Dialect::Trino => &trino,
        _ => &foreign,
    };
    grammar::parse_inside_out(syntax, &tokens, |parser, subqueries| {
        let mut reader = Reader {
            parser,
            subqueries,
            dialect,
        };
        let body = reader.body(head)?;
        if !reader.at_end() {
            expected::<()>(reader.parser, "the end of the statement")?;
        }
        Ok(body)
    })
}

struct Reader<'r, 'p> {
    parser: &'r mut Parser<'p>,
    subqueries: &'r mut Subqueries<'p>,
    dialect: Dialect,
}

impl<'p> Reader<'_, 'p> {
    fn body(&mut self, head: &Head) -> Parsed<Body> {
        Ok(match head.shape {
            Shape::Query => Body::Query(self.query()?),
            Shape::Insert => self.insert(head.kind.ends_with("OVERWRITE"))?,
            Shape::CreateTable => self.create_table(head.is_temporary)?,
            Shape::CreateView => self.create_view(head.is_temporary)?,
            Shape::Alter => self.alter()?,
            Shape::Update => self.update()?,
            Shape::Delete => self.delete()?,
            Shape::Merge => self.merge()?,
            Shape::Drop => {
                let (if_exists, name) = (self.words("if exists"), self.name()?);
                self.any_word(&["purge", "cascade", "restrict"]);
                Body::Drop { name, if_exists }
            }
            Shape::DropSchema => {
                self.words("if exists");
                let name = self.name()?;
                self.any_word(&["cascade", "restrict"]);
                Body::DropSchema(name)
            }
            Shape::Truncate => {
                let name = self.name()?;
                self.partition()?;
                Body::Truncate(name)
            }
            Shape::UseSchema => Body::UseSchema(self.name()?),
            Shape::UseCatalog => Body::UseCatalog(self.name()?),
            Shape::Other => Body::Other,
        })
    }

    fn words(&mut self, phrase: &str) -> bool {
        words(self.parser, &phrase.split(' ').collect::<Vec<_>>())
    }

    fn any_word(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words(phrase))
    }

    fn expect(&mut self, phrase: &str) -> Parsed<()> {
        match self.words(phrase) {
            true => Ok(()),
            false => expected(self.parser, &phrase.to_uppercase()),
        }
    }

    fn next_is(&self, token: Token) -> bool {
        self.parser.peek_token_ref().token == token
    }

    fn at_end(&self) -> bool {
        self.next_is(Token::EOF)
    }

    /// Whether a parenthesis comes next that does not open a query.
    fn at_list(&self) -> bool {
        let [open, first] = self.parser.peek_tokens_ref();
        let opens_query = matches!(&first.token, Token::Word(word) if grammar::is_select(word));
        open.token == Token::LParen && first.token != Token::LParen && !opens_query
    }

    /// Passes over the next token, or all within the brackets that it opens.
    fn skip(&mut self) {
        let mut depth = 0_usize;
        loop {
            match self.parser.next_token().token {
                Token::LParen | Token::LBracket => depth += 1,
                Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
                Token::EOF => return,
                _ => {}
            }
            if depth == 0 {
                return;
            }
        }
    }

    fn name(&mut self) -> Parsed<Name> {
        let mut parts = vec![identifier(self.parser)?];
        while self.parser.consume_token(&Token::Period) {
            parts.push(identifier(self.parser)?);
        }
        Ok(parts)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.parser.expect_token(&Token::LParen)?;
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        self.parser.expect_token(&Token::RParen)?;
        Ok(items)
    }

    fn column_names(&mut self) -> Parsed<Option<Vec<Ident>>> {
        let names = |parser: &mut Parser| parser.parse_comma_separated(identifier);
        self.at_list()
            .then(|| parenthesized(self.parser, names))
            .transpose()
    }

    /// What `parse` reads, with its subqueries in place of their stubs.
    fn filled<T: VisitMut>(
        &mut self,
        parse: impl FnOnce(&mut Parser<'p>) -> Parsed<T>,
    ) -> Parsed<T> {
        let mut parsed = parse(self.parser)?;
        self.subqueries.fill(&mut parsed);
        Ok(parsed)
    }

    fn query(&mut self) -> Parsed<Box<Query>> {
        self.filled(Parser::parse_query)
    }

    fn expression(&mut self) -> Parsed<Expr> {
        self.filled(Parser::parse_expr)
    }

    fn expression_after(&mut self, word: &str) -> Parsed<Option<Expr>> {
        self.words(word).then(|| self.expression()).transpose()
    }
}
