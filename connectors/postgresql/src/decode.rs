//! Values in PostgreSQL's binary format, appended to their column without a copy between.

use std::iter;

use tokio_postgres::types::{Kind, Type};
use tributary_remote_sql::{BadValue, Cell, ColumnBuilder};
use tributary_spi::SqlType;
use uuid::Uuid;

use crate::types::MAX_DIMENSIONS;

/// PostgreSQL counts from 2000-01-01.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// Appends values of one type. `None` is NULL.
pub fn append(
    wire: &Type,
    values: &[Option<&[u8]>],
    column: &mut ColumnBuilder,
) -> Result<(), BadValue> {
    // A loop for each type, so that none of them looks at the type again.
    macro_rules! each {
        (|$input:pat_param| $cell:expr) => {
            for value in values {
                match value.map(Input) {
                    Some($input) => column.append($cell)?,
                    None => column.append(Cell::Null)?,
                }
            }
        };
    }
    match (wire, column.ty()) {
        (&Type::BOOL, _) => each!(|mut input| Cell::Boolean(input.take()? != [0])),
        (&Type::INT2, _) => {
            each!(|mut input| Cell::Integer(i16::from_be_bytes(input.take()?).into()))
        }
        (&Type::INT4, _) => {
            each!(|mut input| Cell::Integer(i32::from_be_bytes(input.take()?).into()))
        }
        (&Type::INT8, _) => each!(|mut input| Cell::Integer(i64::from_be_bytes(input.take()?))),
        (&Type::FLOAT4, _) => each!(|mut input| Cell::Real(f32::from_be_bytes(input.take()?))),
        (&Type::FLOAT8, _) => each!(|mut input| Cell::Double(f64::from_be_bytes(input.take()?))),
        (&Type::NUMERIC, &SqlType::Decimal { scale, .. }) => {
            each!(|input| Cell::Decimal(match short_numeric(input.0, scale) {
                Some(digits) => digits.into(),
                None => numeric(input, scale)?,
            }))
        }
        (&Type::TEXT | &Type::VARCHAR | &Type::BPCHAR | &Type::BYTEA | &Type::JSON, _) => {
            each!(|input| Cell::Bytes(input.0))
        }
        // A version, then the text.
        (&Type::JSONB, _) => {
            each!(|input| Cell::Bytes(input.0.strip_prefix(&[1]).ok_or(BadValue::WrongType)?))
        }
        (&Type::UUID, _) => {
            let buffer = &mut Uuid::encode_buffer();
            each!(|mut input| Cell::Bytes(
                Uuid::from_bytes(input.take()?)
                    .hyphenated()
                    .encode_lower(buffer)
                    .as_bytes()
            ));
        }
        (&Type::DATE, _) => each!(|input| Cell::Date(date(input)?)),
        (&Type::TIME, _) => each!(|mut input| Cell::Time(i64::from_be_bytes(input.take()?))),
        (&Type::TIMESTAMP | &Type::TIMESTAMPTZ, _) => {
            each!(|input| Cell::Timestamp(timestamp(input)?))
        }
        _ => {
            for value in values {
                match (*value, wire.kind()) {
                    (None, _) => column.append(Cell::Null)?,
                    (Some(bytes), Kind::Array(element)) => array(element, Input(bytes), column)?,
                    _ => return Err(BadValue::WrongType),
                }
            }
        }
    }
    Ok(())
}

#[inline]
fn date(mut input: Input<'_>) -> Result<i32, BadValue> {
    match i32::from_be_bytes(input.take()?) {
        i32::MIN | i32::MAX => Err(special("infinity")),
        days => days.checked_add(EPOCH_DAYS).ok_or(BadValue::OutOfRange),
    }
}

#[inline]
fn timestamp(mut input: Input<'_>) -> Result<i64, BadValue> {
    match i64::from_be_bytes(input.take()?) {
        i64::MIN | i64::MAX => Err(special("infinity")),
        micros => micros.checked_add(EPOCH_MICROS).ok_or(BadValue::OutOfRange),
    }
}

fn special(name: &str) -> BadValue {
    BadValue::Unrepresentable(name.to_owned())
}

/// What is left of a value's bytes.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], BadValue> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(BadValue::WrongType)?;
        self.0 = rest;
        Ok(*taken)
    }

    /// `None` if it is negative.
    fn count(&mut self) -> Result<Option<usize>, BadValue> {
        Ok(i32::from_be_bytes(self.take()?).try_into().ok())
    }

    /// An element of an array; `None` is NULL.
    fn element(&mut self) -> Result<Option<&'a [u8]>, BadValue> {
        self.count()?
            .map(|length| self.0.split_off(..length).ok_or(BadValue::WrongType))
            .transpose()
    }
}

/// As [`numeric`], for the usual value that needs no more than 64 bits.
#[inline(always)]
fn short_numeric(bytes: &[u8], scale: u8) -> Option<i64> {
    let ([[0, count @ 0..=4], weight, [sign @ (0 | 0x40), 0], _], groups) =
        bytes.as_chunks::<2>().0.split_first_chunk::<4>()?
    else {
        return None;
    };
    let groups = groups.get(..usize::from(*count))?.iter();
    let digits = groups.fold(0, |digits, group| {
        digits * 10_000 + i64::from(u16::from_be_bytes(*group))
    });
    let digits = match 4 * (i32::from(i16::from_be_bytes(*weight)) + 1 - i32::from(*count))
        + i32::from(scale)
    {
        exponent @ 0.. => digits.checked_mul(10_i64.checked_pow(exponent.unsigned_abs())?)?,
        -1 if digits % 10 == 0 => digits / 10,
        -2 if digits % 100 == 0 => digits / 100,
        -3 if digits % 1000 == 0 => digits / 1000,
        _ => return None,
    };
    Some(if *sign == 0 { digits } else { -digits })
}

/// The digits at a scale. A numeric is groups of four digits, the first worth `10000^weight`.
fn numeric(mut input: Input<'_>, scale: u8) -> Result<i128, BadValue> {
    let groups = u16::from_be_bytes(input.take()?);
    let weight = i16::from_be_bytes(input.take()?);
    let sign = match u16::from_be_bytes(input.take()?) {
        0x0000 => 1,
        0x4000 => -1,
        0xC000 => return Err(special("NaN")),
        _ => return Err(special("infinity")),
    };
    let _display_scale: [u8; 2] = input.take()?;
    let mut digits: i128 = 0;
    for position in 0..groups {
        let group = u16::from_be_bytes(input.take()?);
        let exponent = 4 * (i32::from(weight) - i32::from(position)) + i32::from(scale);
        let worth = match exponent {
            _ if group == 0 => continue,
            0.. => 10_i128
                .checked_pow(exponent.unsigned_abs())
                .and_then(|unit| unit.checked_mul(group.into())),
            _ => match 10_u16.checked_pow(exponent.unsigned_abs()) {
                Some(divisor) if group.is_multiple_of(divisor) => Some((group / divisor).into()),
                _ => return Err(BadValue::TooPrecise),
            },
        };
        digits = worth
            .and_then(|worth| digits.checked_add(worth))
            .ok_or(BadValue::OutOfRange)?;
    }
    Ok(sign * digits)
}

fn array(element: &Type, mut input: Input<'_>, column: &mut ColumnBuilder) -> Result<(), BadValue> {
    let dimensions = input.count()?.ok_or(BadValue::WrongType)?;
    if dimensions == 0 {
        return column.begin_array(0).map(drop);
    }
    // PostgreSQL does not hold a column to the dimensions that it declares.
    let declared = iter::successors(Some(column.ty()), |ty| match ty {
        SqlType::Array(element) => Some(&**element),
        _ => None,
    });
    if dimensions != declared.skip(1).count() {
        return Err(BadValue::Unrepresentable(format!(
            "an array of {dimensions} dimensions. With 'postgresql.array-mapping' set to AS_JSON it may have any"
        )));
    }
    let _flags_and_element_type: [u8; 8] = input.take()?;
    let mut lengths = [0; MAX_DIMENSIONS];
    let lengths = lengths.get_mut(..dimensions).ok_or(BadValue::WrongType)?;
    for length in lengths.iter_mut() {
        *length = input
            .count()?
            .filter(|length| *length > 0)
            .ok_or(BadValue::WrongType)?;
        let _lower_bound: [u8; 4] = input.take()?;
    }
    nested(element, lengths, &mut input, column)
}

fn nested(
    element: &Type,
    lengths: &[usize],
    input: &mut Input<'_>,
    column: &mut ColumnBuilder,
) -> Result<(), BadValue> {
    let Some((&length, inner)) = lengths.split_first() else {
        return append(element, &[input.element()?], column);
    };
    let elements = column.begin_array(length)?;
    (0..length).try_for_each(|_| nested(element, inner, input, elements))
}
