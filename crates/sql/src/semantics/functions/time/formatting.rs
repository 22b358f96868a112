//! Dates and timestamps to and from text, in MySQL's and Joda-Time's formats and in ISO 8601.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType, Zone};

use super::parameters::{INSTANT, LOCAL_TIMESTAMP, TIMESTAMP};
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::{as_literal, bigint_literal, exactly, invalid_argument};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Calendar, Varchar};
use crate::semantics::signature::returns::{DATE, VARCHAR};
use crate::semantics::text::{write_date, write_offset, write_plain_date, write_time};
use crate::semantics::time::formats::{Format, Reading, read_iso_date, read_iso_timestamp};
use crate::semantics::time::zones::{self, Zones, map_zones};
use crate::semantics::time::{Interpreted, MICROS_PER_DAY, MICROS_PER_MINUTE};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["date_format"],
        &[LOCAL_TIMESTAMP, Varchar],
        VARCHAR,
        Kernel::new("$date_format", |args| run_format(args, Format::mysql)),
    ),
    Function::kernel(
        &["date_parse"],
        &[Varchar, Varchar],
        |_| SqlType::Timestamp(3),
        Kernel::new("$date_parse", date_parse),
    ),
    Function::kernel(
        &["format_datetime"],
        &[TIMESTAMP, Varchar],
        VARCHAR,
        Kernel::new("$format_local_datetime", |args| {
            run_format(args, joda_without_zone)
        }),
    ),
    Function::scalar(&["format_datetime"], &[INSTANT, Varchar], format_datetime),
    Function::scalar(&["parse_datetime"], &[Varchar, Varchar], parse),
    Function::scalar(&["from_iso8601_timestamp"], &[Varchar], parse),
    Function::kernel(
        &["from_iso8601_date"],
        &[Varchar],
        DATE,
        Kernel::new("$from_iso8601_date", from_iso8601_date),
    ),
    Function::scalar(&["to_iso8601"], &[Calendar], to_iso8601),
];

const FORMAT: Kernel = Kernel::new("$format_datetime", |args| run_format(args, Format::joda));
const PARSE: Kernel = Kernel::new("$parse_datetime", run_parse);
const PARSE_ZONE: Kernel = Kernel::new("$parse_zone", run_parse_zone);
const TO_ISO8601: Kernel = Kernel::new("$to_iso8601", run_to_iso8601);
pub(super) const KERNELS: &[Kernel] = &[FORMAT, PARSE, PARSE_ZONE, TO_ISO8601];

fn joda_without_zone(text: &str) -> Result<Format> {
    Some(Format::joda(text)?)
        .filter(|format| !format.has_zone())
        .ok_or_else(|| {
            invalid_argument("A timestamp without a time zone cannot be formatted with 'Z' or 'z'")
        })
}

fn format_datetime(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [value, format] = exactly(args)?;
    let names = zones::zone_of(&value, session)?;
    Ok(FORMAT.call(vec![value, format, names], SqlType::VARCHAR))
}

fn run_format(args: &Arguments, compile: fn(&str) -> Result<Format>) -> Result<ArrayRef> {
    let (values, mut zones) = (args.integers(0)?, Zones::new(args, 2)?);
    let mut formats = Interpreted::new(args.texts(1)?, compile);
    args.map_texts(|row, out| formats.at(row)?.write(out, values.at(row), zones.at(row)?))
}

fn date_parse(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    let mut formats = Interpreted::new(args.texts(1)?, Format::mysql);
    args.map_numbers(|row| Ok(formats.at(row)?.read(texts.at(row))?.local))
}

fn from_iso8601_date(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_numbers(|row| Ok((read_iso_date(texts.at(row))?.local / MICROS_PER_DAY) as i32))
}

/// Takes a text and a Joda-Time format, or else a text in ISO 8601.
fn parse(mut args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let has_no_zone = match args.get(1).and_then(as_literal) {
        Some(ScalarValue::Utf8View(Some(format))) => joda_without_zone(format).is_ok(),
        _ => false,
    };
    let zone = Zone::of_session(session)?;
    args.insert(0, zones::name(zone));
    if has_no_zone {
        return Ok(PARSE.call(args, SqlType::TimestampWithZone(3, zone)));
    }
    let names = PARSE_ZONE.call(args.clone(), SqlType::VARCHAR);
    let instant = PARSE.call(args, SqlType::TimestampWithZone(3, Zone::MIXED));
    Ok(zones::noting(instant, Some(names)))
}

fn reader(args: &Arguments) -> Result<impl FnMut(usize) -> Result<Reading>> {
    let texts = args.texts(1)?;
    let mut formats = args
        .optional(2, Arguments::texts)?
        .map(|formats| Interpreted::new(formats, |format| Format::joda(format)?.for_reading()));
    Ok(move |row: usize| match &mut formats {
        Some(formats) => formats.at(row)?.read(texts.at(row)),
        None => read_iso_timestamp(texts.at(row)),
    })
}

fn run_parse(args: &Arguments) -> Result<ArrayRef> {
    let (default, mut read) = (Zones::new(args, 0)?.at(0)?, reader(args)?);
    args.map_numbers(|row| read(row)?.instant(default))
}

fn run_parse_zone(args: &Arguments) -> Result<ArrayRef> {
    let (default, mut read) = (Zones::new(args, 0)?.at(0)?, reader(args)?);
    map_zones(args, |row| Ok(Some(read(row)?.zone.unwrap_or(default))))
}

/// The type's length allows for a year of six digits and a sign.
fn to_iso8601(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [value] = exactly(args)?;
    let (digits, length) = match value.ty {
        SqlType::Timestamp(digits) => (digits, 22),
        SqlType::TimestampWithZone(digits, _) => (digits, 28),
        _ => (0, 16),
    };
    let ty = SqlType::Varchar(Some(length + u32::from(digits + digits.min(1))));
    let zone = zones::zone_argument(&value, session)?;
    let args = [value, bigint_literal(digits.into())]
        .into_iter()
        .chain(zone);
    Ok(TO_ISO8601.call(args.collect(), ty))
}

fn run_to_iso8601(args: &Arguments) -> Result<ArrayRef> {
    let (values, digits) = (args.integers(0)?, args.integers(1)?.at(0) as u8);
    let (data_type, mut zones) = (args.array(0)?.data_type(), Zones::new(args, 2)?);
    args.map_texts(|row, out| {
        let DataType::Timestamp(_, zoned) = data_type else {
            write_plain_date(out, values.at(row) as i32);
            return Ok(());
        };
        let offset = zones.at(row)?.offset_at(values.at(row));
        if offset % MICROS_PER_MINUTE != 0 {
            let message = "An offset that has seconds cannot be written in ISO 8601";
            return Err(Error::new(ErrorCode::InvalidArguments, message));
        }
        let local = values.at(row).saturating_add(offset);
        write_date(out, local.div_euclid(MICROS_PER_DAY) as i32);
        out.push('T');
        write_time(out, local, digits);
        match (zoned, offset) {
            (None, _) => {}
            (_, 0) => out.push('Z'),
            _ => write_offset(out, offset, ":"),
        }
        Ok(())
    })
}
