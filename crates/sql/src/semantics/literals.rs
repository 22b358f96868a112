//! The types and values of literals.

use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType, Zone};

use super::casts::{canonical_json, cast};
use super::coercion::MAX_CHAR_LENGTH;
use super::expression::{as_literal, bigint_literal, double_literal, literal, null_of};
use super::number::{parse_decimal, split_sign};
use super::time::parse;
use crate::typed::Typed;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum IntervalField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

fn invalid_literal(text: &str, type_name: &str) -> Error {
    Error::new(
        ErrorCode::InvalidLiteral,
        format!(
            "'{text}' is not a valid {} literal",
            type_name.to_uppercase()
        ),
    )
}

pub(crate) fn null_literal() -> Typed {
    null_of(&SqlType::Unknown)
}

pub(crate) fn boolean_literal(value: bool) -> Typed {
    literal(ScalarValue::Boolean(Some(value)), SqlType::Boolean)
}

pub(crate) fn string_literal(text: &str) -> Typed {
    literal(
        ScalarValue::Utf8View(Some(text.to_owned())),
        SqlType::Varchar(text.chars().count().try_into().ok()),
    )
}

/// `1` is an integer, or a bigint if it must be; `1.5` is a decimal and `1e0` a double.
pub(crate) fn number_literal(text: &str) -> Result<Typed> {
    let invalid = || {
        Error::new(
            ErrorCode::SyntaxError,
            format!("Invalid numeric literal: {text}"),
        )
    };
    let number = text.replace('_', "");
    if number.contains(['e', 'E']) {
        return number.parse().map(double_literal).map_err(|_| invalid());
    }
    if number.contains('.') {
        return decimal_literal(&number).ok_or_else(|| invalid_literal(text, "decimal"));
    }
    let value: i64 = number.parse().map_err(|_| invalid())?;
    Ok(match i32::try_from(value) {
        Ok(value) => literal(ScalarValue::Int32(Some(value)), SqlType::Integer),
        Err(_) => bigint_literal(value),
    })
}

fn decimal_literal(text: &str) -> Option<Typed> {
    let digits = split_sign(text).1;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = u8::try_from(whole.trim_start_matches('0').len() + fraction.len())
        .ok()?
        .max(1);
    if precision > SqlType::MAX_DECIMAL_PRECISION || text.contains(['e', 'E']) {
        return None;
    }
    let scale = fraction.len() as u8;
    let value = ScalarValue::Decimal128(Some(parse_decimal(text, scale)?), precision, scale as i8);
    Some(literal(value, SqlType::decimal(precision, scale)))
}

pub(crate) fn binary_literal(hex: &str) -> Result<Typed> {
    let invalid = |rule| Error::new(ErrorCode::SyntaxError, format!("Binary literal {rule}"));
    let digits: Option<Vec<u32>> = hex
        .chars()
        .filter(|c| !c.is_whitespace())
        .map(|c| c.to_digit(16))
        .collect();
    let digits = digits.ok_or_else(|| invalid("can only contain hexadecimal digits"))?;
    let (pairs, []) = digits.as_chunks::<2>() else {
        return Err(invalid("must contain an even number of digits"));
    };
    let bytes = pairs
        .iter()
        .map(|[high, low]| (high * 16 + low) as u8)
        .collect();
    Ok(literal(
        ScalarValue::Binary(Some(bytes)),
        SqlType::Varbinary,
    ))
}

/// A literal such as `DATE '2024-01-31'`. Its text gives the type's length or precision.
pub(crate) fn typed_literal(type_name: &str, text: &str, session: &Session) -> Result<Typed> {
    let invalid = || invalid_literal(text, type_name);
    let ty = match type_name {
        "decimal" => return decimal_literal(text).ok_or_else(invalid),
        "json" => {
            let json = canonical_json(text).ok_or_else(invalid)?;
            return Ok(literal(ScalarValue::Utf8View(Some(json)), SqlType::Json));
        }
        "boolean" => SqlType::Boolean,
        "tinyint" => SqlType::Tinyint,
        "smallint" => SqlType::Smallint,
        "integer" | "int" => SqlType::Integer,
        "bigint" => SqlType::Bigint,
        "real" => SqlType::Real,
        "double" | "double precision" => SqlType::Double,
        "varchar" => SqlType::VARCHAR,
        "char" => match u32::try_from(text.chars().count()) {
            Ok(length) if length <= MAX_CHAR_LENGTH => SqlType::Char(length),
            _ => return Err(invalid()),
        },
        "varbinary" => SqlType::Varbinary,
        "uuid" => SqlType::Uuid,
        "date" => SqlType::Date,
        "time" => match parse::time(text).ok_or_else(invalid)? {
            time if time.zone.is_some() => {
                SqlType::TimeWithZone(fraction_digits(&time)?, Zone::UNSET)
            }
            time => SqlType::Time(fraction_digits(&time)?),
        },
        "timestamp" => match parse::timestamp(text).ok_or_else(invalid)? {
            time if time.is_skipped() => return Err(invalid()),
            time if time.zone.is_some() => {
                SqlType::TimestampWithZone(fraction_digits(&time)?, Zone::UNSET)
            }
            time => SqlType::Timestamp(fraction_digits(&time)?),
        },
        "ipaddress" => return Err(Error::not_supported("Type ipaddress is not supported")),
        _ => {
            let message = format!("Unknown type: {type_name}");
            return Err(Error::new(ErrorCode::TypeNotFound, message));
        }
    };
    let value = cast(string_literal(text), &ty, false, session)?;
    if as_literal(&value).is_some() {
        Ok(value)
    } else {
        Err(invalid())
    }
}

fn fraction_digits(time: &parse::Written<'_>) -> Result<u8> {
    let limit = SqlType::MAX_TIME_PRECISION;
    u8::try_from(time.digits())
        .ok()
        .filter(|&digits| digits <= limit)
        .ok_or_else(|| {
            Error::not_supported(format!(
                "Times with more than {limit} fraction digits are not supported"
            ))
        })
}

/// `INTERVAL 'text' from [TO to]`. The text may start with a sign.
pub(crate) fn interval_literal(
    text: &str,
    from: IntervalField,
    to: Option<IntervalField>,
) -> Result<Typed> {
    let invalid = || invalid_literal(text, "interval");
    let to = to.unwrap_or(from);
    let in_months = from <= IntervalField::Month;
    if to < from || in_months != (to <= IntervalField::Month) {
        return Err(invalid());
    }
    let size = interval_size(text, from, to).ok_or_else(invalid)?;
    Ok(if in_months {
        let months = size.try_into().map_err(|_| invalid())?;
        literal(
            ScalarValue::IntervalYearMonth(Some(months)),
            SqlType::IntervalYearToMonth,
        )
    } else {
        literal(
            ScalarValue::DurationMillisecond(Some(size)),
            SqlType::IntervalDayToSecond,
        )
    })
}

/// In months or in milliseconds. Fields after the first may be left out.
fn interval_size(text: &str, from: IntervalField, to: IntervalField) -> Option<i64> {
    const FIELDS: [(IntervalField, i64, char); 6] = [
        (IntervalField::Year, 12, '-'),
        (IntervalField::Month, 1, ' '),
        (IntervalField::Day, 86_400_000, ' '),
        (IntervalField::Hour, 3_600_000, ':'),
        (IntervalField::Minute, 60_000, ':'),
        (IntervalField::Second, 1000, '.'),
    ];
    let (negative, mut rest) = split_sign(text);
    let mut size = 0;
    for (field, unit, separator) in FIELDS
        .into_iter()
        .filter(|(field, ..)| (from..=to).contains(field))
    {
        let (number, after) = rest
            .split_once(separator)
            .map_or((rest, None), |(number, after)| (number, Some(after)));
        size += i64::from(number.parse::<i32>().ok().filter(|number| *number >= 0)?) * unit;
        match after {
            None => break,
            Some(fraction) if field == IntervalField::Second => {
                let millis = fraction
                    .chars()
                    .chain(std::iter::repeat('0'))
                    .take(3)
                    .collect::<String>();
                size += millis
                    .parse::<i64>()
                    .ok()
                    .filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))?;
            }
            Some(_) if field == to => return None,
            Some(after) => rest = after,
        }
    }
    Some(if negative { -size } else { size })
}
