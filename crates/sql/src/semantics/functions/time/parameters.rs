//! The parameters that take dates and times. An argument is cast to the type that its parameter
//! gives it, so a function of local times is never handed a zone.

use tributary_spi::SqlType::{
    self, Date, Time, TimeWithZone, Timestamp, TimestampWithZone, Unknown,
};
use tributary_spi::Zone;

use crate::semantics::signature::Parameter::{self, Custom};

/// A timestamp without a zone, or what is coerced to one.
pub(super) const TIMESTAMP: Parameter = Custom("timestamp(p)", timestamp);

/// A timestamp with a zone. One without, or a date, is in the session's.
pub(super) const INSTANT: Parameter = Custom("timestamp(p) with time zone", |ty| match ty {
    TimestampWithZone(..) => Some(ty.clone()),
    Timestamp(digits) => Some(TimestampWithZone(*digits, Zone::UNSET)),
    _ => timestamp(ty).map(|_| TimestampWithZone(0, Zone::UNSET)),
});

/// A time with a zone. One without has the session's present offset.
pub(super) const ZONED_TIME: Parameter = Custom("time(p) with time zone", |ty| match ty {
    TimeWithZone(..) => Some(ty.clone()),
    Time(digits) => Some(TimeWithZone(*digits, Zone::UNSET)),
    _ => None,
});

/// A time or a timestamp, as it is.
pub(super) const CLOCK: Parameter = Custom("time or timestamp", |ty| match ty {
    Time(_) | TimeWithZone(..) | TimestampWithZone(..) => Some(ty.clone()),
    _ => timestamp(ty),
});

pub(super) const LOCAL_TIMESTAMP: Parameter = Custom("timestamp(p)", local_timestamp);

pub(super) const LOCAL_CALENDAR: Parameter = Custom("date or timestamp", |ty| match ty {
    Date | Unknown => Some(Date),
    _ => local_timestamp(ty),
});

pub(super) const LOCAL_CLOCK: Parameter = Custom("time or timestamp", |ty| match ty {
    Time(digits) | TimeWithZone(digits, _) => Some(Time(*digits)),
    _ => local_timestamp(ty),
});

fn timestamp(ty: &SqlType) -> Option<SqlType> {
    match ty {
        Timestamp(_) => Some(ty.clone()),
        Date | Unknown => Some(Timestamp(0)),
        _ => None,
    }
}

fn local_timestamp(ty: &SqlType) -> Option<SqlType> {
    match ty {
        TimestampWithZone(digits, _) => Some(Timestamp(*digits)),
        _ => timestamp(ty),
    }
}
