//! Which comparisons with constants MySQL answers as Trino would, and in what form.

use std::ops::RangeInclusive;

use tributary_remote_sql::{Condition, Pushdown, Shape};
use tributary_spi::Value;

use crate::dialect::{Kind, as_bytes, is_date};

/// What a TIMESTAMP column can hold, in microseconds.
const INSTANTS: RangeInclusive<i64> = 1_000_000..=i32::MAX as i64 * 1_000_000;

pub fn decide(kind: Kind, condition: &Condition<'_>, column: &str) -> Pushdown {
    let bytes = || as_bytes(column);
    match (kind, condition.shape) {
        (Kind::Number | Kind::Unsigned | Kind::Wide, _) => Pushdown::Exact,
        (Kind::Bytes, _) => Pushdown::Through(column.to_owned()),

        // An index lookup would clamp the literal to the column's range.
        (Kind::Instant, _) if !condition.values.iter().all(|value| is_instant(value)) => {
            Pushdown::Refused
        }
        (Kind::Calendar | Kind::Instant, Shape::OneOf) => Pushdown::Exact,
        (Kind::Calendar | Kind::Instant, _) => Pushdown::Guarded(is_date(column)),

        // A collation may ignore case, accents and trailing spaces, so it finds too many rows.
        (Kind::Unicode, Shape::OneOf) => Pushdown::Narrowed(bytes()),
        // Comparing a column with a literal that its character set lacks is an error.
        (Kind::Ascii, Shape::OneOf) if condition.all_text(str::is_ascii) => {
            Pushdown::Narrowed(bytes())
        }
        // It also sorts differently, as does an ENUM, so its ranges could lose rows.
        (Kind::Unicode | Kind::Ascii | Kind::OtherText, _) => Pushdown::Through(bytes()),

        (Kind::Float | Kind::Opaque, _) => Pushdown::Refused,
    }
}

fn is_instant(value: &Value) -> bool {
    matches!(value, Value::Integer(micros) if INSTANTS.contains(micros))
}
