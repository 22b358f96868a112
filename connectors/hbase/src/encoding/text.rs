//! What Java's `toString` writes and its `valueOf` reads, with times as in `java.sql`.

use std::fmt::{Debug, UpperExp};

use arrow::temporal_conversions::{date32_to_datetime, timestamp_us_to_datetime};
use bigdecimal::BigDecimal;
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use tributary_spi::SqlType;

use super::{Datum, LONGEST_DECIMAL, exact_decimal};

pub fn decode(text: &str, ty: &SqlType) -> Option<Datum<'static>> {
    // A number that is too large would be read as infinite.
    let is_as_written = |is_finite: bool| is_finite || !text.contains(|it: char| it.is_numeric());
    Some(match ty {
        SqlType::Boolean if text.eq_ignore_ascii_case("true") => Datum::Boolean(true),
        SqlType::Boolean if text.eq_ignore_ascii_case("false") => Datum::Boolean(false),
        SqlType::Tinyint => Datum::Integer(text.parse::<i8>().ok()?.into()),
        SqlType::Smallint => Datum::Integer(text.parse::<i16>().ok()?.into()),
        SqlType::Integer => Datum::Integer(text.parse::<i32>().ok()?.into()),
        SqlType::Bigint => Datum::Integer(text.parse().ok()?),
        SqlType::Real => {
            Datum::Real((text.parse().ok()).filter(|it: &f32| is_as_written(it.is_finite()))?)
        }
        SqlType::Double => {
            Datum::Double((text.parse().ok()).filter(|it: &f64| is_as_written(it.is_finite()))?)
        }
        SqlType::Decimal { precision, scale } if text.len() <= LONGEST_DECIMAL => {
            exact_decimal(&text.parse().ok()?, *precision, *scale)?
        }
        SqlType::Date => Datum::Integer(day(text)?.to_epoch_days().into()),
        SqlType::Time(_) => Datum::Integer(micros(NaiveDate::default(), text)?),
        SqlType::Timestamp(_) => {
            let (date, time) = text.split_once([' ', 'T'])?;
            Datum::Integer(micros(day(date)?, time)?)
        }
        _ => return None,
    })
}

/// A year of two digits is somebody's shorthand, and not one of the first century.
fn day(text: &str) -> Option<NaiveDate> {
    let (year, _) = text.trim_start_matches('-').split_once('-')?;
    text.parse().ok().filter(|_| year.len() >= 4)
}

fn micros(day: NaiveDate, time: &str) -> Option<i64> {
    let time: NaiveTime = time.parse().ok()?;
    // chrono holds a leap second as a fraction of more than one.
    let is_exact = time.nanosecond() < 1_000_000_000 && time.nanosecond().is_multiple_of(1000);
    is_exact.then(|| day.and_time(time).and_utc().timestamp_micros())
}

pub fn encode(datum: Datum<'_>, ty: &SqlType) -> Option<String> {
    let with_fraction = |at: NaiveDateTime, format: &str| {
        let whole = format!("{}.{:06}", at.format(format), at.nanosecond() / 1000);
        whole.trim_end_matches('0').to_owned()
    };
    Some(match (datum, ty) {
        (Datum::Boolean(value), _) => value.to_string(),
        (Datum::Real(number), _) => float(number),
        (Datum::Double(number), _) => float(number),
        (Datum::Decimal(digits), SqlType::Decimal { scale, .. }) => decimal(digits, *scale),
        (Datum::Integer(days), SqlType::Date) => date32_to_datetime(days.try_into().ok()?)?
            .date()
            .to_string(),
        (Datum::Integer(micros), SqlType::Time(_)) => {
            let time = with_fraction(timestamp_us_to_datetime(micros)?, "%T");
            time.trim_end_matches('.').to_owned()
        }
        (Datum::Integer(micros), SqlType::Timestamp(_)) => {
            let mut at = with_fraction(timestamp_us_to_datetime(micros)?, "%F %T");
            at.extend(at.ends_with('.').then_some('0'));
            at
        }
        (Datum::Integer(number), _) => number.to_string(),
        _ => return None,
    })
}

fn float<F: Copy + Debug + UpperExp + Into<f64>>(number: F) -> String {
    let size = number.into().abs();
    if size == 0.0 || !size.is_finite() || (1e-3..1e7).contains(&size) {
        return format!("{number:?}").replace("inf", "Infinity");
    }
    let text = format!("{number:E}");
    match text.contains('.') {
        true => text,
        false => text.replace('E', ".0E"),
    }
}

/// Java gives it an exponent below a millionth.
fn decimal(digits: i128, scale: u8) -> String {
    let places = digits.unsigned_abs().checked_ilog10().unwrap_or_default();
    let plain = |scale: u32| BigDecimal::new(digits.into(), scale.into()).to_plain_string();
    match u32::from(scale).saturating_sub(places) {
        ..=6 => plain(scale.into()),
        exponent => format!("{}E-{exponent}", plain(places)),
    }
}
