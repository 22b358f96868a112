use std::cmp::Ordering;
use std::collections::HashMap;

use datafusion::logical_expr::Operator;
use tributary_spi::SqlType;

use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::{Kind, Value};

pub(super) const RULE: Rule = Rule {
    name: "impossible-condition",
    class: Class::Quality,
    would_fail: false,
    summary: "A condition that no row can meet.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "`AND` where `OR` was meant, or a range that is written backwards.",
        flagged: "SELECT id FROM users WHERE age = 20 AND age = 30",
        better: "SELECT id FROM users WHERE age IN (20, 30)",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for value in subject.facts.values() {
        if let (Kind::Between, [tested, low, high]) = (&value.kind, value.args.as_slice())
            && order(tested, low, high) == Some(Ordering::Greater)
        {
            hits.add(
                value.span,
                "The range ends before it begins",
                "Swap its ends",
            );
        }
    }
    for (_, condition) in subject.facts.blocks.iter().flat_map(|it| &it.conditions) {
        let mut required = HashMap::new();
        for term in condition.conjuncts() {
            let Some((Operator::Eq, [left, constant])) = term.comparison() else {
                continue;
            };
            let Some(column) = left.column().filter(|it| it.relation.is_some()) else {
                continue;
            };
            let earlier = *required
                .entry((column.level, column.relation, &column.name))
                .or_insert(constant);
            if order(left, earlier, constant).is_some_and(Ordering::is_ne) {
                hits.add(
                    term.span,
                    format!(
                        "Column '{}' cannot be both {} and {}",
                        column.name,
                        subject.quote(earlier),
                        subject.quote(constant)
                    ),
                    "Use IN or OR",
                );
            }
        }
    }
}

/// Of two constants as `tested` is compared with them, where that is sure.
fn order(tested: &Value<'_>, one: &Value<'_>, other: &Value<'_>) -> Option<Ordering> {
    let is_day = |text: &str| text.len() == "2024-01-31".len();
    match (&one.kind, &other.kind) {
        (Kind::Number(one), Kind::Number(other)) => {
            one.parse::<f64>().ok()?.partial_cmp(&other.parse().ok()?)
        }
        (Kind::Text(one), Kind::Text(other)) if matches!(tested.ty()?, SqlType::Varchar(_)) => {
            Some(one.cmp(other))
        }
        (Kind::Typed(ty, one), Kind::Typed(_, other))
            if ty == "date" && is_day(one) && is_day(other) =>
        {
            Some(one.cmp(other))
        }
        _ => None,
    }
}

#[test]
fn cases() {
    let fires = [
        (
            "SELECT 1 FROM users WHERE age BETWEEN 30 AND 20",
            "age BETWEEN 30 AND 20",
        ),
        (
            "SELECT 1 FROM users WHERE name = 'a' AND id = 1 AND name = 'b'",
            "name = 'b'",
        ),
        (
            "SELECT 1 FROM users WHERE born BETWEEN DATE '2024-02-01' AND DATE '2024-01-01'",
            "born BETWEEN DATE '2024-02-01' AND DATE '2024-01-01'",
        ),
    ];
    let quiet = [
        "SELECT 1 FROM users WHERE age = 1 AND age = 1.0",
        "SELECT 1 FROM users WHERE age BETWEEN -5 AND -1 AND (id = 1 OR id = 2)",
        "SELECT 1 FROM users a, users b WHERE a.age = 1 AND b.age = 2",
        "SELECT 1 FROM users WHERE 1 = 0",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
