//! The formats of MySQL and of Joda-Time, both compiled to one list of items.
//!
//! Names are in English, and fractions of a second stop at milliseconds, as they do in Trino.

mod compile;
mod fields;
mod iso;
mod read;
mod write;

use self::fields::Field;
pub(in crate::semantics) use self::iso::{read_iso_date, read_iso_timestamp};
pub(in crate::semantics) use self::read::Reading;

pub(in crate::semantics) struct Format(Vec<Item>);

#[derive(Clone, Copy)]
enum Item {
    Literal(char),
    /// Written with at least `width` digits, and read with at most `most`.
    Number {
        field: Field,
        width: usize,
        most: usize,
    },
    /// Two digits are read as one of the hundred years from `first`. If it is `lenient`, any other
    /// count of digits is the whole year.
    ShortYear {
        field: Field,
        first: i64,
        lenient: bool,
    },
    Name {
        field: Field,
        short: bool,
    },
    Fraction {
        width: usize,
        most: usize,
    },
    Offset {
        separator: &'static str,
    },
    ZoneName,
    ZoneAbbreviation,
}

impl Format {
    pub fn has_zone(&self) -> bool {
        self.0.iter().any(|item| {
            matches!(
                item,
                Item::Offset { .. } | Item::ZoneName | Item::ZoneAbbreviation
            )
        })
    }
}
