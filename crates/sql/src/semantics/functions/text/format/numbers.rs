//! Numbers as Java formats them. It rounds the digits that it would print, half up, so `%.2f` of the
//! double 1.005 is 1.01.

use super::template::Specifier;
use crate::semantics::text::write_formatted;

/// The decimal digits of a number, without its sign.
#[derive(Clone)]
struct Digits {
    digits: Vec<u8>,
    /// The power of ten of the first digit.
    exponent: i64,
}

impl Digits {
    fn of_decimal(digits: i128, scale: u8) -> Self {
        let digits = itoa::Buffer::new()
            .format(digits.unsigned_abs())
            .as_bytes()
            .to_vec();
        Self {
            exponent: digits.len() as i64 - 1 - i64::from(scale),
            digits,
        }
    }

    /// The shortest that read back as the value.
    fn of_float(value: f64) -> Self {
        let text = format!("{:e}", value.abs());
        let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
        Self {
            digits: mantissa.bytes().filter(u8::is_ascii_digit).collect(),
            exponent: exponent.parse().unwrap_or(0),
        }
    }

    /// Keeps that many digits, which may be none or fewer.
    fn rounded(mut self, count: i64) -> Self {
        let first_dropped = usize::try_from(count)
            .ok()
            .and_then(|count| self.digits.get(count));
        let carry = first_dropped.is_some_and(|&digit| digit >= b'5');
        self.digits.truncate(count.max(0) as usize);
        if carry {
            while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
            match self.digits.last_mut() {
                Some(digit) => *digit += 1,
                None => (self.digits, self.exponent) = (vec![b'1'], self.exponent + 1),
            }
        }
        self
    }

    fn at_power(&self, power: i64) -> char {
        let digit = usize::try_from(self.exponent - power)
            .ok()
            .and_then(|place| self.digits.get(place));
        digit.map_or('0', |&digit| digit.into())
    }

    fn write_plain(&self, out: &mut String, places: i64, specifier: &Specifier<'_>) {
        for power in (0..=self.exponent.max(0)).rev() {
            out.push(self.at_power(power));
            out.extend((power > 0 && power % 3 == 0 && specifier.has(',')).then_some(','));
        }
        out.extend((places > 0 || specifier.has('#')).then_some('.'));
        out.extend((1..=places).map(|place| self.at_power(-place)));
    }

    fn write_scientific(self, out: &mut String, places: i64, specifier: &Specifier<'_>) {
        let Self { digits, exponent } = self.rounded(places + 1);
        Self {
            digits,
            exponent: 0,
        }
        .write_plain(out, places, specifier);
        write_formatted(out, format_args!("e{exponent:+03}"));
    }

    fn write(self, out: &mut String, specifier: &Specifier<'_>) {
        let precision = specifier.precision.unwrap_or(6) as i64;
        match specifier.conversion {
            'd' => self.write_plain(out, 0, specifier),
            'e' => self.write_scientific(out, precision, specifier),
            'f' => {
                let count = self.exponent + 1 + precision;
                self.rounded(count).write_plain(out, precision, specifier)
            }
            _ => {
                let precision = precision.max(1);
                let rounded = self.clone().rounded(precision);
                let exponent = rounded.exponent;
                let is_scaled_zero = self.digits == b"0" && exponent != 0;
                if (-4..precision).contains(&exponent) && !is_scaled_zero {
                    rounded.write_plain(out, precision - 1 - exponent, specifier);
                } else {
                    self.write_scientific(out, precision - 1, specifier);
                }
            }
        }
    }
}

/// What stands before and after the digits.
fn signs(specifier: &Specifier<'_>, negative: bool) -> (&'static str, &'static str) {
    match negative {
        true if specifier.has('(') => ("(", ")"),
        true => ("-", ""),
        false if specifier.has('+') => ("+", ""),
        false if specifier.has(' ') => (" ", ""),
        false => ("", ""),
    }
}

/// Puts signs around the digits that `out` holds, and the zeros that fill the width.
fn surround(out: &mut String, specifier: &Specifier<'_>, (before, after): (&str, &str)) {
    if specifier.has('0') {
        let missing = specifier
            .width
            .saturating_sub(before.len() + out.len() + after.len());
        out.insert_str(0, &"0".repeat(missing));
    }
    out.insert_str(0, before);
    out.push_str(after);
}

/// For `%d`, `%e`, `%f` and `%g`. Here and below, `out` is empty.
pub(super) fn write_exact(out: &mut String, specifier: &Specifier<'_>, digits: i128, scale: u8) {
    Digits::of_decimal(digits, scale).write(out, specifier);
    surround(out, specifier, signs(specifier, digits < 0));
}

pub(super) fn write_float(out: &mut String, specifier: &Specifier<'_>, value: f64) {
    let (before, after) = signs(specifier, value.is_sign_negative());
    if value.is_nan() {
        out.push_str("NaN");
    } else if value.is_infinite() {
        out.extend([before, "Infinity", after]);
    } else {
        Digits::of_float(value).write(out, specifier);
        surround(out, specifier, (before, after));
    }
}

/// For `%o` and `%x`, which show the two's complement and so take no flag for a sign.
pub(super) fn write_bits(out: &mut String, specifier: &Specifier<'_>, value: i64) -> Option<()> {
    if ['+', ' ', '('].into_iter().any(|flag| specifier.has(flag)) {
        return None;
    }
    let prefix = if specifier.conversion == 'o' {
        write_formatted(out, format_args!("{value:o}"));
        "0"
    } else {
        write_formatted(out, format_args!("{value:x}"));
        "0x"
    };
    surround(
        out,
        specifier,
        (if specifier.has('#') { prefix } else { "" }, ""),
    );
    Some(())
}

/// `1.23K`: three digits and a unit. As in Trino, a negative number keeps two places however long it is.
pub(super) fn write_abbreviated(out: &mut String, number: i64) {
    let (mut value, mut unit) = (number as f64, "");
    for larger in ["K", "M", "B", "T", "Q"] {
        if value.abs() >= 1000.0 {
            (value, unit) = (value / 1000.0, larger);
        }
    }
    let places = usize::from(value < 10.0) + usize::from(value < 100.0);
    // Only an eighth can lie exactly halfway, where Rust would round to even.
    if (value * 8.0).fract() == 0.0 {
        value = value.abs().next_up().copysign(value);
    }
    let text = format!("{value:.places$}");
    let digits = if places > 0 {
        text.trim_end_matches('0').trim_end_matches('.')
    } else {
        &text
    };
    out.extend([digits, unit]);
}
