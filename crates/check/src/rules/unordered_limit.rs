use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "unordered-limit",
    class: Class::Quality,
    would_fail: false,
    summary: "A write of the first rows of a query that has no order.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Which rows it keeps differs from run to run.",
        flagged: "CREATE TABLE top AS SELECT id FROM orders LIMIT 10",
        better: "CREATE TABLE top AS SELECT id FROM orders ORDER BY total DESC LIMIT 10",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let orderings = subject
        .facts
        .orderings
        .iter()
        .filter(|it| it.is_outermost && it.order.is_none());
    for limit in orderings
        .filter_map(|it| it.limit)
        .filter(|_| subject.facts.target.is_some())
    {
        hits.add(
            limit,
            "With no ORDER BY, any rows may be the ones that are written",
            "Add an ORDER BY",
        );
    }
}

#[test]
fn cases() {
    let fires = [("INSERT INTO orders (id) SELECT id FROM users LIMIT 5", "5")];
    let quiet = [
        "SELECT id FROM orders LIMIT 10",
        "CREATE TABLE t AS SELECT id FROM orders LIMIT 0",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
