//! Between instants and what a zone's clocks show.
//!
//! A change of the clocks skips or repeats some local times. Trino reads those by the rules of two
//! libraries, which differ, so each caller takes the function that its operation has there.

use tributary_spi::{Result, Session, Zone};

use super::MICROS_PER_DAY;

#[inline]
pub(in crate::semantics) fn local_time(zone: Zone, instant: i64) -> i64 {
    instant.saturating_add(zone.offset_at(instant))
}

/// What the session's clock showed when the query began.
pub(in crate::semantics) fn local_start_time(session: &Session) -> Result<i64> {
    Ok(local_time(Zone::of_session(session)?, session.start_time))
}

/// The instant at which the clocks show `local` with that offset, if they ever do.
fn with_offset(zone: Zone, local: i64, offset: i64) -> Option<i64> {
    Some(local.saturating_sub(offset)).filter(|&instant| zone.offset_at(instant) == offset)
}

/// For text: a skipped or repeated time is read with the offset before the change.
pub(in crate::semantics) fn first_instant(zone: Zone, local: i64) -> i64 {
    let before = zone.offset_at(local.saturating_sub(MICROS_PER_DAY));
    let after = || zone.offset_at(local.saturating_add(MICROS_PER_DAY));
    with_offset(zone, local, before)
        .or_else(|| with_offset(zone, local, after()))
        .unwrap_or(local.saturating_sub(before))
}

pub(in crate::semantics) fn is_skipped(zone: Zone, local: i64) -> bool {
    local_time(zone, first_instant(zone, local)) != local
}

/// For timestamps: the same, but east of Greenwich a repeated time is the second of the two.
pub(in crate::semantics) fn instant(zone: Zone, local: i64) -> i64 {
    let guess = zone.offset_at(local);
    with_offset(zone, local, guess).unwrap_or_else(|| first_instant(zone, local))
}

/// Changes an instant's local time. A repeated time keeps the offset that the instant had.
#[inline]
pub(in crate::semantics) fn on_calendar(
    zone: Zone,
    start: i64,
    change: impl FnOnce(i64) -> Result<i64>,
) -> Result<i64> {
    let offset = zone.offset_at(start);
    let local = change(start.saturating_add(offset))?;
    Ok(with_offset(zone, local, offset).unwrap_or_else(|| instant(zone, local)))
}
