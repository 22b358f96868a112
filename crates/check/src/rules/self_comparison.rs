use tributary_spi::SqlType;

use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "self-comparison",
    class: Class::Quality,
    would_fail: false,
    summary: "A column that is compared with itself.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Most often one side has the wrong alias, and the join matches every row with every other.",
        flagged: "SELECT 1 FROM users u JOIN orders o ON u.id = u.id",
        better: "SELECT 1 FROM users u JOIN orders o ON u.id = o.buyer",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for value in subject.facts.values() {
        let Some((_, [left, right])) = value.comparison() else {
            continue;
        };
        // That is how to ask for NaN.
        let is_float = left.ty().is_some_and(SqlType::is_float);
        if let Some(column) = left
            .column()
            .filter(|it| it.relation.is_some() && right.column() == Some(it) && !is_float)
        {
            hits.add(
                value.span,
                format!("Column '{}' is compared with itself", column.name),
                "Name the other relation on one side",
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [(
        "SELECT 1 FROM users WHERE EXISTS (SELECT 1 FROM orders WHERE id = id)",
        "id = id",
    )];
    let quiet = [
        "SELECT 1 FROM users a JOIN users b ON a.id = b.id",
        "SELECT 1 FROM users WHERE score <> score AND 1 = 1",
        "SELECT 1 FROM users u WHERE EXISTS (SELECT 1 FROM users WHERE id = u.id)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
