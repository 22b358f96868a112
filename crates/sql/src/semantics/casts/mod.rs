//! `CAST` and `TRY_CAST`: which exist, and the one kernel that runs them.

mod json;
mod nested;
mod numbers;
mod strings;
mod temporal;

use arrow::array::{ArrayRef, new_null_array};
use datafusion::logical_expr;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

pub(super) use self::json::canonical_json;
use super::arguments::Arguments;
use super::arithmetic::ADD;
use super::coercion::{all_leaves, can_coerce};
use super::expression::{as_literal, bigint_literal, null_of, type_mismatch, varchar_literal};
use super::kernel::Kernel;
use super::number::{is_number, precision_and_scale};
use super::time::{MICROS_PER_DAY, Zone, local_start_time};
use crate::typed::Typed;

const CAST: Kernel = Kernel::new("$cast", |args| run(args, false));
const TRY_CAST: Kernel = Kernel::new("$try_cast", |args| run(args, true));
pub(super) const KERNELS: &[Kernel] = &[CAST, TRY_CAST];

pub(crate) fn cast(value: Typed, to: &SqlType, try_cast: bool, session: &Session) -> Result<Typed> {
    use SqlType::*;
    let from = &value.ty;
    if from == to || keeps_every_value_as_it_is(from, to) {
        return Ok(Typed {
            expr: value.expr,
            ty: to.clone(),
        });
    }
    match (from, to) {
        (Unknown, _) => return Ok(null_of(to)),
        (Time(digits), Timestamp(_) | TimestampWithZone(..)) => {
            let now = local_start_time(session)?;
            let ty = Timestamp(*digits);
            let today = ADD.call(
                vec![value, bigint_literal(now - now.rem_euclid(MICROS_PER_DAY))],
                ty,
            );
            return cast(today, to, try_cast, session);
        }
        _ => check(from, to)?,
    }
    if as_literal(&value).is_none() && is_lossless_widening(from, to) {
        // DataFusion can see through its own cast, to prune and to push filters down.
        return Ok(Typed {
            expr: logical_expr::cast(value.expr, to.arrow_type()),
            ty: to.clone(),
        });
    }
    let description = describe(from, to, session)?;
    Ok(if try_cast { TRY_CAST } else { CAST }.call(vec![value, description], to.clone()))
}

fn keeps_every_value_as_it_is(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    match (from, to) {
        (Varchar(_), Varchar(_))
        | (Char(_), Char(_))
        | (Time(_), Time(_))
        | (Timestamp(_), Timestamp(_))
        | (TimestampWithZone(..), TimestampWithZone(..)) => can_coerce(from, to),
        _ => false,
    }
}

/// Whether distinct numbers stay distinct, and none is out of range.
pub(super) fn is_lossless_widening(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    match (from, to) {
        (Tinyint | Smallint, Real) | (Tinyint | Smallint | Integer | Real, Double) => true,
        (_, Decimal { precision, scale }) => {
            precision_and_scale(from).is_some_and(|(digits, fraction)| {
                fraction <= *scale && digits - fraction <= precision - scale
            })
        }
        _ => from.is_integer() && to.is_integer() && can_coerce(from, to),
    }
}

fn check(from: &SqlType, to: &SqlType) -> Result<()> {
    if all_leaves(from, to, exists) && nested::keeps_keys_distinct(from, to) {
        return Ok(());
    }
    let is_nested =
        |ty: &SqlType| matches!(ty, SqlType::Array(_) | SqlType::Map(..) | SqlType::Row(_));
    let with_json =
        (is_nested(from) && *to == SqlType::Json) || (*from == SqlType::Json && is_nested(to));
    Err(if with_json || all_leaves(from, to, exists) {
        Error::not_supported(format!("Casting {from} to {to} is not supported"))
    } else {
        type_mismatch(format!("Cannot cast {from} to {to}"))
    })
}

fn exists(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    let is_plain = |ty: &SqlType| is_number(ty) || matches!(ty, Boolean | Varchar(_) | Json);
    match (from, to) {
        (Unknown, _)
        | (Varchar(_) | Char(_), Char(_))
        | (Varchar(_), Varbinary | Uuid | Date | Time(_) | Timestamp(_) | TimestampWithZone(..))
        | (Char(_), Varchar(_))
        | (Uuid | Date | Time(_) | Timestamp(_) | TimestampWithZone(..), Varchar(_))
        | (IntervalYearToMonth | IntervalDayToSecond, Varchar(_))
        | (Uuid, Varbinary)
        | (Varbinary, Uuid)
        | (Date | Timestamp(_), Json)
        | (
            Date | Timestamp(_) | TimestampWithZone(..),
            Date | Timestamp(_) | TimestampWithZone(..),
        )
        | (Time(_) | Timestamp(_) | TimestampWithZone(..), Time(_)) => true,
        _ => from == to || (is_plain(from) && is_plain(to)),
    }
}

/// The literal by which a kernel learns which cast to apply.
pub(super) fn describe(from: &SqlType, to: &SqlType, session: &Session) -> Result<Typed> {
    let description =
        serde_json::to_string(&(from, to, Zone::name_in(session))).map_err(Error::internal)?;
    Ok(varchar_literal(Some(&description)))
}

pub(super) fn apply(description: &str, values: &ArrayRef, lenient: bool) -> Result<ArrayRef> {
    let (from, to, zone): (SqlType, SqlType, String) =
        serde_json::from_str(description).map_err(Error::internal)?;
    Conversion {
        from: &from,
        to: &to,
        zone: &zone,
        lenient,
    }
    .apply(values)
}

fn run(args: &Arguments, lenient: bool) -> Result<ArrayRef> {
    apply(args.texts(1)?.at(0), &args.expanded(0)?, lenient)
}

#[derive(Clone, Copy)]
struct Conversion<'a> {
    from: &'a SqlType,
    to: &'a SqlType,
    /// The session's time zone.
    zone: &'a str,
    /// Whether a value that cannot be converted gives NULL.
    lenient: bool,
}

impl Conversion<'_> {
    fn apply(self, values: &ArrayRef) -> Result<ArrayRef> {
        use SqlType::*;
        if self.from == self.to || keeps_every_value_as_it_is(self.from, self.to) {
            return Ok(values.clone());
        }
        if *self.from == Unknown || values.is_empty() {
            return Ok(new_null_array(&self.to.arrow_type(), values.len()));
        }
        let values = if *self.from == Json {
            json::without_json_nulls(values)?
        } else {
            values.clone()
        };
        let args = Arguments::new(vec![values.clone()], values.len(), self.to.arrow_type())
            .lenient(self.lenient);
        match self.to {
            Boolean => numbers::to_boolean(self, &args),
            Tinyint | Smallint | Integer | Bigint | Decimal { .. } => {
                numbers::to_exact(self, &args)
            }
            Real | Double => numbers::to_float(self, &args),
            Varchar(length) => strings::to_varchar(self, &args, *length),
            Char(length) => strings::to_char(&args, *length),
            Varbinary => strings::to_varbinary(self, &args),
            Uuid => strings::to_uuid(self, &args),
            Json => json::to_json(self, &args),
            Date | Time(_) | Timestamp(_) | TimestampWithZone(..) => temporal::convert(self, &args),
            Array(_) | Map(..) | Row(_) => nested::convert(self, &values),
            Unknown | IntervalYearToMonth | IntervalDayToSecond => Err(self.missing()),
        }
    }

    fn missing(self) -> Error {
        Error::internal(format!(
            "There is no cast from {} to {}",
            self.from, self.to
        ))
    }
}

fn invalid_cast(message: String) -> Error {
    Error::new(ErrorCode::InvalidCastArgument, message)
}
