use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Problem;

pub(super) const RULE: Rule = Rule {
    name: "ambiguous-column",
    class: Class::Quality,
    would_fail: true,
    summary: "A column name that several relations have.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "A query that works today can meet this when a table gains a column.",
        flagged: "SELECT id FROM users JOIN orders ON buyer = users.id",
        better: "SELECT users.id FROM users JOIN orders ON buyer = users.id",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (span, problem) in &subject.facts.problems {
        if let Problem::AmbiguousColumn(name, owners) = problem {
            hits.add(
                *span,
                format!("Column '{name}' is in {}", owners.join(" and ")),
                "Put the name or alias of its relation before it",
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [("SELECT a FROM (SELECT 1 a, 2 a)", "a")];
    let quiet = [
        "SELECT id FROM users JOIN orders USING (id)",
        "SELECT u.id FROM users u, orders o ORDER BY id",
        "SELECT (SELECT id FROM orders) FROM users",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
