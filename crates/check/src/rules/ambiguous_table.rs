use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Problem;
use crate::world::Absence;

pub(super) const RULE: Rule = Rule {
    name: "ambiguous-table",
    class: Class::Quality,
    would_fail: false,
    summary: "A name that could mean two tables.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Two relations of a `FROM` have one name, or several catalogs have the table and the script names none.",
        flagged: "SELECT 1 FROM users t JOIN orders t ON true",
        better: "SELECT 1 FROM users u JOIN orders o ON o.buyer = u.id",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (span, problem) in &subject.facts.problems {
        match problem {
            Problem::RepeatedRelation(name) => hits.add(
                *span,
                format!("Two relations here are called '{name}'"),
                "Give each an alias of its own",
            ),
            Problem::MissingTable(name, Absence::Ambiguous(catalogs)) => hits.add(
                *span,
                format!(
                    "Table '{name}' is in the catalogs {}",
                    catalogs.join(" and ")
                ),
                "Name its catalog",
            ),
            _ => {}
        }
    }
}

#[test]
fn cases() {
    let fires = [
        ("SELECT 1 FROM users, users", "users"),
        (
            "CREATE TABLE a.s.t (x int); CREATE TABLE b.s.t (x int); SELECT 1 FROM s.t",
            "s.t",
        ),
    ];
    let quiet = [
        "SELECT 1 FROM users a, users b",
        "SELECT (SELECT 1 FROM users) FROM users",
        "CREATE TABLE a.s.t (x int); SELECT x FROM s.t",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
