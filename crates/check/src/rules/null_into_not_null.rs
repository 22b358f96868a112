use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "null-into-not-null",
    class: Class::Quality,
    would_fail: false,
    summary: "A `NULL` written to a column that is `NOT NULL`.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "The statement fails when it reaches that row.",
        flagged: "INSERT INTO users (id, name) VALUES (NULL, 'Ann')",
        better: "INSERT INTO users (id, name) VALUES (1, 'Ann')",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for store in subject
        .facts
        .stores
        .iter()
        .filter(|it| it.value.traits.is_null && !it.column.nullable)
    {
        hits.add(
            store.value.span,
            format!(
                "Column '{}' is NOT NULL, and is given NULL",
                store.column.name
            ),
            "Give it a value",
        );
    }
}

#[test]
fn cases() {
    let fires = [
        ("UPDATE users SET id = NULL WHERE age = 1", "NULL"),
        ("INSERT INTO users (id) VALUES 1, NULL", "1"),
    ];
    let quiet = [
        "UPDATE users SET age = NULL WHERE id = 1",
        "INSERT INTO users (id) SELECT buyer FROM orders",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
