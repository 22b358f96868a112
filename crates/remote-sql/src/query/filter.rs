//! One column's [`Domain`] as SQL that passes exactly the same rows.

use std::ops::Bound;

use arrow::datatypes::{Decimal128Type, DecimalType};
use arrow::temporal_conversions::{date32_to_datetime, time64us_to_time, timestamp_us_to_datetime};
use chrono::{Datelike, NaiveDateTime};
use tributary_spi::{Domain, Range, SqlType, Value};

use crate::{Condition, Dialect, Pushdown, Shape, Term};

/// Past this, parsing the filter costs a source more than it is likely to save.
pub const MAX_RANGES: usize = 5000;

/// `None` if the source cannot be trusted with this filter. The result can be an operand of AND.
pub(super) fn exact<D: Dialect>(column: &Term<D::Kind>, domain: &Domain) -> Option<String> {
    let expression = &column.sql;
    let values = match domain.ranges() {
        [] => None,
        [only] if *only == Range::ALL => Some(format!("{expression} IS NOT NULL")),
        ranges if ranges.len() > MAX_RANGES => return None,
        _ => Some(value_test::<D>(column, domain)?),
    };
    let null = domain
        .null_passes()
        .then(|| format!("{expression} {}", D::IS_NULL));
    Some(any_of(values.into_iter().chain(null).collect()))
}

/// The OR of the tests, as an operand of AND.
pub(super) fn any_of(mut tests: Vec<String>) -> String {
    match tests.len() {
        0 | 1 => tests.pop().unwrap_or_else(|| "FALSE".to_owned()),
        _ => format!("({})", tests.join(" OR ")),
    }
}

fn value_test<D: Dialect>(column: &Term<D::Kind>, domain: &Domain) -> Option<String> {
    let others = domain.other_values();
    let condition = match (domain.values(), others.values()) {
        (Some(values), _) => Condition {
            shape: Shape::OneOf,
            values,
        },
        (_, Some(values)) => Condition {
            shape: Shape::NoneOf,
            values,
        },
        _ => {
            let bounds = domain
                .ranges()
                .iter()
                .flat_map(|range| [&range.low, &range.high]);
            let values = bounds
                .filter_map(|bound| Some(comparison(bound)?.1))
                .collect();
            Condition {
                shape: Shape::Ranges,
                values,
            }
        }
    };
    let test = |operand: &str, write: Write<'_>| match condition.shape {
        Shape::OneOf => membership(operand, ("=", "IN"), &condition.values, write),
        Shape::NoneOf => membership(operand, ("<>", "NOT IN"), &condition.values, write),
        Shape::Ranges => {
            let tests = domain
                .ranges()
                .iter()
                .map(|range| within(operand, range, write));
            tests.collect::<Option<_>>().map(any_of)
        }
    };
    let plain = || test(&column.sql, &|value| D::literal(&column.ty, value));
    let exact = |operand: &str| test(operand, &|value| D::exact_literal(&column.ty, value));
    match D::pushdown(column.kind, &condition, &column.sql) {
        Pushdown::Exact => plain(),
        Pushdown::Guarded(guard) => Some(format!("{} AND {guard}", plain()?)),
        Pushdown::Through(operand) => exact(&operand),
        Pushdown::Narrowed(operand) => Some(format!("{} AND {}", plain()?, exact(&operand)?)),
        Pushdown::Refused => None,
    }
}

type Write<'a> = &'a dyn Fn(&Value) -> Option<String>;

fn membership(
    operand: &str,
    (one, many): (&str, &str),
    values: &[&Value],
    write: Write<'_>,
) -> Option<String> {
    let literals: Vec<String> = values
        .iter()
        .map(|value| write(value))
        .collect::<Option<_>>()?;
    Some(match literals.as_slice() {
        [only] => format!("{operand} {one} {only}"),
        _ => format!("{operand} {many} ({})", literals.join(", ")),
    })
}

fn within(operand: &str, range: &Range, write: Write<'_>) -> Option<String> {
    if let Some(value) = range.as_point() {
        return Some(format!("{operand} = {}", write(value)?));
    }
    let mut tests = Vec::new();
    for (side, bound) in [(">", &range.low), ("<", &range.high)] {
        if let Some((or_equal, value)) = comparison(bound) {
            tests.push(format!("{operand} {side}{or_equal} {}", write(value)?));
        }
    }
    Some(tests.join(" AND "))
}

fn comparison(bound: &Bound<Value>) -> Option<(&'static str, &Value)> {
    match bound {
        Bound::Included(value) => Some(("=", value)),
        Bound::Excluded(value) => Some(("", value)),
        Bound::Unbounded => None,
    }
}

/// `None` for a value that a source might refuse, or round before it compares.
pub fn standard_literal<D: Dialect>(ty: &SqlType, value: &Value) -> Option<String> {
    let has_standard_year = |moment: &NaiveDateTime| (1..=9999).contains(&moment.year());
    let fits = |micros: i64, digits: u8| {
        micros % 10_i64.pow(SqlType::MAX_TIME_PRECISION.saturating_sub(digits).into()) == 0
    };
    Some(match (value, ty) {
        (Value::Boolean(truth), SqlType::Boolean) => truth.to_string().to_uppercase(),
        (Value::Integer(number), _) if ty.is_integer() => number.to_string(),
        (&Value::Decimal(digits), &SqlType::Decimal { precision, scale })
            if Decimal128Type::is_valid_decimal_precision(digits, precision) =>
        {
            Decimal128Type::format_decimal(digits, precision, scale.try_into().ok()?)
        }
        (&Value::Integer(days), SqlType::Date) => {
            let midnight = date32_to_datetime(days.try_into().ok()?).filter(has_standard_year)?;
            format!("DATE '{}'", midnight.date())
        }
        (&Value::Integer(micros @ 0..86_400_000_000), &SqlType::Time(digits))
            if fits(micros, digits) =>
        {
            format!("TIME '{}'", time64us_to_time(micros)?)
        }
        // Sessions run in UTC, so an instant needs no zone.
        (
            &Value::Integer(micros),
            &(SqlType::Timestamp(digits) | SqlType::TimestampWithZone(digits, _)),
        ) if fits(micros, digits) => {
            format!(
                "TIMESTAMP '{}'",
                timestamp_us_to_datetime(micros).filter(has_standard_year)?
            )
        }
        (Value::Text(text), SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Uuid) => {
            D::text_literal(text)
        }
        _ => return None,
    })
}
