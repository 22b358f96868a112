//! Which comparisons with constants PostgreSQL answers as Trino would, and in what form.

use tributary_remote_sql::{Condition, Pushdown, Shape};
use uuid::Uuid;

use crate::dialect::{Kind, as_bytes, is_number};

pub fn decide(kind: Kind, condition: &Condition<'_>, column: &str) -> Pushdown {
    let bytes = || as_bytes(column);
    match (kind, condition.shape) {
        (Kind::Ordered, _) => Pushdown::Exact,

        (Kind::Numeric, Shape::OneOf) => Pushdown::Exact,
        (Kind::Numeric, _) => Pushdown::Guarded(is_number(column)),

        // No statement can hold a NUL, or a character that the database's encoding lacks.
        // Against ASCII, the bytes of every encoding sort as those of UTF-8 do.
        (Kind::Text { .. } | Kind::Bytes, _)
            if !condition.all_text(|text| !text.contains('\0')) =>
        {
            Pushdown::Refused
        }
        (Kind::Bytes, _) => Pushdown::Exact,
        (Kind::Text { unicode: false, .. }, _) if !condition.all_text(str::is_ascii) => {
            Pushdown::Refused
        }
        // char(n) ignores a literal's trailing spaces. The cast to text drops only the column's.
        (Kind::Text { padded: true, .. }, _)
            if !condition.all_text(|text| !text.ends_with(' ')) =>
        {
            Pushdown::Through(bytes())
        }
        (
            Kind::Text {
                deterministic: true,
                ..
            },
            Shape::OneOf | Shape::NoneOf,
        ) => Pushdown::Exact,
        // Other collations may ignore case or accents, so they find too many rows.
        (Kind::Text { .. }, Shape::OneOf) => Pushdown::Narrowed(bytes()),
        // A locale sorts 'apple' before 'Zebra'.
        (Kind::Text { .. }, _) => Pushdown::Through(bytes()),

        // Its bytes sort as its text does. Any other spelling is an error, or equal when it is not.
        (Kind::Uuid, _) if condition.all_text(is_canonical_uuid) => Pushdown::Exact,

        (Kind::Uuid | Kind::Float | Kind::Opaque, _) => Pushdown::Refused,
    }
}

fn is_canonical_uuid(text: &str) -> bool {
    Uuid::try_parse(text).is_ok_and(|uuid| uuid.to_string() == text)
}
