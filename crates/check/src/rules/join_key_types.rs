use datafusion::logical_expr::Operator;
use tributary_spi::SqlType;

use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::{Block, Kind, Value};
use crate::conversions::Family;

pub(super) const RULE: Rule = Rule {
    name: "join-key-types",
    class: Class::Quality,
    would_fail: false,
    summary: "A join on keys of different kinds, such as text and number.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Hive and Spark compare them as doubles, so `'01'` meets 1 and large ids meet their neighbours. Integers of different widths are fine.",
        flagged: "hive: SELECT 1 FROM users u JOIN orders o ON u.name = o.buyer",
        better: "hive: SELECT 1 FROM users u JOIN orders o ON u.name = CAST(o.buyer AS string)",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let conditions = subject.facts.blocks.iter().flat_map(|it| &it.conditions);
    for term in conditions.flat_map(|(_, condition)| condition.parts()) {
        let Some([left, right]) = keys(term) else {
            continue;
        };
        if let Some((one, other)) = left
            .ty()
            .zip(right.ty())
            .filter(|(one, other)| differ(one, other))
        {
            hits.add(
                term.span,
                format!("The join compares {one} with {other}"),
                "CAST one key to the type of the other, or store both alike",
            );
        }
    }
}

fn keys<'v, 'a>(term: &'v Value<'a>) -> Option<[&'v Value<'a>; 2]> {
    let [left, right] = term.compared().next()?;
    let is_of_a_table =
        |value: &Value<'_>| !value.traits.is_constant && value.columns().next().is_some();
    let joins = match term.kind {
        Kind::InQuery => is_of_a_table(left),
        Kind::Compare(Operator::Eq | Operator::IsNotDistinctFrom) => {
            is_of_a_table(left)
                && is_of_a_table(right)
                && Block::relations_in(left) != Block::relations_in(right)
        }
        _ => false,
    };
    joins.then_some([left, right])
}

fn differ(one: &SqlType, other: &SqlType) -> bool {
    Family::of(one)
        .zip(Family::of(other))
        .is_some_and(|(one, other)| one != other)
        || (Family::of(one) == Family::of(other)
            && (one.is_float() != other.is_float()
                || (*one == SqlType::Date) != (*other == SqlType::Date)))
}

#[test]
fn cases() {
    let fires = [
        (
            "SELECT 1 FROM users u, orders o WHERE u.score = o.buyer",
            "u.score = o.buyer",
        ),
        (
            "hive: SELECT 1 FROM users WHERE name IN (SELECT buyer FROM orders)",
            "name IN (SELECT buyer FROM orders)",
        ),
        (
            "SELECT 1 FROM users u JOIN orders o ON u.born = o.placed",
            "u.born = o.placed",
        ),
        (
            "hive: SELECT 1 FROM users u WHERE EXISTS (SELECT 1 FROM orders WHERE buyer = u.name)",
            "buyer = u.name",
        ),
    ];
    let quiet = [
        "SELECT 1 FROM users u JOIN visits v ON u.id = v.user_id",
        "hive: SELECT 1 FROM users WHERE name = 1",
        "SELECT 1 FROM users u JOIN nowhere n ON u.id = n.id",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
