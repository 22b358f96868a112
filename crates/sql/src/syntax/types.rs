//! Trino's names of types. In the tree every scalar type is a `DataType::Custom`.

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, DataType, Ident, ObjectName, StructBracketKind, StructField,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::{Error, ErrorCode, Result, RowField, SqlType};

use super::dialect::Parsed;
use super::keywords::is_word;
use super::primary::{identifier, parenthesized, words};
use super::{fold, location};

#[rustfmt::skip]
const TYPE_NAMES: &[&str] = &[
    "boolean", "tinyint", "smallint", "integer", "bigint", "real", "double", "decimal", "varchar",
    "char", "varbinary", "json", "uuid", "date", "time", "timestamp", "array", "map", "row",
];

/// Trino's types that we lack.
const UNSUPPORTED: &[&str] = &[
    "time with time zone",
    "ipaddress",
    "hyperloglog",
    "p4hyperloglog",
    "setdigest",
    "tdigest",
];

const MAX_CHAR_LENGTH: u32 = 65_536;
const MAX_VARCHAR_LENGTH: u32 = i32::MAX as u32 - 1;
const DEFAULT_TIME_PRECISION: u8 = 3;

pub(super) fn parse_type(parser: &mut Parser) -> Parsed<DataType> {
    let word = identifier(parser)?;
    let mut name = fold(&word);
    let has_arguments = parser.peek_token_ref().token == Token::LParen;
    let mut arguments = Vec::new();
    match name.as_str() {
        "array" => {
            let element = Box::new(parenthesized(parser, parse_type)?);
            return Ok(DataType::Array(ArrayElemTypeDef::Parenthesis(element)));
        }
        "map" => {
            return parenthesized(parser, |parser| {
                let key = Box::new(parse_type(parser)?);
                parser.expect_token(&Token::Comma)?;
                Ok(DataType::Map(key, Box::new(parse_type(parser)?)))
            });
        }
        "row" => {
            let fields = parenthesized(parser, |parser| parser.parse_comma_separated(row_field))?;
            return Ok(DataType::Struct(fields, StructBracketKind::Parentheses));
        }
        _ if has_arguments => {
            arguments = parenthesized(parser, |parser| {
                parser.parse_comma_separated(|parser| Ok(parser.parse_literal_uint()?.to_string()))
            })?;
        }
        _ => {}
    }
    if let Some(suffix) = suffixes(&name).iter().find(|suffix| words(parser, suffix)) {
        name = format!("{name} {}", suffix.join(" "));
    }
    Ok(DataType::Custom(
        ObjectName::from(vec![Ident::with_span(word.span, name)]),
        arguments,
    ))
}

/// The further words that a type's name may have.
fn suffixes(first_word: &str) -> &'static [&'static [&'static str]] {
    match first_word {
        "double" => &[&["precision"]],
        "time" | "timestamp" => &[&["with", "time", "zone"], &["without", "time", "zone"]],
        "interval" => &[&["year", "to", "month"], &["day", "to", "second"]],
        _ => &[],
    }
}

fn row_field(parser: &mut Parser) -> Parsed<StructField> {
    let [first, second] = parser.peek_tokens_ref();
    let continues_type = suffixes(&first.to_string().to_lowercase())
        .iter()
        .any(|suffix| suffix.first().is_some_and(|word| is_word(second, word)));
    let is_named = matches!(second.token, Token::Word(_)) && !continues_type;
    let field_name = is_named.then(|| identifier(parser)).transpose()?;
    Ok(StructField {
        field_name,
        field_type: parse_type(parser)?,
        options: None,
    })
}

pub(crate) fn resolve_type(ty: &DataType) -> Result<SqlType> {
    let boxed = |ty| resolve_type(ty).map(Box::new);
    match ty {
        DataType::Array(ArrayElemTypeDef::Parenthesis(element)) => {
            Ok(SqlType::Array(boxed(element)?))
        }
        DataType::Map(key, value) => Ok(SqlType::Map(boxed(key)?, boxed(value)?)),
        DataType::Struct(fields, _) => fields
            .iter()
            .map(|field| {
                let name = field.field_name.as_ref().map(fold);
                Ok(RowField {
                    name,
                    ty: resolve_type(&field.field_type)?,
                })
            })
            .collect::<Result<_>>()
            .map(SqlType::Row),
        DataType::Custom(name, arguments) => {
            let at = name
                .0
                .first()
                .and_then(|part| location(part.as_ident()?.span));
            let numbers: Vec<u32> = arguments
                .iter()
                .map(|number| number.parse().unwrap_or(u32::MAX))
                .collect();
            scalar_type(&name.to_string(), &numbers, ty).map_err(|error| error.at(at))
        }
        _ => Err(unknown_type(ty)),
    }
}

fn scalar_type(name: &str, arguments: &[u32], written: &DataType) -> Result<SqlType> {
    let digits = || match arguments {
        [] => Ok(DEFAULT_TIME_PRECISION),
        [digits] if *digits <= SqlType::MAX_TIME_PRECISION.into() => Ok(*digits as u8),
        [..=12] => Err(Error::not_supported(format!(
            "Type {written} is not supported: the greatest precision is {}",
            SqlType::MAX_TIME_PRECISION
        ))),
        _ => Err(unknown_type(written)),
    };
    Ok(match (name, arguments) {
        ("boolean", []) => SqlType::Boolean,
        ("tinyint", []) => SqlType::Tinyint,
        ("smallint", []) => SqlType::Smallint,
        ("integer" | "int", []) => SqlType::Integer,
        ("bigint", []) => SqlType::Bigint,
        ("real", []) => SqlType::Real,
        ("double" | "double precision", []) => SqlType::Double,
        ("decimal", []) => SqlType::decimal(SqlType::MAX_DECIMAL_PRECISION, 0),
        ("decimal", [precision @ 1..=38]) => SqlType::decimal(*precision as u8, 0),
        ("decimal", [precision @ 1..=38, scale]) if scale <= precision => {
            SqlType::decimal(*precision as u8, *scale as u8)
        }
        ("varchar", []) => SqlType::VARCHAR,
        ("varchar", [length @ ..=MAX_VARCHAR_LENGTH]) => SqlType::Varchar(Some(*length)),
        ("char", []) => SqlType::Char(1),
        ("char", [length @ ..=MAX_CHAR_LENGTH]) => SqlType::Char(*length),
        ("varbinary", []) => SqlType::Varbinary,
        ("json", []) => SqlType::Json,
        ("uuid", []) => SqlType::Uuid,
        ("date", []) => SqlType::Date,
        ("time" | "time without time zone", _) => SqlType::Time(digits()?),
        ("timestamp" | "timestamp without time zone", _) => SqlType::Timestamp(digits()?),
        ("timestamp with time zone", _) => {
            SqlType::TimestampWithZone(digits()?, tributary_spi::Zone::UTC)
        }
        ("interval year to month", []) => SqlType::IntervalYearToMonth,
        ("interval day to second", []) => SqlType::IntervalDayToSecond,
        _ if UNSUPPORTED.contains(&name) => {
            return Err(Error::not_supported(format!(
                "Type {name} is not supported"
            )));
        }
        _ => return Err(unknown_type(written).suggest(name, TYPE_NAMES)),
    })
}

fn unknown_type(ty: &DataType) -> Error {
    Error::new(ErrorCode::TypeNotFound, format!("Unknown type: {ty}"))
}
