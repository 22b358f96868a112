use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Block;

pub(super) const RULE: Rule = Rule {
    name: "cartesian-product",
    class: Class::Performance,
    would_fail: false,
    summary: "Relations that no condition joins.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Every row of one meets every row of the other. A relation of one row, `VALUES` and `UNNEST` do not count.",
        flagged: "SELECT 1 FROM users u, orders o WHERE o.total > 10",
        better: "SELECT 1 FROM users u JOIN orders o ON o.buyer = u.id WHERE o.total > 10",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for block in subject
        .facts
        .blocks
        .iter()
        .filter(|it| it.relations.len() > 1)
    {
        let Some(groups) = joined_groups(block) else {
            continue;
        };
        let mut large = block
            .relations
            .iter()
            .zip(groups)
            .filter(|(it, _)| !it.is_small);
        let Some((first, group)) = large.next() else {
            continue;
        };
        if let Some((apart, _)) = large.find(|(_, other)| *other != group) {
            hits.add(
                apart.span,
                format!(
                    "No condition joins {} with {}, so each row meets all of the other's",
                    apart.label(),
                    first.label()
                ),
                "Add the condition that relates them",
            );
        }
    }
}

/// For each relation, a number that it shares with those that it is joined to. `None` if unsure.
fn joined_groups(block: &Block<'_>) -> Option<Vec<usize>> {
    let mut groups = Vec::from_iter(0..block.relations.len());
    let terms = block.conditions.iter().flat_map(|(_, it)| it.conjuncts());
    let unnested = block.relations.iter().enumerate().flat_map(|(at, it)| {
        it.drawn_from
            .iter()
            .map(move |from| Some([at, *from].into()))
    });
    for named in terms.map(Block::relations_in).chain(unnested) {
        let mut named = named?;
        let Some(first) = named.pop_first() else {
            continue;
        };
        for other in named {
            let (from, to) = (groups[other], groups[first]);
            if from != to {
                groups
                    .iter_mut()
                    .filter(|it| **it == from)
                    .for_each(|it| *it = to);
            }
        }
    }
    Some(groups)
}

#[test]
fn cases() {
    let fires = [
        ("SELECT 1 FROM users CROSS JOIN orders", "orders"),
        ("hive: SELECT 1 FROM users JOIN orders", "orders"),
        ("SELECT 1 FROM users u JOIN orders o ON 1 = 1", "orders"),
        (
            "SELECT 1 FROM users u, orders o, visits v WHERE o.buyer = u.id",
            "visits",
        ),
    ];
    let quiet = [
        "SELECT 1 FROM users u, orders o, visits v WHERE o.buyer = v.user_id AND v.user_id = u.id",
        "SELECT 1 FROM users, (SELECT max(total) m FROM orders)",
        "SELECT 1 FROM users CROSS JOIN UNNEST(tags) t (tag), (VALUES 1, 2) v (x)",
        "hive: SELECT 1 FROM users LATERAL VIEW explode(tags) t AS tag",
        "hive: SELECT 1 FROM users LATERAL VIEW explode(tags) t AS tag JOIN visits v ON v.page = t.tag",
        "SELECT 1 FROM a, b WHERE x = y",
        "SELECT 1 FROM users JOIN orders USING (id)",
        "SELECT 1 FROM users u, orders o WHERE (o.buyer = u.id AND age = 1) OR (o.buyer = u.id AND age = 2)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
