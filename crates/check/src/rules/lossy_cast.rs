use tributary_spi::SqlType;

use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::{Kind, Traits, Value};
use crate::conversions::Loss;

pub(super) const RULE: Rule = Rule {
    name: "lossy-cast",
    class: Class::Quality,
    would_fail: false,
    summary: "A conversion of a column that can merge or lose its values.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Either a `CAST` to a smaller integer, a shorter text or a float, or a comparison or `UNION` that makes doubles of 64-bit integers. Above 2^53, neighbouring ids become one.",
        flagged: "SELECT count(DISTINCT CAST(id AS integer)) FROM users",
        better: "SELECT count(DISTINCT id) FROM users",
    },
    find,
};

/// A double holds every number that has fewer.
const INEXACT_DIGITS: usize = 16;

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    const AS_DOUBLES: &str = "Large values lose their last digits, since both sides become double";
    for value in subject.facts.values() {
        if let Some((from, to, loss)) = explicit(value) {
            hits.add(
                value.span,
                format!("A {from} is cast to {to}: {}", loss.consequence()),
                format!("Keep it as {from}"),
            );
        }
        let is_inexact = |[one, other]: [&Value<'_>; 2]| {
            meets_float(&one.traits, &other.traits)
                || (subject.dialect.converts_freely() && meets_long_number(one, other))
        };
        if value
            .compared()
            .any(|[one, other]| is_inexact([one, other]) || is_inexact([other, one]))
        {
            hits.add(
                value.span,
                AS_DOUBLES,
                "CAST one side to the exact type of the other",
            );
        }
    }
    for [one, other] in &subject.facts.unions {
        if meets_float(&one.traits, &other.traits) || meets_float(&other.traits, &one.traits) {
            hits.add(other.span, AS_DOUBLES, "CAST both to a decimal");
        }
    }
}

/// A cast that rounds is taken to be meant, and so is one to double, which is how to divide.
fn explicit<'v>(value: &'v Value<'_>) -> Option<(&'v SqlType, &'v SqlType, Loss)> {
    let inner = value
        .args
        .first()
        .filter(|it| value.kind == Kind::Cast && it.traits.is_stored_column())?;
    let (from, to) = (inner.ty()?, value.ty()?);
    let loss = Loss::between(from, to)?;
    let is_suspect = match loss {
        Loss::Range => from.is_integer() && to.is_integer(),
        Loss::Digits => *to == SqlType::Real,
        Loss::Characters => *from != SqlType::VARCHAR,
        _ => false,
    };
    is_suspect.then_some((from, to, loss))
}

fn meets_float(exact: &Traits, other: &Traits) -> bool {
    exact.ty == Some(SqlType::Bigint)
        && exact.is_stored_column()
        && other.is_stored_column()
        && other.ty.as_ref().is_some_and(SqlType::is_float)
}

fn meets_long_number(column: &Value<'_>, constant: &Value<'_>) -> bool {
    let is_long = |digits: &str| {
        digits.len() >= INEXACT_DIGITS && digits.bytes().all(|it| it.is_ascii_digit())
    };
    match (
        column.ty().filter(|_| !column.traits.is_constant),
        &constant.kind,
    ) {
        (Some(SqlType::Bigint), Kind::Text(digits)) => is_long(digits),
        (Some(ty), Kind::Number(digits)) => ty.is_text() && is_long(digits),
        _ => false,
    }
}

#[test]
fn cases() {
    let fires = [
        ("SELECT CAST(page AS varchar(3)) FROM visits", "page"),
        ("SELECT 1 FROM users WHERE id = score", "id = score"),
        (
            "hive: SELECT 1 FROM users WHERE name = 90071992547409931",
            "name = 90071992547409931",
        ),
        (
            "SELECT id FROM users UNION SELECT score FROM users",
            "score",
        ),
    ];
    let quiet = [
        "SELECT CAST(age AS bigint), CAST(id AS double) / 3, CAST(total AS integer) FROM users, (SELECT total FROM orders)",
        "SELECT CAST(id % 10 AS integer) FROM users",
        "hive: SELECT 1 FROM users WHERE id = '12'",
        "SELECT 1 FROM users WHERE id > 1e3 AND age = score",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
