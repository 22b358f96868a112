//! Hive's types and Trino's.

use itertools::Itertools;
use tributary_spi::{Error, Result, RowField, SqlType, Zone};

const MAX_DEPTH: usize = 100;
const MAX_VARCHAR_LENGTH: u32 = 65_535;
const MAX_CHAR_LENGTH: u32 = 255;

/// A type that SQL has none for is `unknown`, and fails only the queries that read it.
pub fn sql_type(hive: &str, timestamp_digits: u8) -> SqlType {
    parse(&hive.to_lowercase(), timestamp_digits, 0).unwrap_or(SqlType::Unknown)
}

fn parse(text: &str, digits: u8, depth: usize) -> Option<SqlType> {
    let text = Some(text.trim()).filter(|_| depth <= MAX_DEPTH)?;
    let (name, arguments) = match text.split_once(['<', '(']) {
        Some((name, rest)) => (name.trim_end(), arguments(rest.strip_suffix(['>', ')'])?)),
        None => (text, Vec::new()),
    };
    let inner = |text: &str| parse(text, digits, depth + 1);
    let decimal = |precision: u8, scale: u8| {
        ((1..=SqlType::MAX_DECIMAL_PRECISION).contains(&precision) && scale <= precision)
            .then(|| SqlType::decimal(precision, scale))
    };
    Some(match (name, arguments.as_slice()) {
        ("boolean", []) => SqlType::Boolean,
        ("tinyint", []) => SqlType::Tinyint,
        ("smallint", []) => SqlType::Smallint,
        ("int" | "integer", []) => SqlType::Integer,
        ("bigint", []) => SqlType::Bigint,
        ("float", []) => SqlType::Real,
        ("double" | "double precision", []) => SqlType::Double,
        ("decimal", []) => SqlType::decimal(10, 0),
        ("decimal", [precision]) => decimal(precision.parse().ok()?, 0)?,
        ("decimal", [precision, scale]) => decimal(precision.parse().ok()?, scale.parse().ok()?)?,
        ("string", []) => SqlType::VARCHAR,
        ("varchar", [length]) => SqlType::Varchar(Some(length.parse().ok()?)),
        ("char", [length]) => SqlType::Char(length.parse().ok()?),
        ("binary", []) => SqlType::Varbinary,
        ("date", []) => SqlType::Date,
        ("timestamp" | "timestamp_ntz", []) => SqlType::Timestamp(digits),
        ("timestamp with local time zone", []) => SqlType::TimestampWithZone(digits, Zone::UTC),
        ("array", [element]) => SqlType::Array(Box::new(inner(element)?)),
        ("map", [key, value]) => SqlType::Map(Box::new(inner(key)?), Box::new(inner(value)?)),
        ("struct", fields) => {
            let field = |text: &&str| {
                let (name, ty) = text.split_once(':')?;
                Some(RowField {
                    name: Some(name.trim().trim_matches('`').to_owned()),
                    ty: inner(ty)?,
                })
            };
            SqlType::Row(fields.iter().map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// Cuts at the commas that are in no bracket.
fn arguments(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_boundary = |letter| {
        depth += i32::from(matches!(letter, '<' | '(')) - i32::from(matches!(letter, '>' | ')'));
        letter == ',' && depth == 0
    };
    text.split(is_boundary).map(str::trim).collect()
}

pub fn hive_type(ty: &SqlType) -> Result<String> {
    let unsupported = || Error::not_supported(format!("Unsupported Hive type: {ty}"));
    Ok(match ty {
        SqlType::Boolean
        | SqlType::Tinyint
        | SqlType::Smallint
        | SqlType::Bigint
        | SqlType::Double
        | SqlType::Decimal { .. }
        | SqlType::Date
        | SqlType::Varchar(Some(1..=MAX_VARCHAR_LENGTH))
        | SqlType::Char(1..=MAX_CHAR_LENGTH) => ty.to_string(),
        SqlType::Integer => "int".to_owned(),
        SqlType::Real => "float".to_owned(),
        SqlType::Varchar(None) => "string".to_owned(),
        SqlType::Varbinary => "binary".to_owned(),
        SqlType::Timestamp(_) => "timestamp".to_owned(),
        SqlType::Array(element) => format!("array<{}>", hive_type(element)?),
        SqlType::Map(key, _) if key.arrow_type().is_nested() => return Err(unsupported()),
        SqlType::Map(key, value) => format!("map<{},{}>", hive_type(key)?, hive_type(value)?),
        SqlType::Row(fields) => {
            let field = |field: &RowField| {
                let is_word =
                    |name: &&String| name.chars().all(|it| it.is_alphanumeric() || it == '_');
                let name = field
                    .name
                    .as_ref()
                    .filter(is_word)
                    .ok_or_else(unsupported)?;
                Ok::<_, Error>(format!("{}:{}", name.to_lowercase(), hive_type(&field.ty)?))
            };
            format!(
                "struct<{}>",
                fields
                    .iter()
                    .map(field)
                    .process_results(|mut it| it.join(","))?
            )
        }
        _ => return Err(unsupported()),
    })
}

/// The type of a new column for values of `ty`.
pub fn stored_type(ty: &SqlType, timestamp_digits: u8) -> SqlType {
    ty.with_leaves(&|leaf| match leaf {
        SqlType::Timestamp(_) => SqlType::Timestamp(timestamp_digits),
        SqlType::Varchar(Some(0)) => SqlType::Varchar(Some(1)),
        other => other.clone(),
    })
}
