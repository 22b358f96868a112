//! The engine's grammar of expressions, with what Hive, Spark and Flink add to it.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DateTimeField, Expr, Interval, Value,
};
use datafusion::sql::sqlparser::dialect::{self, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_sql::grammar::{Parsed, Trino, call, expected, identifier, parenthesized, words};

use super::Dialect;
use super::lexical::TIME_UNITS;
use super::tokens::{is_any, is_word};
use super::types::parse_type;

/// Above comparisons, and below sums.
const BITS_LEVEL: u8 = 45;
const CAST_LEVEL: u8 = 90;

#[derive(Debug)]
pub(super) struct Foreign {
    dialect: Dialect,
    trino: Trino,
}

impl Foreign {
    pub fn new(dialect: Dialect) -> Self {
        let trino = Trino::default();
        Self { dialect, trino }
    }
}

macro_rules! supported {
    ($($ability:ident)*) => {$(
        fn $ability(&self) -> bool {
            true
        }
    )*};
}

impl dialect::Dialect for Foreign {
    supported! {
        supports_filter_during_aggregation supports_group_by_expr supports_parens_around_table_factor
        supports_select_expr_star supports_select_wildcard_except supports_limit_comma
        supports_window_function_null_treatment_arg
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric()
            || character == '_'
            || (character == '$' && self.dialect == Dialect::Flink)
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        self.dialect.has_backslash_escapes()
    }

    fn is_select_item_alias(&self, explicit: bool, keyword: &Keyword, parser: &mut Parser) -> bool {
        !matches!(keyword, Keyword::SEMI | Keyword::ANTI | Keyword::QUALIFY)
            && self.trino.is_select_item_alias(explicit, keyword, parser)
    }

    fn is_table_factor_alias(
        &self,
        explicit: bool,
        keyword: &Keyword,
        parser: &mut Parser,
    ) -> bool {
        self.is_select_item_alias(explicit, keyword, parser)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        self.trino.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Parsed<u8>> {
        match &parser.peek_token_ref().token {
            Token::DoubleColon => Some(Ok(CAST_LEVEL)),
            token if is_bitwise(token) => Some(Ok(BITS_LEVEL)),
            _ => self.trino.get_next_precedence(parser),
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<Expr>> {
        let [word, next] = parser.peek_tokens_ref();
        let read: fn(&mut Parser) -> Parsed<Expr> = match next.token {
            Token::LParen if is_any(word, &["cast", "try_cast"]) => cast,
            Token::LParen if is_word(word, "extract") => extract,
            Token::LParen if is_any(word, &["struct", "listagg", "overlay"]) => loose_call,
            Token::LBracket if is_word(word, "map") => loose_call,
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Minus
                if is_word(word, "interval") =>
            {
                interval
            }
            _ => return self.trino.parse_prefix(parser),
        };
        Some(read(parser))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, level: u8) -> Option<Parsed<Expr>> {
        let left_side = || Box::new(left.clone());
        if parser.consume_token(&Token::DoubleColon) {
            return Some(parse_type(parser).map(|ty| cast_to(CastKind::Cast, left.clone(), ty)));
        }
        if is_bitwise(&parser.peek_token_ref().token) {
            parser.advance_token();
            return Some(parser.parse_subexpr(level).map(|right| Expr::BinaryOp {
                left: left_side(),
                op: BinaryOperator::BitwiseAnd,
                right: Box::new(right),
            }));
        }
        let tests = |truth| words(parser, &["is", truth]) || words(parser, &["is", "not", truth]);
        match ["true", "false", "unknown"].into_iter().any(tests) {
            true => Some(Ok(Expr::IsTrue(left_side()))),
            false => self.trino.parse_infix(parser, left, level),
        }
    }
}

fn is_bitwise(token: &Token) -> bool {
    matches!(
        token,
        Token::Ampersand | Token::Pipe | Token::Caret | Token::ShiftLeft | Token::ShiftRight
    )
}

fn cast_to(
    kind: CastKind,
    expr: Expr,
    data_type: datafusion::sql::sqlparser::ast::DataType,
) -> Expr {
    Expr::Cast {
        kind,
        expr: Box::new(expr),
        data_type,
        array: false,
        format: None,
    }
}

fn cast(parser: &mut Parser) -> Parsed<Expr> {
    let kind = match is_word(&parser.next_token(), "cast") {
        true => CastKind::Cast,
        false => CastKind::TryCast,
    };
    parenthesized(parser, |parser| {
        let expr = parser.parse_expr()?;
        parser.expect_keyword_is(Keyword::AS)?;
        let ty = parse_type(parser)?;
        if words(parser, &["format"]) {
            parser.parse_literal_string()?;
        }
        Ok(cast_to(kind, expr, ty))
    })
}

fn extract(parser: &mut Parser) -> Parsed<Expr> {
    let span = parser.next_token().span;
    parenthesized(parser, |parser| {
        identifier(parser)?;
        parser.expect_keyword_is(Keyword::FROM)?;
        Ok(call("extract", span, vec![parser.parse_expr()?]))
    })
}

/// A call whose arguments may have aliases, or words between them.
fn loose_call(parser: &mut Parser) -> Parsed<Expr> {
    let name = parser.next_token();
    let close = match parser.next_token().token {
        Token::LBracket => Token::RBracket,
        _ => Token::RParen,
    };
    let mut arguments = Vec::new();
    words(parser, &["distinct"]);
    while !parser.consume_token(&close) {
        let is_parted = parser.consume_token(&Token::Comma)
            || ["placing", "from", "for"]
                .iter()
                .any(|word| words(parser, &[word]));
        if !is_parted && !arguments.is_empty() {
            return expected(parser, &close.to_string());
        }
        if !parser.consume_token(&Token::Mul) {
            arguments.push(parser.parse_expr()?);
        }
        if parser.parse_keyword(Keyword::AS) {
            identifier(parser)?;
        }
    }
    Ok(call(&name.to_string().to_lowercase(), name.span, arguments))
}

/// `INTERVAL 1 DAY 2 HOURS`, `INTERVAL '1 day'`, `INTERVAL '1' DAY(3) TO SECOND`. Only the plain
/// forms keep their value.
fn interval(parser: &mut Parser) -> Parsed<Expr> {
    let span = parser.next_token().span;
    let sign = if parser.consume_token(&Token::Minus) {
        "-"
    } else {
        ""
    };
    let amount = match parser.next_token().token {
        Token::Number(text, _) | Token::SingleQuotedString(text) => format!("{sign}{text}"),
        _ => return expected(parser, "the length of the interval"),
    };
    let mut units = Vec::new();
    loop {
        let [next, after] = parser.peek_tokens_ref();
        let continues = is_word(next, "to")
            || matches!(next.token, Token::Number(..) | Token::SingleQuotedString(_));
        if is_any(next, TIME_UNITS) {
            units.push(parser.next_token().to_string().to_lowercase());
        } else if continues && is_any(after, TIME_UNITS) {
            parser.advance_token();
        } else if !units.is_empty() && next.token == Token::LParen {
            parenthesized(parser, |parser| parser.parse_literal_uint())?;
        } else {
            break;
        }
    }
    let leading_field = match units.concat().trim_end_matches('s') {
        "year" => Some(DateTimeField::Year),
        "month" => Some(DateTimeField::Month),
        "day" => Some(DateTimeField::Day),
        "hour" => Some(DateTimeField::Hour),
        "minute" => Some(DateTimeField::Minute),
        "second" => Some(DateTimeField::Second),
        _ => None,
    };
    Ok(Expr::Interval(Interval {
        value: Box::new(Expr::Value(
            Value::SingleQuotedString(amount).with_span(span),
        )),
        leading_field,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    }))
}
