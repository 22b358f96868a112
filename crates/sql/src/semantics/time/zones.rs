//! How a value's zone reaches a kernel: as one more argument, its name.
//!
//! That is a constant where the type has one zone. A value whose zone is computed for each row has a
//! mixed type, and its expression is `$in_zone(value, names)`, so that whatever is applied to it
//! directly still finds the names. Once it is a column they are lost, and only its instant is known.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, Result, Session, SqlType, Zone};

use super::clocks::local_time;
use super::{Interpreted, MICROS_PER_DAY};
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::{as_literal, is_repeatable, null_of, varchar_literal};
use crate::semantics::kernel::Kernel;
use crate::semantics::text::write_formatted;
use crate::typed::Typed;

const IN_ZONE_NAME: &str = "$in_zone";
const IN_ZONE: Kernel = Kernel::new(IN_ZONE_NAME, run_in_zone);
const LOCAL: Kernel = Kernel::new("$local_time", run_local);
const OFFSET: Kernel = Kernel::new("$offset_zone", run_offset);
pub(in crate::semantics) const KERNELS: &[Kernel] = &[IN_ZONE, LOCAL, OFFSET];

/// A kernel's argument of zones, which is UTC if the call leaves it out.
pub(in crate::semantics) struct Zones<'a>(Option<Interpreted<'a, Zone>>);

impl<'a> Zones<'a> {
    pub fn new(args: &'a Arguments, index: usize) -> Result<Self> {
        let names = args.optional(index, Arguments::texts)?;
        Ok(Self(
            names.map(|names| Interpreted::new(names, Zone::named)),
        ))
    }

    #[inline]
    pub fn at(&mut self, row: usize) -> Result<Zone> {
        match &mut self.0 {
            Some(zones) => zones.at(row).copied(),
            None => Ok(Zone::UTC),
        }
    }
}

pub(in crate::semantics) fn mixed() -> Error {
    Error::not_supported(
        "Reading the local time of values whose time zones may differ is not supported; \
         give them one zone with AT TIME ZONE",
    )
}

pub(in crate::semantics) fn name(zone: Zone) -> Typed {
    varchar_literal(Some(&zone.to_string()))
}

/// A kernel's result of zones' names.
pub(in crate::semantics) fn map_zones(
    args: &Arguments,
    mut find: impl FnMut(usize) -> Result<Option<Zone>>,
) -> Result<ArrayRef> {
    args.map_optional_texts(&mut |row, out| {
        Ok(find(row)?.map(|zone| write_formatted(out, format_args!("{zone}"))))
    })
}

/// The names of a mixed value's zones, if its expression still has them.
pub(in crate::semantics) fn row_zones(value: &Typed) -> Option<Typed> {
    match &value.expr {
        Expr::ScalarFunction(call)
            if value.ty.zone() == Some(Zone::MIXED) && call.name() == IN_ZONE_NAME =>
        {
            let names = Typed {
                expr: call.args.get(1)?.clone(),
                ty: SqlType::VARCHAR,
            };
            Some(names).filter(is_repeatable)
        }
        _ => None,
    }
}

/// The names of a value's zones. A value that has none counts as in UTC.
pub(in crate::semantics) fn zone_of(value: &Typed, session: &Session) -> Result<Typed> {
    match value.ty.settle_zones(session).zone() {
        Some(Zone::MIXED) => row_zones(value).ok_or_else(mixed),
        zone => Ok(name(zone.unwrap_or(Zone::UTC))),
    }
}

/// The argument that [`Zones`] reads, which only a zoned value needs.
pub(in crate::semantics) fn zone_argument(
    value: &Typed,
    session: &Session,
) -> Result<Option<Typed>> {
    value.ty.zone().map(|_| zone_of(value, session)).transpose()
}

/// The same instants in the zones of these names.
pub(in crate::semantics) fn in_zone(value: Typed, names: Typed) -> Typed {
    let zone = match as_literal(&names) {
        Some(ScalarValue::Utf8View(Some(name))) => Zone::named(name).ok(),
        _ => None,
    };
    let ty = value
        .ty
        .with_zones(&SqlType::Unknown, &|_, _| zone.unwrap_or(Zone::MIXED));
    if zone.is_some() {
        return Typed { ty, ..value };
    }
    let result = IN_ZONE.call(vec![value, names], ty);
    if as_literal(&result).is_some_and(ScalarValue::is_null) {
        return null_of(&result.ty.without_zones());
    }
    result
}

/// Records the zones of a mixed result, where they are known and may be computed a second time.
pub(in crate::semantics) fn noting(result: Typed, names: Option<Typed>) -> Typed {
    match names.filter(is_repeatable) {
        Some(names) if row_zones(&result).is_none() => in_zone(result, names),
        _ => result,
    }
}

/// The time or timestamp without a zone that the clocks of those zones show.
pub(in crate::semantics) fn local(value: Typed, names: Typed) -> Typed {
    let ty = match value.ty {
        SqlType::TimeWithZone(digits, _) => SqlType::Time(digits),
        SqlType::TimestampWithZone(digits, _) => SqlType::Timestamp(digits),
        _ => return value,
    };
    LOCAL.call(vec![value, names], ty)
}

/// The names of the offsets that those zones have at those instants.
pub(in crate::semantics) fn offsets(instants: Typed, names: Typed) -> Typed {
    OFFSET.call(vec![instants, names], SqlType::VARCHAR)
}

fn run_in_zone(args: &Arguments) -> Result<ArrayRef> {
    let (values, mut zones) = (args.integers(0)?, Zones::new(args, 1)?);
    args.map_numbers(|row| zones.at(row).map(|_| values.at(row)))
}

fn run_local(args: &Arguments) -> Result<ArrayRef> {
    let (values, mut zones) = (args.integers(0)?, Zones::new(args, 1)?);
    let is_time = matches!(args.result_type(), DataType::Time64(_));
    args.map_numbers(|row| {
        let local = local_time(zones.at(row)?, values.at(row));
        Ok(if is_time {
            local.rem_euclid(MICROS_PER_DAY)
        } else {
            local
        })
    })
}

fn run_offset(args: &Arguments) -> Result<ArrayRef> {
    let (instants, mut zones) = (args.integers(0)?, Zones::new(args, 1)?);
    map_zones(args, |row| {
        Ok(Some(zones.at(row)?.fixed_at(instants.at(row))))
    })
}
