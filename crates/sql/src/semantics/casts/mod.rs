//! `CAST` and `TRY_CAST`: which exist, and the one kernel that runs them.

mod json;
mod nested;
mod numbers;
mod strings;
mod temporal;

use arrow::array::{ArrayRef, new_null_array};
use datafusion::logical_expr;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType, Zone};

pub(super) use self::json::canonical_json;
pub(super) use self::temporal::cast_type;
use super::arguments::Arguments;
use super::coercion::{all_leaves, can_coerce};
use super::expression::{as_literal, is_leaf, null_of, type_mismatch, varchar_literal};
use super::kernel::Kernel;
use super::number::{is_number, precision_and_scale};
use super::time::zones;
use crate::typed::Typed;

const CAST: Kernel = Kernel::new("$cast", |args| run(args, false));
const TRY_CAST: Kernel = Kernel::new("$try_cast", |args| run(args, true));
pub(super) const KERNELS: &[Kernel] =
    &[CAST, TRY_CAST, temporal::WRITTEN_ZONE, temporal::ZONED_TEXT];

/// Where `to` has no zone, as when it is declared, the result has the one that its values get.
pub(crate) fn cast(value: Typed, to: &SqlType, try_cast: bool, session: &Session) -> Result<Typed> {
    if value.ty == *to {
        return Ok(value);
    }
    let value = Typed {
        ty: value.ty.settle_zones(session),
        expr: value.expr,
    };
    if value.ty.zone().is_some() || to.zone().is_some() {
        return temporal::plan_zoned(value, to, try_cast, session);
    }
    let to = cast_type(&value.ty, to, session);
    convert(value, &to, try_cast, session)
}

/// A cast whose result has exactly the type `to`.
fn convert(value: Typed, to: &SqlType, try_cast: bool, session: &Session) -> Result<Typed> {
    let value = json::without_parse(value, to, try_cast);
    let from = &value.ty;
    if from == to || keeps_every_value_as_it_is(from, to) {
        return Ok(Typed {
            expr: value.expr,
            ty: to.clone(),
        });
    }
    if *from == SqlType::Unknown && is_leaf(&value) {
        return Ok(null_of(to));
    }
    check(from, to)?;
    if !all_leaves(from, to, |from, to| !temporal::reads_mixed_zones(from, to)) {
        return Err(zones::mixed());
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
        (Varchar(_), Varchar(_)) | (Char(_), Char(_)) => can_coerce(from, to),
        (Time(from), Time(to))
        | (Timestamp(from), Timestamp(to))
        | (TimeWithZone(from, _), TimeWithZone(to, _))
        | (TimestampWithZone(from, _), TimestampWithZone(to, _)) => from <= to,
        (Varbinary, HyperLogLog) | (HyperLogLog, Varbinary) => true,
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
    if all_leaves(from, to, exists) {
        return Ok(());
    }
    Err(type_mismatch(format!("Cannot cast {from} to {to}")))
}

fn exists(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    let is_plain = |ty: &SqlType| is_number(ty) || matches!(ty, Boolean | Varchar(_) | Json);
    let has_clock = |ty: &SqlType| matches!(ty, Time(_) | Timestamp(_)) || ty.zone().is_some();
    let has_date = |ty: &SqlType| matches!(ty, Date | Timestamp(_) | TimestampWithZone(..));
    match (from, to) {
        (Unknown, _)
        | (Varchar(_) | Char(_), Char(_))
        | (Varchar(_), Varbinary | Uuid | Date)
        | (Char(_) | Date | IntervalYearToMonth | IntervalDayToSecond, Varchar(_))
        | (Uuid, Varchar(None) | Varbinary)
        | (Varbinary, Uuid | HyperLogLog)
        | (HyperLogLog, Varbinary)
        | (Date | Timestamp(_), Json) => true,
        (Varchar(_), other) | (other, Varchar(_)) if has_clock(other) => true,
        _ => {
            from == to
                || (is_plain(from) && is_plain(to))
                || (has_clock(from) && has_clock(to))
                || (has_date(from) && has_date(to))
                || json::is_nested_cast(from, to)
        }
    }
}

/// The literal by which a kernel learns which cast to apply.
pub(super) fn describe(from: &SqlType, to: &SqlType, session: &Session) -> Result<Typed> {
    let has_date = |from: &SqlType, to: &SqlType| {
        ![from, to]
            .iter()
            .any(|ty| matches!(ty, SqlType::Time(_) | SqlType::TimeWithZone(..)))
    };
    // Only a time of day needs today's date or offset; other plans stay the same from day to day.
    let now = if all_leaves(from, to, has_date) {
        0
    } else {
        session.start_time
    };
    let zone = Zone::of_session(session)?.to_string();
    let description = serde_json::to_string(&(from, to, zone, now)).map_err(Error::internal)?;
    Ok(varchar_literal(Some(&description)))
}

pub(super) fn apply(description: &str, values: &ArrayRef, lenient: bool) -> Result<ArrayRef> {
    let (from, to, zone, now): (SqlType, SqlType, String, i64) =
        serde_json::from_str(description).map_err(Error::internal)?;
    Conversion {
        from: &from,
        to: &to,
        zone: Zone::named(&zone)?,
        now,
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
    zone: Zone,
    /// When the query began.
    now: i64,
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
            Date | Time(_) | TimeWithZone(..) | Timestamp(_) | TimestampWithZone(..) => {
                temporal::convert(self, &args)
            }
            Array(_) | Map(..) | Row(_) => nested::convert(self, &values),
            Unknown | IntervalYearToMonth | IntervalDayToSecond | HyperLogLog => {
                Err(self.missing())
            }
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
