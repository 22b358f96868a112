use tributary_spi::SqlType;
use tributary_sql::typing;

use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::{Kind, Value};

pub(super) const RULE: Rule = Rule {
    name: "invalid-literal",
    class: Class::Quality,
    would_fail: false,
    summary: "A date or a time that does not exist.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Trino fails on it. Hive and Spark may take it for NULL, and match no row.",
        flagged: "SELECT id FROM users WHERE born = DATE '2023-02-29'",
        better: "SELECT id FROM users WHERE born = DATE '2023-02-28'",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for value in subject.facts.values() {
        let written = match &value.kind {
            Kind::Typed(ty, text)
                if (ty == "date" && text.split('-').count() > 2)
                    || (matches!(ty.as_str(), "date" | "timestamp")
                        && subject.dialect == crate::Dialect::Trino) =>
            {
                Some((value, ty.as_str(), text))
            }
            Kind::Cast if value.ty() == Some(&SqlType::Date) => {
                value.args.first().and_then(as_date)
            }
            _ => None,
        };
        let compared = value
            .compared()
            .filter(|[first, _]| first.ty() == Some(&SqlType::Date))
            .filter_map(|[_, other]| as_date(other));
        for (at, ty, text) in written.into_iter().chain(compared) {
            // Trino's parser takes no more than microseconds here, and they do not decide it.
            if !typing::is_literal(
                ty,
                text.split('.').next().unwrap_or_default(),
                subject.session,
            ) {
                hits.add(
                    at.span,
                    format!("'{text}' is no {ty}"),
                    "Write a day that exists, as year-month-day",
                );
            }
        }
    }
}

/// Text that has the shape of a date. Any other is left to the dialect's own ways.
fn as_date<'v, 'a>(value: &'v Value<'a>) -> Option<(&'v Value<'a>, &'static str, &'v String)> {
    let Kind::Text(text) = &value.kind else {
        return None;
    };
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    (text.split('-').count() == 3 && text.split('-').all(is_number))
        .then_some((value, "date", text))
}

#[test]
fn cases() {
    let fires = [
        (
            "hive: SELECT 1 FROM users WHERE born < '2024-13-01'",
            "'2024-13-01'",
        ),
        ("SELECT CAST('2024-04-31' AS date)", "'2024-04-31'"),
        (
            "SELECT TIMESTAMP '2024-01-01 25:00:00'",
            "TIMESTAMP '2024-01-01 25:00:00'",
        ),
    ];
    let quiet = [
        "SELECT DATE '2024-02-29', DATE '2024-1-5', TIMESTAMP '2024-01-01 10:00:00.123456789'",
        "SELECT DATE '${day}'",
        "SELECT 1 FROM users WHERE name = '2024-13-01'",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
