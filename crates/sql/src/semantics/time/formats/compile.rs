//! From the text of a format to its items.

use std::iter::Peekable;
use std::str::Chars;

use chrono::{DateTime, Datelike, Utc};
use tributary_spi::{Error, Result};

use super::fields::Field::{self, *};
use super::{Format, Item};
use crate::semantics::expression::invalid_argument;

const fn number(field: Field, width: usize, most: usize) -> Item {
    Item::Number { field, width, most }
}

const fn name(field: Field, short: bool) -> Item {
    Item::Name { field, short }
}

impl Format {
    /// `%Y-%m-%d`, as `date_format` and `date_parse` take it.
    pub fn mysql(text: &str) -> Result<Self> {
        let mut items = Vec::new();
        let mut rest = text.chars();
        while let Some(character) = rest.next() {
            if character != '%' {
                items.push(Item::Literal(character));
                continue;
            }
            match rest.next() {
                Some('r') => items.extend(Self::mysql("%h:%i:%s %p")?.0),
                Some('T') => items.extend(Self::mysql("%H:%i:%s")?.0),
                Some(specifier) => items.push(mysql_item(specifier)?),
                None => {}
            }
        }
        Self::of(items)
    }

    /// `yyyy-MM-dd`, as `format_datetime` and `parse_datetime` take it.
    pub fn joda(text: &str) -> Result<Self> {
        let mut items = Vec::new();
        let mut rest = text.chars().peekable();
        let mut is_quoted = false;
        while let Some(character) = rest.next() {
            if character == '\'' && rest.next_if_eq(&'\'').is_none() {
                is_quoted = !is_quoted;
            } else if is_quoted || !character.is_ascii_alphabetic() {
                items.push(Item::Literal(character));
            } else {
                let count = 1 + repeats(&mut rest, character);
                items.push(joda_item(character, count, is_number_next(rest.clone()))?);
            }
        }
        Self::of(items)
    }

    fn of(items: Vec<Item>) -> Result<Self> {
        if items.is_empty() {
            return Err(invalid_argument("The format of a date or time is empty"));
        }
        Ok(Self(items))
    }
}

fn mysql_item(specifier: char) -> Result<Item> {
    Ok(match specifier {
        'Y' => number(Year, 4, 4),
        'y' => Item::ShortYear {
            field: Year,
            first: 1970,
            lenient: false,
        },
        'x' => number(WeekYear, 4, 4),
        'v' => number(Week, 2, 2),
        'M' => name(Month, false),
        'b' => name(Month, true),
        'm' => number(Month, 2, 2),
        'c' => number(Month, 1, 2),
        'j' => number(DayOfYear, 3, 3),
        'd' => number(DayOfMonth, 2, 2),
        'e' => number(DayOfMonth, 1, 2),
        'W' => name(Weekday, false),
        'a' => name(Weekday, true),
        'p' => name(Half, false),
        'H' => number(Hour, 2, 2),
        'k' => number(Hour, 1, 2),
        'h' | 'I' => number(ClockHourOfHalf, 2, 2),
        'l' => number(ClockHourOfHalf, 1, 2),
        'i' => number(Minute, 2, 2),
        'S' | 's' => number(Second, 2, 2),
        'f' => Item::Fraction { width: 6, most: 9 },
        'D' | 'U' | 'u' | 'V' | 'w' | 'X' => {
            return Err(invalid_argument(format!(
                "%{specifier} not supported in date format string"
            )));
        }
        other => Item::Literal(other),
    })
}

fn repeats(rest: &mut Peekable<Chars<'_>>, letter: char) -> usize {
    std::iter::from_fn(|| rest.next_if_eq(&letter)).count()
}

fn is_number_next(mut rest: Peekable<Chars<'_>>) -> bool {
    match rest.next() {
        Some('M') => repeats(&mut rest, 'M') < 2,
        next => next.is_some_and(|letter| "CxyYdhHmsSeDwkK".contains(letter)),
    }
}

/// A year that a number follows at once has only as many digits as it has letters.
fn joda_item(letter: char, count: usize, before_number: bool) -> Result<Item> {
    let digits = |field, most: usize| number(field, count, most.max(count));
    let year = |field| digits(field, if before_number { count } else { 9 });
    let short_year = |field| Item::ShortYear {
        field,
        first: i64::from(DateTime::<Utc>::from(std::time::SystemTime::now()).year()) - 80,
        lenient: !before_number,
    };
    Ok(match (letter, count) {
        ('G', _) => name(Era, false),
        ('C', _) => digits(Century, 0),
        ('y' | 'Y', 2) => short_year(Year),
        ('x', 2) => short_year(WeekYear),
        ('y', _) => year(Year),
        ('Y', _) => year(YearOfEra),
        ('x', _) => year(WeekYear),
        ('w', _) => digits(Week, 2),
        ('M', ..=2) => digits(Month, 2),
        ('M', _) => name(Month, count == 3),
        ('D', _) => digits(DayOfYear, 3),
        ('d', _) => digits(DayOfMonth, 2),
        ('e', _) => digits(Weekday, 1),
        ('E', _) => name(Weekday, count <= 3),
        ('a', _) => name(Half, false),
        ('H', _) => digits(Hour, 2),
        ('k', _) => digits(ClockHour, 2),
        ('K', _) => digits(HourOfHalf, 2),
        ('h', _) => digits(ClockHourOfHalf, 2),
        ('m', _) => digits(Minute, 2),
        ('s', _) => digits(Second, 2),
        ('S', _) => Item::Fraction {
            width: count,
            most: count,
        },
        ('Z', 1) => Item::Offset { separator: "" },
        ('Z', 2) => Item::Offset { separator: ":" },
        ('Z', _) => Item::ZoneName,
        ('z', ..=3) => Item::ZoneAbbreviation,
        ('z', _) => {
            return Err(Error::not_supported(
                "The long names of time zones (zzzz) are not supported",
            ));
        }
        _ => {
            return Err(invalid_argument(format!(
                "Illegal pattern component: {letter}"
            )));
        }
    })
}
