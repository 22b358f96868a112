//! Trino's names of types. In the tree every scalar type is a `DataType::Custom`.

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, DataType, Ident, ObjectName, StructBracketKind, StructField,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::{Error, ErrorCode, Result, RowField, SqlType, Zone};

use super::dialect::Parsed;
use super::keywords::is_word;
use super::primary::{expected, identifier, parenthesized, words};
use super::{fold, location};

#[rustfmt::skip]
const TYPE_NAMES: &[&str] = &[
    "boolean", "tinyint", "smallint", "integer", "bigint", "real", "double", "decimal", "varchar",
    "char", "varbinary", "json", "uuid", "date", "time", "timestamp", "array", "map", "row",
];

/// Trino's types that we lack.
const UNSUPPORTED: &[&str] = &[
    "ipaddress",
    "qdigest",
    "p4hyperloglog",
    "setdigest",
    "tdigest",
];

/// What may follow `interval`, the longer first. Only the widest two are types.
#[rustfmt::skip]
const INTERVAL_FIELDS: &[&[&str]] = &[
    &["year", "to", "month"], &["day", "to", "second"], &["day", "to", "minute"],
    &["day", "to", "hour"], &["hour", "to", "second"], &["hour", "to", "minute"],
    &["minute", "to", "second"], &["year"], &["month"], &["day"], &["hour"], &["minute"], &["second"],
];

/// The limit on parentheses does not see `array<T>` and `T array`.
const MAX_OLD_FORMS: usize = 100;
const MAX_CHAR_LENGTH: u32 = 65_536;
const MAX_VARCHAR_LENGTH: u32 = i32::MAX as u32 - 1;
const DEFAULT_TIME_PRECISION: u8 = 3;

pub fn parse_type(parser: &mut Parser) -> Parsed<DataType> {
    let mut forms = OldForms::default();
    let ty = nested_type(parser, &mut forms)?;
    forms.require_closed(parser)?;
    Ok(ty)
}

/// Follows `array<T>`, `map<K, V>` and `T array` within one type.
#[derive(Default)]
struct OldForms {
    count: usize,
    /// A `>>` has closed the enclosing bracket too.
    is_closed_early: bool,
}

impl OldForms {
    fn count_one(&mut self, parser: &Parser) -> Parsed<()> {
        self.count += 1;
        if self.count > MAX_OLD_FORMS {
            return expected(parser, "a type that is nested less deeply");
        }
        Ok(())
    }

    fn require_closed(&self, parser: &Parser) -> Parsed<()> {
        if self.is_closed_early {
            return expected(parser, "no further '>'");
        }
        Ok(())
    }

    /// In parentheses or in angle brackets.
    fn enclosed<T>(
        &mut self,
        parser: &mut Parser,
        inside: impl FnOnce(&mut Parser, &mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        if !parser.consume_token(&Token::Lt) {
            let result = parenthesized(parser, |parser| inside(parser, self))?;
            return self.require_closed(parser).map(|()| result);
        }
        self.count_one(parser)?;
        let result = inside(parser, self)?;
        if !std::mem::take(&mut self.is_closed_early) {
            self.is_closed_early = parser.consume_token(&Token::ShiftRight);
            if !self.is_closed_early {
                parser.expect_token(&Token::Gt)?;
            }
        }
        Ok(result)
    }
}

fn array_of(element: DataType) -> DataType {
    DataType::Array(ArrayElemTypeDef::Parenthesis(Box::new(element)))
}

fn nested_type(parser: &mut Parser, forms: &mut OldForms) -> Parsed<DataType> {
    let mut ty = named_type(parser, forms)?;
    while !forms.is_closed_early && words(parser, &["array"]) {
        forms.count_one(parser)?;
        ty = array_of(ty);
    }
    Ok(ty)
}

fn named_type(parser: &mut Parser, forms: &mut OldForms) -> Parsed<DataType> {
    let word = identifier(parser)?;
    let mut name = fold(&word);
    let has_arguments = parser.peek_token_ref().token == Token::LParen;
    let mut arguments = Vec::new();
    match name.as_str() {
        "array" => return forms.enclosed(parser, nested_type).map(array_of),
        "map" => {
            return forms.enclosed(parser, |parser, forms| {
                let key = Box::new(nested_type(parser, forms)?);
                forms.require_closed(parser)?;
                parser.expect_token(&Token::Comma)?;
                Ok(DataType::Map(key, Box::new(nested_type(parser, forms)?)))
            });
        }
        "row" => {
            let fields = parenthesized(parser, |parser| {
                parser.parse_comma_separated(|parser| row_field(parser, forms))
            })?;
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
        "interval" => INTERVAL_FIELDS,
        _ => &[],
    }
}

fn row_field(parser: &mut Parser, forms: &mut OldForms) -> Parsed<StructField> {
    let [first, second] = parser.peek_tokens_ref();
    let continues_type = suffixes(&first.to_string().to_lowercase())
        .iter()
        .any(|suffix| suffix.first().is_some_and(|word| is_word(second, word)));
    let is_named = matches!(second.token, Token::Word(_)) && !continues_type;
    let field_name = is_named.then(|| identifier(parser)).transpose()?;
    let field_type = nested_type(parser, forms)?;
    forms.require_closed(parser)?;
    Ok(StructField {
        field_name,
        field_type,
        options: None,
    })
}

pub fn resolve_type(ty: &DataType) -> Result<SqlType> {
    let boxed = |ty| resolve_type(ty).map(Box::new);
    match ty {
        DataType::Array(ArrayElemTypeDef::Parenthesis(element)) => {
            Ok(SqlType::Array(boxed(element)?))
        }
        DataType::Map(key, value) => Ok(SqlType::Map(boxed(key)?, boxed(value)?)),
        DataType::Struct(fields, _) => fields
            .iter()
            .map(|field| {
                // Unlike other names, a field's keeps its letter case if it is quoted.
                let name = field
                    .field_name
                    .as_ref()
                    .map(|name| match name.quote_style {
                        Some(_) => name.value.clone(),
                        None => fold(name),
                    });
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
        ("decimal", [_] | [_, _]) => {
            let message = format!(
                "Invalid type {written}: the precision must be from 1 to 38, and the scale no greater"
            );
            return Err(Error::new(ErrorCode::InvalidFunctionArgument, message));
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
        ("timestamp with time zone", _) => SqlType::TimestampWithZone(digits()?, Zone::UNSET),
        ("time with time zone", _) => SqlType::TimeWithZone(digits()?, Zone::UNSET),
        ("hyperloglog", []) => SqlType::HyperLogLog,
        ("interval year to month", []) => SqlType::IntervalYearToMonth,
        ("interval day to second", []) => SqlType::IntervalDayToSecond,
        _ if UNSUPPORTED.contains(&name) || name.starts_with("interval ") => {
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
