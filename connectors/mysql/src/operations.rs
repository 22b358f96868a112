//! Which functions and casts MySQL can compute as Trino does, and how.
//!
//! Where Trino fails, MySQL mostly gives NULL or a clipped value. Its one error that a query can
//! raise is the overflow of a bigint, so every check here ends in that.

use itertools::Itertools;
use tributary_remote_sql::numbers::{self, ExactNumbers};
use tributary_remote_sql::{Operation, Term, source_error};
use tributary_spi::{Error, ErrorCode, SqlType, Value};

use crate::dialect::{Kind, MySql, cast_target, is_date};

const GREATEST_BIGINT: &str = "9223372036854775807";
const DIVISION_BY_ZERO: &str = "division by zero";
const NOT_A_DATE: &str = "not a date";

/// Fails unless `culprit` is NULL. Since it depends on the row, it is not computed ahead of time.
fn failure(cause: &str, culprit: &str) -> String {
    format!("({GREATEST_BIGINT} + LENGTH(CONCAT('{cause}', {culprit})))")
}

/// What an overflow stands for. The server's message repeats the expression.
pub fn explain_overflow(message: &str) -> Error {
    let expression = message
        .split_once(" in '")
        .map_or("", |(_, expression)| expression);
    let raised = expression
        .trim_start_matches('(')
        .strip_prefix(GREATEST_BIGINT);
    match raised.and_then(|raised| raised.split('\'').nth(1)) {
        Some(DIVISION_BY_ZERO) => Error::new(ErrorCode::DivisionByZero, "Division by zero"),
        Some(NOT_A_DATE) => source_error(format!(
            "A column holds 0000-00-00 or the like, which is not a date: {expression}"
        )),
        _ => Error::new(
            ErrorCode::NumericValueOutOfRange,
            format!("A number is out of its type's range: {expression}"),
        ),
    }
}

impl ExactNumbers for MySql {
    const MOST_DIGITS: (u8, u8) = (65, 30);

    fn widened(number: &str, ty: &SqlType) -> Option<String> {
        Some(match ty {
            SqlType::Double => format!("({number} + 0e0)"),
            _ => format!("CAST({number} AS {})", cast_target(ty)?),
        })
    }

    fn checked(number: &str, ty: &SqlType) -> Option<String> {
        // A number fits in so many bits just if it fits a bigint when shifted by the others.
        let within = |bits: u32| format!("({number} * {0}.0 DIV 1 DIV {0})", 1_i64 << (64 - bits));
        Some(match ty {
            SqlType::Tinyint => within(8),
            SqlType::Smallint => within(16),
            SqlType::Integer => within(32),
            SqlType::Bigint => format!("({number} DIV 1)"),
            _ => {
                let limit = "0".repeat(ty.digits()?.0.into());
                format!(
                    "IF(abs({number}) >= 1{limit}, {}, {number})",
                    failure("overflow", number)
                )
            }
        })
    }

    /// As a decimal. With integers, each server misjudges some results at the least bigint.
    fn first_operand(integer: String) -> String {
        format!("({integer} + 0.0)")
    }

    fn quotient(dividend: &str, divisor: &str, of_integers: bool) -> String {
        match of_integers {
            true => format!("({dividend} DIV {divisor})"),
            false => format!("(({dividend} - mod({dividend}, {divisor})) / {divisor})"),
        }
    }

    fn divisor(divisor: &str, dividend: &str) -> String {
        format!(
            "IF({divisor} = 0, {}, {divisor})",
            failure(DIVISION_BY_ZERO, dividend)
        )
    }
}

pub fn write(operation: Operation<'_>, args: &[Term<Kind>], ty: &SqlType) -> Option<Term<Kind>> {
    let of_text = |sql: String| Some(Term::new(sql, SqlType::VARCHAR, Kind::OtherText));
    let sql = match (operation, args) {
        // It holds no NaN.
        (Operation::Ordered, _) => format!(
            "({})",
            args.iter()
                .map(|float| format!("{0} = {0}", float.sql))
                .join(" AND ")
        ),
        (Operation::PlainZero, [float]) => format!(
            "({} + 0e0)",
            of_kind(float, |kind| matches!(kind, Kind::Float))?
        ),
        // Under this collation LIKE goes by code points, and never pads.
        (Operation::Like(pattern), [value]) => format!(
            "({} COLLATE utf8mb4_bin LIKE {pattern} ESCAPE '!')",
            text(value)?
        ),

        (
            Operation::Cast {
                from: SqlType::Char(length @ ..=65_535),
            },
            [value],
        ) if *ty == SqlType::VARCHAR => {
            let padded = format!("RPAD({}, {length}, ' ')", text(value)?);
            return Some(Term::new(
                padded,
                SqlType::Varchar(Some(*length)),
                Kind::OtherText,
            ));
        }
        (
            Operation::Cast {
                from: SqlType::Timestamp(_),
            },
            [value],
        ) if *ty == SqlType::Date => {
            return of_date(value, ty, |value| format!("CAST({value} AS DATE)"));
        }
        (
            Operation::Cast {
                from: SqlType::Date,
            },
            [value],
        ) if matches!(ty, SqlType::Timestamp(_)) => {
            return of_date(value, ty, |value| format!("CAST({value} AS DATETIME)"));
        }
        (Operation::Cast { from }, [value])
            if *ty == SqlType::Double && (from.is_integer() || *from == SqlType::Real) =>
        {
            MySql::widened(of_kind(value, |kind| !matches!(kind, Kind::Opaque))?, ty)?
        }
        (Operation::Cast { .. }, [value]) => return numbers::cast::<MySql>(value, ty),

        (Operation::Function("$length"), [value]) => format!("CHAR_LENGTH({})", text(value)?),
        (Operation::Function("$concat"), _) => {
            let parts: Option<Vec<_>> = args.iter().map(text).collect();
            return of_text(format!("CONCAT({})", parts?.join(", ")));
        }
        (Operation::Function("substr"), [value, numbers @ ..]) => {
            let numbers = numbers
                .iter()
                .map(Term::positive_integer)
                .collect::<Option<Vec<_>>>()?;
            let sql = format!("SUBSTRING({}, {})", text(value)?, numbers.iter().join(", "));
            let longest = numbers.get(1).map_or(value.ty.clone(), |length| {
                SqlType::Varchar(Some(length.unsigned_abs()))
            });
            return Some(Term::new(sql, longest, Kind::OtherText));
        }
        (
            Operation::Function(
                name @ ("$year" | "$quarter" | "$month" | "$day" | "$hour" | "$minute"),
            ),
            [value],
        ) => {
            return of_date(value, ty, |value| {
                format!("CAST({}({value}) AS SIGNED)", name[1..].to_uppercase())
            });
        }
        (
            Operation::Function("$date_trunc"),
            [
                Term {
                    value: Some(Value::Text(unit)),
                    ..
                },
                value,
            ],
        ) => {
            let pattern = match unit.to_lowercase().as_str() {
                "day" => "%Y-%m-%d",
                "month" => "%Y-%m-01",
                "year" => "%Y-01-01",
                _ => return None,
            };
            let target = cast_target(ty)?;
            return of_date(value, ty, |value| {
                format!("CAST(DATE_FORMAT({value}, '{pattern}') AS {target})")
            });
        }
        // upper, lower and trim are not here: each system has its own idea of letters and blanks.
        (Operation::Function(name), _) => return numbers::arithmetic::<MySql>(name, args, ty),
        _ => return None,
    };
    Some(Term::computed::<MySql>(sql, ty))
}

fn of_kind(term: &Term<Kind>, is_fit: fn(Kind) -> bool) -> Option<&str> {
    is_fit(term.kind).then_some(&term.sql)
}

fn text(term: &Term<Kind>) -> Option<String> {
    let is_text = |kind| {
        matches!(
            kind,
            Kind::Unicode | Kind::Ascii | Kind::OtherText | Kind::Bytes
        )
    };
    Some(format!(
        "CONVERT({} USING utf8mb4)",
        of_kind(term, is_text)?
    ))
}

/// Fails for what is not a date, as reading it does. MySQL would make up an answer.
fn of_date(
    term: &Term<Kind>,
    ty: &SqlType,
    compute: impl Fn(&str) -> String,
) -> Option<Term<Kind>> {
    let value = of_kind(term, |kind| matches!(kind, Kind::Calendar))
        .filter(|_| term.ty.zone().is_none())?;
    let sql = format!(
        "CASE WHEN {} THEN {} WHEN {} THEN NULL END",
        is_date(value),
        compute(value),
        failure(NOT_A_DATE, value)
    );
    Some(Term::computed::<MySql>(sql, ty).failing(true))
}
