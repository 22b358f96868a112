//! The types of Hive, Spark and Flink, under Trino's names.

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, DataType, Ident, ObjectName, StructBracketKind, StructField,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::SqlType;
use tributary_sql::grammar::{Parsed, expected, identifier, parenthesized, string, words};

const MAX_DEPTH: usize = 100;

pub(super) fn parse_type(parser: &mut Parser) -> Parsed<DataType> {
    nested(parser, 0)
}

fn nested(parser: &mut Parser, depth: usize) -> Parsed<DataType> {
    if depth > MAX_DEPTH {
        return expected(parser, "a type that is nested less deeply");
    }
    let word = identifier(parser)?;
    let name = word.value.to_lowercase();
    let element = |parser: &mut Parser| {
        let ty = nested(parser, depth + 1)?;
        words(parser, &["not", "null"]);
        Ok(ty)
    };
    let mut ty = match name.as_str() {
        "array" | "multiset" | "map" | "uniontype" => {
            let mut types = enclosed(parser, element)?.into_iter().map(Box::new);
            match (name.as_str(), types.next(), types.next()) {
                ("array", Some(element), None) => array_of(*element),
                ("map", Some(key), Some(value)) => DataType::Map(key, value),
                _ => DataType::Unspecified,
            }
        }
        "struct" | "row" => {
            let fields = enclosed(parser, |parser| {
                // Hive lets a field have any name.
                let name = parser.parse_identifier()?;
                let _ = parser.consume_token(&Token::Colon);
                let field_type = element(parser)?;
                if words(parser, &["comment"]) {
                    string(parser)?;
                }
                Ok(StructField {
                    field_name: Some(Ident::new(name.value)),
                    field_type,
                    options: None,
                })
            })?;
            DataType::Struct(fields, StructBracketKind::Parentheses)
        }
        _ => scalar(parser, word)?,
    };
    if words(parser, &["array"]) {
        ty = array_of(ty);
    }
    Ok(ty)
}

fn array_of(element: DataType) -> DataType {
    DataType::Array(ArrayElemTypeDef::Parenthesis(Box::new(element)))
}

fn enclosed<T>(
    parser: &mut Parser,
    mut item: impl FnMut(&mut Parser) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    if !parser.consume_token(&Token::Lt) {
        return parenthesized(parser, |parser| parser.parse_comma_separated(|it| item(it)));
    }
    let items = parser.parse_comma_separated(|it| item(it))?;
    parser.expect_token(&Token::Gt)?;
    Ok(items)
}

fn scalar(parser: &mut Parser, word: Ident) -> Parsed<DataType> {
    let mut numbers = Vec::new();
    if parser.peek_token_ref().token == Token::LParen {
        numbers = parenthesized(parser, |it| {
            it.parse_comma_separated(Parser::parse_literal_uint)
        })?;
    }
    words(parser, &["precision"]);
    words(parser, &["without", "time", "zone"]);
    let has_zone = words(parser, &["with", "local", "time", "zone"])
        || words(parser, &["with", "time", "zone"]);
    let written = word.value.to_lowercase();
    let name = match written.as_str() {
        "string" => "varchar",
        "long" => "bigint",
        "short" => "smallint",
        "byte" => "tinyint",
        "float" => "real",
        "binary" | "bytes" => "varbinary",
        "dec" | "numeric" => "decimal",
        "timestamp" if has_zone => "timestamp with time zone",
        "timestamp_ltz" => "timestamp with time zone",
        "timestamp_ntz" | "datetime" => "timestamp",
        other => other,
    };
    let finest = u64::from(SqlType::MAX_TIME_PRECISION);
    let numbers = match (name, numbers.as_slice()) {
        ("decimal", []) => vec![10],
        ("varbinary", _) | ("varchar", [0x7fff_ffff]) => Vec::new(),
        (_, digits) if name.starts_with("timestamp") => {
            vec![digits.first().map_or(finest, |it| finest.min(*it))]
        }
        _ => numbers,
    };
    let name = ObjectName::from(vec![Ident::with_span(word.span, name)]);
    Ok(DataType::Custom(
        name,
        numbers.iter().map(u64::to_string).collect(),
    ))
}
