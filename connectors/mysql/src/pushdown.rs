//! Which filters MySQL answers as Trino would, and in what form.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use tributary_remote_sql::{Condition, Pushdown, Shape};
use tributary_spi::Value;

/// What a TIMESTAMP column can hold, in microseconds.
const INSTANTS: RangeInclusive<i64> = 1_000_000..=i32::MAX as i64 * 1_000_000;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Kind {
    /// Integers, decimals, bits and times.
    Number,
    /// DATE and DATETIME.
    Calendar,
    /// TIMESTAMP.
    Instant,
    /// Text in utf8mb4, which holds any literal.
    Unicode,
    /// Text in a character set that holds at least ASCII, each character in one way.
    Ascii,
    /// Any other text, ENUM and SET.
    OtherText,
    /// Floats, binary, JSON, YEAR, and whatever is converted to varchar.
    Opaque,
}

pub fn decide(kind: Kind, condition: &Condition<'_>, column: &str) -> Pushdown {
    let bytes = || format!("CAST(CONVERT({column} USING utf8mb4) AS BINARY)");
    match (kind, condition.shape) {
        (Kind::Number, _) => Pushdown::Exact,

        // An index lookup would clamp the literal to the column's range.
        (Kind::Instant, _) if !condition.values.iter().all(|value| is_instant(value)) => {
            Pushdown::Refused
        }
        (Kind::Calendar | Kind::Instant, Shape::OneOf) => Pushdown::Exact,
        // MySQL sorts 0000-00-00, 2023-07-00 and 2023-02-31 among the dates, which they are not.
        (Kind::Calendar | Kind::Instant, _) => Pushdown::Guarded(format!(
            "DAY({column}) BETWEEN 1 AND DAY(LAST_DAY({column}))"
        )),

        // A collation may ignore case, accents and trailing spaces, so it finds too many rows.
        (Kind::Unicode, Shape::OneOf) => Pushdown::Narrowed(bytes()),
        // Comparing a column with a literal that its character set lacks is an error.
        (Kind::Ascii, Shape::OneOf) if condition.all_text(str::is_ascii) => {
            Pushdown::Narrowed(bytes())
        }
        // It also sorts differently, as does an ENUM, so its ranges could lose rows.
        (Kind::Unicode | Kind::Ascii | Kind::OtherText, _) => Pushdown::Through(bytes()),

        (Kind::Opaque, _) => Pushdown::Refused,
    }
}

fn is_instant(value: &Value) -> bool {
    matches!(value, Value::Integer(micros) if INSTANTS.contains(micros))
}
