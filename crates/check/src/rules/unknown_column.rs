use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Problem;

pub(super) const RULE: Rule = Rule {
    name: "unknown-column",
    class: Class::Quality,
    would_fail: true,
    summary: "A column, or a field of a row, that does not exist.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "A column that the script has added, renamed or dropped counts as it then is.",
        flagged: "SELECT nmae FROM users",
        better: "SELECT name FROM users",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (span, problem) in &subject.facts.problems {
        if let Problem::MissingColumn(name, nearest) = problem {
            let fix = nearest.as_ref().map_or(
                "Check its name, and which tables are in scope here".to_owned(),
                |it| format!("Did you mean '{it}'?"),
            );
            hits.add(*span, format!("Column '{name}' does not exist"), fix);
        }
    }
}

#[test]
fn cases() {
    let fires = [
        (
            "SELECT o.name FROM orders o JOIN users u ON o.buyer = u.id",
            "o.name",
        ),
        ("SELECT address.zap FROM users", "zap"),
        (
            "ALTER TABLE users DROP COLUMN age; SELECT age FROM users",
            "age",
        ),
        ("SELECT id AS n FROM users WHERE n > 1", "n"),
        ("INSERT INTO users (di) VALUES 1", "di"),
        ("UPDATE users SET old = 1 WHERE id = 1", "old"),
        ("SELECT 1 FROM users JOIN orders USING (name)", "name"),
        (
            "hive: SELECT o.total FROM users u LEFT SEMI JOIN orders o ON o.buyer = u.id",
            "o.total",
        ),
        (
            "flink: CREATE TABLE t (ts TIMESTAMP(3), WATERMARK FOR st AS ts - INTERVAL '5' SECOND)",
            "st",
        ),
        ("SELECT name FROM (SELECT id FROM users)", "name"),
    ];
    let quiet = [
        "SELECT address.city, u.address.city, shop.users.id FROM users u, users",
        "SELECT id AS n FROM users ORDER BY n",
        "SELECT transform(tags, t -> t || name) FROM users",
        "SELECT anything FROM nowhere",
        "SELECT (SELECT max(total) FROM orders WHERE buyer = u.id) FROM users u",
        "hive: SELECT tag, pos FROM users LATERAL VIEW posexplode(tags) t AS pos, tag",
        "hive: ALTER TABLE users ADD COLUMNS (city string); SELECT city FROM users",
        "spark: SELECT id + 1 AS n, n + 1 FROM users GROUP BY n",
        "SELECT tag FROM users, UNNEST(tags) AS t (tag)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
