use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Problem;

pub(super) const RULE: Rule = Rule {
    name: "column-count",
    class: Class::Quality,
    would_fail: true,
    summary: "Parts of a `UNION`, rows of `VALUES`, or a list of aliases, of different widths.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Each must have as many columns as the first.",
        flagged: "SELECT id, name FROM users UNION ALL SELECT id FROM orders",
        better: "SELECT id FROM users UNION ALL SELECT id FROM orders",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (span, problem) in &subject.facts.problems {
        match problem {
            Problem::UnionWidth(wanted, given) => hits.add(
                *span,
                format!("This part has {given} columns, and the first has {wanted}"),
                "Give every part the same columns, with NULL where one has none",
            ),
            Problem::AliasCount(wanted, given) => hits.add(
                *span,
                format!("{given} names are given to {wanted} columns"),
                "Name each column once",
            ),
            _ => {}
        }
    }
}

#[test]
fn cases() {
    let fires = [
        ("VALUES (1, 2), (3, 4, 5)", "3"),
        ("SELECT a FROM (SELECT 1, 2) t (a)", "t"),
        ("SELECT 1 EXCEPT SELECT 2, 3", "2"),
    ];
    let quiet = [
        "SELECT * FROM nowhere UNION SELECT 1",
        "VALUES (1, 2), (3, 4)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
