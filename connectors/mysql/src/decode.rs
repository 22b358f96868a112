//! Values of MySQL's binary protocol as cells of their column's type.

use chrono::NaiveDate;
use mysql_async::Value;
use tributary_remote_sql::{BadValue, Cell};
use tributary_spi::SqlType;

pub fn cell<'a>(value: &'a Value, ty: &SqlType) -> Result<Cell<'a>, BadValue> {
    Ok(match (value, ty) {
        (Value::NULL, _) => Cell::Null,
        (&Value::Int(number), _) => integer(number.into(), ty)?,
        (&Value::UInt(number), _) => integer(number.into(), ty)?,
        (Value::Bytes(text), &SqlType::Decimal { scale, .. }) => {
            Cell::Decimal(decimal(text, scale)?)
        }
        // An expression of integers may be sent as a decimal.
        (Value::Bytes(text), _) if ty.is_integer() || *ty == SqlType::Boolean => {
            integer(decimal(text, 0)?, ty)?
        }
        (Value::Bytes(bytes), _) => Cell::Bytes(bytes),
        // A view's expression may be sent in another width than the view declares.
        (&Value::Float(number), SqlType::Double) => Cell::Double(number.into()),
        (&Value::Double(number), SqlType::Real) => Cell::Real(number as f32),
        (&Value::Float(number), _) => Cell::Real(number),
        (&Value::Double(number), _) => Cell::Double(number),
        (&Value::Date(year, month, day, ..), SqlType::Date) => {
            Cell::Date(epoch_days(year, month, day)?)
        }
        (&Value::Date(year, month, day, hour, minute, second, micros), _) => {
            let days = epoch_days(year, month, day)?;
            Cell::Timestamp(microseconds(days, hour, minute, second, micros))
        }
        (&Value::Time(false, 0, hour, minute, second, micros), _) => {
            Cell::Time(microseconds(0, hour, minute, second, micros))
        }
        // MySQL's TIME is a duration, which may be negative or last for days.
        (Value::Time(..), _) => return Err(BadValue::OutOfRange),
    })
}

fn integer(number: i128, ty: &SqlType) -> Result<Cell<'static>, BadValue> {
    let cell = match ty {
        SqlType::Boolean => Some(Cell::Boolean(number != 0)),
        SqlType::Decimal { scale, .. } => shifted(number, *scale).map(Cell::Decimal),
        SqlType::Date => match u16::try_from(number) {
            Ok(year @ 1..) => Some(Cell::Date(epoch_days(year, 1, 1)?)),
            _ => return Err(BadValue::Unrepresentable(format!("the year {number:04}"))),
        },
        _ => number.try_into().ok().map(Cell::Integer),
    };
    cell.ok_or(BadValue::OutOfRange)
}

/// The digits of text such as `-12.50`, at a scale. Arrow's parser would drop excess digits.
fn decimal(text: &[u8], scale: u8) -> Result<i128, BadValue> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let mut parts = text.splitn(2, |byte| *byte == b'.');
    let whole = parts.next().unwrap_or_default();
    let fraction = parts.next().unwrap_or_default();
    let (kept, excess) = fraction.split_at(fraction.len().min(scale.into()));
    if excess.iter().any(|digit| *digit != b'0') {
        return Err(BadValue::TooPrecise);
    }
    let mut digits: i128 = 0;
    for byte in whole.iter().chain(kept) {
        let digit = char::from(*byte).to_digit(10).ok_or(BadValue::WrongType)?;
        digits = digits
            .checked_mul(10)
            .and_then(|tens| tens.checked_add(digit.into()))
            .ok_or(BadValue::OutOfRange)?;
    }
    shifted(sign * digits, scale - kept.len() as u8).ok_or(BadValue::OutOfRange)
}

fn shifted(number: i128, places: u8) -> Option<i128> {
    number.checked_mul(10_i128.checked_pow(places.into())?)
}

fn epoch_days(year: u16, month: u8, day: u8) -> Result<i32, BadValue> {
    match NaiveDate::from_ymd_opt(year.into(), month.into(), day.into()) {
        Some(date) => Ok(date.to_epoch_days()),
        None => Err(BadValue::Unrepresentable(format!(
            "{year:04}-{month:02}-{day:02}, which is not a date"
        ))),
    }
}

fn microseconds(days: i32, hour: u8, minute: u8, second: u8, micros: u32) -> i64 {
    let minutes = (i64::from(days) * 24 + i64::from(hour)) * 60 + i64::from(minute);
    (minutes * 60 + i64::from(second)) * 1_000_000 + i64::from(micros)
}
