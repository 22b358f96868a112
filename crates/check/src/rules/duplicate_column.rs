use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Problem;

pub(super) const RULE: Rule = Rule {
    name: "duplicate-column",
    class: Class::Quality,
    would_fail: true,
    summary: "A table, a view or an `INSERT` that has a column twice.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "`SELECT *` over a join is the usual cause.",
        flagged: "CREATE TABLE t AS SELECT * FROM users u JOIN orders o ON o.buyer = u.id",
        better: "CREATE TABLE t AS SELECT u.name, o.total FROM users u JOIN orders o ON o.buyer = u.id",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (span, problem) in &subject.facts.problems {
        if let Problem::RepeatedColumn(name) = problem {
            hits.add(
                *span,
                format!("Column '{name}' is there twice"),
                "Rename one of them, or leave it out",
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [
        ("CREATE TABLE t (a int, A int)", "A"),
        ("INSERT INTO users (id, id) VALUES (1, 2)", "id"),
    ];
    let quiet = [
        "SELECT id, id FROM users",
        "CREATE TABLE t AS SELECT * FROM users JOIN orders USING (id)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
