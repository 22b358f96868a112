//! The SQL/JSON functions, whose clauses become further arguments of a plain call, with their
//! defaults filled in.

use datafusion::sql::sqlparser::ast::{CastKind, DataType, Expr, Ident, ObjectName, Value};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use super::{call, expected, literal, text_literal, words};
use crate::syntax::dialect::Parsed;
use crate::syntax::keywords::is_word;
use crate::syntax::types::parse_type;

pub(super) const FUNCTIONS: &[&str] = &[
    "json_exists",
    "json_value",
    "json_query",
    "json_array",
    "json_object",
];

/// Reads what stands between the parentheses of one of `FUNCTIONS`.
pub(super) fn function(parser: &mut Parser, name: &str, span: Span) -> Parsed<Expr> {
    let mut reader = Reader { parser, span };
    let args = match name {
        "json_exists" => reader.exists(),
        "json_value" => reader.value(),
        "json_query" => reader.query(),
        "json_array" => reader.array(),
        _ => reader.object(),
    };
    let refused = ["PASSING", "ENCODING", "RETURNING"]
        .into_iter()
        .find(|clause| is_word(parser.peek_token_ref(), clause));
    let Some(clause) = refused else {
        return Ok(call(&format!("${name}"), span, args?));
    };
    skip_arguments(parser);
    // The planner refuses such an expression by its name.
    Ok(Expr::Named {
        expr: Box::new(literal(Value::Null, span)),
        name: Ident::with_span(span, format!("{clause} in {name}")),
    })
}

fn skip_arguments(parser: &mut Parser) {
    let mut depth = 0_usize;
    loop {
        match (&parser.peek_token_ref().token, depth) {
            (Token::EOF, _) | (Token::RParen, 0) => return,
            (Token::RParen, _) => depth -= 1,
            (Token::LParen, _) => depth += 1,
            _ => {}
        }
        parser.advance_token();
    }
}

struct Reader<'a, 'p> {
    parser: &'a mut Parser<'p>,
    span: Span,
}

impl Reader<'_, '_> {
    fn phrase(&mut self, phrase: &str) -> bool {
        words(self.parser, &phrase.split(' ').collect::<Vec<_>>())
    }

    /// The choice that comes next, followed by `ending`, or else the first of them.
    fn choice(&mut self, choices: &[&str], ending: &str) -> Expr {
        let chosen = choices
            .iter()
            .find(|choice| self.phrase(&format!("{choice} {ending}")));
        text_literal(
            chosen.or(choices.first()).copied().unwrap_or_default(),
            self.span,
        )
    }

    fn input_and_path(&mut self) -> Parsed<Vec<Expr>> {
        let input = self.parser.parse_expr()?;
        self.phrase("format json");
        self.parser.expect_token(&Token::Comma)?;
        let path = super::string(self.parser)?;
        Ok(vec![input, text_literal(&path, self.span)])
    }

    /// The one type that needs no conversion.
    fn returning_text(&mut self) {
        let [_, _, after] = self.parser.peek_tokens_ref();
        if after.token != Token::LParen && self.phrase("returning varchar") {
            self.phrase("format json");
        }
    }

    fn exists(&mut self) -> Parsed<Vec<Expr>> {
        let mut args = self.input_and_path()?;
        args.push(self.choice(&["FALSE", "TRUE", "UNKNOWN", "ERROR"], "on error"));
        Ok(args)
    }

    fn value(&mut self) -> Parsed<Vec<Expr>> {
        let mut args = self.input_and_path()?;
        let null = literal(Value::Null, self.span);
        let data_type = if self.phrase("returning") {
            parse_type(self.parser)?
        } else {
            DataType::Custom(
                ObjectName::from(vec![Ident::with_span(self.span, "varchar")]),
                Vec::new(),
            )
        };
        args.push(Expr::Cast {
            kind: CastKind::Cast,
            expr: Box::new(null.clone()),
            data_type,
            array: false,
            format: None,
        });
        let mut default = None;
        for event in ["on empty", "on error"] {
            if default.is_none() && self.phrase("default") {
                default = Some(self.parser.parse_expr()?);
            }
            let is_pending = default.is_some();
            args.extend(match default.take_if(|_| self.phrase(event)) {
                Some(value) => [text_literal("DEFAULT", self.span), value],
                None if is_pending => [text_literal("NULL", self.span), null.clone()],
                None => [self.choice(&["NULL", "ERROR"], event), null.clone()],
            });
        }
        if default.is_some() {
            return expected(self.parser, "ON EMPTY or ON ERROR");
        }
        Ok(args)
    }

    fn query(&mut self) -> Parsed<Vec<Expr>> {
        let mut args = self.input_and_path()?;
        self.returning_text();
        let wrapper = [
            ("without", "WITHOUT"),
            ("with conditional", "CONDITIONAL"),
            ("with unconditional", "UNCONDITIONAL"),
            ("with", "UNCONDITIONAL"),
        ]
        .into_iter()
        .find(|(phrase, _)| self.phrase(phrase));
        if wrapper.is_some() && !self.phrase("array wrapper") && !self.phrase("wrapper") {
            return expected(self.parser, "WRAPPER");
        }
        let quotes = ["KEEP", "OMIT"]
            .into_iter()
            .find(|choice| self.phrase(&format!("{choice} quotes")));
        if quotes.is_some() {
            self.phrase("on scalar string");
        }
        args.push(text_literal(
            wrapper.map_or("WITHOUT", |(_, kind)| kind),
            self.span,
        ));
        args.push(text_literal(quotes.unwrap_or_default(), self.span));
        for event in ["on empty", "on error"] {
            args.push(self.choice(&["NULL", "ERROR", "EMPTY ARRAY", "EMPTY OBJECT"], event));
        }
        Ok(args)
    }

    fn array(&mut self) -> Parsed<Vec<Expr>> {
        let mut args = self.members(|reader| reader.member().map(Vec::from))?;
        args.insert(0, self.choice(&["ABSENT", "NULL"], "on null"));
        self.returning_text();
        Ok(args)
    }

    fn object(&mut self) -> Parsed<Vec<Expr>> {
        let members = self.members(|reader| {
            let [_, after] = reader.parser.peek_tokens_ref();
            if after.token != Token::Colon && !is_word(after, "value") {
                reader.phrase("key");
            }
            let key = reader.parser.parse_expr()?;
            if !reader.parser.consume_token(&Token::Colon) && !reader.phrase("value") {
                return expected(reader.parser, "VALUE or a colon");
            }
            let [value, is_json] = reader.member()?;
            Ok(vec![key, value, is_json])
        })?;
        let mut args = vec![self.choice(&["NULL", "ABSENT"], "on null")];
        let is_unique = self.phrase("with unique");
        if is_unique || self.phrase("without unique") {
            self.phrase("keys");
        }
        self.returning_text();
        args.push(literal(Value::Boolean(is_unique), self.span));
        args.extend(members);
        Ok(args)
    }

    fn members(&mut self, read: fn(&mut Self) -> Parsed<Vec<Expr>>) -> Parsed<Vec<Expr>> {
        let next = self.parser.peek_token_ref();
        if next.token == Token::RParen || is_word(next, "returning") {
            return Ok(Vec::new());
        }
        let mut args = read(self)?;
        while self.parser.consume_token(&Token::Comma) {
            args.extend(read(self)?);
        }
        Ok(args)
    }

    /// A value, and whether it is JSON text.
    fn member(&mut self) -> Parsed<[Expr; 2]> {
        let value = self.parser.parse_expr()?;
        let is_json = self.phrase("format json") || makes_json(&value);
        Ok([value, literal(Value::Boolean(is_json), self.span)])
    }
}

fn makes_json(value: &Expr) -> bool {
    match value {
        Expr::Nested(inner) => makes_json(inner),
        Expr::Function(function) => matches!(
            function.name.to_string().as_str(),
            "$json_query" | "$json_array" | "$json_object"
        ),
        _ => false,
    }
}
