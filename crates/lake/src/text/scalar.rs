//! Values written as text. Only spellings with one possible meaning are read as anything but varchar.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder,
    StringViewBuilder, TimestampMicrosecondBuilder,
};
use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use arrow::datatypes::Date32Type;
use chrono::Utc;
use tributary_spi::{Error, Result, SqlType, Zone};

const WHOLE_DECIMAL: SqlType = SqlType::decimal(SqlType::MAX_DECIMAL_PRECISION, 0);
const TIMESTAMP: SqlType = SqlType::Timestamp(SqlType::MAX_TIME_PRECISION);
const ZONED_TIMESTAMP: SqlType = SqlType::TimestampWithZone(SqlType::MAX_TIME_PRECISION, Zone::UTC);

/// No double needs more digits to be written exactly.
const MAX_DOUBLE_DIGITS: usize = 17;
const DATE_LENGTH: usize = "2024-01-31".len();
const TIMESTAMP_LENGTH: usize = "2024-01-31 12:00:00".len();

/// Whether a text is a value of some type.
type Fits = fn(&str) -> bool;

/// The types that a column of text may be given, in order of preference.
pub static CANDIDATES: [(SqlType, Fits); 7] = [
    (SqlType::Boolean, |text| parse_boolean(text).is_some()),
    (SqlType::Bigint, |text| parse_bigint(text).is_some()),
    (WHOLE_DECIMAL, |text| parse_whole_decimal(text).is_some()),
    (SqlType::Double, |text| parse_double(text).is_some()),
    (SqlType::Date, |text| parse_date(text).is_some()),
    (TIMESTAMP, |text| parse_timestamp(text, false).is_some()),
    (ZONED_TIMESTAMP, |text| {
        parse_timestamp(text, true).is_some()
    }),
];

fn parse_boolean(text: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, value)| text.eq_ignore_ascii_case(word).then_some(value))
}

/// The number without its sign. `007` and `+44` are codes, which would lose something as numbers.
fn magnitude(text: &str) -> Option<&str> {
    let magnitude = text.strip_prefix('-').unwrap_or(text);
    match magnitude.as_bytes() {
        [b'0', b'0'..=b'9', ..] => None,
        [b'0'..=b'9' | b'.', ..] => Some(magnitude),
        _ => None,
    }
}

fn parse_bigint(text: &str) -> Option<i64> {
    magnitude(text).and_then(|_| text.parse().ok())
}

fn parse_whole_decimal(text: &str) -> Option<i128> {
    magnitude(text)
        .filter(|digits| digits.len() <= SqlType::MAX_DECIMAL_PRECISION.into())
        .and_then(|_| text.parse().ok())
}

fn parse_double(text: &str) -> Option<f64> {
    let Some(magnitude) = magnitude(text) else {
        let is_special = matches!(text, "NaN" | "nan")
            || matches!(text.trim_start_matches('-'), "inf" | "Inf" | "Infinity");
        return text.parse().ok().filter(|_| is_special);
    };
    let value = text.parse().ok().filter(|value: &f64| value.is_finite())?;
    let keeps_its_digits =
        if magnitude.len() <= f64::DIGITS as usize || magnitude.contains(['e', 'E']) {
            true
        } else if magnitude.contains('.') {
            magnitude
                .trim_matches(['0', '.'])
                .bytes()
                .filter(u8::is_ascii_digit)
                .count()
                <= MAX_DOUBLE_DIGITS
        } else {
            magnitude.parse() == Ok(value.abs() as u128)
        };
    keeps_its_digits.then_some(value)
}

/// The days since 1970 of a date written as `2024-01-31`.
pub fn parse_date(text: &str) -> Option<i32> {
    Date32Type::parse(
        text.get(..DATE_LENGTH)
            .filter(|date| *date == text && starts_with_date(date))?,
    )
}

fn starts_with_date(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, ..]
    )
}

/// ISO 8601, with an offset or without one as asked. A bare date is its midnight.
fn parse_timestamp(text: &str, zoned: bool) -> Option<i64> {
    let has_zone = match text.as_bytes().get(DATE_LENGTH..)? {
        [] => false,
        [_, _, _, b':', ..] => text
            .get(TIMESTAMP_LENGTH..)?
            .bytes()
            .any(|byte| byte != b'.' && !byte.is_ascii_digit()),
        _ => return None,
    };
    if has_zone != zoned || !starts_with_date(text) {
        return None;
    }
    Some(string_to_datetime(&Utc, text).ok()?.timestamp_micros())
}

pub enum ScalarBuilder {
    Boolean(BooleanBuilder),
    Bigint(Int64Builder),
    WholeDecimal(Decimal128Builder),
    Double(Float64Builder),
    Date(Date32Builder),
    Timestamp {
        values: TimestampMicrosecondBuilder,
        zoned: bool,
    },
    Text(StringViewBuilder),
}

impl ScalarBuilder {
    pub fn new(ty: &SqlType) -> Result<Self> {
        Ok(match ty {
            SqlType::Boolean => Self::Boolean(BooleanBuilder::new()),
            SqlType::Bigint => Self::Bigint(Int64Builder::new()),
            _ if *ty == WHOLE_DECIMAL => {
                Self::WholeDecimal(Decimal128Builder::new().with_data_type(ty.arrow_type()))
            }
            SqlType::Double => Self::Double(Float64Builder::new()),
            SqlType::Date => Self::Date(Date32Builder::new()),
            _ if *ty == TIMESTAMP || *ty == ZONED_TIMESTAMP => Self::Timestamp {
                values: TimestampMicrosecondBuilder::new().with_data_type(ty.arrow_type()),
                zoned: *ty == ZONED_TIMESTAMP,
            },
            SqlType::Varchar(None) | SqlType::Json => Self::Text(StringViewBuilder::new()),
            other => {
                return Err(Error::not_supported(format!(
                    "A text file cannot be read as {other}"
                )));
            }
        })
    }

    /// `None` if the text is not a value of this type.
    pub fn append(&mut self, text: &str) -> Option<()> {
        match self {
            Self::Boolean(values) => values.append_value(parse_boolean(text)?),
            Self::Bigint(values) => values.append_value(parse_bigint(text)?),
            Self::WholeDecimal(values) => values.append_value(parse_whole_decimal(text)?),
            Self::Double(values) => values.append_value(parse_double(text)?),
            Self::Date(values) => values.append_value(parse_date(text)?),
            Self::Timestamp { values, zoned } => {
                values.append_value(parse_timestamp(text, *zoned)?)
            }
            Self::Text(values) => values.append_value(text),
        }
        Some(())
    }

    pub fn append_null(&mut self) {
        match self {
            Self::Boolean(values) => values.append_null(),
            Self::Bigint(values) => values.append_null(),
            Self::WholeDecimal(values) => values.append_null(),
            Self::Double(values) => values.append_null(),
            Self::Date(values) => values.append_null(),
            Self::Timestamp { values, .. } => values.append_null(),
            Self::Text(values) => values.append_null(),
        }
    }

    pub fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Boolean(values) => Arc::new(values.finish()),
            Self::Bigint(values) => Arc::new(values.finish()),
            Self::WholeDecimal(values) => Arc::new(values.finish()),
            Self::Double(values) => Arc::new(values.finish()),
            Self::Date(values) => Arc::new(values.finish()),
            Self::Timestamp { values, .. } => Arc::new(values.finish()),
            Self::Text(values) => Arc::new(values.finish()),
        }
    }
}
