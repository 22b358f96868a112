use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Kind;
use crate::tree::Body;

pub(super) const RULE: Rule = Rule {
    name: "missing-where",
    class: Class::Quality,
    would_fail: false,
    summary: "An `UPDATE` or `DELETE` of every row.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "It has no `WHERE`, or one that names no column.",
        flagged: "DELETE FROM orders",
        better: "DELETE FROM orders WHERE id = 7",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let statement = subject.statement;
    let Body::ChangeRows(change) = &statement.body else {
        return;
    };
    // Its own block is bound after those of its subqueries.
    let condition = subject
        .facts
        .blocks
        .last()
        .and_then(|it| it.conditions.first());
    let depends_on_rows = condition.is_some_and(|(_, it)| {
        it.parts()
            .any(|part| part.kind == Kind::Subquery || !part.traits.is_constant)
    });
    let is_false = matches!(
        change
            .condition
            .as_ref()
            .map(ToString::to_string)
            .as_deref(),
        Some("false" | "1 = 0" | "0 = 1")
    );
    if change.source.is_none() && !depends_on_rows && !is_false {
        hits.add(
            statement.span,
            format!("This {} is of every row of the table", statement.kind),
            "Add a WHERE that names the rows",
        );
    }
}

#[test]
fn cases() {
    let fires = [
        ("UPDATE users SET age = 1", "UPDATE"),
        ("DELETE FROM users WHERE 1 = 1", "DELETE FROM"),
        (
            "UPDATE users SET age = (SELECT 1 FROM orders WHERE id = 1)",
            "UPDATE",
        ),
    ];
    let quiet = [
        "DELETE FROM users WHERE false",
        "DELETE FROM users WHERE EXISTS (SELECT 1 FROM orders WHERE buyer = users.id)",
        "MERGE INTO users u USING orders o ON u.id = o.buyer WHEN MATCHED THEN DELETE",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
