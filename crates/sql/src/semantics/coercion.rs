//! The conversions that happen without a `CAST`.

use arrow::array::ArrayRef;
use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, Result, RowField, Session, SqlType, Zone};

use super::arguments::Arguments;
use super::casts::{cast, cast_type};
use super::expression::{bigint_literal, type_mismatch, varchar_literal};
use super::kernel::Kernel;
use super::number::precision_and_scale;
use crate::typed::Typed;

pub(super) const MAX_CHAR_LENGTH: u32 = 65_536;

const CHECK_LENGTH: Kernel = Kernel::new("$check_length", check_length);
pub(super) const KERNELS: &[Kernel] = &[CHECK_LENGTH];

/// The type to which both are coerced, if there is one.
pub(crate) fn common_type(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    if left == right {
        return Some(left.clone());
    }
    widened_type(left, right).or_else(|| widened_type(right, left))
}

/// The common type, where `wide` is of its kind.
fn widened_type(narrow: &SqlType, wide: &SqlType) -> Option<SqlType> {
    use SqlType::*;
    let narrow_zone = narrow.zone().unwrap_or(Zone::SESSION);
    Some(match (narrow, wide) {
        (Unknown, _)
        | (Tinyint, Smallint)
        | (Tinyint | Smallint, Integer)
        | (Tinyint | Smallint | Integer, Bigint)
        | (Tinyint | Smallint | Integer | Bigint | Decimal { .. }, Real | Double)
        | (Real, Double)
        | (Date, Timestamp(_)) => wide.clone(),
        (_, Decimal { precision, scale }) => {
            let (other_precision, other_scale) = precision_and_scale(narrow)?;
            let whole = (precision - scale).max(other_precision - other_scale);
            let scale = other_scale.max(*scale);
            SqlType::decimal((whole + scale).min(SqlType::MAX_DECIMAL_PRECISION), scale)
        }
        (Varchar(left), Varchar(right)) => {
            Varchar(left.zip(*right).map(|(left, right)| left.max(right)))
        }
        (Varchar(length), Char(other)) => {
            Char(length.unwrap_or(u32::MAX).min(MAX_CHAR_LENGTH).max(*other))
        }
        (Char(left), Char(right)) => Char(*left.max(right)),
        (Time(left), Time(right)) => Time(*left.max(right)),
        (Timestamp(left), Timestamp(right)) => Timestamp(*left.max(right)),
        (Date, TimestampWithZone(digits, zone)) => {
            TimestampWithZone(*digits, zone.merge(Zone::SESSION))
        }
        (Timestamp(left) | TimestampWithZone(left, _), TimestampWithZone(right, zone)) => {
            TimestampWithZone(*left.max(right), zone.merge(narrow_zone))
        }
        (Time(left) | TimeWithZone(left, _), TimeWithZone(right, zone)) => {
            TimeWithZone(*left.max(right), zone.merge(narrow_zone))
        }
        // Nested types are their own mirror image: trying one order keeps a deep mismatch linear.
        _ if narrow > wide => return None,
        (Array(left), Array(right)) => Array(Box::new(common_type(left, right)?)),
        (Map(left_key, left), Map(right_key, right)) => Map(
            Box::new(common_type(left_key, right_key)?),
            Box::new(common_type(left, right)?),
        ),
        (Row(left), Row(right)) if left.len() == right.len() => {
            let field = |(left, right): (&RowField, &RowField)| {
                let name = left.name.clone().filter(|_| left.name == right.name);
                Some(RowField {
                    name,
                    ty: common_type(&left.ty, &right.ty)?,
                })
            };
            Row(left.iter().zip(right).map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// Applies `test` to the types that stand in the same place within two types of the same shape.
pub(super) fn all_leaves(
    from: &SqlType,
    to: &SqlType,
    test: fn(&SqlType, &SqlType) -> bool,
) -> bool {
    match (from, to) {
        (SqlType::Array(from), SqlType::Array(to)) => all_leaves(from, to, test),
        (SqlType::Map(from_key, from), SqlType::Map(to_key, to)) => {
            all_leaves(from_key, to_key, test) && all_leaves(from, to, test)
        }
        (SqlType::Row(from), SqlType::Row(to)) => {
            from.len() == to.len()
                && from
                    .iter()
                    .zip(to)
                    .all(|(from, to)| all_leaves(&from.ty, &to.ty, test))
        }
        _ => test(from, to),
    }
}

/// Between zoned types, it also asks that the zone of `to` be right for the values of `from`.
pub(super) fn can_coerce(from: &SqlType, to: &SqlType) -> bool {
    all_leaves(from, to, |from, to| {
        common_type(from, to).as_ref() == Some(to)
    })
}

pub(crate) fn coerce(value: Typed, to: &SqlType, session: &Session) -> Result<Typed> {
    let from = &value.ty;
    if !can_coerce(from, to) {
        let is_widening = |from: &SqlType, to: &SqlType| {
            common_type(from, to).is_some_and(|ty| ty.without_zones() == to.without_zones())
        };
        if !all_leaves(from, to, is_widening) {
            return Err(type_mismatch(format!("Cannot coerce {from} to {to}")));
        }
        let held = to.settle_zones(session);
        if held.merge_zones(&cast_type(from, &to.without_zones(), session)) != held {
            return Err(Error::not_supported(
                "Values of different time zones are not supported here; give them one with AT TIME ZONE",
            ));
        }
    }
    cast(value, to, false, session)
}

/// The common type of many values; `what` names them in the error.
pub(super) fn common_type_of<'a>(
    values: impl Iterator<Item = &'a Typed> + Clone,
    what: &str,
) -> Result<SqlType> {
    values.clone().try_fold(SqlType::Unknown, |common, value| {
        common_type(&common, &value.ty).ok_or_else(|| {
            type_mismatch(format!(
                "{what} must be the same type or coercible to a common type. Cannot find common type between \
                 {common} and {}, all types (without duplicates): [{}]",
                value.ty,
                values.clone().map(|value| &value.ty).unique().join(", "),
            ))
        })
    })
}

pub(super) fn coerce_to_common(
    values: Vec<Typed>,
    what: &str,
    session: &Session,
) -> Result<(Vec<Typed>, SqlType)> {
    let ty = common_type_of(values.iter(), what)?;
    let values = values
        .into_iter()
        .map(|value| cast(value, &ty, false, session))
        .collect::<Result<_>>()?;
    Ok((values, ty))
}

/// Converts a value for `INSERT`. It may narrow, but it never cuts off text other than spaces.
/// It keeps its own time zone, whichever the column has.
pub(crate) fn assign(mut value: Typed, to: &SqlType, session: &Session) -> Result<Typed> {
    let keeps_text = |from: &SqlType, to: &SqlType| {
        !to.is_text() || *to == SqlType::VARCHAR || can_coerce(from, to)
    };
    if common_type(&value.ty, to).is_none()
        || !(to.is_text() || all_leaves(&value.ty, to, keeps_text))
    {
        return Err(type_mismatch(format!(
            "Cannot insert {} into a column of type {to}",
            value.ty
        )));
    }
    if let SqlType::Varchar(Some(length)) | SqlType::Char(length) = to
        && !can_coerce(&value.ty, to)
    {
        let ty = value.ty.clone();
        let message = format!(
            "Cannot truncate non-space characters when casting from {ty} to {to} on INSERT"
        );
        value = CHECK_LENGTH.call(
            vec![
                value,
                bigint_literal((*length).into()),
                varchar_literal(Some(&message)),
            ],
            ty,
        );
    }
    cast(value, &to.without_zones(), false, session)
}

fn check_length(args: &Arguments) -> Result<ArrayRef> {
    let (texts, length, message) = (
        args.texts(0)?,
        args.integers(1)?.at(0) as usize,
        args.texts(2)?.at(0),
    );
    args.map_rows(|row| {
        let text = texts.at(row).trim_end_matches(' ');
        if text.len() > length && text.chars().count() > length {
            return Err(Error::new(ErrorCode::InvalidCastArgument, message));
        }
        Ok(Some(()))
    })?;
    args.expanded(0)
}
