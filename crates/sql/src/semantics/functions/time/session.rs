//! Functions whose value is known when the query is planned.

use arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, Result, Session, SqlType, Zone};

use crate::semantics::expression::{as_bigint, exactly, literal, varchar_literal};
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Any, Bigint};
use crate::semantics::time::clocks::local_start_time;
use crate::semantics::time::{MICROS_PER_DAY, round_micros};
use crate::typed::Typed;

/// Drivers read the leading number as the release of Trino whose SQL they may send.
const VERSION: &str = concat!("434-tributary-", env!("CARGO_PKG_VERSION"));

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(&["typeof"], &[Any], |args, _| {
        let [value] = exactly(args)?;
        text(&value.ty.to_string())
    }),
    Function::scalar(&["version"], &[], |_, _| text(VERSION)),
    Function::scalar(&["current_user"], &[], |_, session| {
        text(&session.identity.user)
    }),
    Function::scalar(&["current_groups"], &[], |_, _| {
        let none = ScalarValue::List(ScalarValue::new_list(&[], &DataType::Utf8View, true));
        Ok(literal(none, SqlType::Array(Box::new(SqlType::VARCHAR))))
    }),
    Function::scalar(&["current_catalog"], &[], |_, session| {
        Ok(varchar_literal(session.catalog.as_deref()))
    }),
    Function::scalar(&["current_schema"], &[], |_, session| {
        Ok(varchar_literal(session.schema.as_deref()))
    }),
    Function::scalar(&["current_timezone"], &[], |_, session| {
        text(&Zone::of_session(session)?.to_string())
    }),
    Function::scalar(&["current_date"], &[], current_date),
    Function::scalar(&["now"], &[], current_timestamp),
    Function::scalar(&["current_timestamp"], &[Bigint], current_timestamp)
        .optional(1)
        .returning("timestamp(p) with time zone"),
    Function::scalar(&["current_time"], &[Bigint], current_time)
        .optional(1)
        .returning("time(p) with time zone"),
    Function::scalar(&["localtimestamp"], &[Bigint], local_timestamp)
        .optional(1)
        .returning("timestamp(p)"),
    Function::scalar(&["localtime"], &[Bigint], local_time)
        .optional(1)
        .returning("time(p)"),
];

fn text(value: &str) -> Result<Typed> {
    Ok(varchar_literal(Some(value)))
}

fn fraction_digits(args: &[Typed]) -> Result<u8> {
    let limit = SqlType::MAX_TIME_PRECISION;
    args.first()
        .map_or(Some(3), as_bigint)
        .and_then(|digits| u8::try_from(digits).ok().filter(|&digits| digits <= limit))
        .ok_or_else(|| {
            Error::not_supported(format!(
                "The precision of a time must be a number from 0 to {limit}"
            ))
        })
}

fn current_date(_: Vec<Typed>, session: &Session) -> Result<Typed> {
    let days = local_start_time(session)?.div_euclid(MICROS_PER_DAY) as i32;
    Ok(literal(ScalarValue::Date32(Some(days)), SqlType::Date))
}

fn current_timestamp(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let digits = fraction_digits(&args)?;
    let value = ScalarValue::TimestampMicrosecond(
        Some(round_micros(session.start_time, digits)),
        Some("UTC".into()),
    );
    Ok(literal(
        value,
        SqlType::TimestampWithZone(digits, Zone::of_session(session)?),
    ))
}

fn current_time(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let digits = fraction_digits(&args)?;
    let micros = round_micros(session.start_time, digits).rem_euclid(MICROS_PER_DAY);
    let zone = Zone::of_session(session)?.fixed_at(session.start_time);
    Ok(literal(
        ScalarValue::Time64Microsecond(Some(micros)),
        SqlType::TimeWithZone(digits, zone),
    ))
}

fn local_timestamp(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let digits = fraction_digits(&args)?;
    let micros = round_micros(local_start_time(session)?, digits);
    Ok(literal(
        ScalarValue::TimestampMicrosecond(Some(micros), None),
        SqlType::Timestamp(digits),
    ))
}

fn local_time(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let digits = fraction_digits(&args)?;
    let micros = round_micros(local_start_time(session)?, digits).rem_euclid(MICROS_PER_DAY);
    Ok(literal(
        ScalarValue::Time64Microsecond(Some(micros)),
        SqlType::Time(digits),
    ))
}
