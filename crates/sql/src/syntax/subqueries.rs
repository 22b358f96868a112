//! Parses each parenthesised query on its own, innermost first.
//!
//! At a parenthesis sqlparser tries one reading and then another, which takes exponential time over
//! nested subqueries and reports the error of the wrong reading. Here the enclosing query sees only
//! a stub, `(SELECT n)`, which is swapped for the n-th subquery afterwards.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Query, SelectItem, SetExpr, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Word};
use tributary_spi::{Error, Result};

use super::errors::from_parser;
use super::keywords::{follows_query_body, keyword_of};
use crate::limits;

/// The tokens of `(SELECT n)`.
const STUB_LENGTH: usize = 4;
const MOST_ERRORS: usize = 100;

pub enum Failure {
    Syntax(ParserError),
    Refused(Error),
}

impl From<ParserError> for Failure {
    fn from(error: ParserError) -> Self {
        Self::Syntax(error)
    }
}

/// `read` reads the statement, and has the subqueries fill whatever it has parsed.
pub fn parse_inside_out<'a, T>(
    dialect: &'a dyn Dialect,
    tokens: &'a [TokenWithSpan],
    read: impl FnOnce(&mut Parser<'a>, &mut Subqueries<'a>) -> Result<T, Failure>,
) -> Result<T> {
    let mut subqueries = Subqueries {
        dialect,
        text: tokens,
        parsed: Vec::new(),
        errors: Vec::new(),
    };
    let mut outline = Vec::with_capacity(tokens.len());
    let mut open = Vec::new();
    for token in tokens {
        if token.token == Token::EOF {
            while let Some(start) = open.pop() {
                subqueries.extract(&mut outline, start);
            }
        }
        outline.push(token.clone());
        match token.token {
            Token::LParen => open.push(outline.len()),
            Token::RParen => open
                .pop()
                .into_iter()
                .for_each(|start| subqueries.extract(&mut outline, start)),
            _ => {}
        }
    }
    let result = read(&mut subqueries.parser(outline), &mut subqueries);
    let result = result.map_err(|failure| match failure {
        Failure::Syntax(error) => from_parser(error, tokens),
        Failure::Refused(error) => error,
    });
    let first_error = result
        .as_ref()
        .err()
        .into_iter()
        .chain(&subqueries.errors)
        .min_by_key(|error| error.location.map(|at| (at.line, at.column)));
    first_error.cloned().map_or(result, Err)
}

pub struct Subqueries<'a> {
    dialect: &'a dyn Dialect,
    text: &'a [TokenWithSpan],
    parsed: Vec<Option<Box<Query>>>,
    errors: Vec<Error>,
}

impl<'a> Subqueries<'a> {
    fn parser(&self, tokens: Vec<TokenWithSpan>) -> Parser<'a> {
        Parser::new(self.dialect)
            .with_recursion_limit(4 * limits::NESTING.max + limits::OPERATOR_CHAIN.max)
            .with_tokens_with_locations(parenthesize_values(tokens))
    }

    /// If `outline[start..]` is a query and its closing parenthesis, leaves a stub in its place.
    fn extract(&mut self, outline: &mut Vec<TokenWithSpan>, start: usize) {
        let Some(tokens @ [first, .., last]) = outline.get(start..) else {
            return;
        };
        if !is_query(tokens) {
            return;
        }
        let (first, last) = (first.clone(), last.span);
        let mut parser = self.parser(outline.split_off(start));
        let query = parser
            .parse_query()
            .and_then(|query| parser.expect_token(&Token::RParen).map(|_| query));
        let query = match query {
            Ok(mut query) => {
                self.fill(&mut query);
                Some(query)
            }
            Err(error) => {
                // Only the first in the text is reported, and finding each in it takes time.
                if self.errors.len() < MOST_ERRORS {
                    self.errors.push(from_parser(error, self.text));
                }
                None
            }
        };
        let select = Word {
            value: first.token.to_string(),
            quote_style: None,
            keyword: Keyword::SELECT,
        };
        let number = Token::Placeholder(self.parsed.len().to_string());
        let stub = [Token::Word(select), number];
        outline.extend(stub.map(|token| TokenWithSpan::new(token, first.span)));
        outline.push(TokenWithSpan::new(Token::RParen, last));
        self.parsed.push(query);
    }

    /// Swaps each stub for its subquery.
    pub fn fill(&mut self, parsed: &mut impl VisitMut) {
        let ControlFlow::Continue(()) = parsed.visit(self);
    }
}

impl VisitorMut for Subqueries<'_> {
    type Break = Infallible;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let SetExpr::Select(stub) = query.body.as_ref()
            && let [SelectItem::UnnamedExpr(Expr::Value(value))] = stub.projection.as_slice()
            && let Value::Placeholder(number) = &value.value
            && let Ok(number) = number.parse::<usize>()
            && let Some(subquery) = self.parsed.get_mut(number).and_then(Option::take)
        {
            *query = *subquery;
        }
        ControlFlow::Continue(())
    }
}

fn is_query(tokens: &[TokenWithSpan]) -> bool {
    let keyword = |index: usize| tokens.get(index).map_or(Keyword::NoKeyword, keyword_of);
    matches!(
        keyword(0),
        Keyword::SELECT | Keyword::WITH | Keyword::VALUES
    ) || (keyword(1) == Keyword::SELECT && follows_query_body(keyword(STUB_LENGTH)))
}

/// Trino's rows need no parentheses, and sqlparser's do. So `VALUES 1, 2` becomes `VALUES (1, 2)`:
/// the one row that sqlparser sees is the list of rows.
fn parenthesize_values(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut result = Vec::with_capacity(tokens.len() + 2);
    let mut depth = 0_usize;
    let mut in_values = false;
    let mut expects_row = false;
    for token in tokens {
        let (keyword, span) = (keyword_of(&token), token.span);
        let ends_list = matches!(token.token, Token::RParen | Token::EOF)
            || (!expects_row && (follows_query_body(keyword) || keyword == Keyword::WITH));
        if in_values && depth == 0 && ends_list {
            result.push(TokenWithSpan::new(Token::RParen, span));
            in_values = false;
        }
        match token.token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        expects_row = token.token == Token::Comma || keyword == Keyword::VALUES;
        result.push(token);
        if keyword == Keyword::VALUES && depth == 0 && !in_values {
            result.push(TokenWithSpan::new(Token::LParen, span));
            in_values = true;
        }
    }
    result
}
