//! How a value is spelled in a cell or a row key.

mod arrays;
mod binary;
mod text;

use std::fmt;

use bigdecimal::{BigDecimal, ToPrimitive};
use serde::{Deserialize, Serialize};
use tributary_spi::SqlType;

pub use arrays::{array_of, datum_at};
pub use binary::whole_number_layout;

/// Beyond this, in bytes or in its exponent, a number is no decimal and would be slow to read.
const LONGEST_DECIMAL: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// As Java's `toString` writes it.
    Text,
    /// As HBase's `Bytes.toBytes` does.
    Binary,
}

/// A value of a known SQL type, in Arrow's units.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Datum<'a> {
    Boolean(bool),
    /// Also days and microseconds.
    Integer(i64),
    Real(f32),
    Double(f64),
    Decimal(i128),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl Encoding {
    pub fn named(word: &str) -> Option<Self> {
        let all = [Self::Text, Self::Binary];
        all.into_iter()
            .find(|it| it.to_string().eq_ignore_ascii_case(word))
    }

    pub fn refusal_of(self, ty: &SqlType) -> Option<&'static str> {
        use SqlType::{Boolean, Date, Decimal, Time, Timestamp, Varbinary, Varchar};
        match ty {
            Time(4..) | Timestamp(4..) if self == Self::Binary => {
                Some("the binary encoding holds milliseconds")
            }
            Boolean | Decimal { .. } | Varchar(_) | Varbinary | Date | Time(_) | Timestamp(_) => {
                None
            }
            _ if ty.is_integer() || ty.is_float() => None,
            _ => Some("a cell has no usual encoding for it"),
        }
    }

    /// `None` unless the type holds just that value: nothing is rounded or cut.
    #[inline]
    pub fn decode<'a>(self, bytes: &'a [u8], ty: &SqlType) -> Option<Datum<'a>> {
        let datum = match (ty, self) {
            (SqlType::Varbinary, _) => Datum::Bytes(bytes),
            (SqlType::Varchar(_), _) => Datum::Text(str::from_utf8(bytes).ok()?),
            (_, Self::Text) => text::decode(str::from_utf8(bytes).ok()?, ty)?,
            (_, Self::Binary) => binary::decode(bytes, ty)?,
        };
        let fits = match (ty, datum) {
            (SqlType::Varchar(Some(most)), Datum::Text(text)) => {
                text.len() <= *most as usize || text.chars().count() <= *most as usize
            }
            (SqlType::Time(digits) | SqlType::Timestamp(digits), Datum::Integer(micros)) => {
                micros % 10_i64.pow(6_u32.saturating_sub((*digits).into())) == 0
            }
            _ => true,
        };
        fits.then_some(datum)
    }

    /// `None` for a day too far off to be spelled.
    pub fn encode(self, datum: Datum<'_>, ty: &SqlType) -> Option<Vec<u8>> {
        match (datum, self) {
            (Datum::Bytes(bytes), _) => Some(bytes.to_vec()),
            (Datum::Text(text), _) => Some(text.into()),
            (_, Self::Text) => text::encode(datum, ty).map(String::into_bytes),
            (_, Self::Binary) => binary::encode(datum, ty),
        }
    }

    /// A key must be spelled as [`Self::encode`] would, or a get of its value would miss the row.
    pub fn decode_key<'a>(self, bytes: &'a [u8], ty: &SqlType) -> Option<Datum<'a>> {
        self.decode(bytes, ty).filter(|datum| match datum {
            Datum::Text(_) | Datum::Bytes(_) => true,
            Datum::Integer(_) if self == Self::Binary => true,
            _ => self.encode(*datum, ty).is_some_and(|it| it == bytes),
        })
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Binary => "binary",
        })
    }
}

fn exact_decimal(number: &BigDecimal, precision: u8, scale: u8) -> Option<Datum<'static>> {
    if number.fractional_digit_count().unsigned_abs() > LONGEST_DECIMAL as u64 {
        return None;
    }
    let scaled = Some(number.with_scale(scale.into())).filter(|it| it == number)?;
    let digits = scaled.into_bigint_and_exponent().0.to_i128()?;
    (digits.unsigned_abs() < 10_u128.pow(precision.into())).then_some(Datum::Decimal(digits))
}

#[cfg(test)]
mod tests {
    use super::Encoding::{Binary, Text};
    use super::*;

    #[track_caller]
    fn check(encoding: Encoding, ty: SqlType, bytes: &[u8], datum: Datum<'_>) {
        assert_eq!(encoding.decode_key(bytes, &ty), Some(datum));
        assert_eq!(encoding.encode(datum, &ty).unwrap(), bytes);
    }

    #[test]
    fn values_are_spelled_as_java_spells_them() {
        let (number, money) = (Datum::Integer, SqlType::decimal(5, 2));
        check(Binary, SqlType::Boolean, b"\xff", Datum::Boolean(true));
        check(Binary, SqlType::Smallint, b"\xff\xfe", number(-2));
        check(Binary, SqlType::Real, b"\x3f\xc0\0\0", Datum::Real(1.5));
        check(
            Binary,
            money.clone(),
            b"\0\0\0\x02\0\x80",
            Datum::Decimal(128),
        );
        check(Binary, SqlType::Time(3), b"\0\0\x03\xe8", number(1_000_000));
        check(Text, money, b"-0.05", Datum::Decimal(-5));
        check(
            Text,
            SqlType::Double,
            b"-Infinity",
            Datum::Double(f64::NEG_INFINITY),
        );
        check(Text, SqlType::Double, b"1.0E-4", Datum::Double(0.0001));
        check(Text, SqlType::Real, b"-1.25E7", Datum::Real(-12_500_000.0));
        check(
            Text,
            SqlType::decimal(12, 10),
            b"-1.20E-8",
            Datum::Decimal(-120),
        );
        check(Text, SqlType::decimal(12, 10), b"0E-10", Datum::Decimal(0));
        check(Text, SqlType::Date, b"1969-12-31", number(-1));
        check(Text, SqlType::Time(3), b"00:00:01", number(1_000_000));
        check(
            Text,
            SqlType::Timestamp(3),
            b"1970-01-01 00:00:00.0",
            number(0),
        );
        check(
            Text,
            SqlType::Timestamp(3),
            b"1969-12-31 23:59:59.75",
            number(-250_000),
        );
    }

    #[test]
    fn nothing_is_rounded_or_cut() {
        let cases: [(_, _, &[u8]); 10] = [
            (Binary, SqlType::Bigint, b"\0\0\0\x01"),
            (Binary, SqlType::Time(3), b"\x7f\0\0\0"),
            (Binary, SqlType::Timestamp(3), b"\x7f\0\0\0\0\0\0\0"),
            (Text, SqlType::Tinyint, b"128"),
            (Text, SqlType::Real, b"1e60"),
            (Text, SqlType::decimal(5, 2), b"1.005"),
            (Text, SqlType::decimal(5, 2), b"1e999999999"),
            (Text, SqlType::Varchar(Some(2)), b"abc"),
            (Text, SqlType::Time(0), b"23:59:60"),
            (Text, SqlType::Timestamp(3), b"2020-01-01 00:00:00.0001"),
        ];
        for (encoding, ty, bytes) in cases {
            assert_eq!(encoding.decode(bytes, &ty), None, "{ty}");
        }
        assert_eq!(
            Text.decode(b"007", &SqlType::Bigint),
            Some(Datum::Integer(7))
        );
        assert_eq!(Text.decode_key(b"007", &SqlType::Bigint), None);
    }
}
