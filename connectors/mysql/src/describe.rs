//! The columns of a prepared query, in the words that MySQL's catalog has for those of a table.

use mysql_async::Column;
use mysql_async::consts::{ColumnFlags, ColumnType::*};
use tributary_remote_sql::Record;
use tributary_spi::SqlType;

const BINARY_CHARSET: u16 = 63;
/// Lengths are in bytes of utf8mb4, the session's character set.
const BYTES_PER_CHARACTER: u32 = 4;

pub fn record(column: &Column, (major, minor, _): (u16, u16, u16)) -> Record {
    let (flags, width, scale) = (column.flags(), column.column_length(), column.decimals());
    let (unsigned, is_binary) = (
        flags.contains(ColumnFlags::UNSIGNED_FLAG),
        column.character_set() == BINARY_CHARSET,
    );
    let type_name = match column.column_type() {
        MYSQL_TYPE_TINY => "tinyint",
        MYSQL_TYPE_SHORT => "smallint",
        MYSQL_TYPE_INT24 => "mediumint",
        MYSQL_TYPE_LONG => "int",
        MYSQL_TYPE_LONGLONG => "bigint",
        MYSQL_TYPE_BIT => "bit",
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => "decimal",
        MYSQL_TYPE_FLOAT => "float",
        MYSQL_TYPE_DOUBLE => "double",
        MYSQL_TYPE_JSON => "json",
        MYSQL_TYPE_DATE => "date",
        MYSQL_TYPE_YEAR => "year",
        MYSQL_TYPE_TIME => "time",
        MYSQL_TYPE_DATETIME => "datetime",
        MYSQL_TYPE_TIMESTAMP => "timestamp",
        MYSQL_TYPE_GEOMETRY => "geometry",
        MYSQL_TYPE_NULL => "longtext",
        _ if is_binary => "longblob",
        MYSQL_TYPE_STRING if !flags.intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG) => {
            "char"
        }
        MYSQL_TYPE_STRING | MYSQL_TYPE_VAR_STRING | MYSQL_TYPE_VARCHAR => "varchar",
        _ => "longtext",
    };
    // The width of a decimal counts its point and its sign.
    let digits = match type_name {
        "decimal" => width
            .saturating_sub(u32::from(scale > 0) + u32::from(!unsigned))
            .max(1),
        _ => width,
    };
    let fields = [
        ("name", column.name_str().into_owned()),
        ("type_name", type_name.to_owned()),
        (
            "declaration",
            if unsigned { "unsigned" } else { "" }.to_owned(),
        ),
        ("length", width.div_ceil(BYTES_PER_CHARACTER).to_string()),
        ("digits", digits.to_string()),
        ("scale", scale.to_string()),
        (
            "fraction",
            scale.min(SqlType::MAX_TIME_PRECISION).to_string(),
        ),
        ("version", format!("{major}.{minor}")),
    ];
    Record(fields.map(|(name, value)| (name.to_owned(), value)).into())
}
