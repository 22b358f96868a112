use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "banned-statement",
    class: Class::Quality,
    would_fail: false,
    summary: "A kind of statement that the policy bans.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "`bannedStatements` lists their first words, such as `DROP SCHEMA` or `ALTER TABLE DROP PARTITION`. By default it has `TRUNCATE`.",
        flagged: "TRUNCATE TABLE orders",
        better: "DELETE FROM orders WHERE placed < DATE '2020-01-01'",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let statement = subject.statement;
    let is_banned = |banned: &String| {
        let banned = banned
            .to_uppercase()
            .replace("DATABASE", "SCHEMA")
            .replace("TRUNCATE TABLE", "TRUNCATE");
        let mut words = statement.kind.split(' ');
        !banned.trim().is_empty() && banned.split_whitespace().all(|it| words.next() == Some(it))
    };
    if subject.policy.banned_statements.iter().any(is_banned) {
        hits.add(
            statement.span,
            format!("{} is banned here", statement.kind),
            "Do it another way, or ask the administrator",
        );
    }
}

#[test]
fn cases() {
    let fires = [
        (
            "hive: DROP DATABASE IF EXISTS shop CASCADE",
            "DROP DATABASE",
        ),
        (
            "hive: ALTER TABLE events DROP IF EXISTS PARTITION (day = '1')",
            "ALTER TABLE",
        ),
    ];
    let quiet = [
        "DROP TABLE orders",
        "ALTER TABLE users DROP COLUMN age",
        "SELECT truncate(score) FROM users",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
