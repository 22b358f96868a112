use super::{Hits, Rule, Subject};
use crate::Class;
use crate::Dialect;
use crate::conversions::Family;

pub(super) const RULE: Rule = Rule {
    name: "type-mismatch",
    class: Class::Quality,
    would_fail: true,
    summary: "A comparison that Trino refuses, such as a date with a string.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "The other dialects convert one side, so it is not reported for them.",
        flagged: "SELECT id FROM users WHERE born > '2000-01-01'",
        better: "SELECT id FROM users WHERE born > DATE '2000-01-01'",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for value in subject
        .facts
        .values()
        .filter(|_| subject.dialect == Dialect::Trino)
    {
        let mut types = value
            .compared()
            .filter_map(|[one, other]| one.ty().zip(other.ty()));
        if let Some((one, other)) = types.find(|(one, other)| {
            Family::of(one)
                .zip(Family::of(other))
                .is_some_and(|(one, other)| one != other)
        }) {
            hits.add(
                value.span,
                format!("{one} cannot be compared with {other}"),
                "CAST one side, or write the constant with its type, as in DATE '2024-01-31'",
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [("SELECT 1 FROM users WHERE id IN (1, '2')", "id IN (1, '2')")];
    let quiet = [
        "hive: SELECT id FROM users WHERE born > '2000-01-01'",
        "SELECT 1 FROM users WHERE id = 1.5 AND born < now() AND name = ?",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
