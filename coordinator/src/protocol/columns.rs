//! Columns and their types as the result document describes them.

use serde::Serialize;
use tributary_spi::{Column, SqlType};

/// How many fraction digits of times and timestamps a client understands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize)]
pub enum TimePrecision {
    Declared,
    /// Older clients know only bare `time` and `timestamp`, with three digits.
    Milliseconds,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ColumnDocument<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    spelling: String,
    type_signature: Signature<'a>,
}

impl<'a> ColumnDocument<'a> {
    pub fn new(column: &'a Column, precision: TimePrecision) -> Self {
        let type_signature = Signature::new(&column.ty, precision);
        Self {
            name: &column.name,
            spelling: type_signature.spelling(),
            type_signature,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Signature<'a> {
    raw_type: &'static str,
    arguments: Vec<Argument<'a>>,
}

#[derive(Serialize)]
#[serde(
    tag = "kind",
    content = "value",
    rename_all = "SCREAMING_SNAKE_CASE",
    rename_all_fields = "camelCase"
)]
enum Argument<'a> {
    Long(u32),
    Type(Signature<'a>),
    NamedType {
        #[serde(skip_serializing_if = "Option::is_none")]
        field_name: Option<FieldName<'a>>,
        type_signature: Signature<'a>,
    },
}

#[derive(Serialize)]
struct FieldName<'a> {
    name: &'a str,
}

const UNBOUNDED_LENGTH: u32 = i32::MAX.unsigned_abs();

impl<'a> Signature<'a> {
    fn new(ty: &'a SqlType, precision: TimePrecision) -> Self {
        let nested = |ty| Argument::Type(Self::new(ty, precision));
        let fraction = |digits: u8| match precision {
            TimePrecision::Declared => vec![Argument::Long(digits.into())],
            TimePrecision::Milliseconds => vec![],
        };
        let (raw_type, arguments) = match ty {
            SqlType::Unknown => ("unknown", vec![]),
            SqlType::Boolean => ("boolean", vec![]),
            SqlType::Tinyint => ("tinyint", vec![]),
            SqlType::Smallint => ("smallint", vec![]),
            SqlType::Integer => ("integer", vec![]),
            SqlType::Bigint => ("bigint", vec![]),
            SqlType::Real => ("real", vec![]),
            SqlType::Double => ("double", vec![]),
            SqlType::Decimal { precision, scale } => (
                "decimal",
                vec![
                    Argument::Long((*precision).into()),
                    Argument::Long((*scale).into()),
                ],
            ),
            SqlType::Varchar(length) => (
                "varchar",
                vec![Argument::Long(length.unwrap_or(UNBOUNDED_LENGTH))],
            ),
            SqlType::Char(length) => ("char", vec![Argument::Long(*length)]),
            SqlType::HyperLogLog => ("HyperLogLog", vec![]),
            SqlType::TimeWithZone(digits, _) => ("time with time zone", fraction(*digits)),
            SqlType::Varbinary => ("varbinary", vec![]),
            SqlType::Json => ("json", vec![]),
            SqlType::Uuid => ("uuid", vec![]),
            SqlType::Date => ("date", vec![]),
            SqlType::Time(digits) => ("time", fraction(*digits)),
            SqlType::Timestamp(digits) => ("timestamp", fraction(*digits)),
            SqlType::TimestampWithZone(digits, _) => {
                ("timestamp with time zone", fraction(*digits))
            }
            SqlType::IntervalYearToMonth => ("interval year to month", vec![]),
            SqlType::IntervalDayToSecond => ("interval day to second", vec![]),
            SqlType::Array(element) => ("array", vec![nested(element)]),
            SqlType::Map(key, value) => ("map", vec![nested(key), nested(value)]),
            SqlType::Row(fields) => {
                let arguments = fields.iter().map(|field| Argument::NamedType {
                    field_name: field.name.as_deref().map(|name| FieldName { name }),
                    type_signature: Self::new(&field.ty, precision),
                });
                ("row", arguments.collect())
            }
        };
        Self {
            raw_type,
            arguments,
        }
    }

    /// The protocol's spelling, which is not quite that of `DESCRIBE`.
    fn spelling(&self) -> String {
        match (self.raw_type, self.arguments.as_slice()) {
            (name, []) if name.starts_with("interval") => name.to_uppercase(),
            (name, [] | [Argument::Long(UNBOUNDED_LENGTH)]) => name.to_owned(),
            (name, [Argument::Long(digits)]) if name.ends_with(" zone") => {
                name.replacen(' ', &format!("({digits}) "), 1)
            }
            (name, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(Argument::spelling).collect();
                format!("{name}({})", arguments.join(", "))
            }
        }
    }
}

impl Argument<'_> {
    fn spelling(&self) -> String {
        match self {
            Self::Long(number) => number.to_string(),
            Self::Type(type_signature)
            | Self::NamedType {
                field_name: None,
                type_signature,
            } => type_signature.spelling(),
            Self::NamedType {
                field_name: Some(FieldName { name }),
                type_signature,
            } => {
                let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                if is_plain {
                    format!("{name} {}", type_signature.spelling())
                } else {
                    format!(
                        "\"{}\" {}",
                        name.replace('"', "\"\""),
                        type_signature.spelling()
                    )
                }
            }
        }
    }
}
