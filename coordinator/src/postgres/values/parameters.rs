//! The values that a client binds, in either format, as the engine's parameters.

use bytes::{Buf, Bytes};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, SqlType, Zone};
use tributary_sql::Parameter;

use super::binary::read_numeric;
use super::{EPOCH_DAYS, EPOCH_MICROS, Format, MICROS_PER_DAY, MICROS_PER_SECOND, literals};
use crate::postgres::failure::{Failure, Result};
use crate::postgres::request::{utf8, value};
use crate::postgres::settings::flag;

const MAX_ELEMENTS: usize = 100_000;
const DIGITS: u8 = SqlType::MAX_TIME_PRECISION;
const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;

/// A value of no known type is text. `zone` is the session's.
pub fn parameter(
    number: usize,
    bytes: Option<Bytes>,
    ty: Option<SqlType>,
    format: Format,
    zone: Zone,
) -> Result<Parameter> {
    let Some(bytes) = bytes else {
        return Ok(null(&ty.unwrap_or(SqlType::Unknown))?);
    };
    let ty = ty.unwrap_or(SqlType::VARCHAR);
    let (parameter, state) = match format {
        Format::Text => (from_text(utf8(&bytes)?, &ty, zone), "22P02"),
        Format::Binary => (from_binary(bytes, &ty, zone), "22P03"),
    };
    parameter.ok_or_else(|| {
        let wanted = match ty {
            SqlType::Decimal { .. } => "decimal of at most 38 digits".to_owned(),
            SqlType::IntervalDayToSecond | SqlType::IntervalYearToMonth => {
                "interval of either months or whole milliseconds".to_owned()
            }
            SqlType::Array(_) => {
                format!("{ty} of one dimension and at most {MAX_ELEMENTS} elements")
            }
            _ => ty.to_string(),
        };
        Failure::new(
            state,
            format!("Parameter ${number} is not a valid {wanted}"),
        )
    })
}

fn null(ty: &SqlType) -> Result<Parameter, Error> {
    let ty = match ty {
        SqlType::Decimal { .. } => SqlType::decimal(1, 0),
        other => other.clone(),
    };
    let value = ScalarValue::try_from(&ty.arrow_type())?;
    Ok(Parameter { value, ty })
}

fn from_text(whole: &str, ty: &SqlType, zone: Zone) -> Option<Parameter> {
    let text = whole.trim();
    // Rust reads a number that is too large as infinity.
    let fits = |is_finite: bool| is_finite || !text.contains(|c: char| c.is_ascii_digit());
    let value = match ty {
        SqlType::Boolean => flag(text)?.into(),
        SqlType::Smallint => text.parse::<i16>().ok()?.into(),
        SqlType::Integer => text.parse::<i32>().ok()?.into(),
        SqlType::Bigint => text.parse::<i64>().ok()?.into(),
        SqlType::Real => text
            .parse::<f32>()
            .ok()
            .filter(|real| fits(real.is_finite()))?
            .into(),
        SqlType::Double => text
            .parse::<f64>()
            .ok()
            .filter(|real| fits(real.is_finite()))?
            .into(),
        SqlType::Decimal { .. } => return decimal(text),
        SqlType::Varbinary => ScalarValue::Binary(Some(literals::bytes(whole)?)),
        SqlType::Uuid => view(uuid::Uuid::parse_str(text).ok()?.to_string()),
        SqlType::Date => {
            let moment = literals::moment(text)?;
            // JDBC leaves a timestamp untyped, and comparing it with a date must not drop its time.
            if moment.micros_of_day.is_some_and(|micros| micros > 0) {
                return from_text(text, &SqlType::Timestamp(DIGITS), zone);
            }
            ScalarValue::Date32(Some(moment.days?))
        }
        SqlType::Time(_) => time(literals::moment(text)?.micros_of_day?)?,
        SqlType::TimeWithZone(..) => {
            let moment = literals::moment(text)?;
            let now = || zone.offset_at(chrono::Utc::now().timestamp_micros());
            return time_with_zone(moment.micros_of_day?, moment.offset.unwrap_or_else(now));
        }
        SqlType::Timestamp(_) | SqlType::TimestampWithZone(..) => {
            let moment = literals::moment(text)?;
            let midnight = i64::from(moment.days?).checked_mul(MICROS_PER_DAY)?;
            let local = midnight.checked_add(moment.micros_of_day.unwrap_or(0))?;
            if let SqlType::Timestamp(_) = ty {
                ScalarValue::TimestampMicrosecond(Some(local), None)
            } else {
                let offset = moment.offset.unwrap_or_else(|| local_offset(zone, local));
                return Some(instant(local.checked_sub(offset)?, zone));
            }
        }
        SqlType::IntervalYearToMonth | SqlType::IntervalDayToSecond => {
            let (months, micros) = literals::interval(text)?;
            return interval(months, micros, ty);
        }
        SqlType::Array(element) => {
            let texts = literals::array_elements(text)?;
            return array(texts, element, |text| from_text(&text, element, zone));
        }
        _ => view(whole.to_owned()),
    };
    let ty = ty.clone();
    Some(Parameter { value, ty })
}

fn from_binary(mut body: Bytes, ty: &SqlType, zone: Zone) -> Option<Parameter> {
    read_binary(&mut body, ty, zone).filter(|_| body.is_empty())
}

fn read_binary(body: &mut Bytes, ty: &SqlType, zone: Zone) -> Option<Parameter> {
    // The least and the greatest number stand for the infinities, which Trino does not have.
    let since_1970 = |micros: i64| {
        micros
            .checked_add(EPOCH_MICROS)
            .filter(|_| micros > i64::MIN)
    };
    let value = match ty {
        SqlType::Boolean => (body.try_get_u8().ok()? != 0).into(),
        SqlType::Smallint => body.try_get_i16().ok()?.into(),
        SqlType::Integer => body.try_get_i32().ok()?.into(),
        SqlType::Bigint => body.try_get_i64().ok()?.into(),
        SqlType::Real => body.try_get_f32().ok()?.into(),
        SqlType::Double => body.try_get_f64().ok()?.into(),
        SqlType::Decimal { .. } => return decimal(&read_numeric(body)?),
        SqlType::Varbinary => ScalarValue::Binary(Some(std::mem::take(body).to_vec())),
        SqlType::Uuid => view(uuid::Uuid::from_u128(body.try_get_u128().ok()?).to_string()),
        SqlType::Date => {
            let days = body.try_get_i32().ok().filter(|days| *days > i32::MIN)?;
            ScalarValue::Date32(Some(days.checked_add(EPOCH_DAYS)?))
        }
        SqlType::Time(_) => time(body.try_get_i64().ok()?)?,
        SqlType::TimeWithZone(..) => {
            let (micros, seconds_west) = (body.try_get_i64().ok()?, body.try_get_i32().ok()?);
            return time_with_zone(micros, -i64::from(seconds_west) * MICROS_PER_SECOND);
        }
        SqlType::Timestamp(_) => {
            ScalarValue::TimestampMicrosecond(Some(since_1970(body.try_get_i64().ok()?)?), None)
        }
        SqlType::TimestampWithZone(..) => {
            return Some(instant(since_1970(body.try_get_i64().ok()?)?, zone));
        }
        SqlType::IntervalYearToMonth | SqlType::IntervalDayToSecond => {
            let (micros, days) = (body.try_get_i64().ok()?, body.try_get_i32().ok()?);
            let micros = i64::from(days)
                .checked_mul(MICROS_PER_DAY)?
                .checked_add(micros)?;
            return interval(body.try_get_i32().ok()?, micros, ty);
        }
        SqlType::Array(element) => {
            let (dimensions, _flags_and_type) =
                (body.try_get_i32().ok()?, body.try_get_u64().ok()?);
            let (length, _first_index) = match dimensions {
                0 => (0, 1),
                1 => (body.try_get_u32().ok()?, body.try_get_i32().ok()?),
                _ => return None,
            };
            let length = length.min(MAX_ELEMENTS as u32 + 1);
            let elements = (0..length)
                .map(|_| value(body).ok())
                .collect::<Option<_>>()?;
            return array(elements, element, |bytes| from_binary(bytes, element, zone));
        }
        _ => view(String::from_utf8(std::mem::take(body).to_vec()).ok()?),
    };
    let ty = ty.clone();
    Some(Parameter { value, ty })
}

fn view(text: String) -> ScalarValue {
    ScalarValue::Utf8View(Some(text))
}

/// It has the type that the same digits have as a literal.
fn decimal(text: &str) -> Option<Parameter> {
    let (digits, scale) = literals::decimal(text)?;
    let length = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    let precision = length.max(scale);
    Some(Parameter {
        value: ScalarValue::Decimal128(Some(digits), precision, scale as i8),
        ty: SqlType::decimal(precision, scale),
    })
}

fn time(micros: i64) -> Option<ScalarValue> {
    let of_the_day = (0..MICROS_PER_DAY).contains(&micros);
    of_the_day.then_some(ScalarValue::Time64Microsecond(Some(micros)))
}

fn time_with_zone(local: i64, offset: i64) -> Option<Parameter> {
    time(local).filter(|_| offset % MICROS_PER_MINUTE == 0)?;
    Some(Parameter {
        ty: SqlType::TimeWithZone(DIGITS, Zone::from_minutes(offset / MICROS_PER_MINUTE)?),
        value: time((local - offset).rem_euclid(MICROS_PER_DAY))?,
    })
}

fn instant(micros: i64, zone: Zone) -> Parameter {
    Parameter {
        value: ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())),
        ty: SqlType::TimestampWithZone(DIGITS, zone),
    }
}

/// Where the clocks change, a local time has the offset from before the change if it can.
fn local_offset(zone: Zone, local: i64) -> i64 {
    let offsets =
        [-MICROS_PER_DAY, MICROS_PER_DAY].map(|day| zone.offset_at(local.saturating_add(day)));
    let holds = |offset: &i64| zone.offset_at(local.saturating_sub(*offset)) == *offset;
    let [before, _] = offsets;
    offsets.into_iter().find(holds).unwrap_or(before)
}

fn interval(months: i32, micros: i64, wanted: &SqlType) -> Option<Parameter> {
    let (value, ty) = if micros == 0 && (months != 0 || *wanted == SqlType::IntervalYearToMonth) {
        (
            ScalarValue::IntervalYearMonth(Some(months)),
            SqlType::IntervalYearToMonth,
        )
    } else if months == 0 && micros % 1000 == 0 {
        (
            ScalarValue::DurationMillisecond(Some(micros / 1000)),
            SqlType::IntervalDayToSecond,
        )
    } else {
        return None;
    };
    Some(Parameter { value, ty })
}

fn array<T>(
    elements: Vec<Option<T>>,
    declared: &SqlType,
    read: impl Fn(T) -> Option<Parameter>,
) -> Option<Parameter> {
    if elements.len() > MAX_ELEMENTS {
        return None;
    }
    let elements = elements.into_iter().map(|element| match element {
        Some(element) => read(element).map(Some),
        None => Some(None),
    });
    let elements: Vec<_> = elements.collect::<Option<_>>()?;
    let mut types = elements.iter().flatten().map(|element| element.ty.clone());
    let first = types.next().unwrap_or_else(|| declared.clone());
    let ty = types.try_fold(first, common_type)?;
    let layout = ty.arrow_type();
    let values = elements.into_iter().map(|element| match element {
        Some(Parameter { value, .. }) if value.data_type() == layout => Ok(value),
        Some(Parameter { value, .. }) => value.cast_to(&layout),
        None => ScalarValue::try_from(&layout),
    });
    let values: Vec<_> = values.collect::<Result<_, _>>().ok()?;
    Some(Parameter {
        value: ScalarValue::List(ScalarValue::new_list_nullable(&values, &layout)),
        ty: SqlType::Array(Box::new(ty)),
    })
}

fn common_type(left: SqlType, right: SqlType) -> Option<SqlType> {
    match (&left, &right) {
        (
            SqlType::Decimal { precision, scale },
            SqlType::Decimal {
                precision: other_precision,
                scale: other_scale,
            },
        ) => {
            let whole = (precision - scale).max(other_precision - other_scale);
            let scale = *scale.max(other_scale);
            (whole + scale <= SqlType::MAX_DECIMAL_PRECISION)
                .then(|| SqlType::decimal(whole + scale, scale))
        }
        _ => (left == right).then_some(left),
    }
}
