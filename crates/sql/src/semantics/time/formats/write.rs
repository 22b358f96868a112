//! Writes an instant in a format.

use tributary_spi::{Error, Result, Zone};

use super::fields::{Field, LocalTime};
use super::{Format, Item};
use crate::semantics::text::{sign, write_field, write_formatted, write_offset};
use crate::semantics::time::{MICROS_PER_DAY, round_micros};

impl Format {
    pub fn write(&self, out: &mut String, instant: i64, zone: Zone) -> Result<()> {
        let instant = round_micros(instant, 3);
        let offset = zone.offset_at(instant);
        let time = LocalTime::new(instant.saturating_add(offset));
        for item in &self.0 {
            match *item {
                Item::Literal(character) => out.push(character),
                Item::Number { field, width, .. } => {
                    let value = time.get(field);
                    write_field(out, sign(value < 0), value.unsigned_abs(), width);
                }
                Item::ShortYear { field, .. } => {
                    write_field(out, "", time.get(field).unsigned_abs() % 100, 2);
                }
                Item::Name { field, short } => {
                    let value = time.get(field);
                    let names = field.names().find(|(named, ..)| *named == value);
                    out.extend(names.map(|(_, full, brief)| if short { brief } else { full }));
                }
                Item::Fraction { width, .. } => {
                    // Joda-Time stops at 15 digits, unless all are zeros.
                    let millis = time.get(Field::Millisecond).unsigned_abs();
                    let end = out.len() + if millis == 0 { width } else { width.min(15) };
                    write_field(out, "", millis, 3);
                    out.extend(std::iter::repeat_n('0', width.saturating_sub(3)));
                    out.truncate(end);
                }
                Item::Offset { separator } => write_offset(out, offset, separator),
                Item::ZoneAbbreviation if zone.is_region() => {
                    out.push_str(&abbreviation(zone, instant)?);
                }
                Item::ZoneName | Item::ZoneAbbreviation => {
                    write_formatted(out, format_args!("{zone}"));
                }
            }
        }
        Ok(())
    }
}

/// Java has abbreviations of its own, and uses today's for any year. This gives those of the zone
/// database where the two agree: if it is a word that the region still uses.
fn abbreviation(zone: Zone, instant: i64) -> Result<String> {
    const YEAR_1980: i64 = 3652 * MICROS_PER_DAY;
    const SEASONS_OF_2024: [i64; 2] = [19_737 * MICROS_PER_DAY, 19_919 * MICROS_PER_DAY];
    const DISPUTED: [&str; 4] = [
        "Africa/Windhoek",
        "America/Adak",
        "America/Atka",
        "US/Aleutian",
    ];
    let is_current = |word: &String| {
        SEASONS_OF_2024
            .iter()
            .any(|&season| zone.abbreviation_at(season).as_ref() == Some(word))
    };
    let name = zone.to_string();
    zone.abbreviation_at(instant)
        .filter(|word| word.starts_with(char::is_alphabetic) && is_current(word))
        .filter(|_| instant >= YEAR_1980 && !DISPUTED.contains(&name.as_str()))
        .ok_or_else(|| {
            Error::not_supported(format!(
                "The abbreviation (z) of {name} at that time is not supported; use Z or ZZZ"
            ))
        })
}
