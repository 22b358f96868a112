//! Which of PostgreSQL's types stands for which of Trino's.

use pgwire::api::Type;
use tributary_spi::{SqlType, Zone};

use crate::postgres::failure::{Failure, Result};

/// PostgreSQL's longest `varchar(n)`.
const MAX_LENGTH: u32 = 10_485_760;
/// What the modifier of a text or a number adds to its length.
const HEADER: i32 = 4;

/// Each type that a client may meet, the type of its arrays, and its name in SQL.
pub static SCALAR_TYPES: [(Type, Type, &str); 20] = [
    (Type::BOOL, Type::BOOL_ARRAY, "boolean"),
    (Type::BPCHAR, Type::BPCHAR_ARRAY, "character"),
    (Type::BYTEA, Type::BYTEA_ARRAY, "bytea"),
    (Type::DATE, Type::DATE_ARRAY, "date"),
    (Type::FLOAT4, Type::FLOAT4_ARRAY, "real"),
    (Type::FLOAT8, Type::FLOAT8_ARRAY, "double precision"),
    (Type::INT2, Type::INT2_ARRAY, "smallint"),
    (Type::INT4, Type::INT4_ARRAY, "integer"),
    (Type::INT8, Type::INT8_ARRAY, "bigint"),
    (Type::INTERVAL, Type::INTERVAL_ARRAY, "interval"),
    (Type::JSON, Type::JSON_ARRAY, "json"),
    (Type::NAME, Type::NAME_ARRAY, "name"),
    (Type::NUMERIC, Type::NUMERIC_ARRAY, "numeric"),
    (Type::TEXT, Type::TEXT_ARRAY, "text"),
    (Type::TIME, Type::TIME_ARRAY, "time without time zone"),
    (
        Type::TIMESTAMP,
        Type::TIMESTAMP_ARRAY,
        "timestamp without time zone",
    ),
    (
        Type::TIMESTAMPTZ,
        Type::TIMESTAMPTZ_ARRAY,
        "timestamp with time zone",
    ),
    (Type::TIMETZ, Type::TIMETZ_ARRAY, "time with time zone"),
    (Type::UUID, Type::UUID_ARRAY, "uuid"),
    (Type::VARCHAR, Type::VARCHAR_ARRAY, "character varying"),
];

/// Maps, rows and arrays of arrays, which may be ragged, have no like and travel as JSON.
pub fn wire_type(ty: &SqlType) -> Type {
    match ty {
        SqlType::Boolean => Type::BOOL,
        SqlType::Tinyint | SqlType::Smallint => Type::INT2,
        SqlType::Integer => Type::INT4,
        SqlType::Bigint => Type::INT8,
        SqlType::Real => Type::FLOAT4,
        SqlType::Double => Type::FLOAT8,
        SqlType::Decimal { .. } => Type::NUMERIC,
        SqlType::Varchar(Some(1..=MAX_LENGTH)) => Type::VARCHAR,
        SqlType::Varchar(_) | SqlType::Unknown => Type::TEXT,
        SqlType::Char(_) => Type::BPCHAR,
        SqlType::Varbinary | SqlType::HyperLogLog => Type::BYTEA,
        SqlType::Uuid => Type::UUID,
        SqlType::Date => Type::DATE,
        SqlType::Time(_) => Type::TIME,
        SqlType::TimeWithZone(..) => Type::TIMETZ,
        SqlType::Timestamp(_) => Type::TIMESTAMP,
        SqlType::TimestampWithZone(..) => Type::TIMESTAMPTZ,
        SqlType::IntervalYearToMonth | SqlType::IntervalDayToSecond => Type::INTERVAL,
        SqlType::Array(element) if !element.is_nested() => {
            let element = wire_type(element);
            let found = SCALAR_TYPES.iter().find(|(scalar, ..)| *scalar == element);
            found.map_or(Type::JSON, |(_, array, _)| array.clone())
        }
        _ => Type::JSON,
    }
}

pub fn is_numeric(oid: u32) -> bool {
    oid == Type::NUMERIC.oid() || oid == Type::NUMERIC_ARRAY.oid()
}

pub fn type_modifier(ty: &SqlType) -> i32 {
    match *ty {
        SqlType::Decimal { precision, scale } => {
            (i32::from(precision) << 16) + i32::from(scale) + HEADER
        }
        SqlType::Varchar(Some(length @ 1..=MAX_LENGTH))
        | SqlType::Char(length @ 1..=MAX_LENGTH) => length as i32 + HEADER,
        SqlType::Time(digits)
        | SqlType::TimeWithZone(digits, _)
        | SqlType::Timestamp(digits)
        | SqlType::TimestampWithZone(digits, _) => digits.into(),
        SqlType::Array(ref element) if !element.is_nested() => type_modifier(element),
        _ => -1,
    }
}

/// The bytes of a binary value, or -1 if they vary.
pub fn type_length(ty: &Type) -> i16 {
    match *ty {
        Type::BOOL => 1,
        Type::INT2 => 2,
        Type::INT4 | Type::FLOAT4 | Type::DATE => 4,
        Type::INT8 | Type::FLOAT8 | Type::TIME | Type::TIMESTAMP | Type::TIMESTAMPTZ => 8,
        Type::TIMETZ => 12,
        Type::INTERVAL | Type::UUID => 16,
        _ => -1,
    }
}

/// PostgreSQL's `format_type`.
pub fn type_name(oid: u32, modifier: i32) -> Option<String> {
    let mut types = SCALAR_TYPES.iter();
    let (scalar, _, name) =
        types.find(|(scalar, array, _)| [scalar.oid(), array.oid()].contains(&oid))?;
    let size = modifier.saturating_sub(HEADER);
    let name = match *scalar {
        Type::NUMERIC if size >= 0 => format!("{name}({},{})", size >> 16, size & 0xffff),
        Type::BPCHAR | Type::VARCHAR if size > 0 => format!("{name}({size})"),
        Type::TIME | Type::TIMETZ | Type::TIMESTAMP | Type::TIMESTAMPTZ if modifier >= 0 => {
            name.replacen(' ', &format!("({modifier}) "), 1)
        }
        _ => (*name).to_owned(),
    };
    Some(if scalar.oid() == oid {
        name
    } else {
        name + "[]"
    })
}

/// Whether a client that sent this object id named a type with it.
pub fn is_declared(oid: u32) -> bool {
    oid != 0 && oid != Type::UNKNOWN.oid()
}

/// The type of a parameter, as far as it is known without its value.
pub fn declared_type(oid: u32) -> Result<Option<SqlType>> {
    if !is_declared(oid) {
        return Ok(None);
    }
    let ty = Type::from_oid(oid);
    ty.as_ref()
        .and_then(parameter_type)
        .map(Some)
        .ok_or_else(|| {
            let name = ty
                .as_ref()
                .map_or(oid.to_string(), |ty| ty.name().to_owned());
            Failure::not_supported(format!("A parameter of type {name} is not supported"))
        })
}

/// Forgets the lengths and digits that the context suggests, so that no value is cut to fit them.
pub fn inferred_type(ty: SqlType) -> Option<SqlType> {
    match ty {
        SqlType::Unknown => None,
        SqlType::IntervalYearToMonth => Some(ty),
        _ => parameter_type(&wire_type(&ty)),
    }
}

fn parameter_type(ty: &Type) -> Option<SqlType> {
    let digits = SqlType::MAX_TIME_PRECISION;
    Some(match *ty {
        Type::BOOL => SqlType::Boolean,
        Type::INT2 => SqlType::Smallint,
        Type::INT4 | Type::OID => SqlType::Integer,
        Type::INT8 => SqlType::Bigint,
        Type::FLOAT4 => SqlType::Real,
        Type::FLOAT8 => SqlType::Double,
        // Each value brings its own precision and scale.
        Type::NUMERIC => SqlType::decimal(18, 6),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::JSON => SqlType::VARCHAR,
        Type::BYTEA => SqlType::Varbinary,
        Type::UUID => SqlType::Uuid,
        Type::DATE => SqlType::Date,
        Type::TIME => SqlType::Time(digits),
        Type::TIMETZ => SqlType::TimeWithZone(digits, Zone::UTC),
        Type::TIMESTAMP => SqlType::Timestamp(digits),
        Type::TIMESTAMPTZ => SqlType::TimestampWithZone(digits, Zone::UTC),
        Type::INTERVAL => SqlType::IntervalDayToSecond,
        _ => {
            let (element, ..) = SCALAR_TYPES.iter().find(|(_, array, _)| array == ty)?;
            SqlType::Array(Box::new(parameter_type(element)?))
        }
    })
}
