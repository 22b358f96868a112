//! Our types as JDBC describes them, for `system.jdbc` and Flight SQL.

use tributary_spi::{SqlType, Zone};

pub(crate) const TABLE_TYPES: [&str; 2] = ["TABLE", "VIEW"];
/// The code of a type that JDBC does not know.
pub(super) const JAVA_OBJECT: i32 = 2000;

// Lengths as text, with no fraction, as Trino reports them.
const DATE_LENGTH: i32 = 14;
const TIME_LENGTH: i32 = 8;
const TIMESTAMP_LENGTH: i32 = 21;
const OFFSET_LENGTH: i32 = 6;
const ZONE_LENGTH: i32 = 34;

#[derive(Clone, Copy)]
pub(crate) struct JdbcType {
    /// The number in `java.sql.Types`.
    pub code: i32,
    /// Digits in `radix` for a number, and characters otherwise.
    pub size: Option<i32>,
    pub scale: Option<i32>,
    pub radix: Option<i32>,
}

impl JdbcType {
    pub fn of(ty: &SqlType) -> Self {
        let plain = |code| Self {
            code,
            size: None,
            scale: None,
            radix: None,
        };
        let sized = |code, size| Self {
            size: Some(size),
            ..plain(code)
        };
        let number = |code, size, radix| Self {
            radix: Some(radix),
            ..sized(code, size)
        };
        let text = |code, length: u32| sized(code, length.try_into().unwrap_or(i32::MAX));
        let clock = |code, length: i32, digits: u8| {
            let digits = i32::from(digits);
            Self {
                scale: Some(digits),
                ..sized(code, length + digits.min(1) + digits)
            }
        };
        match *ty {
            SqlType::Boolean => plain(16),
            SqlType::Tinyint => number(-6, 3, 10),
            SqlType::Smallint => number(5, 5, 10),
            SqlType::Integer => number(4, 10, 10),
            SqlType::Bigint => number(-5, 19, 10),
            SqlType::Real => number(7, 24, 2),
            SqlType::Double => number(8, 53, 2),
            SqlType::Decimal { precision, scale } => Self {
                scale: Some(scale.into()),
                ..number(3, precision.into(), 10)
            },
            SqlType::Varchar(length) => text(12, length.unwrap_or(u32::MAX)),
            SqlType::Char(length) => text(1, length),
            SqlType::Varbinary => sized(-3, i32::MAX),
            SqlType::Date => sized(91, DATE_LENGTH),
            SqlType::Time(digits) => clock(92, TIME_LENGTH, digits),
            SqlType::TimeWithZone(digits, _) => clock(2013, TIME_LENGTH + OFFSET_LENGTH, digits),
            SqlType::Timestamp(digits) => clock(93, TIMESTAMP_LENGTH, digits),
            SqlType::TimestampWithZone(digits, _) => {
                clock(2014, TIMESTAMP_LENGTH + ZONE_LENGTH, digits)
            }
            SqlType::Array(_) => plain(2003),
            _ => plain(JAVA_OBJECT),
        }
    }
}

/// The types of one name.
pub(crate) struct TypeFamily {
    pub name: &'static str,
    /// What stands in parentheses after the name.
    pub parameters: &'static [&'static str],
    pub widest: SqlType,
}

pub(crate) fn type_families() -> Vec<TypeFamily> {
    let family = |name, parameters, widest| TypeFamily {
        name,
        parameters,
        widest,
    };
    let any = || Box::new(SqlType::Unknown);
    let (digits, precision) = (SqlType::MAX_TIME_PRECISION, SqlType::MAX_DECIMAL_PRECISION);
    vec![
        family("boolean", &[], SqlType::Boolean),
        family("tinyint", &[], SqlType::Tinyint),
        family("smallint", &[], SqlType::Smallint),
        family("integer", &[], SqlType::Integer),
        family("bigint", &[], SqlType::Bigint),
        family("real", &[], SqlType::Real),
        family("double", &[], SqlType::Double),
        family(
            "decimal",
            &["precision", "scale"],
            SqlType::decimal(precision, precision),
        ),
        family("varchar", &["length"], SqlType::VARCHAR),
        family("char", &["length"], SqlType::Char(65_536)),
        family("varbinary", &[], SqlType::Varbinary),
        family("json", &[], SqlType::Json),
        family("uuid", &[], SqlType::Uuid),
        family("date", &[], SqlType::Date),
        family("time", &["precision"], SqlType::Time(digits)),
        family(
            "time with time zone",
            &["precision"],
            SqlType::TimeWithZone(digits, Zone::UTC),
        ),
        family("timestamp", &["precision"], SqlType::Timestamp(digits)),
        family(
            "timestamp with time zone",
            &["precision"],
            SqlType::TimestampWithZone(digits, Zone::UTC),
        ),
        family("interval year to month", &[], SqlType::IntervalYearToMonth),
        family("interval day to second", &[], SqlType::IntervalDayToSecond),
        family("array", &["element"], SqlType::Array(any())),
        family("map", &["key", "value"], SqlType::Map(any(), any())),
        family("row", &["fields"], SqlType::Row(Vec::new())),
        family("HyperLogLog", &[], SqlType::HyperLogLog),
        family("unknown", &[], SqlType::Unknown),
    ]
}
