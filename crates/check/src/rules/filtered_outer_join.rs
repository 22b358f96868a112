use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Clause;

pub(super) const RULE: Rule = Rule {
    name: "filtered-outer-join",
    class: Class::Style,
    would_fail: false,
    summary: "A `WHERE` that drops the rows which an outer join has kept.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "It is then an inner join, which is either a mistake or should be written so.",
        flagged: "SELECT u.id FROM users u LEFT JOIN orders o ON o.buyer = u.id WHERE o.total > 10",
        better: "SELECT u.id FROM users u LEFT JOIN orders o ON o.buyer = u.id AND o.total > 10",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for block in &subject.facts.blocks {
        let filters = block
            .conditions
            .iter()
            .filter(|(clause, _)| *clause == Clause::Where);
        for term in filters
            .flat_map(|(_, it)| it.conjuncts())
            .filter(|it| it.kind != crate::bind::Kind::Not)
        {
            let mut relations = term
                .rejects_null_in()
                .filter_map(|it| block.relations.get(it.relation?));
            if let Some(relation) = relations.find(|it| it.is_optional) {
                hits.add(term.span, format!("This drops the rows that have no match in {}, so the outer join is an inner one", relation.label()), "Move it into the ON, or write an inner join");
            }
        }
    }
}

#[test]
fn cases() {
    let fires = [(
        "SELECT 1 FROM orders o RIGHT JOIN users u ON o.buyer = u.id WHERE o.id IN (1, 2)",
        "o.id IN (1, 2)",
    )];
    let quiet = [
        "SELECT 1 FROM users u LEFT JOIN orders o ON o.buyer = u.id WHERE o.id IS NULL AND u.age > 1",
        "SELECT 1 FROM users u LEFT JOIN orders o ON o.buyer = u.id WHERE coalesce(o.total, 0) < 5 AND (o.id = 1 OR o.id IS NULL)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
