use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "subquery-order",
    class: Class::Performance,
    would_fail: false,
    summary: "An `ORDER BY` in a subquery that has no `LIMIT`.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "The order is lost on the way out, so it is either wasted or wrongly relied on.",
        flagged: "SELECT id FROM (SELECT id FROM users ORDER BY age)",
        better: "SELECT id FROM users ORDER BY age",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let orderings = subject
        .facts
        .orderings
        .iter()
        .filter(|it| !it.is_outermost && it.limit.is_none());
    for order in orderings.filter_map(|it| it.order) {
        hits.add(
            order,
            "A subquery's order does not reach the query around it",
            "Move the ORDER BY to the outermost query, or into the aggregate that needs it",
        );
    }
}

#[test]
fn cases() {
    let fires = [(
        "WITH w AS (SELECT id FROM users ORDER BY age) SELECT id FROM w",
        "age",
    )];
    let quiet = [
        "SELECT id FROM (SELECT id FROM users ORDER BY age LIMIT 3)",
        "SELECT rank() OVER (ORDER BY age) FROM users",
        "hive: SELECT id FROM (SELECT id FROM users DISTRIBUTE BY id SORT BY age) t",
        "(SELECT id FROM users ORDER BY id)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
