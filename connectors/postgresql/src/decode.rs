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

pub fn append(
    wire: &Type,
    bytes: Option<&[u8]>,
    column: &mut ColumnBuilder,
) -> Result<(), BadValue> {
    let Some(bytes) = bytes else {
        return column.append(Cell::Null);
    };
    let mut input = Input(bytes);
    let cell = match *wire {
        Type::BOOL => Cell::Boolean(input.take()? != [0]),
        Type::INT2 => Cell::Integer(i16::from_be_bytes(input.take()?).into()),
        Type::INT4 => Cell::Integer(i32::from_be_bytes(input.take()?).into()),
        Type::INT8 => Cell::Integer(i64::from_be_bytes(input.take()?)),
        Type::FLOAT4 => Cell::Real(f32::from_be_bytes(input.take()?)),
        Type::FLOAT8 => Cell::Double(f64::from_be_bytes(input.take()?)),
        Type::NUMERIC => match *column.ty() {
            SqlType::Decimal { scale, .. } => Cell::Decimal(numeric(input, scale)?),
            _ => return Err(BadValue::WrongType),
        },
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::BYTEA | Type::JSON => Cell::Bytes(bytes),
        // A version, then the text.
        Type::JSONB => Cell::Bytes(bytes.strip_prefix(&[1]).ok_or(BadValue::WrongType)?),
        Type::UUID => {
            let mut buffer = Uuid::encode_buffer();
            let text = Uuid::from_bytes(input.take()?)
                .hyphenated()
                .encode_lower(&mut buffer);
            return column.append(Cell::Bytes(text.as_bytes()));
        }
        Type::DATE => match i32::from_be_bytes(input.take()?) {
            i32::MIN | i32::MAX => return Err(special("infinity")),
            days => Cell::Date(days.checked_add(EPOCH_DAYS).ok_or(BadValue::OutOfRange)?),
        },
        Type::TIME => Cell::Time(i64::from_be_bytes(input.take()?)),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => match i64::from_be_bytes(input.take()?) {
            i64::MIN | i64::MAX => return Err(special("infinity")),
            micros => Cell::Timestamp(
                micros
                    .checked_add(EPOCH_MICROS)
                    .ok_or(BadValue::OutOfRange)?,
            ),
        },
        _ => match wire.kind() {
            Kind::Array(element) => return array(element, input, column),
            _ => return Err(BadValue::WrongType),
        },
    };
    column.append(cell)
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
        return append(element, input.element()?, column);
    };
    let elements = column.begin_array(length)?;
    (0..length).try_for_each(|_| nested(element, inner, input, elements))
}
