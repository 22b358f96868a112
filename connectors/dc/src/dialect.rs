//! Trino's SQL. It means there what it means here, so the work is to spell a plan's steps as the
//! calls that they were made from.

use itertools::Itertools;
use tributary_remote_sql::{
    Abilities, Call, Condition, Constant, Dialect, Operation, Pushdown, Term, Use, numbers,
    standard_literal,
};
use tributary_spi::{SqlType, Value};
use tributary_sql::{function_of_kernel, spell_type};

/// Aggregates that are told their result's type by one more argument.
const TYPED_AGGREGATES: &[&str] = &[
    "$approx_percentile",
    "$corr",
    "$covar_pop",
    "$covar_samp",
    "$max_by",
    "$min_by",
    "$stddev_pop",
    "$stddev_samp",
    "$var_pop",
    "$var_samp",
];

pub struct TrinoSql;

impl Dialect for TrinoSql {
    type Kind = ();

    const QUOTE: &'static str = "\"";

    fn text_literal(text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    fn literal(ty: &SqlType, value: &Value) -> Option<String> {
        let literal = standard_literal::<Self>(ty, value)?;
        Some(match ty {
            SqlType::Decimal { .. } => format!("DECIMAL '{literal}'"),
            // Its digits without the sign are no bigint.
            SqlType::Bigint if *value == Value::Integer(i64::MIN) => format!("BIGINT '{literal}'"),
            SqlType::Char(_) => format!("CHAR {literal}"),
            SqlType::Uuid => format!("UUID {literal}"),
            SqlType::TimestampWithZone(..) => format!("{} UTC'", literal.strip_suffix('\'')?),
            _ => literal,
        })
    }

    fn constant(ty: &SqlType, value: &Constant) -> Option<String> {
        let name = match ty {
            // openLooKeng has no precisions.
            SqlType::Timestamp(_) => "timestamp".to_owned(),
            SqlType::TimestampWithZone(..) => "timestamp with time zone".to_owned(),
            // A layout does not tell whether it is a time with a zone, or what is within it.
            SqlType::Time(_) | SqlType::Array(_) | SqlType::Map(..) | SqlType::Row(_) => {
                return None;
            }
            _ => spell_type(ty),
        };
        Some(match (value, ty) {
            (Constant::Null, _) => format!("CAST(NULL AS {name})"),
            (Constant::Float(number), _) => {
                format!(
                    "CAST('{}' AS {name})",
                    format!("{number:e}").replace("inf", "Infinity")
                )
            }
            (Constant::Other(Value::Integer(number)), _) if ty.is_integer() => {
                format!("{} '{number}'", name.to_uppercase())
            }
            (Constant::Other(value), SqlType::Decimal { .. }) => {
                format!("CAST({} AS {name})", Self::literal(ty, value)?)
            }
            (Constant::Other(value), _) => Self::literal(ty, value)?,
        })
    }

    fn kind_of(_: &SqlType) {}

    fn pushdown((): (), _: &Condition<'_>, _: &str) -> Pushdown {
        Pushdown::Exact
    }

    fn form(term: &Term<()>, _: Use) -> Option<Term<()>> {
        Some(term.clone())
    }

    /// With `NULLS FIRST`, Trino takes NaN for the least number and not the greatest.
    fn sort_key(
        Term { sql, ty, .. }: &Term<()>,
        direction: &str,
        nulls_first: Option<bool>,
    ) -> String {
        match nulls_first {
            Some(true) if ty.is_float() => {
                format!("({sql} IS NULL) DESC, {sql} {direction} NULLS LAST")
            }
            Some(true) => format!("{sql} {direction} NULLS FIRST"),
            _ => format!("{sql} {direction} NULLS LAST"),
        }
    }

    fn operation(
        operation: Operation<'_>,
        args: &[Term<()>],
        ty: &SqlType,
        abilities: Abilities,
    ) -> Option<Term<()>> {
        let can_fail =
            |sql: String, ty: &SqlType| Some(Term::new(sql, ty.clone(), ()).failing(true));
        let sql = match (operation, args) {
            (Operation::Ordered, _) => format!(
                "({} = 0)",
                args.iter()
                    .map(|float| format!("CAST(is_nan({}) AS integer)", float.sql))
                    .join(" + ")
            ),
            (Operation::PlainZero, [float]) => format!("({} + CAST(0 AS {ty}))", float.sql),
            (
                Operation::Like(pattern),
                [
                    Term {
                        sql,
                        ty: SqlType::Varchar(_),
                        ..
                    },
                ],
            ) => format!("({sql} LIKE {pattern} ESCAPE '!')"),
            (Operation::Cast { from }, [value]) => return cast(value, from, ty, abilities),
            (Operation::Function("$negate"), [value]) if is_number(ty) => {
                return Some(
                    Term::new(format!("(- {})", value.sql), ty.clone(), ())
                        .failing(ty.is_integer()),
                );
            }
            (Operation::Function(name), [left, right])
                if is_number(ty)
                    && let Some(sign) = sign_of(name) =>
            {
                let sql = format!("({} {sign} {})", left.sql, right.sql);
                return Some(
                    Term::new(sql, ty.clone(), ()).failing(arithmetic_can_fail(sign, right, ty)),
                );
            }
            (
                Operation::Function("substr" | "$substring"),
                [
                    Term {
                        ty: text @ SqlType::Varchar(_),
                        ..
                    },
                    ..,
                ],
            ) => {
                return Some(Term::new(call("substr", args), text.clone(), ()));
            }
            (
                Operation::Function("$date_trunc"),
                [
                    _,
                    Term {
                        ty: day @ (SqlType::Date | SqlType::Timestamp(_)),
                        ..
                    },
                ],
            ) => {
                return can_fail(call("date_trunc", args), day);
            }
            (Operation::Function(kernel), _) if abilities.all_functions || is_total(kernel) => {
                let types: Vec<_> = args.iter().map(|arg| arg.ty.clone()).collect();
                let has_zone = types.iter().any(|ty| ty.without_zones() != *ty);
                let (name, ty) = function_of_kernel(kernel, &types).filter(|_| !has_zone)?;
                return Some(Term::new(call(name, args), ty, ()).failing(!is_total(kernel)));
            }
            _ => return None,
        };
        Some(Term::new(sql, ty.clone(), ()))
    }

    fn aggregate(name: &str, args: &[Term<()>], ty: &SqlType, call: Call<'_>) -> Option<Term<()>> {
        let first = args.first().map(|arg| &arg.ty);
        let (function, args, ty) = match (name, args) {
            ("count" | "row_number" | "rank" | "dense_rank" | "percent_rank" | "cume_dist", _) => {
                (name, args, ty)
            }
            ("$ntile" | "$sum" | "$avg" | "$bool_and" | "$bool_or", [_]) => (&name[1..], args, ty),
            ("$sum_double", [_]) => ("sum", args, ty),
            ("$avg_double", [_]) => ("avg", args, ty),
            ("$any_value", [_]) => ("arbitrary", args, first?),
            ("min" | "max", [_]) => (name, args, first?),
            ("$lag" | "$lead" | "$first_value" | "$last_value" | "$nth_value", [_] | [_, _]) => {
                (&name[1..], args, first?)
            }
            (_, [args @ .., _]) if TYPED_AGGREGATES.contains(&name) => (&name[1..], args, first?),
            _ => return None,
        };
        Some(Term::new(
            call(function, &args.iter().map(|arg| &arg.sql).join(", ")),
            ty.clone(),
            (),
        ))
    }
}

fn call(name: &str, args: &[Term<()>]) -> String {
    format!("{name}({})", args.iter().map(|arg| &arg.sql).join(", "))
}

fn is_number(ty: &SqlType) -> bool {
    ty.is_float() || ty.digits().is_some()
}

fn sign_of(kernel: &str) -> Option<char> {
    let signs = [
        ("$add", '+'),
        ("$subtract", '-'),
        ("$multiply", '*'),
        ("$divide", '/'),
        ("$modulus", '%'),
    ];
    signs
        .into_iter()
        .find(|(name, _)| *name == kernel)
        .map(|(_, sign)| sign)
}

fn arithmetic_can_fail(sign: char, right: &Term<()>, ty: &SqlType) -> bool {
    let divides = matches!(sign, '/' | '%');
    match ty {
        SqlType::Real | SqlType::Double => false,
        SqlType::Decimal { precision, .. } => {
            *precision == SqlType::MAX_DECIMAL_PRECISION
                || (divides && !numbers::is_harmless_divisor(right))
        }
        _ => !divides || !numbers::is_harmless_divisor(right),
    }
}

/// They have a result for any arguments, and openLooKeng has them too.
fn is_total(kernel: &str) -> bool {
    matches!(
        kernel,
        "$length"
            | "$lower"
            | "$upper"
            | "$trim"
            | "$ltrim"
            | "$rtrim"
            | "$year"
            | "$quarter"
            | "$month"
            | "$day"
            | "$hour"
            | "$minute"
            | "$is_nan"
    )
}

fn cast(value: &Term<()>, from: &SqlType, to: &SqlType, abilities: Abilities) -> Option<Term<()>> {
    let of_numbers = is_number(from) && is_number(to);
    // What a zone or a time of day is cast to depends on the session, and on the day.
    let is_fixed = |ty: &SqlType| {
        ty.without_zones() == *ty
            && !matches!(
                ty,
                SqlType::Time(_) | SqlType::Array(_) | SqlType::Map(..) | SqlType::Row(_)
            )
    };
    if !(of_numbers || abilities.all_functions && is_fixed(from) && is_fixed(to)) {
        return None;
    }
    // A plan leaves out the casts that change no value, such as to a longer type.
    let operand = match (&value.ty, from) {
        (SqlType::Varchar(_), SqlType::Varchar(_)) => value.sql.clone(),
        (SqlType::Char(_), SqlType::Char(_)) | (SqlType::Timestamp(_), SqlType::Timestamp(_)) => {
            format!("CAST({} AS {from})", value.sql)
        }
        (own, _) => (own == from).then(|| value.sql.clone())?,
    };
    let is_total = numbers::is_lossless(from, to)
        || (of_numbers && to.is_float())
        || (from.is_text() && to.is_text());
    Some(
        Term::new(
            format!("CAST({operand} AS {})", spell_type(to)),
            to.clone(),
            (),
        )
        .failing(!is_total),
    )
}
