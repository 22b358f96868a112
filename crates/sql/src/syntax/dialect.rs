//! Trino's words, operators and their precedence, as a dialect of sqlparser.

use std::cell::RefCell;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};
use datafusion::sql::sqlparser::dialect::{Dialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use itertools::Itertools;

use super::keywords::{is_reserved, is_word, keyword_of};
use super::primary::{at_subquery, primary};
use super::{Positions, location};

pub type Parsed<T> = Result<T, ParserError>;

const OR_LEVEL: u8 = 10;
const AND_LEVEL: u8 = 20;
const NOT_LEVEL: u8 = 30;
pub(super) const PREDICATE_LEVEL: u8 = 40;
const CONCAT_LEVEL: u8 = 50;
const SUM_LEVEL: u8 = 60;
const PRODUCT_LEVEL: u8 = 70;
const ZONE_LEVEL: u8 = 80;

#[derive(Debug, Default)]
pub struct Trino {
    /// sqlparser's tree does not say where its operators stood.
    operators: RefCell<Vec<tributary_spi::Location>>,
}

impl Trino {
    pub(super) fn into_positions(self) -> Positions {
        Positions::new(self.operators.into_inner())
    }

    fn note_operator(&self, parser: &Parser) {
        self.operators
            .borrow_mut()
            .extend(location(parser.peek_token_ref().span));
    }
}

impl Dialect for Trino {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_ascii_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_ascii_alphanumeric() || character == '_'
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_parens_around_table_factor(&self) -> bool {
        true
    }

    fn supports_select_expr_star(&self) -> bool {
        true
    }

    fn supports_table_versioning(&self) -> bool {
        true
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }

    fn is_select_item_alias(&self, explicit: bool, keyword: &Keyword, parser: &mut Parser) -> bool {
        let next = parser.peek_token_ref();
        let ends_item =
            matches!(next.token, Token::Comma | Token::RParen) || is_reserved(keyword_of(next));
        let starts_clause = matches!(keyword, LIMIT | OFFSET | FETCH | WINDOW) && !ends_item;
        !is_reserved(*keyword) && (explicit || !starts_clause)
    }

    fn is_table_factor_alias(
        &self,
        explicit: bool,
        keyword: &Keyword,
        parser: &mut Parser,
    ) -> bool {
        *keyword != TABLESAMPLE && self.is_select_item_alias(explicit, keyword, parser)
    }

    /// sqlparser asks for the levels at which it reads the operands of `BETWEEN`, `LIKE` and `.`.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Period => u8::MAX,
            _ => PREDICATE_LEVEL,
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Parsed<u8>> {
        let [token, next] = parser.peek_tokens_ref();
        Some(Ok(
            match (&token.token, keyword_of(token), keyword_of(next)) {
                (_, OR, _) => OR_LEVEL,
                (_, AND, _) => AND_LEVEL,
                (
                    Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq,
                    ..,
                )
                | (_, IS | IN | BETWEEN | LIKE, _)
                | (_, NOT, IN | BETWEEN | LIKE) => PREDICATE_LEVEL,
                (Token::StringConcat, ..) => CONCAT_LEVEL,
                (Token::Plus | Token::Minus, ..) => SUM_LEVEL,
                (Token::Mul | Token::Div | Token::Mod, ..) => PRODUCT_LEVEL,
                (_, AT, TIME) => ZONE_LEVEL,
                _ => 0,
            },
        ))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<Expr>> {
        let token = parser.peek_token_ref();
        let (op, level) = match (&token.token, keyword_of(token)) {
            (_, NOT) => (UnaryOperator::Not, NOT_LEVEL),
            (Token::Minus, _) => (UnaryOperator::Minus, PRODUCT_LEVEL),
            (Token::Plus, _) => (UnaryOperator::Plus, PRODUCT_LEVEL),
            _ => {
                let is_try_cast = is_word(token, "try_cast")
                    && parser.peek_nth_token_ref(1).token == Token::LParen;
                if is_try_cast || matches!(keyword_of(token), CAST | EXISTS) {
                    self.note_operator(parser);
                }
                return Some(primary(parser));
            }
        };
        self.note_operator(parser);
        parser.advance_token();
        Some(parser.parse_subexpr(level).map(|expr| Expr::UnaryOp {
            op,
            expr: Box::new(expr),
        }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, level: u8) -> Option<Parsed<Expr>> {
        self.note_operator(parser);
        match parser.peek_tokens_ref().map(keyword_of) {
            [OR, _] => Some(logical_chain(parser, left, OR, BinaryOperator::Or, level)),
            [AND, _] => Some(logical_chain(parser, left, AND, BinaryOperator::And, level)),
            [IS, _] => Some(is_predicate(parser, left)),
            [IN, _] | [NOT, IN] => Some(in_predicate(parser, left)),
            _ => None,
        }
    }
}

/// Reads a whole chain into a balanced tree, so that thousands of terms are not deep.
fn logical_chain(
    parser: &mut Parser,
    first: &Expr,
    keyword: Keyword,
    op: BinaryOperator,
    level: u8,
) -> Parsed<Expr> {
    let mut rest = Vec::new();
    while parser.parse_keyword(keyword) {
        rest.push(parser.parse_subexpr(level)?);
    }
    let combine = |left, right| Expr::BinaryOp {
        left: Box::new(left),
        op: op.clone(),
        right: Box::new(right),
    };
    Ok(rest
        .into_iter()
        .tree_reduce(combine)
        .into_iter()
        .fold(first.clone(), combine))
}

/// sqlparser's own would read `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`.
fn is_predicate(parser: &mut Parser, left: &Expr) -> Parsed<Expr> {
    parser.expect_keyword_is(IS)?;
    let negated = parser.parse_keyword(NOT);
    let left = Box::new(left.clone());
    if parser.expect_one_of_keywords(&[NULL, DISTINCT])? == NULL {
        return Ok(if negated {
            Expr::IsNotNull(left)
        } else {
            Expr::IsNull(left)
        });
    }
    parser.expect_keyword_is(FROM)?;
    let right = Box::new(parser.parse_subexpr(PREDICATE_LEVEL)?);
    Ok(if negated {
        Expr::IsNotDistinctFrom(left, right)
    } else {
        Expr::IsDistinctFrom(left, right)
    })
}

/// sqlparser's own cannot read a list that starts with a subquery.
fn in_predicate(parser: &mut Parser, left: &Expr) -> Parsed<Expr> {
    let negated = parser.parse_keyword(NOT);
    parser.expect_keyword_is(IN)?;
    parser.expect_token(&Token::LParen)?;
    let expr = Box::new(left.clone());
    let predicate = if at_subquery(parser) {
        Expr::InSubquery {
            expr,
            subquery: parser.parse_query()?,
            negated,
        }
    } else {
        Expr::InList {
            expr,
            list: parser.parse_comma_separated(Parser::parse_expr)?,
            negated,
        }
    };
    parser.expect_token(&Token::RParen)?;
    Ok(predicate)
}
