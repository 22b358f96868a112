use datafusion::logical_expr::Operator;

use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Kind;

pub(super) const RULE: Rule = Rule {
    name: "null-comparison",
    class: Class::Quality,
    would_fail: false,
    summary: "`= NULL`, `<> NULL` and the like.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "A comparison with NULL is never true.",
        flagged: "SELECT id FROM users WHERE name = NULL",
        better: "SELECT id FROM users WHERE name IS NULL",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for value in subject.facts.values() {
        let Some([one, other]) = value.compared().find(|pair| {
            pair.iter()
                .any(|it| it.traits.is_null && it.column().is_none() && it.kind != Kind::Subquery)
        }) else {
            continue;
        };
        let tested = subject.quote(if one.traits.is_null { other } else { one });
        let fix = match value.kind {
            Kind::Compare(Operator::IsDistinctFrom | Operator::IsNotDistinctFrom) => continue,
            Kind::Compare(Operator::NotEq) => format!("Write {tested} IS NOT NULL"),
            _ => format!("Write {tested} IS NULL"),
        };
        hits.add(value.span, "A comparison with NULL is never true", fix);
    }
}

#[test]
fn cases() {
    let fires = [
        ("SELECT 1 FROM users WHERE NULL <> name", "NULL <> name"),
        (
            "SELECT 1 FROM users WHERE age NOT IN (1, NULL)",
            "age NOT IN (1, NULL)",
        ),
        (
            "SELECT CASE age WHEN NULL THEN 1 END FROM users",
            "age WHEN NULL",
        ),
    ];
    let quiet = [
        "UPDATE users SET name = NULL WHERE id = 1",
        "SELECT 1 FROM users WHERE name IS DISTINCT FROM NULL",
        "hive: SELECT 1 FROM users WHERE name <=> NULL",
        "SELECT 1 FROM (SELECT NULL a UNION SELECT 1) WHERE a = 1",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
