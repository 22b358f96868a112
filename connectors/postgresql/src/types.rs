//! PostgreSQL's column types as Trino's. A domain is its base type.

use tributary_remote_sql::{Mapping, Record, TypeRules};
use tributary_spi::{Result, SqlType, Zone};

use crate::dialect::Kind;

/// Trino's longest char(n).
const MAX_CHAR_LENGTH: u32 = 65_536;
/// PostgreSQL's deepest array.
pub const MAX_DIMENSIONS: usize = 6;

#[derive(Debug, Clone, Copy)]
pub enum ArrayMapping {
    Disabled,
    AsArray,
    AsJson,
}

/// A type that is not an array.
struct Scalar {
    ty: SqlType,
    kind: Kind,
    /// The built-in type that the source must turn it into.
    cast: Option<String>,
}

pub fn map(
    column: &Record,
    quoted: &str,
    rules: &TypeRules,
    arrays: ArrayMapping,
) -> Result<Option<Mapping<Kind>>> {
    let base = column.get("base").unwrap_or_default();
    let Some(Scalar { ty, kind, cast }) = scalar(base, column, rules)? else {
        return Ok(None);
    };
    let (ty, kind, expression) = match (column.required::<u32>("arrays")?, arrays) {
        (0, _) if base == "bit" => (ty, kind, format!("({quoted} = B'1')")),
        (0, _) => (
            ty,
            kind,
            cast.map_or_else(|| quoted.to_owned(), |cast| format!("{quoted}::{cast}")),
        ),
        (1, ArrayMapping::AsArray) if base != "bit" => {
            // Views and domains declare no dimensions.
            let dimensions = column
                .required::<usize>("dimensions")?
                .clamp(1, MAX_DIMENSIONS);
            let ty = (0..dimensions).fold(ty, |element, _| SqlType::Array(Box::new(element)));
            (
                ty,
                Kind::Opaque,
                format!("{quoted}::{}[]", cast.as_deref().unwrap_or(base)),
            )
        }
        (_, ArrayMapping::AsJson) => (SqlType::Json, Kind::Opaque, format!("to_json({quoted})")),
        _ => return Ok(None),
    };
    Ok(Some(Mapping {
        ty,
        kind,
        expression,
    }))
}

fn scalar(base: &str, column: &Record, rules: &TypeRules) -> Result<Option<Scalar>> {
    // It is -1 when the type is declared without a length or a precision.
    let modifier = u32::try_from(column.required::<i32>("modifier")?).ok();
    // Those of text and numeric count a header of four bytes.
    let size = modifier.and_then(|modifier| modifier.checked_sub(4));
    let fraction = modifier
        .and_then(|digits| digits.try_into().ok())
        .unwrap_or(SqlType::MAX_TIME_PRECISION);
    let text = |padded| Kind::Text {
        unicode: column.get("encoding") == Some("UTF8"),
        deterministic: column.get("deterministic") == Some("t"),
        padded,
    };
    let mut cast = match base {
        "enum" | "name" | "char" | "money" => Some("text".to_owned()),
        "oid" => Some("int8".to_owned()),
        _ => None,
    };
    let (ty, kind) = match base {
        "bool" => (SqlType::Boolean, Kind::Ordered),
        "bit" if modifier == Some(1) => (SqlType::Boolean, Kind::Ordered),
        "int2" => (SqlType::Smallint, Kind::Ordered),
        "int4" => (SqlType::Integer, Kind::Ordered),
        "int8" | "oid" => (SqlType::Bigint, Kind::Ordered),
        "float4" => (SqlType::Real, Kind::Float),
        "float8" => (SqlType::Double, Kind::Float),
        "numeric" => {
            let Some(fit) = rules.decimal(size.map(precision_and_scale)) else {
                return Ok(None);
            };
            cast = fit.round_to.map(|scale| format!("numeric(1000, {scale})"));
            (fit.ty, Kind::Numeric)
        }
        "bpchar" => match size {
            Some(length @ ..=MAX_CHAR_LENGTH) => (SqlType::Char(length), text(true)),
            // Read with its padding, which comparisons at the source ignore.
            _ => (SqlType::Varchar(size), Kind::Opaque),
        },
        "varchar" => (SqlType::Varchar(size), text(false)),
        "text" | "enum" | "name" | "char" | "money" => (SqlType::VARCHAR, text(false)),
        "bytea" => (SqlType::Varbinary, Kind::Opaque),
        "json" | "jsonb" => (SqlType::Json, Kind::Opaque),
        "uuid" => (SqlType::Uuid, Kind::Uuid),
        "date" => (SqlType::Date, Kind::Ordered),
        "time" => (SqlType::Time(fraction), Kind::Ordered),
        "timestamp" => (SqlType::Timestamp(fraction), Kind::Ordered),
        "timestamptz" => (
            SqlType::TimestampWithZone(fraction, Zone::UTC),
            Kind::Ordered,
        ),
        _ => return Ok(None),
    };
    Ok(Some(Scalar { ty, kind, cast }))
}

/// The precision is the upper half, and the scale a signed number in the lowest eleven bits.
/// A negative scale stands for that many zeros before the point.
fn precision_and_scale(modifier: u32) -> (u16, u16) {
    let precision = (modifier >> 16) as u16;
    match (modifier & 0x7ff) as u16 {
        scale @ ..0x400 => (precision, scale),
        negative => (precision.saturating_add(0x800 - negative), 0),
    }
}

/// The type of a new column, or of a cast.
pub fn declaration(ty: &SqlType) -> Option<String> {
    Some(match ty {
        SqlType::Tinyint => "smallint".to_owned(),
        SqlType::Double => "double precision".to_owned(),
        SqlType::Varchar(Some(1..=10_485_760))
        | SqlType::Char(1..)
        | SqlType::Boolean
        | SqlType::Smallint
        | SqlType::Integer
        | SqlType::Bigint
        | SqlType::Real
        | SqlType::Decimal { .. }
        | SqlType::Uuid
        | SqlType::Date
        | SqlType::Time(_)
        | SqlType::Timestamp(_)
        | SqlType::TimestampWithZone(..) => ty.to_string(),
        SqlType::Varchar(_) => "text".to_owned(),
        SqlType::Varbinary => "bytea".to_owned(),
        SqlType::Json => "jsonb".to_owned(),
        SqlType::Array(element) => declaration(element)? + "[]",
        _ => return None,
    })
}
