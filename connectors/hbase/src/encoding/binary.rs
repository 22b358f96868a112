//! HBase's `Bytes.toBytes`. Dates are days, and times and timestamps are milliseconds.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use tributary_spi::SqlType;

use super::{Datum, LONGEST_DECIMAL, exact_decimal};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// For a type that is stored as a big-endian signed number: its bytes, and the size of its unit
/// in Arrow's.
pub fn whole_number_layout(ty: &SqlType) -> Option<(usize, i64)> {
    Some(match ty {
        SqlType::Tinyint => (1, 1),
        SqlType::Smallint => (2, 1),
        SqlType::Integer | SqlType::Date => (4, 1),
        SqlType::Bigint => (8, 1),
        SqlType::Time(_) => (4, 1000),
        SqlType::Timestamp(_) => (8, 1000),
        _ => return None,
    })
}

#[inline]
pub fn decode(bytes: &[u8], ty: &SqlType) -> Option<Datum<'static>> {
    Some(match (ty, bytes) {
        (SqlType::Boolean, [byte]) => Datum::Boolean(*byte != 0),
        (SqlType::Real, _) => Datum::Real(f32::from_be_bytes(bytes.try_into().ok()?)),
        (SqlType::Double, _) => Datum::Double(f64::from_be_bytes(bytes.try_into().ok()?)),
        (SqlType::Decimal { precision, scale }, _) => {
            let (own_scale, digits) = bytes.split_first_chunk()?;
            let digits = Some(digits).filter(|it| (1..=LONGEST_DECIMAL).contains(&it.len()))?;
            let digits = BigInt::from_signed_bytes_be(digits);
            let number = BigDecimal::new(digits, i32::from_be_bytes(*own_scale).into());
            exact_decimal(&number, *precision, *scale)?
        }
        (_, [first, rest @ ..]) => {
            let (_, unit) = whole_number_layout(ty).filter(|(width, _)| *width == bytes.len())?;
            let signed = i64::from(first.cast_signed());
            let units = rest
                .iter()
                .fold(signed, |all, it| all << 8 | i64::from(*it));
            let number = units.checked_mul(unit)?;
            let is_time = matches!(ty, SqlType::Time(_));
            (!is_time || (0..MICROS_PER_DAY).contains(&number)).then_some(Datum::Integer(number))?
        }
        _ => return None,
    })
}

pub fn encode(datum: Datum<'_>, ty: &SqlType) -> Option<Vec<u8>> {
    Some(match (datum, ty) {
        (Datum::Boolean(is_true), _) => vec![if is_true { 0xFF } else { 0 }],
        (Datum::Real(number), _) => number.to_be_bytes().into(),
        (Datum::Double(number), _) => number.to_be_bytes().into(),
        (Datum::Decimal(digits), SqlType::Decimal { scale, .. }) => {
            let digits = BigInt::from(digits).to_signed_bytes_be();
            [&i32::from(*scale).to_be_bytes()[..], &digits].concat()
        }
        (Datum::Integer(number), _) => {
            let (width, unit) = whole_number_layout(ty)?;
            number.div_euclid(unit).to_be_bytes()[8 - width..].into()
        }
        _ => return None,
    })
}
