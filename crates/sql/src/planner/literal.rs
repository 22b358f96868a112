//! Hands the literals of the syntax tree to `semantics`.

use datafusion::sql::sqlparser::ast::{self, DateTimeField, Interval, TypedString, Value};
use tributary_spi::{Result, Session};

use super::unsupported;
use crate::semantics::{self, IntervalField};
use crate::typed::Typed;

pub(super) fn value(value: &Value) -> Result<Typed> {
    match value {
        Value::Number(digits, _) => semantics::number_literal(digits),
        Value::SingleQuotedString(text) => Ok(semantics::string_literal(text)),
        Value::HexStringLiteral(digits) => semantics::binary_literal(digits),
        Value::Boolean(truth) => Ok(semantics::boolean_literal(*truth)),
        Value::Null => Ok(semantics::null_literal()),
        other => Err(unsupported(format!("The literal {other}"))),
    }
}

pub(super) fn typed(literal: &TypedString, session: &Session) -> Result<Typed> {
    let type_name = literal.data_type.to_string().to_lowercase();
    semantics::typed_literal(&type_name, text(&literal.value.value)?, session)
}

pub(super) fn interval(interval: &Interval) -> Result<Typed> {
    let (ast::Expr::Value(value), Some(from)) = (interval.value.as_ref(), &interval.leading_field)
    else {
        return Err(unsupported(interval));
    };
    let to = interval
        .last_field
        .as_ref()
        .map(interval_field)
        .transpose()?;
    semantics::interval_literal(text(&value.value)?, interval_field(from)?, to)
}

fn text(value: &Value) -> Result<&str> {
    match value {
        Value::SingleQuotedString(text) => Ok(text),
        other => Err(unsupported(format!("The literal {other}"))),
    }
}

fn interval_field(field: &DateTimeField) -> Result<IntervalField> {
    Ok(match field {
        DateTimeField::Year => IntervalField::Year,
        DateTimeField::Month => IntervalField::Month,
        DateTimeField::Day => IntervalField::Day,
        DateTimeField::Hour => IntervalField::Hour,
        DateTimeField::Minute => IntervalField::Minute,
        DateTimeField::Second => IntervalField::Second,
        other => return Err(unsupported(format!("An interval of {other}"))),
    })
}
