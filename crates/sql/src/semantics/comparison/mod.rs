//! `=`, `<`, `IS DISTINCT FROM`, `IN` and their kin.
//!
//! A comparison is DataFusion's own wherever that is right, since joins, pruning and pushdown read
//! it. It is wrong for NaN, and for arrays, maps and rows.

mod comparator;
mod floats;
mod identity;

use std::cmp::Ordering;

use arrow::array::ArrayRef;
use datafusion::logical_expr::{Expr, Operator, binary_expr};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use tributary_spi::{Error, Result, Session, SqlType};

pub(super) use self::comparator::{Outcome, Purpose, comparator};
pub(super) use self::identity::{Identities, canonical};
pub(crate) use self::identity::{distinct_key, grouping_key, join_key};
use super::arguments::{Arguments, row_mask};
use super::casts::{cast, is_lossless_widening};
use super::coercion::{common_type, common_type_of};
use super::expression::{as_literal, boolean, null_of, type_mismatch, varchar_literal};
use super::kernel::Kernel;
use super::number::precision_and_scale;
use crate::typed::Typed;

const COMPARE: Kernel = Kernel::new("$compare", run_compare);
pub(super) const KERNELS: &[Kernel] = &[
    COMPARE,
    floats::ORDERED,
    identity::CANONICAL,
    identity::IDENTITY,
];

fn contains(ty: &SqlType, test: fn(&SqlType) -> bool) -> bool {
    test(ty)
        || match ty {
            SqlType::Array(element) => contains(element, test),
            SqlType::Map(key, value) => contains(key, test) || contains(value, test),
            SqlType::Row(fields) => fields.iter().any(|field| contains(&field.ty, test)),
            _ => false,
        }
}

pub(crate) fn is_orderable(ty: &SqlType) -> bool {
    !contains(ty, |ty| {
        matches!(ty, SqlType::Map(..) | SqlType::Json | SqlType::HyperLogLog)
    })
}

pub(super) fn is_comparable(ty: &SqlType) -> bool {
    !contains(ty, |ty| *ty == SqlType::HyperLogLog)
}

pub(crate) fn compare(
    operator: Operator,
    left: Typed,
    right: Typed,
    session: &Session,
) -> Result<Typed> {
    use Operator::*;
    let orders = matches!(operator, Lt | LtEq | Gt | GtEq);
    let ty = common_type(&left.ty, &right.ty)
        .filter(|ty| {
            if orders {
                is_orderable(ty)
            } else {
                is_comparable(ty)
            }
        })
        .ok_or_else(|| {
            type_mismatch(format!(
                "Cannot apply operator: {} {operator} {}",
                left.ty, right.ty
            ))
        })?;
    let (left, right) = if let Some(right) = as_column_type(&right, &left.ty, &ty, session) {
        (left, right)
    } else if let Some(left) = as_column_type(&left, &right.ty, &ty, session) {
        (left, right)
    } else {
        (
            cast(left, &ty, false, session)?,
            cast(right, &ty, false, session)?,
        )
    };
    Ok(match (operator, &left.ty) {
        (IsDistinctFrom | IsNotDistinctFrom, _) => {
            let key = |value: Typed| join_key(value.expr, &value.ty.arrow_type());
            boolean(binary_expr(key(left)?, operator, key(right)?))
        }
        (_, SqlType::Real | SqlType::Double) => floats::compare(operator, left, right),
        (_, SqlType::Unknown | SqlType::Array(_) | SqlType::Map(..) | SqlType::Row(_)) => {
            by_kernel(operator, left, right)
        }
        _ => plain(operator, left, right),
    })
}

/// A literal in the type of what it is compared with, if comparing there is the same as comparing
/// in the common type. The other side then needs no cast.
fn as_column_type(
    value: &Typed,
    column: &SqlType,
    common: &SqlType,
    session: &Session,
) -> Option<Typed> {
    as_literal(value)?;
    let keeps_order = is_lossless_widening(column, common)
        || (precision_and_scale(column).is_some() && precision_and_scale(common).is_some())
        || matches!((column, common), (SqlType::Date, SqlType::Timestamp(_)));
    if column == common || !keeps_order {
        return None;
    }
    let wide = cast(value.clone(), common, false, session).ok()?;
    let narrow = cast(wide.clone(), column, false, session).ok()?;
    let back = cast(narrow.clone(), common, false, session).ok()?;
    (as_literal(&back)? == as_literal(&wide)?).then_some(narrow)
}

fn plain(operator: Operator, left: Typed, right: Typed) -> Typed {
    boolean(binary_expr(left.expr, operator, right.expr))
}

fn by_kernel(operator: Operator, left: Typed, right: Typed) -> Typed {
    COMPARE.call(
        vec![left, right, varchar_literal(Some(&operator.to_string()))],
        SqlType::Boolean,
    )
}

fn run_compare(args: &Arguments) -> Result<ArrayRef> {
    let operator = args.texts(2)?.at(0);
    let differs = operator == "!=";
    let less = differs || operator.starts_with('<');
    let equal = !differs && operator.ends_with('=');
    let greater = differs || operator.starts_with('>');
    let (left, right) = (args.array(0)?, args.array(1)?);
    if left.data_type().is_floating() {
        let (left, right) = (args.floats(0)?, args.floats(1)?);
        return Ok(args.test_rows(|row| {
            let (a, b) = (left.at(row), right.at(row));
            (differs & (a != b)) | (less & (a < b)) | (equal & (a == b)) | (greater & (a > b))
        }));
    }
    let purpose = if less == greater {
        Purpose::Equality
    } else {
        Purpose::Order
    };
    let (compare, left_mask, right_mask) = (
        comparator(left, right, purpose)?,
        row_mask(left),
        row_mask(right),
    );
    args.map_booleans(|row| {
        Ok(Some(match compare(row & left_mask, row & right_mask) {
            Outcome::Unordered => differs,
            Outcome::Unknown if purpose == Purpose::Equality => return Ok(None),
            outcome => match outcome.ordering()? {
                Ordering::Less => less,
                Ordering::Equal => equal,
                Ordering::Greater => greater,
            },
        }))
    })
}

pub(crate) fn in_list(
    value: Typed,
    list: Vec<Typed>,
    negated: bool,
    session: &Session,
) -> Result<Typed> {
    let ty = common_type_of([&value].into_iter().chain(&list), "IN value and list items")?;
    if !is_comparable(&ty) {
        return Err(type_mismatch(format!("Type {ty} is not comparable")));
    }
    let narrow: Option<Vec<_>> = list
        .iter()
        .map(|item| as_column_type(item, &value.ty, &ty, session))
        .collect();
    let (value, list) = match narrow {
        Some(list) => (value, list),
        None => {
            let list = list
                .into_iter()
                .map(|item| cast(item, &ty, false, session))
                .collect::<Result<_>>()?;
            (cast(value, &ty, false, session)?, list)
        }
    };
    let is_plain = match value.ty {
        SqlType::Real | SqlType::Double => list.iter().all(floats::equals_only_its_own_bits),
        SqlType::Unknown | SqlType::Array(_) | SqlType::Map(..) | SqlType::Row(_) => false,
        _ => true,
    };
    if is_plain {
        // DataFusion merges lists as sets, which is wrong for a NULL in one; so that stands apart.
        let (nulls, items): (Vec<_>, Vec<_>) = list
            .into_iter()
            .partition(|item| as_literal(item).is_some_and(ScalarValue::is_null));
        let unknown = null_of(&SqlType::Boolean);
        if items.is_empty() {
            return Ok(unknown);
        }
        let test = value
            .expr
            .in_list(items.into_iter().map(|item| item.expr).collect(), negated);
        return Ok(boolean(match (nulls.is_empty(), negated) {
            (true, _) => test,
            (false, true) => test.and(unknown.expr),
            (false, false) => test.or(unknown.expr),
        }));
    }
    let tests = list
        .into_iter()
        .map(|item| Ok(compare(Operator::Eq, value.clone(), item, session)?.expr));
    let any = tests
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .tree_reduce(Expr::or);
    let any = any.ok_or_else(|| Error::internal("An IN list is empty"))?;
    Ok(boolean(if negated { !any } else { any }))
}
