//! The operands of expressions: literals, names, calls and Trino's special forms.
//!
//! A special form that is only a function's other spelling becomes a call of that function.

mod json;

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, DateTimeField, DuplicateTreatment, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, Interval, LambdaFunction,
    LambdaFunctionParameter, LambdaSyntax, ObjectName, OneOrManyWithParens, TypedString, Value,
};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use super::dialect::{PREDICATE_LEVEL, Parsed};
use super::keywords::{is_reserved, is_word, keyword_of};
use super::types::parse_type;

/// Functions that are called without parentheses.
#[rustfmt::skip]
const NILADIC: &[&str] = &[
    "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp",
    "current_user", "current_catalog", "current_schema",
];

#[rustfmt::skip]
const EXTRACT_FIELDS: &[&str] = &[
    "year", "quarter", "month", "week", "day", "day_of_month", "day_of_week", "dow", "day_of_year",
    "doy", "year_of_week", "yow", "hour", "minute", "second", "timezone_hour", "timezone_minute",
];

const INTERVAL_FIELDS: [(&str, DateTimeField); 6] = [
    ("year", DateTimeField::Year),
    ("month", DateTimeField::Month),
    ("day", DateTimeField::Day),
    ("hour", DateTimeField::Hour),
    ("minute", DateTimeField::Minute),
    ("second", DateTimeField::Second),
];

pub(super) fn primary(parser: &mut Parser) -> Parsed<Expr> {
    if at_lambda(parser) {
        return lambda(parser);
    }
    let token = parser.peek_token_ref();
    match (&token.token, keyword_of(token)) {
        (Token::Number(..) | Token::SingleQuotedString(_) | Token::HexStringLiteral(_), _)
        | (Token::Placeholder(_), _)
        | (_, NULL | TRUE | FALSE) => parser.parse_value().map(Expr::Value),
        (Token::LParen, _) => parenthesized(parser, nested),
        (_, CASE) => {
            parser.advance_token();
            parser.parse_case_expr()
        }
        (_, EXISTS) => {
            parser.advance_token();
            parser.parse_exists_expr(false)
        }
        (Token::Word(_), keyword)
            if !is_reserved(keyword) || matches!(keyword, CAST | EXTRACT | TRIM | GROUPING) =>
        {
            let word = parser.parse_identifier()?;
            after_word(parser, word)
        }
        _ => expected(parser, "an expression"),
    }
}

/// Whether a subquery's stub comes next.
pub(super) fn at_subquery(parser: &Parser) -> bool {
    parser.peek_keyword(Keyword::SELECT)
}

pub fn expected<T>(parser: &Parser, what: &str) -> Parsed<T> {
    parser.expected_ref(what, parser.peek_token_ref())
}

/// Consumes these words if they all come next.
pub fn words(parser: &mut Parser, words: &[&str]) -> bool {
    let found = words
        .iter()
        .enumerate()
        .all(|(n, word)| is_word(parser.peek_nth_token_ref(n), word));
    if found {
        words.iter().for_each(|_| parser.advance_token());
    }
    found
}

pub fn identifier(parser: &mut Parser) -> Parsed<Ident> {
    match &parser.peek_token_ref().token {
        Token::Word(word) if !is_reserved(word.keyword) => parser.parse_identifier(),
        _ => expected(parser, "an identifier"),
    }
}

pub fn string(parser: &mut Parser) -> Parsed<String> {
    let token = parser.next_token();
    match token.token {
        Token::SingleQuotedString(text) => Ok(text),
        _ => parser.expected("a string", token),
    }
}

pub fn parenthesized<T>(
    parser: &mut Parser,
    inside: impl FnOnce(&mut Parser) -> Parsed<T>,
) -> Parsed<T> {
    parser.expect_token(&Token::LParen)?;
    let result = inside(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(result)
}

/// Whether `x ->` or `(x, y) ->` comes next.
fn at_lambda(parser: &Parser) -> bool {
    let token = |index: usize| &parser.token_at(parser.index() + index).token;
    let length = match token(0) {
        Token::Word(_) => 1,
        Token::LParen => {
            let inside = (1..)
                .take_while(|index| matches!(token(*index), Token::Word(_) | Token::Comma))
                .count();
            if *token(inside + 1) != Token::RParen {
                return false;
            }
            inside + 2
        }
        _ => return false,
    };
    *token(length) == Token::Arrow
}

fn lambda(parser: &mut Parser) -> Parsed<Expr> {
    let parameter = |parser: &mut Parser| {
        identifier(parser).map(|name| LambdaFunctionParameter {
            name,
            data_type: None,
        })
    };
    let params = if parser.peek_token_ref().token == Token::LParen {
        OneOrManyWithParens::Many(parenthesized(parser, |parser| {
            parser.parse_comma_separated0(parameter, Token::RParen)
        })?)
    } else {
        OneOrManyWithParens::One(parameter(parser)?)
    };
    parser.expect_token(&Token::Arrow)?;
    Ok(Expr::Lambda(LambdaFunction {
        params,
        body: Box::new(parser.parse_expr()?),
        syntax: LambdaSyntax::Arrow,
    }))
}

fn nested(parser: &mut Parser) -> Parsed<Expr> {
    if at_subquery(parser) {
        return parser.parse_query().map(Expr::Subquery);
    }
    Ok(
        match <[Expr; 1]>::try_from(parser.parse_comma_separated(Parser::parse_expr)?) {
            Ok([only]) => Expr::Nested(Box::new(only)),
            Err(fields) => Expr::Tuple(fields),
        },
    )
}

fn after_word(parser: &mut Parser, word: Ident) -> Parsed<Expr> {
    let bare = if word.quote_style.is_none() {
        word.value.to_lowercase()
    } else {
        String::new()
    };
    let span = word.span;
    let [next, after] = parser.peek_tokens_ref();
    let then_string = matches!(after.token, Token::SingleQuotedString(_));
    match (bare.as_str(), &next.token) {
        ("cast", _) => parenthesized(parser, |parser| cast(parser, CastKind::Cast)),
        ("try_cast", Token::LParen) => {
            parenthesized(parser, |parser| cast(parser, CastKind::TryCast))
        }
        ("extract", _) => parenthesized(parser, |parser| extract(parser, span)),
        ("trim", _) => parenthesized(parser, |parser| trim(parser, span)),
        ("substring", Token::LParen) => parenthesized(parser, |parser| substring(parser, span)),
        ("position", Token::LParen) => parenthesized(parser, |parser| position(parser, span)),
        ("normalize", Token::LParen) => parenthesized(parser, |parser| normalize(parser, span)),
        ("listagg", Token::LParen) => listagg(parser, span),
        (name, Token::LParen) if json::FUNCTIONS.contains(&name) => {
            parenthesized(parser, |parser| json::function(parser, name, span))
        }
        ("array", Token::LBracket) => {
            parser.advance_token();
            let elements = parser.parse_comma_separated0(Parser::parse_expr, Token::RBracket)?;
            parser.expect_token(&Token::RBracket)?;
            Ok(call("$array", span, elements))
        }
        ("row", Token::LParen) => parenthesized(parser, |parser| {
            parser.parse_comma_separated(Parser::parse_expr)
        })
        // A bare tuple in GROUP BY is a list of keys.
        .map(|fields| Expr::Nested(Box::new(Expr::Tuple(fields)))),
        ("interval", Token::SingleQuotedString(_)) => interval(parser, span),
        ("interval", Token::Plus | Token::Minus) if then_string => interval(parser, span),
        ("double", _) if is_word(next, "precision") && then_string => {
            parser.advance_token();
            typed_string(parser, word)
        }
        (_, Token::SingleQuotedString(_)) => typed_string(parser, word),
        (name, next) if NILADIC.contains(&name) && *next != Token::LParen => {
            Ok(call(name, span, Vec::new()))
        }
        _ => name_or_call(parser, word),
    }
}

fn name_or_call(parser: &mut Parser, first: Ident) -> Parsed<Expr> {
    let mut parts = vec![first];
    while parser.peek_nth_token_ref(1).token != Token::Mul && parser.consume_token(&Token::Period) {
        parts.push(identifier(parser)?);
    }
    if parser.peek_token_ref().token == Token::LParen {
        return parser.parse_function(ObjectName::from(parts));
    }
    Ok(match <[Ident; 1]>::try_from(parts) {
        Ok([name]) => Expr::Identifier(name),
        Err(parts) => Expr::CompoundIdentifier(parts),
    })
}

fn literal(value: Value, span: Span) -> Expr {
    Expr::Value(value.with_span(span))
}

fn text_literal(text: &str, span: Span) -> Expr {
    literal(Value::SingleQuotedString(text.to_owned()), span)
}

pub fn call(name: &str, span: Span, args: Vec<Expr>) -> Expr {
    Expr::Function(function(name, span, args))
}

fn function(name: &str, span: Span, args: Vec<Expr>) -> Function {
    Function {
        name: ObjectName::from(vec![Ident::with_span(span, name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: args
                .into_iter()
                .map(FunctionArgExpr::Expr)
                .map(FunctionArg::Unnamed)
                .collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }
}

fn typed_string(parser: &mut Parser, ty: Ident) -> Parsed<Expr> {
    let span = ty.span;
    Ok(Expr::TypedString(TypedString {
        data_type: DataType::Custom(ObjectName::from(vec![ty]), Vec::new()),
        value: Value::SingleQuotedString(string(parser)?).with_span(span),
        uses_odbc_syntax: false,
    }))
}

fn cast(parser: &mut Parser, kind: CastKind) -> Parsed<Expr> {
    let expr = Box::new(parser.parse_expr()?);
    parser.expect_keyword_is(AS)?;
    Ok(Expr::Cast {
        kind,
        expr,
        data_type: parse_type(parser)?,
        array: false,
        format: None,
    })
}

fn extract(parser: &mut Parser, span: Span) -> Parsed<Expr> {
    let Some(field) = EXTRACT_FIELDS.iter().find(|field| words(parser, &[field])) else {
        return expected(parser, "a field of a date or time");
    };
    parser.expect_keyword_is(FROM)?;
    Ok(call(field, span, vec![parser.parse_expr()?]))
}

fn trim(parser: &mut Parser, span: Span) -> Parsed<Expr> {
    let side = [
        ("both", "trim"),
        ("leading", "ltrim"),
        ("trailing", "rtrim"),
    ]
    .into_iter()
    .find_map(|(side, function)| words(parser, &[side]).then_some(function));
    let mut args = Vec::new();
    if !parser.peek_keyword(FROM) {
        args.push(parser.parse_expr()?);
    }
    if parser.parse_keyword(FROM) {
        args.insert(0, parser.parse_expr()?);
    } else if side.is_some() {
        return expected(parser, "FROM");
    } else if parser.consume_token(&Token::Comma) {
        args.push(parser.parse_expr()?);
    }
    Ok(call(side.unwrap_or("trim"), span, args))
}

fn substring(parser: &mut Parser, span: Span) -> Parsed<Expr> {
    let mut args = parser.parse_comma_separated(Parser::parse_expr)?;
    if args.len() == 1 && parser.parse_keyword(FROM) {
        args.push(parser.parse_expr()?);
        if parser.parse_keyword(FOR) {
            args.push(parser.parse_expr()?);
        }
    }
    Ok(call("substring", span, args))
}

fn position(parser: &mut Parser, span: Span) -> Parsed<Expr> {
    let needle = parser.parse_subexpr(PREDICATE_LEVEL)?;
    parser.expect_keyword_is(IN)?;
    Ok(call("strpos", span, vec![parser.parse_expr()?, needle]))
}

fn normalize(parser: &mut Parser, span: Span) -> Parsed<Expr> {
    let mut args = vec![parser.parse_expr()?];
    if parser.consume_token(&Token::Comma) {
        let forms = ["NFC", "NFD", "NFKC", "NFKD"];
        let Some(form) = forms.iter().find(|form| words(parser, &[form])) else {
            return expected(parser, "NFC, NFD, NFKC or NFKD");
        };
        args.push(text_literal(form, span));
    }
    Ok(call("normalize", span, args))
}

fn listagg(parser: &mut Parser, span: Span) -> Parsed<Expr> {
    parser.expect_token(&Token::LParen)?;
    let is_distinct = parser.parse_one_of_keywords(&[ALL, DISTINCT]) == Some(DISTINCT);
    let mut args = vec![parser.parse_expr()?];
    if parser.consume_token(&Token::Comma) {
        args.push(text_literal(&string(parser)?, span));
    }
    words(parser, &["on", "overflow", "error"]);
    parser.expect_token(&Token::RParen)?;
    parser.expect_keywords(&[WITHIN, GROUP])?;
    let mut call = function("listagg", span, args);
    call.within_group = parenthesized(parser, |parser| {
        parser.expect_keywords(&[ORDER, BY])?;
        parser.parse_comma_separated(Parser::parse_order_by_expr)
    })?;
    if parser.parse_keyword(FILTER) {
        call.filter = Some(Box::new(parenthesized(parser, |parser| {
            parser.expect_keyword_is(WHERE)?;
            parser.parse_expr()
        })?));
    }
    if let FunctionArguments::List(list) = &mut call.args {
        list.duplicate_treatment = is_distinct.then_some(DuplicateTreatment::Distinct);
    }
    Ok(Expr::Function(call))
}

fn interval(parser: &mut Parser, span: Span) -> Parsed<Expr> {
    let negated = !parser.consume_token(&Token::Plus) && parser.consume_token(&Token::Minus);
    let mut text = string(parser)?;
    if negated {
        text = text
            .strip_prefix('-')
            .map_or_else(|| format!("-{text}"), str::to_owned);
    }
    let from = interval_field(parser)?;
    let to = words(parser, &["to"])
        .then(|| interval_field(parser))
        .transpose()?;
    Ok(Expr::Interval(Interval {
        value: Box::new(text_literal(&text, span)),
        leading_field: Some(from),
        leading_precision: None,
        last_field: to,
        fractional_seconds_precision: None,
    }))
}

fn interval_field(parser: &mut Parser) -> Parsed<DateTimeField> {
    match INTERVAL_FIELDS
        .into_iter()
        .find(|(word, _)| words(parser, &[word]))
    {
        Some((_, field)) => Ok(field),
        None => expected(parser, "YEAR, MONTH, DAY, HOUR, MINUTE or SECOND"),
    }
}
