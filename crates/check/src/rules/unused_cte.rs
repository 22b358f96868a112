use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "unused-cte",
    class: Class::Style,
    would_fail: false,
    summary: "A `WITH` query that nothing reads.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Often the query after it still names the old table.",
        flagged: "WITH adults AS (SELECT id FROM users WHERE age > 17) SELECT id FROM users",
        better: "WITH adults AS (SELECT id FROM users WHERE age > 17) SELECT id FROM adults",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (name, span) in &subject.facts.unused_queries {
        hits.add(
            *span,
            format!("Nothing reads '{name}'"),
            "Remove it, or read it where it was meant to be",
        );
    }
}

#[test]
fn cases() {
    let fires = [("WITH a AS (SELECT 1), b AS (SELECT 1) SELECT 1 FROM b", "a")];
    let quiet = ["WITH a AS (SELECT 1), b AS (SELECT 1 FROM a) SELECT (SELECT 1 FROM b)"];
    super::testing::check(&RULE, &fires, &quiet);
}
