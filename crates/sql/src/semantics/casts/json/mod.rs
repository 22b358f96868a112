//! Casts to and from `json`.

mod reading;
mod writing;

use std::borrow::Cow;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::nullif;
use tributary_spi::{Result, SqlType};

pub(super) use self::reading::to_nested;
pub(super) use self::writing::to_json;
use super::invalid_cast;
use super::numbers::Source;
pub(in crate::semantics) use crate::semantics::functions::json::canonical_json;
use crate::semantics::functions::json::{Reader, Token, excerpt, parsed_text};
use crate::semantics::number::is_number;
use crate::semantics::text::{write_formatted, write_scientific};
use crate::typed::Typed;

/// Whether one type is `json`, and the other is an array, map or row that has a JSON form.
pub(super) fn is_nested_cast(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    match (from, to) {
        (Array(_) | Map(..) | Row(_), Json) => {
            has_json_form(from, |ty| matches!(ty, Unknown | Date | Timestamp(_)))
        }
        (Json, Array(_) | Map(..) | Row(_)) => has_json_form(to, |_| false),
        _ => false,
    }
}

fn has_json_form(ty: &SqlType, is_further_leaf: fn(&SqlType) -> bool) -> bool {
    use SqlType::*;
    let is_plain = |ty: &SqlType| is_number(ty) || matches!(ty, Boolean | Varchar(_));
    match ty {
        Array(element) => has_json_form(element, is_further_leaf),
        Map(key, value) => {
            (is_plain(key) || (**key == Unknown && is_further_leaf(key)))
                && has_json_form(value, is_further_leaf)
        }
        Row(fields) => fields
            .iter()
            .all(|field| has_json_form(&field.ty, is_further_leaf)),
        _ => is_plain(ty) || *ty == Json || is_further_leaf(ty),
    }
}

/// `CAST(json_parse(text) AS array(…))` reads the text itself, as in Trino. That is faster, and it
/// shows: decimals keep all their digits, and a key that comes twice is an error.
pub(super) fn without_parse(value: Typed, to: &SqlType, try_cast: bool) -> Typed {
    match parsed_text(&value.expr) {
        Some(text) if !try_cast && is_nested_cast(&value.ty, to) => Typed {
            expr: text.clone(),
            ty: SqlType::Json,
        },
        _ => value,
    }
}

/// JSON's `null` becomes NULL whatever it is cast to.
pub(super) fn without_json_nulls(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(nullif(
        values,
        &eq(values, &StringViewArray::new_scalar("null"))?,
    )?)
}

pub(super) enum Scalar<'a> {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    pub fn parse(json: &'a str, to: &SqlType) -> Result<Self> {
        use SqlType::*;
        let mut reader = Reader::new(json);
        let scalar = match (reader.token(), to) {
            (Ok(Token::Boolean(value)), _) => Some(Self::Boolean(value)),
            (Ok(Token::Text(text)), _) => Some(Self::Text(text.plain())),
            // These are read from their digits, so that they are rounded only once.
            (Ok(Token::Integer(number)), Varchar(_) | Decimal { .. } | Real | Double)
            | (Ok(Token::Float(number)), Decimal { .. } | Real) => Some(Self::Text(number.into())),
            (Ok(Token::Integer(number)), _) => number.parse().ok().map(Self::Integer),
            (Ok(Token::Float(number)), _) => number.parse().ok().map(Self::Float),
            _ => None,
        };
        scalar
            .filter(|_| reader.end().is_ok())
            .ok_or_else(|| invalid_cast(format!("Cannot cast '{}' to {to}", excerpt(json))))
    }

    pub fn source(&self) -> Source<'_> {
        match self {
            Self::Boolean(value) => Source::Boolean(*value),
            Self::Integer(digits) => Source::Exact {
                digits: (*digits).into(),
                scale: 0,
            },
            Self::Float(value) => Source::Float {
                value: *value,
                real: false,
            },
            Self::Text(text) => Source::Text(text),
        }
    }

    pub fn write(&self, out: &mut String) {
        match self {
            Self::Float(value) => write_scientific(out, *value, false),
            _ => write_formatted(out, format_args!("{}", self.source())),
        }
    }
}
