//! The row keys that a filter can let through, as spans of bytes. The engine filters again.
//!
//! | Key | Values | Ranges |
//! |---|---|---|
//! | `varchar`, `varbinary` | gets | scans: SQL orders them by their bytes too |
//! | a binary integer, date or time | gets | scans, cut at zero, since negative numbers sort last |
//! | any other | gets | none: as text, 10 comes before 9 |

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Constraint, Range, SqlType, Value};

use crate::client::{LONGEST_ROW_KEY, Span, after};
use crate::encoding::{Datum, Encoding, whole_number_layout};
use crate::mapping::MappedColumn;

/// In order and apart.
pub fn spans(constraint: &Constraint, (position, key): (usize, &MappedColumn)) -> Vec<Span> {
    let Some(domains) = constraint.summary() else {
        return Vec::new();
    };
    let pushed = domains.get(&position).and_then(|domain| {
        let each = domain.ranges().iter().map(|range| of_range(range, key));
        each.collect::<Option<Vec<_>>>()
    });
    merged(pushed.map_or_else(|| vec![Span::default()], |each| each.concat()))
}

fn of_range(range: &Range, key: &MappedColumn) -> Option<Vec<Span>> {
    if let (Encoding::Binary, Some(layout)) = (key.encoding, whole_number_layout(&key.ty)) {
        return of_whole_numbers(range, layout);
    }
    let bytes = |value: &Value| {
        let datum = match (value, &key.ty) {
            (Value::Text(text), SqlType::Varchar(_)) => Datum::Text(text),
            (Value::Boolean(value), SqlType::Boolean) => Datum::Boolean(*value),
            (Value::Decimal(digits), SqlType::Decimal { .. }) => Datum::Decimal(*digits),
            (Value::Integer(number), ty) if whole_number_layout(ty).is_some() => {
                Datum::Integer(*number)
            }
            _ => return None,
        };
        key.encoding.encode(datum, &key.ty)
    };
    if range.as_point().is_none() && !key.ty.is_text() {
        return None;
    }
    let (low, high) = (
        converted(&range.low, bytes)?,
        converted(&range.high, bytes)?,
    );
    Some(vec![between(low, high)])
}

fn of_whole_numbers(range: &Range, (width, unit): (usize, i64)) -> Option<Vec<Span>> {
    let number = |value: &Value| match value {
        Value::Integer(number) => Some(i128::from(*number)),
        _ => None,
    };
    let (unit, greatest) = (i128::from(unit), (1_i128 << (8 * width - 1)) - 1);
    let low = match converted(&range.low, number)? {
        Included(low) => (low - 1).div_euclid(unit) + 1,
        Excluded(low) => low.div_euclid(unit) + 1,
        Unbounded => i128::MIN,
    };
    let high = match converted(&range.high, number)? {
        Included(high) => high.div_euclid(unit),
        Excluded(high) => (high - 1).div_euclid(unit),
        Unbounded => i128::MAX,
    };
    let bytes = |number: i128| Included(number.to_be_bytes()[16 - width..].to_vec());
    let halves = [
        (low.max(0), high.min(greatest)),
        (low.max(!greatest), high.min(-1)),
    ];
    let filled = halves.into_iter().filter(|(low, high)| low <= high);
    Some(Vec::from_iter(
        filled.map(|(low, high)| between(bytes(low), bytes(high))),
    ))
}

fn converted<T>(bound: &Bound<Value>, convert: impl Fn(&Value) -> Option<T>) -> Option<Bound<T>> {
    Some(match bound {
        Included(value) => Included(convert(value)?),
        Excluded(value) => Excluded(convert(value)?),
        Unbounded => Unbounded,
    })
}

/// It is wider where HBase would refuse a bound for its length.
fn between(low: Bound<Vec<u8>>, high: Bound<Vec<u8>>) -> Span {
    let mut start = match low {
        Included(key) => key,
        Excluded(key) => after(&key),
        Unbounded => Vec::new(),
    };
    start.truncate(LONGEST_ROW_KEY);
    let stop = match high {
        Included(key) => Some(after(&key)),
        Excluded(key) => Some(key),
        Unbounded => None,
    };
    Span {
        start,
        stop: stop.filter(|it| it.len() <= LONGEST_ROW_KEY),
    }
}

fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.retain(|span| !span.ends_by(&span.start));
    spans.sort_by(|one, other| one.start.cmp(&other.start));
    spans.dedup_by(|next, last| {
        let overlaps = !last.ends_by(&next.start);
        if overlaps {
            last.stop = (last.stop.take().zip(next.stop.take())).map(|(one, other)| one.max(other));
        }
        overlaps
    });
    spans
}

/// A constraint holds no bytes, so the filters on a `varbinary` key come from the reader's
/// predicate, in which the key is column `index`.
pub fn narrowed(spans: Vec<Span>, predicate: &Arc<dyn PhysicalExpr>, index: usize) -> Vec<Span> {
    let terms = split_conjunction(predicate).into_iter();
    terms
        .filter_map(|term| of_term(term, index).map(merged))
        .fold(spans, |spans, more| {
            spans.iter().flat_map(|span| span.parts_of(&more)).collect()
        })
}

fn of_term(term: &Arc<dyn PhysicalExpr>, index: usize) -> Option<Vec<Span>> {
    let is_key = |it: &Arc<dyn PhysicalExpr>| {
        (it.downcast_ref::<Column>()).is_some_and(|column| column.index() == index)
    };
    let bytes = |it: &Arc<dyn PhysicalExpr>| match it.downcast_ref::<Literal>()?.value() {
        ScalarValue::Binary(bytes) => bytes.clone(),
        _ => None,
    };
    let only = |key: Vec<u8>| between(Included(key.clone()), Included(key));
    if let Some(list) = term.downcast_ref::<InListExpr>() {
        let items = (is_key(list.expr()) && !list.negated()).then(|| list.list().iter())?;
        return items.map(|item| bytes(item).map(only)).collect();
    }
    let binary = term.downcast_ref::<BinaryExpr>()?;
    let (left, right) = (binary.left(), binary.right());
    let (operator, key) = match *binary.op() {
        Operator::Or => return Some([of_term(left, index)?, of_term(right, index)?].concat()),
        operator if is_key(left) => (operator, bytes(right)?),
        operator if is_key(right) => (operator.swap()?, bytes(left)?),
        _ => return None,
    };
    Some(vec![match operator {
        Operator::Eq => only(key),
        Operator::Lt => between(Unbounded, Excluded(key)),
        Operator::LtEq => between(Unbounded, Included(key)),
        Operator::Gt => between(Excluded(key), Unbounded),
        Operator::GtEq => between(Included(key), Unbounded),
        _ => return None,
    }])
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};
    use tributary_spi::{Column, Domain};

    use super::*;

    /// No key of a value that passes is lost, and if `is_exact`, no other is read.
    fn check(ty: SqlType, encoding: Encoding, keys: &[Value], others: &[Value], is_exact: bool) {
        let column = MappedColumn::new(Column::new("k", ty), None, encoding).unwrap();
        let (mut rng, values) = (StdRng::seed_from_u64(1), [keys, others].concat());
        for _ in 0..500 {
            let mut range = || {
                let mut bound = || {
                    let value = values.choose(&mut rng).unwrap().clone();
                    [Included(value.clone()), Excluded(value), Unbounded][rng.random_range(0..3)]
                        .clone()
                };
                match (bound(), bound()) {
                    (Included(value), Unbounded) => Range::point(value),
                    (low, high) => Range { low, high },
                }
            };
            let domain = Domain::new([range(), range()], false);
            let spans = spans(&Constraint::on_column(0, domain.clone()), (0, &column));
            for key in keys {
                let datum = match key {
                    Value::Integer(number) => Datum::Integer(*number),
                    Value::Text(text) => Datum::Text(text),
                    _ => unreachable!(),
                };
                let row = Span::only(encoding.encode(datum, &column.ty).unwrap());
                let reads = spans.iter().filter_map(|it| it.intersection(&row)).count();
                let passes = usize::from(domain.contains(Some(key)));
                assert!(
                    reads == passes || (reads == 1 && !is_exact),
                    "{key:?} in {domain:?}"
                );
            }
        }
    }

    #[test]
    fn each_key_that_passes_is_read_once() {
        let numbers = |all: &[i64]| Vec::from_iter(all.iter().copied().map(Value::Integer));
        let small = numbers(&[-128, -10, -9, -1, 0, 1, 9, 10, 127]);
        let beyond = numbers(&[i64::MIN, -129, 128, 256, i64::MAX]);
        check(SqlType::Tinyint, Encoding::Binary, &small, &beyond, true);
        check(SqlType::Bigint, Encoding::Binary, &beyond, &small, true);
        check(SqlType::Tinyint, Encoding::Text, &small, &beyond, false);
        let millis = numbers(&[-2000, -1000, 0, 1000, 2000]);
        check(
            SqlType::Timestamp(3),
            Encoding::Binary,
            &millis,
            &small,
            true,
        );
        let texts =
            ["\0", "a", "a\0", "ab", "é", "\u{ffff}", "😀"].map(|it| Value::Text(it.into()));
        let empty = [Value::Text(String::new())];
        check(SqlType::VARCHAR, Encoding::Text, &texts, &empty, true);
    }
}
