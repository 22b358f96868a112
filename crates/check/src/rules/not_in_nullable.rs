use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Kind;

pub(super) const RULE: Rule = Rule {
    name: "not-in-nullable",
    class: Class::Quality,
    would_fail: false,
    summary: "`NOT IN` over a column that may be NULL.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "One NULL there makes the test unknown for every row, so nothing comes back.",
        flagged: "SELECT id FROM users WHERE id NOT IN (SELECT buyer FROM orders)",
        better: "SELECT id FROM users u WHERE NOT EXISTS (SELECT 1 FROM orders o WHERE o.buyer = u.id)",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let negated = subject
        .facts
        .values()
        .filter(|it| it.kind == Kind::Not)
        .filter_map(|it| it.args.first());
    for [_, subquery] in negated
        .filter(|it| it.kind == Kind::InQuery)
        .flat_map(|it| it.compared())
    {
        if subquery.traits.is_nullable {
            let column = subject.quote(subquery);
            hits.add(
                subquery.span,
                format!("{column} may be NULL, and then NOT IN passes no row"),
                format!("Use NOT EXISTS, or add WHERE {column} IS NOT NULL to the subquery"),
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [
        (
            "SELECT 1 FROM users WHERE NOT id IN (SELECT buyer + 1 FROM orders)",
            "buyer + 1",
        ),
        (
            "SELECT 1 FROM users WHERE id NOT IN (SELECT o.id FROM visits v LEFT JOIN orders o ON o.buyer = v.user_id)",
            "o.id",
        ),
        (
            "SELECT 1 FROM users WHERE id NOT IN (SELECT buyer FROM orders WHERE buyer > 1 OR id > 1)",
            "buyer",
        ),
    ];
    let quiet = [
        "SELECT 1 FROM orders WHERE buyer NOT IN (SELECT id FROM users)",
        "SELECT 1 FROM users WHERE id NOT IN (SELECT buyer FROM orders WHERE buyer IS NOT NULL)",
        "SELECT 1 FROM users WHERE id NOT IN (SELECT buyer FROM orders WHERE buyer > 0)",
        "SELECT 1 FROM users WHERE id NOT IN (SELECT coalesce(buyer, 0) FROM orders)",
        "SELECT 1 FROM users WHERE id IN (SELECT buyer FROM orders)",
        "SELECT 1 FROM users WHERE id NOT IN (SELECT x FROM nowhere)",
        "SELECT 1 FROM users WHERE id NOT IN (SELECT o.buyer FROM orders o JOIN users u ON u.id = o.buyer)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
