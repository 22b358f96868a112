use std::collections::HashMap;

use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "insert-column-order",
    class: Class::Quality,
    would_fail: false,
    summary: "Values that are named as the columns are, in another order.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "`INSERT` goes by position and never by name.",
        flagged: "INSERT INTO orders (id, buyer) SELECT buyer, id FROM orders",
        better: "INSERT INTO orders (id, buyer) SELECT id, buyer FROM orders",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let stores = subject.facts.stores.iter().filter(|it| it.is_by_position);
    let filled_by: HashMap<_, _> = stores
        .clone()
        .map(|it| (it.column.name.as_str(), it.value.name.as_deref()))
        .collect();
    for store in stores {
        let Some(name) = store
            .value
            .name
            .as_deref()
            .filter(|it| *it != store.column.name)
        else {
            continue;
        };
        // A value may rightly fill another column as well as its own, or follow a key that is renamed.
        let is_misplaced = |other: &str| other != name && filled_by.contains_key(other);
        if filled_by
            .get(name)
            .is_some_and(|other| other.is_some_and(is_misplaced))
        {
            hits.add(store.value.span, format!("'{name}' goes into column '{}', and not into '{name}'", store.column.name), "Put the values in the order of the columns, or alias each as the column that it is for");
        }
    }
}

#[test]
fn cases() {
    let fires = [("INSERT INTO visits SELECT 1 AS page, 2 AS user_id", "1")];
    let quiet = [
        "INSERT INTO orders (id, buyer) SELECT id, id FROM users",
        "INSERT INTO orders (id, buyer) SELECT buyer AS id, id AS buyer FROM orders",
        "INSERT INTO orders (id, buyer) SELECT age, id FROM users",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
