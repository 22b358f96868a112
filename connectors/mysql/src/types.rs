//! MySQL's column types as Trino's.

use tributary_remote_sql::{Mapping, Record, TypeRules};
use tributary_spi::{Error, Result, SqlType, Zone};

use crate::dialect::{Kind, MAX_KEY_LENGTH};

const UNSIGNED_BIGINT: SqlType = SqlType::decimal(20, 0);

pub fn map(column: &Record, quoted: &str, rules: &TypeRules) -> Result<Option<Mapping<Kind>>> {
    let unsigned = column
        .get("declaration")
        .is_some_and(|text| text.contains("unsigned"));
    let text = match column.get("charset") {
        Some("utf8mb4") => Kind::Unicode,
        Some("utf8mb3" | "utf8" | "latin1" | "ascii") => Kind::Ascii,
        _ => Kind::OtherText,
    };
    // Those of a fixed scale are compared only to that many digits.
    let is_plain = matches!(column.get("declaration"), Some("float" | "double"));
    let float = if is_plain { Kind::Float } else { Kind::Opaque };
    let mut expression = quoted.to_owned();
    let (ty, kind) = match column.get("type_name").unwrap_or_default() {
        "tinyint" if unsigned => (SqlType::Smallint, Kind::Unsigned),
        "smallint" | "mediumint" if unsigned => (SqlType::Integer, Kind::Unsigned),
        "int" if unsigned => (SqlType::Bigint, Kind::Unsigned),
        "bigint" if unsigned => (UNSIGNED_BIGINT, Kind::Unsigned),
        // Also BOOLEAN, which is tinyint(1) and holds any tinyint.
        "tinyint" => (SqlType::Tinyint, Kind::Number),
        "smallint" => (SqlType::Smallint, Kind::Number),
        "mediumint" | "int" => (SqlType::Integer, Kind::Number),
        "bigint" => (SqlType::Bigint, Kind::Number),
        "bit" => {
            expression = format!("CAST({quoted} AS UNSIGNED)");
            // Trino reads any width as a boolean, and loses the bits.
            match column.required::<u8>("digits")? {
                1 => (SqlType::Boolean, Kind::Unsigned),
                64 => (UNSIGNED_BIGINT, Kind::Unsigned),
                _ => (SqlType::Bigint, Kind::Unsigned),
            }
        }
        "decimal" => {
            let declared = (column.required("digits")?, column.required("scale")?);
            let Some(fit) = rules.decimal(Some(declared)) else {
                return Ok(None);
            };
            if let Some(scale) = fit.round_to {
                expression = format!("ROUND({quoted}, {scale})");
            }
            match declared.0 > u16::from(SqlType::MAX_DECIMAL_PRECISION) {
                true => (fit.ty, Kind::Wide),
                false => (
                    fit.ty,
                    if unsigned {
                        Kind::Unsigned
                    } else {
                        Kind::Number
                    },
                ),
            }
        }
        "float" => (SqlType::Real, float),
        "double" => (SqlType::Double, float),
        "char" => (SqlType::Char(column.required("length")?), text),
        "varchar" => (SqlType::Varchar(Some(column.required("length")?)), text),
        "tinytext" => (SqlType::Varchar(Some(0xff)), text),
        "text" => (SqlType::Varchar(Some(0xffff)), text),
        "mediumtext" => (SqlType::Varchar(Some(0xff_ffff)), text),
        "longtext" => (SqlType::VARCHAR, text),
        "enum" | "set" => (
            SqlType::Varchar(Some(column.required("length")?)),
            Kind::OtherText,
        ),
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
            (SqlType::Varbinary, Kind::Opaque)
        }
        "json" => (SqlType::Json, Kind::Opaque),
        "date" => (SqlType::Date, Kind::Calendar),
        // The first of January, as MySQL's JDBC driver has it.
        "year" => (SqlType::Date, Kind::Opaque),
        "time" => (SqlType::Time(column.required("fraction")?), Kind::Number),
        "datetime" => (
            SqlType::Timestamp(column.required("fraction")?),
            Kind::Calendar,
        ),
        "timestamp" => (
            SqlType::TimestampWithZone(column.required("fraction")?, Zone::UTC),
            Kind::Instant,
        ),
        _ => return Ok(None),
    };
    Ok(Some(Mapping {
        ty,
        kind,
        expression,
    }))
}

pub fn map_to_varchar(column: &Record, quoted: &str) -> Mapping<Kind> {
    let expression = match column.get("type_name").unwrap_or_default() {
        "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
        | "multipolygon" | "geomcollection" | "geometrycollection" => {
            format!("ST_AsText({quoted})")
        }
        // Casting these to text would turn the bytes that are not UTF-8 into NULL.
        "bit" | "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob"
        | "vector" => {
            format!("HEX({quoted})")
        }
        _ => format!("CAST({quoted} AS CHAR)"),
    };
    Mapping {
        ty: SqlType::VARCHAR,
        kind: Kind::Opaque,
        expression,
    }
}

/// The type of a new column.
pub fn declaration(ty: &SqlType) -> Result<String> {
    Ok(match ty {
        // MySQL's own `boolean` would be read back as a tinyint.
        SqlType::Boolean => "bit(1)".to_owned(),
        SqlType::Tinyint
        | SqlType::Smallint
        | SqlType::Integer
        | SqlType::Bigint
        | SqlType::Double
        | SqlType::Json
        | SqlType::Date
        | SqlType::Time(_)
        | SqlType::Decimal { scale: ..=30, .. }
        | SqlType::Char(..=255)
        | SqlType::Varchar(Some(..=MAX_KEY_LENGTH)) => ty.to_string(),
        SqlType::Real => "float".to_owned(),
        // A row has 64 kB for all of its varchars. The lengths of these are in bytes.
        SqlType::Varchar(Some(..0x4000)) => "text".to_owned(),
        SqlType::Varchar(Some(..0x40_0000)) => "mediumtext".to_owned(),
        SqlType::Varchar(_) => "longtext".to_owned(),
        SqlType::Varbinary => "longblob".to_owned(),
        SqlType::Uuid => "char(36)".to_owned(),
        SqlType::Timestamp(digits) => format!("datetime({digits})"),
        SqlType::TimestampWithZone(digits, _) => format!("timestamp({digits})"),
        other => {
            return Err(Error::not_supported(format!(
                "MySQL has no column type for {other}"
            )));
        }
    })
}
