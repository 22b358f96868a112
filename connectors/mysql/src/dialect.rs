//! MySQL's spelling, and the forms in which it treats values as Trino does.

use serde::{Deserialize, Serialize};
use tributary_remote_sql::{
    Abilities, Call, Condition, Constant, Dialect, Operation, Pushdown, Term, Use, numbers,
};
use tributary_spi::{SqlType, Value};

use crate::{operations, pushdown};

/// Sorts look at only the first `max_sort_length` bytes, and a character may take four.
pub const MAX_KEY_LENGTH: u32 = 255;

pub struct MySql;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Kind {
    /// Integers, decimals and times.
    Number,
    /// Also bits. Arithmetic on one fails below zero.
    Unsigned,
    /// A decimal of more digits than we read.
    Wide,
    Float,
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
    /// UTF-8 as a binary string, which has no collation.
    Bytes,
    /// Floats of a fixed scale, binary, JSON, YEAR, and whatever is converted to varchar.
    Opaque,
}

impl Dialect for MySql {
    type Kind = Kind;

    const QUOTE: &'static str = "`";
    // IS NULL also finds the zero date in a NOT NULL column.
    const IS_NULL: &'static str = "<=> NULL";
    const IS_SAME: &'static str = "<=>";
    const HAS_FULL_JOINS: bool = false;

    /// What a backslash means depends on `sql_mode`, so text that needs one goes as hex digits.
    fn text_literal(text: &str) -> String {
        if text.contains(|character: char| character == '\\' || character.is_control()) {
            format!("_utf8mb4 {}", hex_literal(text))
        } else {
            format!("'{}'", text.replace('\'', "''"))
        }
    }

    /// When MySQL copies a comparison of bytes into a union, it encodes a text in it once more.
    fn exact_literal(ty: &SqlType, value: &Value) -> Option<String> {
        match value {
            Value::Text(text) if !text.is_ascii() => Some(hex_literal(text)),
            _ => Self::literal(ty, value),
        }
    }

    fn pushdown(kind: Kind, condition: &Condition<'_>, expression: &str) -> Pushdown {
        pushdown::decide(kind, condition, expression)
    }

    fn constant(ty: &SqlType, value: &Constant) -> Option<String> {
        Some(match value {
            Constant::Null if ty.is_float() => "(NULL + 0e0)".to_owned(),
            Constant::Null => format!("CAST(NULL AS {})", cast_target(ty)?),
            // A real too, with all the digits that it has as a double.
            Constant::Float(number) => number.is_finite().then(|| format!("{number:e}"))?,
            Constant::Other(value @ (Value::Text(_) | Value::Decimal(_))) => {
                format!(
                    "CAST({} AS {})",
                    Self::exact_literal(ty, value)?,
                    cast_target(ty)?
                )
            }
            Constant::Other(value) => Self::literal(ty, value)?,
        })
    }

    fn kind_of(ty: &SqlType) -> Kind {
        match ty {
            SqlType::Varchar(_) | SqlType::Char(_) => Kind::Bytes,
            SqlType::Real | SqlType::Double => Kind::Float,
            SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampWithZone(..) => {
                Kind::Calendar
            }
            _ => Kind::Number,
        }
    }

    fn form(term: &Term<Kind>, purpose: Use) -> Option<Term<Kind>> {
        match (term.kind, purpose) {
            (Kind::Opaque, _) | (Kind::Wide, Use::Value) => None,
            _ if term.ty.is_text() && purpose == Use::Key && longest(&term.ty) > MAX_KEY_LENGTH => {
                None
            }
            (Kind::Unicode | Kind::Ascii | Kind::OtherText, _) => {
                let ty =
                    SqlType::Varchar(Some(longest(&term.ty)).filter(|length| *length < u32::MAX));
                Some(term.respelled(as_bytes(&term.sql), ty, Kind::Bytes))
            }
            (Kind::Unsigned, Use::Value) => {
                let signed = format!("CAST({} AS {})", term.sql, cast_target(&term.ty)?);
                Some(term.respelled(signed, term.ty.clone(), Kind::Number))
            }
            // Grouping goes by the bits, which differ for -0.0.
            (Kind::Float, Use::Key) => Some(term.respelled(
                format!("({} + 0e0)", term.sql),
                term.ty.clone(),
                Kind::Float,
            )),
            _ => Some(term.clone()),
        }
    }

    fn is_proper(term: &Term<Kind>) -> Option<String> {
        matches!(term.kind, Kind::Calendar | Kind::Instant).then(|| is_date(&term.sql))
    }

    /// It has no words for this, and takes NULL for less than any value.
    fn sort_key(key: &Term<Kind>, direction: &str, nulls_first: Option<bool>) -> String {
        let key = &key.sql;
        match (nulls_first, direction) {
            (Some(false), "ASC") | (Some(true), "DESC") => {
                format!("({key} <=> NULL) {direction}, {key} {direction}")
            }
            _ => format!("{key} {direction}"),
        }
    }

    fn operation(
        operation: Operation<'_>,
        args: &[Term<Kind>],
        ty: &SqlType,
        _: Abilities,
    ) -> Option<Term<Kind>> {
        operations::write(operation, args, ty)
    }

    fn aggregate(
        name: &str,
        args: &[Term<Kind>],
        ty: &SqlType,
        call: Call<'_>,
    ) -> Option<Term<Kind>> {
        let name = match name {
            "$bool_and" => "min",
            "$bool_or" => "max",
            other => other,
        };
        numbers::aggregate::<Self>(name, args, ty, call)
    }
}

fn hex_literal(text: &str) -> String {
    format!("X'{}'", hex::encode(text))
}

fn longest(text: &SqlType) -> u32 {
    match text {
        SqlType::Char(length) | SqlType::Varchar(Some(length)) => *length,
        _ => u32::MAX,
    }
}

pub fn as_bytes(text: &str) -> String {
    format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)")
}

/// MySQL holds 0000-00-00, 2023-07-00 and 2023-02-31 among the dates, which they are not.
pub fn is_date(value: &str) -> String {
    format!("DAY({value}) BETWEEN 1 AND DAY(LAST_DAY({value}))")
}

pub fn cast_target(ty: &SqlType) -> Option<String> {
    Some(match ty {
        SqlType::Boolean
        | SqlType::Tinyint
        | SqlType::Smallint
        | SqlType::Integer
        | SqlType::Bigint => "SIGNED".to_owned(),
        SqlType::Decimal {
            precision,
            scale: scale @ ..=30,
        } => format!("DECIMAL({precision}, {scale})"),
        SqlType::Varchar(_) => "BINARY".to_owned(),
        SqlType::Date => "DATE".to_owned(),
        SqlType::Time(_) => "TIME(6)".to_owned(),
        SqlType::Timestamp(_) | SqlType::TimestampWithZone(..) => "DATETIME(6)".to_owned(),
        _ => return None,
    })
}
