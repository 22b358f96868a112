//! Reads ISO 8601 in its extended form, where any part after the year may be left out.

use tributary_spi::Result;

use super::fields::Field;
use super::read::{Reader, Reading};

/// `2024-01-31`, `2024-031` or `2024-W05-3`.
pub(in crate::semantics) fn read_iso_date(text: &str) -> Result<Reading> {
    let mut reader = Reader::new(text);
    let is_read = date(&mut reader).is_some();
    reader.finish(is_read)
}

/// A date, or `T` with a time and an offset, or both.
pub(in crate::semantics) fn read_iso_timestamp(text: &str) -> Result<Reading> {
    let mut reader = Reader::new(text);
    let is_read = timestamp(&mut reader).is_some();
    reader.finish(is_read)
}

fn date(reader: &mut Reader<'_>) -> Option<()> {
    let year = reader.signed(9)?;
    let has_more = reader.literal('-').is_some();
    let by_week = has_more && reader.literal('W').is_some();
    let (year_field, larger, smaller, digits) = if by_week {
        (Field::WeekYear, Field::Week, Field::Weekday, 1)
    } else {
        (Field::Year, Field::Month, Field::DayOfMonth, 2)
    };
    reader.fields.push((year_field, year));
    if !has_more {
        return Some(());
    }
    if !by_week && reader.count_digits(3) == 3 {
        return reader.field(Field::DayOfYear, 3);
    }
    reader.field(larger, 2)?;
    reader
        .literal('-')
        .map_or(Some(()), |()| reader.field(smaller, digits))
}

fn timestamp(reader: &mut Reader<'_>) -> Option<()> {
    let has_date = !reader.rest.starts_with(['T', 't']);
    if has_date {
        date(reader)?;
    }
    if reader.literal('T').is_none() {
        return Some(());
    }
    if !has_date || reader.count_digits(1) == 1 {
        time(reader)?;
    }
    if reader.rest.is_empty() {
        Some(())
    } else {
        reader.offset()
    }
}

/// The last of the hour, the minute and the second that is given may have a fraction.
fn time(reader: &mut Reader<'_>) -> Option<()> {
    const UNITS: [(Field, i64); 4] = [
        (Field::Hour, 3_600_000),
        (Field::Minute, 60_000),
        (Field::Second, 1000),
        (Field::Millisecond, 1),
    ];
    for (field, unit) in UNITS {
        reader.field(field, 2)?;
        if reader
            .literal('.')
            .or_else(|| reader.literal(','))
            .is_some()
        {
            let mut millis = reader.fraction(9, unit)?;
            for (smaller, unit) in UNITS.into_iter().filter(|&(other, _)| other > field) {
                reader.fields.push((smaller, millis / unit));
                millis %= unit;
            }
            break;
        }
        if field == Field::Second || reader.literal(':').is_none() {
            break;
        }
    }
    Some(())
}
