//! Trino's arithmetic, casts and aggregates of exact numbers, for a database that has rules of its
//! own for their types, their rounding and their overflow.

use tributary_spi::{SqlType, Value};

use crate::{Call, Dialect, Term, Use};

/// A sum has no more digits than this beyond those of its values.
const COUNT_DIGITS: u8 = 13;

pub trait ExactNumbers: Dialect {
    /// The most digits that it computes with exactly, in all and after the point.
    const MOST_DIGITS: (u8, u8);

    /// The number in a type that has room for it.
    fn widened(number: &str, ty: &SqlType) -> Option<String>;

    /// The number in this type, or an error if it has too many digits before the point.
    fn checked(number: &str, ty: &SqlType) -> Option<String>;

    /// The first operand of arithmetic on integers, whose result is then [`Self::checked`].
    fn first_operand(integer: String) -> String {
        integer
    }

    /// Of integers or else of decimals, rounded toward zero.
    fn quotient(dividend: &str, divisor: &str, of_integers: bool) -> String;

    /// The divisor, or an error if it is zero and the dividend is not NULL.
    fn divisor(divisor: &str, _dividend: &str) -> String {
        divisor.to_owned()
    }
}

pub fn is_lossless(from: &SqlType, to: &SqlType) -> bool {
    let fits = |(from, to): ((u8, u8), (u8, u8))| from.0 <= to.0 && from.1 <= to.1;
    (from.is_integer() || !to.is_integer()) && from.digits().zip(to.digits()).is_some_and(fits)
}

/// The least integer has no opposite, so -1 is not.
pub fn is_harmless_divisor<Kind>(divisor: &Term<Kind>) -> bool {
    match divisor.value {
        Some(Value::Integer(number)) => number != 0 && number != -1,
        Some(Value::Decimal(digits)) => digits != 0,
        _ => false,
    }
}

fn number<D: ExactNumbers>(term: &Term<D::Kind>) -> Option<(String, (u8, u8))> {
    Some((D::form(term, Use::Value)?.sql, term.ty.digits()?))
}

fn fits<D: ExactNumbers>(whole: u8, fraction: u8) -> bool {
    whole.saturating_add(fraction) <= D::MOST_DIGITS.0 && fraction <= D::MOST_DIGITS.1
}

/// `None` for any other function.
pub fn arithmetic<D: ExactNumbers>(
    name: &str,
    args: &[Term<D::Kind>],
    ty: &SqlType,
) -> Option<Term<D::Kind>> {
    let (whole, scale) = ty.digits()?;
    // The type of a decimal result has room for any operands, unless it was cut to the most digits.
    let has_room = !ty.is_integer() && whole + scale < SqlType::MAX_DECIMAL_PRECISION;
    let first = |term: &Term<D::Kind>| {
        let (sql, digits) = number::<D>(term)?;
        Some((
            if ty.is_integer() && name != "$modulus" {
                D::first_operand(sql)
            } else {
                sql
            },
            digits,
        ))
    };
    let (sql, may_overflow, may_divide_by_zero) = match (name, args) {
        ("$negate", [value]) => (format!("(0 - {})", first(value)?.0), ty.is_integer(), false),
        ("$abs", [value]) => (format!("abs({})", first(value)?.0), ty.is_integer(), false),
        ("$add" | "$subtract" | "$multiply", [left, right]) => {
            let ((left, of_left), (right, of_right)) = (first(left)?, number::<D>(right)?);
            let (sign, needed) = match name {
                "$add" => ('+', of_left.0.max(of_right.0) + 1),
                "$subtract" => ('-', of_left.0.max(of_right.0) + 1),
                _ => ('*', of_left.0 + of_right.0),
            };
            (
                fits::<D>(needed, scale).then(|| format!("({left} {sign} {right})"))?,
                !has_room,
                false,
            )
        }
        ("$divide" | "$modulus", [dividend, divisor]) => {
            let is_harmless = is_harmless_divisor(divisor);
            let ((left, of_left), (right, of_right)) = (first(dividend)?, number::<D>(divisor)?);
            let right = if is_harmless {
                right
            } else {
                D::divisor(&right, &left)
            };
            let (sql, may_overflow) = match name {
                "$modulus" => (
                    (ty.is_integer() || has_room).then(|| format!("mod({left}, {right})"))?,
                    false,
                ),
                _ if ty.is_integer() => (D::quotient(&left, &right, true), !is_harmless),
                _ => (
                    rounded_quotient::<D>(&left, &right, of_left.0 + of_right.1, scale)?,
                    !has_room,
                ),
            };
            (sql, may_overflow, !is_harmless)
        }
        _ => return None,
    };
    let sql = if may_overflow {
        D::checked(&sql, ty)?
    } else {
        sql
    };
    Some(Term::computed::<D>(sql, ty).failing(may_overflow || may_divide_by_zero))
}

/// A database rounds a quotient at a scale of its own, and rounding that again could be off by one.
/// So this cuts it off one digit further on, which decides the rounding exactly.
fn rounded_quotient<D: ExactNumbers>(
    dividend: &str,
    divisor: &str,
    whole: u8,
    scale: u8,
) -> Option<String> {
    let zeros = "0".repeat(scale.into());
    let cut = D::quotient(&format!("({dividend} * 10{zeros}.0)"), divisor, false);
    fits::<D>(whole + scale + 1, 2 * scale + 6)
        .then(|| format!("round({cut} * 0.{zeros}1, {scale})"))
}

pub fn cast<D: ExactNumbers>(value: &Term<D::Kind>, to: &SqlType) -> Option<Term<D::Kind>> {
    let ((mut sql, from), (whole, scale)) = (number::<D>(value)?, to.digits()?);
    if scale > D::MOST_DIGITS.1 {
        return None;
    }
    if is_lossless(&value.ty, to) {
        return Some(Term::computed::<D>(D::widened(&sql, to)?, to));
    }
    if from.1 > scale {
        sql = format!("round({sql}, {scale})");
    }
    if from.0 < whole {
        return Some(Term::computed::<D>(D::widened(&sql, to)?, to));
    }
    let sql = D::checked(&sql, to)?;
    Some(
        Term::computed::<D>(
            if to.is_integer() {
                sql
            } else {
                D::widened(&sql, to)?
            },
            to,
        )
        .failing(true),
    )
}

/// The aggregates and window functions that both databases have. Sums of floats are not among
/// them: their last digits depend on the order of the rows, and a database fails at infinity.
pub fn aggregate<D: ExactNumbers>(
    name: &str,
    args: &[Term<D::Kind>],
    ty: &SqlType,
    call: Call<'_>,
) -> Option<Term<D::Kind>> {
    let of_values = |function: &str, value: &Term<D::Kind>, more: String| {
        let value = D::form(value, Use::Value)?;
        Some(Term::computed::<D>(
            call(function, &(value.sql + &more)),
            &value.ty,
        ))
    };
    let sql = match (name, args) {
        ("count", [value]) if value.value.is_some() => call("count", "1"),
        ("count", [value]) => call("count", &value.sql),
        ("min" | "max", [value]) => return of_values(name, value, String::new()),
        ("$sum", [value]) => {
            let (values, (whole, _)) = number::<D>(value)?;
            match call("sum", &values) {
                sum if !ty.is_integer() && whole + COUNT_DIGITS <= ty.digits()?.0 => sum,
                sum => D::checked(&sum, ty)?,
            }
        }
        ("$avg", [value]) => {
            let (values, (whole, scale)) = number::<D>(value)?;
            rounded_quotient::<D>(
                &call("sum", &values),
                &call("count", &values),
                whole + COUNT_DIGITS,
                scale,
            )?
        }
        ("$avg_double", [value]) if value.ty.is_integer() => {
            let values = number::<D>(value)?.0;
            format!(
                "({} / {})",
                D::widened(&call("sum", &values), ty)?,
                call("count", &values)
            )
        }
        ("row_number" | "rank" | "dense_rank", []) => D::widened(&call(name, ""), ty)?,
        ("$ntile", [tiles]) => {
            D::widened(&call("ntile", &tiles.positive_integer()?.to_string()), ty)?
        }
        ("$lag" | "$lead" | "$first_value" | "$last_value", [value]) => {
            return of_values(&name[1..], value, String::new());
        }
        ("$lag" | "$lead", [value, offset]) => {
            return of_values(
                &name[1..],
                value,
                format!(", {}", offset.positive_integer()?),
            );
        }
        _ => return None,
    };
    Some(Term::computed::<D>(sql, ty))
}
