//! Text as a value of a column's type.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use tributary_spi::SqlType;

use super::times::Spelling;
use crate::cells::Cell;

/// Beyond this, in digits or in its exponent, a number is no decimal and would be slow to read.
const MOST_DIGITS: usize = 200;

pub fn parse<'a>(text: Cow<'a, str>, ty: &SqlType, spelling: &Spelling) -> Option<Cell<'a>> {
    if let SqlType::Varchar(length) = ty {
        return Some(cut(text, *length));
    }
    let text = text.trim();
    match ty {
        SqlType::Boolean if text == "1" || text.eq_ignore_ascii_case("true") => {
            Some(Cell::Boolean(true))
        }
        SqlType::Boolean if text == "0" || text.eq_ignore_ascii_case("false") => {
            Some(Cell::Boolean(false))
        }
        _ if ty.is_integer() => integer(text.parse().ok()?, ty),
        _ if ty.is_float() => text.parse().ok().map(Cell::Float),
        SqlType::Decimal { .. } if text.len() <= MOST_DIGITS => decimal(&text.parse().ok()?, ty),
        _ => spelling.read(text, ty).map(Cell::Integer),
    }
}

/// As in Trino, a text that is too long is cut.
pub fn cut(text: Cow<'_, str>, length: Option<u32>) -> Cell<'_> {
    Cell::Text(
        match length.and_then(|it| text.char_indices().nth(it as usize)) {
            Some((end, _)) => text[..end].to_owned().into(),
            None => text,
        },
    )
}

pub fn integer(number: i64, ty: &SqlType) -> Option<Cell<'static>> {
    let fits = match ty {
        SqlType::Tinyint => i8::try_from(number).is_ok(),
        SqlType::Smallint => i16::try_from(number).is_ok(),
        SqlType::Integer => i32::try_from(number).is_ok(),
        other => *other == SqlType::Bigint,
    };
    fits.then_some(Cell::Integer(number))
}

pub fn decimal(number: &BigDecimal, ty: &SqlType) -> Option<Cell<'static>> {
    let SqlType::Decimal { precision, scale } = ty else {
        return None;
    };
    if number.fractional_digit_count().unsigned_abs() > MOST_DIGITS as u64 {
        return None;
    }
    let (digits, _) = number
        .with_scale_round((*scale).into(), RoundingMode::HalfUp)
        .into_bigint_and_exponent();
    let digits = digits.to_i128()?;
    (digits.unsigned_abs() < 10_u128.pow((*precision).into())).then_some(Cell::Decimal(digits))
}
