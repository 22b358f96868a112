//! Functions that give values a time zone, read it, or count seconds since 1970.

use arrow::array::ArrayRef;
use tributary_spi::{Result, Session, SqlType, Zone};

use super::parameters::{INSTANT, TIMESTAMP, ZONED_TIME};
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::{bigint_literal, exactly, invalid_argument};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Bigint, DayToSecond, Double, Varchar};
use crate::semantics::signature::returns::DOUBLE;
use crate::semantics::time::zones::{self, Zones, map_zones};
use crate::semantics::time::{Interpreted, MICROS_PER_HOUR, MICROS_PER_MINUTE, clocks};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(&["at_timezone"], &[INSTANT, Varchar], at_timezone),
    Function::scalar(&["at_timezone"], &[INSTANT, DayToSecond], at_timezone),
    Function::scalar(&["at_timezone"], &[ZONED_TIME, Varchar], at_timezone),
    Function::scalar(&["at_timezone"], &[ZONED_TIME, DayToSecond], at_timezone),
    Function::scalar(&["with_timezone"], &[TIMESTAMP, Varchar], with_timezone),
    Function::scalar(&["timezone_hour"], &[INSTANT], timezone_hour),
    Function::scalar(&["timezone_hour"], &[ZONED_TIME], timezone_hour),
    Function::scalar(&["timezone_minute"], &[INSTANT], timezone_minute),
    Function::scalar(&["timezone_minute"], &[ZONED_TIME], timezone_minute),
    Function::scalar(&["from_unixtime"], &[Double, Varchar], from_unixtime).optional(1),
    Function::scalar(&["from_unixtime"], &[Double, Bigint, Bigint], from_unixtime),
    Function::kernel(
        &["to_unixtime"],
        &[INSTANT],
        DOUBLE,
        Kernel::new("$to_unixtime", to_unixtime),
    ),
];

const ZONE_NAMED: Kernel = Kernel::new("$zone_named", zone_named);
const ZONE_OF_INTERVAL: Kernel = Kernel::new("$zone_of_interval", zone_of_interval);
const ZONE_OF_HOURS: Kernel = Kernel::new("$zone_of_hours", zone_of_hours);
const WITH_TIMEZONE: Kernel = Kernel::new("$with_timezone", run_with_timezone);
const FROM_UNIXTIME: Kernel = Kernel::new("$from_unixtime", run_from_unixtime);
const TIMEZONE_HOUR: Kernel =
    Kernel::new("$timezone_hour", |args| of_offset(args, MICROS_PER_HOUR));
const TIMEZONE_MINUTE: Kernel = Kernel::new("$timezone_minute", |args| {
    of_offset(args, MICROS_PER_MINUTE)
});

pub(super) const KERNELS: &[Kernel] = &[
    ZONE_NAMED,
    ZONE_OF_INTERVAL,
    ZONE_OF_HOURS,
    WITH_TIMEZONE,
    FROM_UNIXTIME,
    TIMEZONE_HOUR,
    TIMEZONE_MINUTE,
];

/// The names of the zones that an argument gives by name or as an interval.
fn checked_names(zone: Typed) -> Typed {
    let kernel = if zone.ty.is_text() {
        ZONE_NAMED
    } else {
        ZONE_OF_INTERVAL
    };
    kernel.call(vec![zone], SqlType::VARCHAR)
}

fn zone_named(args: &Arguments) -> Result<ArrayRef> {
    let mut zones = Interpreted::new(args.texts(0)?, |name| {
        Zone::named(name)
            .map_err(|_| invalid_argument(format!("'{name}' is not a valid time zone")))
    });
    map_zones(args, |row| zones.at(row).copied().map(Some))
}

fn zone_of_minutes(minutes: i64) -> Result<Option<Zone>> {
    let invalid = || invalid_argument(format!("Invalid offset minutes {minutes}"));
    Zone::from_minutes(minutes).ok_or_else(invalid).map(Some)
}

fn zone_of_interval(args: &Arguments) -> Result<ArrayRef> {
    let millis = args.integers(0)?;
    map_zones(args, |row| match millis.at(row) {
        millis if millis % 60_000 == 0 => zone_of_minutes(millis / 60_000),
        _ => Err(invalid_argument(
            "Invalid time zone offset interval: interval contains seconds",
        )),
    })
}

fn zone_of_hours(args: &Arguments) -> Result<ArrayRef> {
    let (hours, minutes) = (args.integers(0)?, args.integers(1)?);
    map_zones(args, |row| {
        zone_of_minutes(
            hours
                .at(row)
                .saturating_mul(60)
                .saturating_add(minutes.at(row)),
        )
    })
}

/// A time has no date, so it takes the offset that the zone has now.
fn at_timezone(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [value, zone] = exactly(args)?;
    let mut names = checked_names(zone);
    if matches!(value.ty, SqlType::TimeWithZone(..)) {
        names = zones::offsets(bigint_literal(session.start_time), names);
    }
    Ok(zones::in_zone(value, names))
}

fn with_timezone(args: Vec<Typed>, _: &Session) -> Result<Typed> {
    let [value, zone] = exactly(args)?;
    let digits = if let SqlType::Timestamp(digits) = value.ty {
        digits
    } else {
        0
    };
    let (names, ty) = (
        checked_names(zone),
        SqlType::TimestampWithZone(digits, Zone::MIXED),
    );
    Ok(zones::noting(
        WITH_TIMEZONE.call(vec![value, names.clone()], ty),
        Some(names),
    ))
}

fn run_with_timezone(args: &Arguments) -> Result<ArrayRef> {
    let (values, mut zones) = (args.integers(0)?, Zones::new(args, 1)?);
    args.map_numbers(|row| Ok(clocks::instant(zones.at(row)?, values.at(row))))
}

fn timezone_hour(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    offset_field(TIMEZONE_HOUR, args, session)
}

fn timezone_minute(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    offset_field(TIMEZONE_MINUTE, args, session)
}

fn offset_field(kernel: Kernel, args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [value] = exactly(args)?;
    let names = zones::zone_of(&value, session)?;
    Ok(kernel.call(vec![value, names], SqlType::Bigint))
}

/// Both fields of an offset west of Greenwich are negative.
fn of_offset(args: &Arguments, unit: i64) -> Result<ArrayRef> {
    let (instants, mut zones) = (args.integers(0)?, Zones::new(args, 1)?);
    args.map_numbers(|row| Ok(zones.at(row)?.offset_at(instants.at(row)) / unit % 60))
}

fn from_unixtime(mut args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let zone = args.split_off(1);
    let instant = FROM_UNIXTIME.call(
        args,
        SqlType::TimestampWithZone(3, Zone::of_session(session)?),
    );
    Ok(match <[Typed; 1]>::try_from(zone) {
        Ok([names]) => zones::in_zone(instant, names),
        Err(none) if none.is_empty() => instant,
        Err(offset) => zones::in_zone(instant, ZONE_OF_HOURS.call(offset, SqlType::VARCHAR)),
    })
}

fn run_from_unixtime(args: &Arguments) -> Result<ArrayRef> {
    /// Trino packs an instant's milliseconds into 52 bits.
    const LIMIT: i64 = 1 << 51;
    let seconds = args.floats(0)?;
    args.map_numbers(
        |row| match (seconds.at(row) * 1000.0 + 0.5).floor() as i64 {
            millis if (-LIMIT..LIMIT).contains(&millis) => Ok(millis * 1000),
            millis => Err(invalid_argument(format!("Millis overflow: {millis}"))),
        },
    )
}

fn to_unixtime(args: &Arguments) -> Result<ArrayRef> {
    let instants = args.integers(0)?;
    args.map_floats(|row| {
        // In two parts, so that the last bit is the one that Trino gives.
        let micros = instants.at(row);
        Ok(micros.div_euclid(1000) as f64 / 1e3 + micros.rem_euclid(1000) as f64 / 1e6)
    })
}
