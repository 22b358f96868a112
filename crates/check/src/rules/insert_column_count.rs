use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Problem;

pub(super) const RULE: Rule = Rule {
    name: "insert-column-count",
    class: Class::Quality,
    would_fail: true,
    summary: "An `INSERT` with more or fewer values than columns.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "A partition that is given no value takes a column at the end of the query.",
        flagged: "INSERT INTO visits SELECT id FROM users",
        better: "INSERT INTO visits (user_id) SELECT id FROM users",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (span, problem) in &subject.facts.problems {
        if let Problem::InsertWidth(wanted, given) = problem {
            hits.add(
                *span,
                format!("{given} values are inserted into {wanted} columns"),
                "Give a value for each column, or list those that have one",
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [
        (
            "hive: INSERT OVERWRITE TABLE events PARTITION (day) SELECT 1, 2, 3",
            "events",
        ),
        (
            "MERGE INTO visits v USING users u ON false WHEN NOT MATCHED THEN INSERT VALUES (u.id)",
            "INSERT",
        ),
    ];
    let quiet = [
        "hive: INSERT OVERWRITE TABLE events PARTITION (day = '2024-01-01') SELECT 1, 2, 3",
        "hive: INSERT INTO events PARTITION (day) SELECT 1, 2, 3, 'x'",
        "INSERT INTO visits SELECT * FROM nowhere",
        "flink: CREATE TABLE t (a INT, p AS PROCTIME()); INSERT INTO t VALUES (1)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
