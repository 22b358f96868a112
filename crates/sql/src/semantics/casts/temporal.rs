//! Casts to dates, times and timestamps, and what casts do with time zones.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use tributary_spi::{Result, Session, SqlType, Zone};

use super::{Conversion, check, invalid_cast};
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::bigint_literal;
use crate::semantics::kernel::Kernel;
use crate::semantics::text::{write_time_with_zone, write_timestamp_with_zone};
use crate::semantics::time::clocks::{self, local_time};
use crate::semantics::time::zones::{self, Zones, map_zones};
use crate::semantics::time::{MICROS_PER_DAY, floor_micros, parse, round_micros, timestamp_at};
use crate::typed::Typed;

pub(super) const WRITTEN_ZONE: Kernel = Kernel::new("$written_zone", written_zone);
pub(super) const ZONED_TEXT: Kernel = Kernel::new("$zoned_text", zoned_text);

/// `to`, with the zones that values of `from` get wherever it has none.
pub(in crate::semantics) fn cast_type(from: &SqlType, to: &SqlType, session: &Session) -> SqlType {
    use SqlType::*;
    to.with_zones(&from.settle_zones(session), &|to, from| {
        let session_zone = Zone::of_session(session).unwrap_or(Zone::MIXED);
        match (from, to) {
            (_, TimeWithZone(_, zone) | TimestampWithZone(_, zone)) if *zone != Zone::UNSET => {
                *zone
            }
            (Unknown, _) => Zone::UNSET,
            (TimestampWithZone(_, zone), TimeWithZone(..)) if zone.is_region() => Zone::MIXED,
            (TimeWithZone(_, zone) | TimestampWithZone(_, zone), _) => *zone,
            (Time(_) | Timestamp(_), TimeWithZone(..)) => session_zone.fixed_at(session.start_time),
            (Date | Time(_) | Timestamp(_), _) => session_zone,
            _ => Zone::MIXED,
        }
    })
}

/// Whether the cast needs the local time of values whose type does not tell their zones.
pub(super) fn reads_mixed_zones(from: &SqlType, to: &SqlType) -> bool {
    from.zone() == Some(Zone::MIXED) && to.zone().is_none()
}

/// A cast from or to a zoned type, which follows the zone of each row as far as it can.
pub(super) fn plan_zoned(
    value: Typed,
    to: &SqlType,
    try_cast: bool,
    session: &Session,
) -> Result<Typed> {
    use SqlType::*;
    check(&value.ty, to)?;
    if reads_mixed_zones(&value.ty, to) {
        let names = zones::zone_of(&value, session)?;
        let local = match (&value.ty, to) {
            (&(TimeWithZone(digits, _) | TimestampWithZone(digits, _)), Varchar(_)) => ZONED_TEXT
                .call(
                    vec![value, names, bigint_literal(digits.into())],
                    SqlType::VARCHAR,
                ),
            _ => zones::local(value, names),
        };
        return super::convert(local, to, try_cast, session);
    }
    let ty = cast_type(&value.ty, to, session);
    let names = match (&value.ty, &ty) {
        _ if ty == *to || ty.zone() != Some(Zone::MIXED) => None,
        (Varchar(_), _) => {
            let default = cast_type(&Timestamp(0), to, session).zone();
            let args = vec![value.clone(), zones::name(default.unwrap_or(Zone::UTC))];
            Some(WRITTEN_ZONE.call(args, SqlType::VARCHAR))
        }
        (TimestampWithZone(..), TimeWithZone(..)) => zones::zone_of(&value, session)
            .ok()
            .map(|names| zones::offsets(value.clone(), names)),
        _ => zones::row_zones(&value),
    };
    Ok(zones::noting(
        super::convert(value, &ty, try_cast, session)?,
        names,
    ))
}

/// NULL for a text that the cast itself refuses.
fn written_zone(args: &Arguments) -> Result<ArrayRef> {
    let (texts, default) = (args.texts(0)?, Zones::new(args, 1)?.at(0)?);
    map_zones(args, |row| {
        let text = texts.at(row).trim();
        let written = parse::timestamp(text).or_else(|| parse::time(text));
        Ok(written.map(|written| written.zone.unwrap_or(default)))
    })
}

fn zoned_text(args: &Arguments) -> Result<ArrayRef> {
    let (values, mut zones) = (args.integers(0)?, Zones::new(args, 1)?);
    let digits = args.integers(2)?.at(0) as u8;
    let is_time = matches!(args.array(0)?.data_type(), DataType::Time64(_));
    args.map_texts(|row, out| {
        if is_time {
            write_time_with_zone(out, values.at(row), digits, zones.at(row)?);
        } else {
            write_timestamp_with_zone(out, values.at(row), digits, zones.at(row)?);
        }
        Ok(())
    })
}

pub(super) fn convert(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    use SqlType::*;
    if cast.from.is_text() {
        return from_text(cast, args);
    }
    let values = args.integers(0)?;
    let zone = cast.from.zone().unwrap_or(Zone::UTC);
    let today = floor_micros(local_time(cast.zone, cast.now), MICROS_PER_DAY);
    let local = |row| match cast.from {
        Date => timestamp_at(values.at(row), 0),
        Time(_) | TimeWithZone(..) => {
            Ok(today + local_time(zone, values.at(row)).rem_euclid(MICROS_PER_DAY))
        }
        _ => Ok(local_time(zone, values.at(row))),
    };
    let time_of_day = |micros, digits| round_micros(micros, digits).rem_euclid(MICROS_PER_DAY);
    match (cast.from, cast.to) {
        (_, Date) => args.map_numbers(|row| Ok(local(row)?.div_euclid(MICROS_PER_DAY) as i32)),
        (_, &Time(digits)) => args.map_numbers(|row| Ok(time_of_day(local(row)?, digits))),
        (_, &Timestamp(digits)) => args.map_numbers(|row| Ok(round_micros(local(row)?, digits))),
        (_, &TimeWithZone(digits, _)) => args.map_numbers(|row| {
            let fixed = match cast.from.zone() {
                Some(zone) => zone.fixed_at(values.at(row)),
                None => cast.zone.fixed_at(cast.now),
            };
            Ok(time_of_day(
                local(row)?.saturating_sub(fixed.offset_at(0)),
                digits,
            ))
        }),
        (TimestampWithZone(..), &TimestampWithZone(digits, _)) => {
            args.map_numbers(|row| Ok(round_micros(values.at(row), digits)))
        }
        (TimeWithZone(..), &TimestampWithZone(digits, _)) => {
            args.map_numbers(|row| Ok(round_micros(today + values.at(row), digits)))
        }
        // Trino takes the offset of midnight in UTC, which can be on the other side of a change.
        (Date, TimestampWithZone(..)) => args.map_numbers(|row| {
            local(row).map(|midnight| midnight.saturating_sub(cast.zone.offset_at(midnight)))
        }),
        (_, &TimestampWithZone(digits, _)) => args.map_numbers(|row| {
            Ok(clocks::instant(
                cast.zone,
                round_micros(local(row)?, digits),
            ))
        }),
        _ => Err(cast.missing()),
    }
}

fn from_text(cast: Conversion<'_>, args: &Arguments) -> Result<ArrayRef> {
    const MAX_TIME_DIGITS: usize = 12;
    let texts = args.texts(0)?;
    let invalid = |kind: &str, row| {
        invalid_cast(format!("Value cannot be cast to {kind}: {}", texts.at(row)))
    };
    let is_zoned = cast.to.zone().is_some();
    match *cast.to {
        SqlType::Date => {
            args.map_numbers(|row| parse::date(texts.at(row)).ok_or_else(|| invalid("date", row)))
        }
        SqlType::Time(digits) | SqlType::TimeWithZone(digits, _) => {
            let default = if is_zoned {
                cast.zone.fixed_at(cast.now)
            } else {
                Zone::UTC
            };
            args.map_numbers(|row| {
                let text = texts.at(row);
                let time = parse::time(if is_zoned { text.trim() } else { text })
                    .filter(|time| time.digits() <= MAX_TIME_DIGITS)
                    .filter(|time| is_zoned || time.zone.is_none())
                    .ok_or_else(|| invalid("time", row))?;
                let offset = time.zone.unwrap_or(default).offset_at(0);
                Ok((time.micros(digits) - offset).rem_euclid(MICROS_PER_DAY))
            })
        }
        SqlType::Timestamp(digits) | SqlType::TimestampWithZone(digits, _) => {
            let default = if is_zoned { cast.zone } else { Zone::UTC };
            args.map_numbers(|row| {
                let time = parse::timestamp(texts.at(row).trim())
                    .ok_or_else(|| invalid("timestamp", row))?;
                let zone = time.zone.unwrap_or(default);
                let instant = clocks::first_instant(zone, time.micros(digits));
                Ok(if is_zoned {
                    instant
                } else {
                    local_time(zone, instant)
                })
            })
        }
        _ => Err(cast.missing()),
    }
}
