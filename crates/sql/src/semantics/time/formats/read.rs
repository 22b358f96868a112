//! Reads a text in a format.

use tributary_spi::{Error, Result, Zone};

use super::fields::{Field, LocalTime};
use super::{Format, Item};
use crate::semantics::expression::invalid_argument;
use crate::semantics::time::clocks::{first_instant, is_skipped};

/// The abbreviations that Joda-Time reads.
const ABBREVIATIONS: [(&[&str], &str); 5] = [
    (&["UTC", "UT", "GMT"], "UTC"),
    (&["EST", "EDT"], "America/New_York"),
    (&["CST", "CDT"], "America/Chicago"),
    (&["MST", "MDT"], "America/Denver"),
    (&["PST", "PDT"], "America/Los_Angeles"),
];
const LONGEST_ZONE_NAME: usize = 32;

/// What a text says.
pub(in crate::semantics) struct Reading {
    pub local: i64,
    pub zone: Option<Zone>,
}

impl Reading {
    /// The instant, where the text's zone is `default` if it names none.
    pub fn instant(&self, default: Zone) -> Result<i64> {
        let zone = self.zone.unwrap_or(default);
        if is_skipped(zone, self.local) {
            return Err(invalid_argument(format!(
                "Illegal instant due to time zone offset transition ({zone})"
            )));
        }
        Ok(first_instant(zone, self.local))
    }
}

/// A place in a text, and what has been read up to it. A method that fails gives `None`.
pub(super) struct Reader<'a> {
    text: &'a str,
    pub rest: &'a str,
    pub fields: Vec<(Field, i64)>,
    zone: Option<Result<Zone>>,
}

impl Format {
    pub fn read(&self, text: &str) -> Result<Reading> {
        let mut reader = Reader::new(text);
        let is_read = self.0.iter().all(|&item| reader.item(item).is_some());
        reader.finish(is_read)
    }

    /// The format, if texts can be read in it.
    pub fn for_reading(self) -> Result<Self> {
        let is_of_era = |item: &Item| {
            matches!(
                item,
                Item::Name {
                    field: Field::Era,
                    ..
                } | Item::Number {
                    field: Field::Century,
                    ..
                }
            )
        };
        if self.0.iter().any(is_of_era) {
            return Err(Error::not_supported(
                "Parsing an era (G) or a century (C) is not supported",
            ));
        }
        Ok(self)
    }
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            rest: text,
            fields: Vec::with_capacity(8),
            zone: None,
        }
    }

    pub fn finish(mut self, is_read: bool) -> Result<Reading> {
        let text = self.text;
        match (is_read, self.rest) {
            (true, "") => {}
            (false, "") => {
                return Err(invalid_argument(format!(
                    "Invalid format: \"{text}\" is too short"
                )));
            }
            (_, rest) => {
                return Err(invalid_argument(format!(
                    "Invalid format: \"{text}\" is malformed at \"{rest}\""
                )));
            }
        }
        let local = LocalTime::from_fields(&mut self.fields).ok_or_else(|| {
            invalid_argument(format!(
                "Cannot parse \"{text}\": a field is out of its range"
            ))
        })?;
        Ok(Reading {
            local,
            zone: self.zone.transpose()?,
        })
    }

    fn item(&mut self, item: Item) -> Option<()> {
        match item {
            Item::Literal(character) => self.literal(character),
            Item::Number { field, most, .. } => self.field(field, most),
            Item::ShortYear {
                field,
                first,
                lenient,
            } => {
                let before = self.rest.len();
                let (is_signed, year) = if lenient {
                    (self.rest.starts_with(['+', '-']), self.signed(9)?)
                } else {
                    (false, self.exactly(2)?)
                };
                let is_short = !is_signed && before - self.rest.len() == 2;
                let in_century = first + (year - first).rem_euclid(100);
                self.fields
                    .push((field, if is_short { in_century } else { year }));
                Some(())
            }
            Item::Name { field, .. } => self.name(field),
            Item::Fraction { most, .. } => {
                let millis = self.fraction(most, 1000)?;
                self.fields.push((Field::Millisecond, millis));
                Some(())
            }
            Item::Offset { .. } => self.offset(),
            Item::ZoneName => self.zone_name(),
            Item::ZoneAbbreviation => {
                let (rest, name) = ABBREVIATIONS.iter().find_map(|(words, name)| {
                    Some((
                        words.iter().find_map(|word| self.rest.strip_prefix(word))?,
                        name,
                    ))
                })?;
                (self.rest, self.zone) = (rest, Some(Zone::named(name)));
                Some(())
            }
        }
    }

    /// In either letter case.
    pub fn literal(&mut self, expected: char) -> Option<()> {
        self.rest = self.rest.strip_prefix(|found: char| {
            found == expected || found.to_lowercase().eq(expected.to_lowercase())
        })?;
        Some(())
    }

    pub fn count_digits(&self, most: usize) -> usize {
        self.rest
            .bytes()
            .take(most)
            .take_while(u8::is_ascii_digit)
            .count()
    }

    fn digits(&mut self, most: usize) -> Option<i64> {
        let (digits, rest) = self.rest.split_at(self.count_digits(most));
        let value = digits.parse::<i32>().ok()?;
        self.rest = rest;
        Some(value.into())
    }

    fn exactly(&mut self, count: usize) -> Option<i64> {
        (self.count_digits(count) == count).then(|| self.digits(count))?
    }

    pub fn signed(&mut self, most: usize) -> Option<i64> {
        if self.literal('-').is_some() {
            return self.digits(most).map(|value| -value);
        }
        self.literal('+');
        self.digits(most)
    }

    pub fn field(&mut self, field: Field, most: usize) -> Option<()> {
        let value = match field {
            Field::Year | Field::WeekYear => self.signed(most)?,
            _ => self.digits(most)?,
        };
        self.fields.push((field, value));
        Some(())
    }

    /// The digits after a point, as whole milliseconds of a unit that has that many.
    pub fn fraction(&mut self, most: usize, unit: i64) -> Option<i64> {
        let (digits, rest) = self.rest.split_at(self.count_digits(most.min(18)));
        let value = digits.parse::<i128>().ok()?;
        self.rest = rest;
        Some((value * i128::from(unit) / 10_i128.pow(digits.len() as u32)) as i64)
    }

    /// In full or in short; as it is written, in lower case or in upper case.
    fn name(&mut self, field: Field) -> Option<()> {
        let after = |name: &str| {
            let (found, rest) = self.rest.split_at_checked(name.len())?;
            let is_one_case = found.bytes().all(|letter| letter.is_ascii_lowercase())
                || found.bytes().all(|letter| letter.is_ascii_uppercase());
            (found == name || (is_one_case && found.eq_ignore_ascii_case(name))).then_some(rest)
        };
        let (value, rest) = field.names().find_map(|(value, full, short)| {
            Some((value, after(full).or_else(|| after(short))?))
        })?;
        self.rest = rest;
        self.fields.push((field, value));
        Some(())
    }

    /// `Z`, `+08`, `+0830` or `+08:30`. Seconds may follow, but no zone has any.
    pub fn offset(&mut self) -> Option<()> {
        let start = self.rest;
        if self.literal('Z').is_some() {
            self.zone = Some(Ok(Zone::UTC));
            return Some(());
        }
        self.literal('+').or_else(|| self.literal('-'))?;
        let hours = self.exactly(2).filter(|&hours| hours < 24)?;
        let has_colons = self.rest.starts_with(':');
        let mut part = || {
            let is_there = if has_colons {
                self.literal(':').is_some()
            } else {
                self.count_digits(1) == 1
            };
            if is_there {
                self.exactly(2).filter(|&part| part < 60)
            } else {
                Some(0)
            }
        };
        let (minutes, seconds) = (part()?, part()?);
        let sign = if start.starts_with('-') { -1 } else { 1 };
        let zone = Zone::from_minutes(sign * (hours * 60 + minutes)).filter(|_| seconds == 0);
        self.zone = Some(zone.ok_or_else(|| {
            let written = start.strip_suffix(self.rest).unwrap_or(start);
            Error::not_supported(format!("Time zone not supported: {written}"))
        }));
        Some(())
    }

    /// The longest name that a zone has.
    fn zone_name(&mut self) -> Option<()> {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
        let length = self
            .rest
            .bytes()
            .take(LONGEST_ZONE_NAME)
            .take_while(is_in_name)
            .count();
        let (zone, rest) = (2..=length).rev().find_map(|end| {
            let (name, rest) = self.rest.split_at(end);
            let zone = Zone::named(name).ok();
            Some((
                zone.filter(|_| name.starts_with(char::is_alphabetic))?,
                rest,
            ))
        })?;
        (self.rest, self.zone) = (rest, Some(Ok(zone)));
        Some(())
    }
}
