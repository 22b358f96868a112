//! Which functions and casts PostgreSQL can compute as Trino does, and how.

use itertools::Itertools;
use tributary_remote_sql::numbers::{self, ExactNumbers};
use tributary_remote_sql::{Dialect, Operation, Term, Use};
use tributary_spi::{SqlType, Value};

use crate::dialect::{Kind, PostgreSql};
use crate::types::declaration;

impl ExactNumbers for PostgreSql {
    const MOST_DIGITS: (u8, u8) = (u8::MAX, u8::MAX);

    fn widened(number: &str, ty: &SqlType) -> Option<String> {
        Some(format!("CAST({number} AS {})", declaration(ty)?))
    }

    /// It has no tinyint.
    fn checked(number: &str, ty: &SqlType) -> Option<String> {
        Self::widened(number, ty).filter(|_| *ty != SqlType::Tinyint)
    }

    fn quotient(dividend: &str, divisor: &str, of_integers: bool) -> String {
        match of_integers {
            true => format!("({dividend} / {divisor})"),
            false => format!("div({dividend}, {divisor})"),
        }
    }
}

pub fn write(operation: Operation<'_>, args: &[Term<Kind>], ty: &SqlType) -> Option<Term<Kind>> {
    let values: Option<Vec<_>> = args
        .iter()
        .map(|arg| Some(PostgreSql::form(arg, Use::Value)?.sql))
        .collect();
    let values = values?;
    let is_calendar = |term: &Term<Kind>| matches!(term.ty, SqlType::Date | SqlType::Timestamp(_));
    let sql = match (operation, args, &values[..]) {
        (Operation::Ordered, ..) => format!(
            "({} = 0)",
            values
                .iter()
                .map(|float| format!("({float} = 'NaN')::int"))
                .join(" + ")
        ),
        (Operation::PlainZero, _, [float]) => format!("({float} + '0')"),
        // As it is, the column's index can answer a prefix.
        (
            Operation::Like(pattern),
            [
                Term {
                    kind:
                        Kind::Text {
                            deterministic: true,
                            padded: false,
                            ..
                        },
                    sql: text,
                    ..
                },
            ],
            _,
        )
        | (Operation::Like(pattern), _, [text]) => format!("({text} LIKE {pattern} ESCAPE '!')"),

        (
            Operation::Cast {
                from: SqlType::Char(length),
            },
            _,
            [text],
        ) if *ty == SqlType::VARCHAR => format!("rpad({text}, {length})"),
        (
            Operation::Cast {
                from: SqlType::Timestamp(_),
            },
            _,
            [value],
        ) if *ty == SqlType::Date => format!("CAST({value} AS date)"),
        (
            Operation::Cast {
                from: SqlType::Date,
            },
            _,
            [value],
        ) if matches!(ty, SqlType::Timestamp(_)) => {
            format!("CAST({value} AS timestamp)")
        }
        (Operation::Cast { from }, _, [value])
            if *ty == SqlType::Double && (from.is_integer() || *from == SqlType::Real) =>
        {
            PostgreSql::widened(value, ty)?
        }
        (Operation::Cast { .. }, [value], _) => return numbers::cast::<PostgreSql>(value, ty),

        (Operation::Function("$length"), _, [text]) => format!("CAST(length({text}) AS bigint)"),
        (Operation::Function("$concat"), ..) => format!("({})", values.join(" || ")),
        (Operation::Function("substr"), [_, numbers @ ..], [text, ..]) => {
            let numbers = numbers
                .iter()
                .map(Term::positive_integer)
                .collect::<Option<Vec<_>>>()?;
            format!("substr({text}, {})", numbers.iter().join(", "))
        }
        // It has no year 0.
        (Operation::Function("$year"), [day], [value]) if is_calendar(day) => {
            format!(
                "(CAST(extract(year FROM {value}) AS bigint) + ({value} < DATE '0001-01-01')::int)"
            )
        }
        (
            Operation::Function(name @ ("$quarter" | "$month" | "$day" | "$hour" | "$minute")),
            [day],
            [value],
        ) if is_calendar(day) => {
            format!(
                "CAST(extract({} FROM CAST({value} AS timestamp)) AS bigint)",
                &name[1..]
            )
        }
        (
            Operation::Function("$date_trunc"),
            [
                Term {
                    value: Some(Value::Text(unit)),
                    ..
                },
                day,
            ],
            [_, value],
        ) if is_calendar(day) => {
            let unit = ["day", "week", "month", "quarter", "year"]
                .into_iter()
                .find(|it| it.eq_ignore_ascii_case(unit))?;
            format!(
                "CAST(date_trunc('{unit}', CAST({value} AS timestamp)) AS {})",
                declaration(ty)?
            )
        }
        // upper, lower and trim are not here: each system has its own idea of letters and blanks.
        // Nor is arithmetic of floats, which fails there where it gives infinity or zero here.
        (Operation::Function(name), ..) => {
            return numbers::arithmetic::<PostgreSql>(name, args, ty);
        }
        _ => return None,
    };
    Some(Term::computed::<PostgreSql>(sql, ty))
}
