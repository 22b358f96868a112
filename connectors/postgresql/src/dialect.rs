//! PostgreSQL's spelling, and the forms in which it treats values as Trino does.

use serde::{Deserialize, Serialize};
use tributary_remote_sql::{
    Abilities, Call, Condition, Constant, Dialect, Operation, Pushdown, Term, Use, numbers,
};
use tributary_spi::{SqlType, Value};

use crate::types::{ArrayMapping, declaration};
use crate::{operations, pushdown};

pub struct PostgreSql {
    pub arrays: ArrayMapping,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Kind {
    /// Booleans, integers, dates, times and timestamps.
    Ordered,
    Numeric,
    Text {
        /// Whether the database's encoding is UTF-8.
        unicode: bool,
        /// Whether the collation holds only identical strings equal.
        deterministic: bool,
        /// Whether it is char(n).
        padded: bool,
    },
    /// Text under the collation "C".
    Bytes,
    Uuid,
    Float,
    /// Binary, JSON, arrays, and whatever is converted to varchar.
    Opaque,
}

impl Dialect for PostgreSql {
    type Kind = Kind;

    const QUOTE: &'static str = "\"";

    /// Only in an `E'…'` literal does a backslash mean the same under every setting.
    fn text_literal(text: &str) -> String {
        let prefix = if text.contains('\\') { "E" } else { "" };
        format!(
            "{prefix}'{}'",
            text.replace('\\', "\\\\").replace('\'', "''")
        )
    }

    fn pushdown(kind: Kind, condition: &Condition<'_>, expression: &str) -> Pushdown {
        pushdown::decide(kind, condition, expression)
    }

    fn constant(ty: &SqlType, value: &Constant) -> Option<String> {
        let literal = match value {
            Constant::Null => "NULL".to_owned(),
            Constant::Float(number) => format!("'{number:e}'"),
            Constant::Other(Value::Text(text)) if text.contains('\0') => return None,
            Constant::Other(value) => Self::literal(ty, value)?,
        };
        Some(match (ty, value) {
            (SqlType::Varchar(_), _) => as_bytes(&literal),
            (SqlType::Boolean | SqlType::Integer | SqlType::Date, Constant::Other(_)) => literal,
            (SqlType::Array(_) | SqlType::Varbinary, _) => return None,
            _ => format!("CAST({literal} AS {})", declaration(ty)?),
        })
    }

    fn kind_of(ty: &SqlType) -> Kind {
        match ty {
            SqlType::Varchar(_) | SqlType::Char(_) => Kind::Bytes,
            SqlType::Real | SqlType::Double => Kind::Float,
            SqlType::Decimal { .. } => Kind::Numeric,
            _ => Kind::Ordered,
        }
    }

    fn form(term: &Term<Kind>, purpose: Use) -> Option<Term<Kind>> {
        match (term.kind, purpose) {
            (Kind::Opaque, _) => None,
            (Kind::Text { .. }, _) | (Kind::Uuid, Use::Value) => {
                Some(term.respelled(as_bytes(&term.sql), SqlType::VARCHAR, Kind::Bytes))
            }
            // Or the key of a group could be -0.0.
            (Kind::Float, Use::Key) => Some(term.respelled(
                format!("({} + '0')", term.sql),
                term.ty.clone(),
                Kind::Float,
            )),
            _ => Some(term.clone()),
        }
    }

    fn is_proper(term: &Term<Kind>) -> Option<String> {
        matches!(term.kind, Kind::Numeric).then(|| is_number(&term.sql))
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
        let sql = match (name, args, ty) {
            ("min" | "$bool_and", [value], SqlType::Boolean) => call("bool_and", &value.sql),
            ("max" | "$bool_or", [value], SqlType::Boolean) => call("bool_or", &value.sql),
            // NaN is the greatest only where there is nothing else.
            ("max", [value], SqlType::Real | SqlType::Double) => {
                let numbers = format!("nullif({}, 'NaN')", value.sql);
                format!(
                    "coalesce({}, {})",
                    call("max", &numbers),
                    call("max", &value.sql)
                )
            }
            _ => return numbers::aggregate::<Self>(name, args, ty, call),
        };
        Some(Term::computed::<Self>(sql, ty))
    }
}

/// That of char(n) loses its padding, as ours does.
pub fn as_bytes(text: &str) -> String {
    format!("({text}::text COLLATE \"C\")")
}

/// PostgreSQL takes NaN for equal to itself, and for greater than every number.
pub fn is_number(value: &str) -> String {
    format!("{value} <> 'NaN'")
}
