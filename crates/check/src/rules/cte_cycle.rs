use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Problem;

pub(super) const RULE: Rule = Rule {
    name: "cte-cycle",
    class: Class::Quality,
    would_fail: true,
    summary: "A `WITH` query or a view that reads itself.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Without `RECURSIVE`, a `WITH` query sees only those before it.",
        flagged: "WITH a AS (SELECT x FROM b), b AS (SELECT x FROM a) SELECT x FROM b",
        better: "WITH a AS (SELECT 1 AS x), b AS (SELECT x FROM a) SELECT x FROM b",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (span, problem) in &subject.facts.problems {
        if let Problem::Cycle(name) = problem {
            hits.add(*span, format!("'{name}' is read before its own definition has ended"), "Define each query before those that read it. One that is to read itself needs WITH RECURSIVE and a UNION");
        }
    }
}

#[test]
fn cases() {
    let fires = [
        ("WITH t AS (SELECT x FROM t) SELECT x FROM t", "t"),
        ("WITH RECURSIVE t AS (SELECT x FROM t) SELECT x FROM t", "t"),
        (
            "CREATE VIEW a AS SELECT 1 x; CREATE VIEW b AS SELECT x FROM a; CREATE OR REPLACE VIEW a AS SELECT x FROM b; SELECT x FROM a",
            "SELECT",
        ),
    ];
    let quiet = [
        "WITH users AS (SELECT id FROM users) SELECT id FROM users",
        "WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 4) SELECT n FROM t",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
