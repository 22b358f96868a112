use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Problem;
use crate::world::Absence;

pub(super) const RULE: Rule = Rule {
    name: "unknown-table",
    class: Class::Quality,
    would_fail: true,
    summary: "A table or view that does not exist.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "With neither catalogs nor DDL to go by, this only warns, once for each table.",
        flagged: "SELECT id FROM usres",
        better: "SELECT id FROM users",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (span, problem) in &subject.facts.problems {
        if let Problem::MissingTable(name, absence) = problem {
            let advice = |nearest: &Option<String>, otherwise: &str| {
                nearest
                    .as_ref()
                    .map_or(otherwise.to_owned(), |it| format!("Did you mean '{it}'?"))
            };
            match absence {
                Absence::NotFound(nearest) => hits.add(
                    *span,
                    format!("Table '{name}' does not exist"),
                    advice(nearest, "Check its name, and the catalog and schema in use"),
                ),
                Absence::Dropped => hits.add(
                    *span,
                    format!("Table '{name}' was dropped or renamed earlier in the script"),
                    "Move this statement before that one",
                ),
                Absence::NoMetadata(nearest) => hits.add_doubtful(
                    *span,
                    format!("Nothing is known of table '{name}', so its columns are not checked"),
                    advice(
                        nearest,
                        "Give its definition with --ddl, or its catalog with --server or --etc",
                    ),
                ),
                Absence::Unreachable(cause) => hits.add(
                    *span,
                    format!("Table '{name}' cannot be looked up: {cause}"),
                    "Check again when its catalog answers",
                ),
                Absence::Ambiguous(_) => {}
            }
        }
    }
}

#[test]
fn cases() {
    let fires = [
        ("INSERT INTO nowhere VALUES 1", "nowhere"),
        ("DROP TABLE users; SELECT 1 FROM users", "users"),
        (
            "ALTER TABLE users RENAME TO people; SELECT 1 FROM shop.users",
            "shop.users",
        ),
        ("SELECT o.* FROM users u", "o.*"),
        ("USE ods; SELECT 1 FROM users", "users"),
    ];
    let quiet = [
        "DROP TABLE IF EXISTS nowhere",
        "CREATE TABLE t (a int); SELECT a FROM t",
        "WITH t AS (SELECT 1 a) SELECT a FROM t",
        "ALTER TABLE users RENAME TO people; SELECT id FROM people",
        "spark: CREATE TEMP VIEW v AS SELECT 1 a; USE ods; SELECT a FROM v",
        "EXPLAIN DROP TABLE users; SELECT 1 FROM users",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
