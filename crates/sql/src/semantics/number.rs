//! Single numbers: their ranges, rounding and reading.

use std::ops::RangeInclusive;

use arrow::datatypes::DataType;
use tributary_spi::{Result, SqlType};

use super::expression::invalid_argument;

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Saturates past 38, the greatest precision.
#[inline]
pub(super) fn power_of_ten(exponent: u8) -> i128 {
    POWERS_OF_TEN
        .get(usize::from(exponent))
        .copied()
        .unwrap_or(i128::MAX)
}

/// The precision and scale of a decimal, or of the one that an integer type is coerced to.
pub(super) fn precision_and_scale(ty: &SqlType) -> Option<(u8, u8)> {
    match ty {
        SqlType::Tinyint => Some((3, 0)),
        SqlType::Smallint => Some((5, 0)),
        SqlType::Integer => Some((10, 0)),
        SqlType::Bigint => Some((19, 0)),
        SqlType::Decimal { precision, scale } => Some((*precision, *scale)),
        _ => None,
    }
}

pub(crate) fn is_number(ty: &SqlType) -> bool {
    ty.is_float() || precision_and_scale(ty).is_some()
}

pub(super) fn scale_of(data_type: &DataType) -> u8 {
    match data_type {
        DataType::Decimal128(_, scale) => scale.unsigned_abs(),
        _ => 0,
    }
}

/// The values of a decimal, or of any type that is held as an integer.
pub(super) fn exact_range(data_type: &DataType) -> RangeInclusive<i128> {
    if let DataType::Decimal128(precision, _) = data_type {
        let greatest = power_of_ten(*precision) - 1;
        return -greatest..=greatest;
    }
    let bound = 1_i128 << (data_type.primitive_width().unwrap_or(8).min(8) * 8 - 1);
    -bound..=bound - 1
}

/// Rounds a half away from zero. `divisor` is not zero, and neither number is `i128::MIN`.
#[inline]
pub(super) fn divide_half_up(dividend: i128, divisor: i128) -> i128 {
    let (top, bottom) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    let quotient = ((top + bottom / 2) / bottom) as i128;
    if (dividend < 0) == (divisor < 0) {
        quotient
    } else {
        -quotient
    }
}

/// Saturates, so the caller's test of the range finds an overflow.
#[inline]
pub(super) fn rescale(digits: i128, from: u8, to: u8) -> i128 {
    if to >= from {
        digits.saturating_mul(power_of_ten(to - from))
    } else {
        divide_half_up(digits, power_of_ten(from - to))
    }
}

/// Arrow sorts and groups NaNs by their bits, and the processor's own NaN is negative, which would
/// sort first. So every NaN that we compute is this one.
#[inline]
pub(super) fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

/// Rounds a half towards positive infinity, as Java does. Saturates.
pub(super) fn round_half_ceiling(value: f64) -> i64 {
    let below = value.floor();
    (if value - below < 0.5 {
        below
    } else {
        below + 1.0
    }) as i64
}

/// Checks that an argument is in its domain.
pub(super) fn require(holds: bool, message: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(invalid_argument(message))
    }
}

pub(super) fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// The digits of a number such as `-1.5e3` at a scale, rounded half up. Saturates.
pub(super) fn parse_decimal(text: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let (negative, mantissa) = split_sign(mantissa);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    let count = whole.len() + fraction.len();
    if count == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(exponent) + i64::from(scale))
    else {
        return Some(0);
    };
    let value = digits.by_ref().take(kept).fold(0_i128, |value, digit| {
        value
            .saturating_mul(10)
            .saturating_add(i128::from(digit - b'0'))
    });
    let zeros = u8::try_from(kept.saturating_sub(count)).unwrap_or(u8::MAX);
    let carry = digits.next().is_some_and(|digit| digit >= b'5');
    let value = value
        .saturating_mul(power_of_ten(zeros))
        .saturating_add(i128::from(carry));
    Some(if negative { -value } else { value })
}

/// Reads a float as Java does: blanks around it and a type suffix are allowed, `inf` is not.
pub(super) fn parse_float(text: &str, ty: &SqlType) -> Option<f64> {
    let text = text.trim_matches(|c| c <= ' ');
    let number = match split_sign(text).1 {
        "NaN" => return Some(f64::NAN),
        "Infinity" => text,
        unsigned if unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
            text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text)
        }
        _ => return None,
    };
    match ty {
        SqlType::Real => number.parse::<f32>().ok().map(f64::from),
        _ => number.parse().ok(),
    }
}
