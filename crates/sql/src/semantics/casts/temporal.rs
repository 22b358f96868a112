//! Casts to dates, times and timestamps.

use arrow::array::ArrayRef;
use tributary_spi::{Result, SqlType};

use super::{Conversion, invalid_cast};
use crate::semantics::arguments::Arguments;
use crate::semantics::time::{MICROS_PER_DAY, Zone, parse, round_micros, timestamp_at};

pub(super) fn convert(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    if cast.from.is_text() {
        return from_text(cast, args);
    }
    let values = args.integers(0)?;
    let micros = |row| match cast.from {
        SqlType::Date => timestamp_at(values.at(row), 0),
        _ => Ok(values.at(row)),
    };
    match *cast.to {
        SqlType::Date => {
            args.map_numbers(|row| Ok(values.at(row).div_euclid(MICROS_PER_DAY) as i32))
        }
        SqlType::Time(digits) => args
            .map_numbers(|row| Ok(round_micros(values.at(row), digits).rem_euclid(MICROS_PER_DAY))),
        SqlType::TimestampWithZone(digits, _)
            if !matches!(cast.from, SqlType::TimestampWithZone(..)) =>
        {
            let zone = Zone::named(cast.zone)?;
            args.map_numbers(|row| zone.instant(round_micros(micros(row)?, digits)))
        }
        SqlType::Timestamp(digits) | SqlType::TimestampWithZone(digits, _) => {
            args.map_numbers(|row| Ok(round_micros(micros(row)?, digits)))
        }
        _ => Err(cast.missing()),
    }
}

fn from_text(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    let invalid = |kind: &str, row| {
        invalid_cast(format!("Value cannot be cast to {kind}: {}", texts.at(row)))
    };
    match *cast.to {
        SqlType::Date => {
            args.map_numbers(|row| parse::date(texts.at(row)).ok_or_else(|| invalid("date", row)))
        }
        SqlType::Time(digits) => args.map_numbers(|row| {
            let time = parse::time(texts.at(row).trim()).filter(|time| time.zone.is_none());
            Ok(time.ok_or_else(|| invalid("time", row))?.micros(digits) % MICROS_PER_DAY)
        }),
        SqlType::Timestamp(digits) | SqlType::TimestampWithZone(digits, _) => {
            let session_zone = Zone::named(cast.zone)?;
            args.map_numbers(|row| {
                let time = parse::timestamp(texts.at(row).trim())
                    .ok_or_else(|| invalid("timestamp", row))?;
                let zone = time
                    .zone
                    .map_or(Ok(session_zone), Zone::named)
                    .map_err(|_| invalid("timestamp", row))?;
                match cast.to {
                    SqlType::Timestamp(_) => Ok(time.micros(digits)),
                    _ => zone.instant(time.micros(digits)),
                }
            })
        }
        _ => Err(cast.missing()),
    }
}
