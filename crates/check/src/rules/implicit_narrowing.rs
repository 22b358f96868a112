use tributary_spi::SqlType;

use super::{Hits, Rule, Subject};
use crate::Class;
use crate::Dialect;
use crate::conversions::Loss;

pub(super) const RULE: Rule = Rule {
    name: "implicit-narrowing",
    class: Class::Quality,
    would_fail: false,
    summary: "A value that is stored in a narrower column, with no `CAST`.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Hive and Spark turn what does not fit into NULL or another number, and say nothing. A `CAST` shows that it is meant.",
        flagged: "INSERT INTO visits (user_id) SELECT id FROM users",
        better: "ALTER TABLE visits ALTER COLUMN user_id SET DATA TYPE bigint;\nINSERT INTO visits (user_id) SELECT id FROM users",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for store in &subject.facts.stores {
        let (column, traits) = (&store.column, &store.value.traits);
        let Some(ty) = traits.ty.as_ref().filter(|_| !traits.is_constant) else {
            continue;
        };
        let loss = match Loss::between(ty, &column.ty) {
            // What is computed gets a type with room for any result, which says little of the values.
            Some(Loss::Characters) if !traits.is_stored_column() => continue,
            Some(Loss::Range)
                if matches!(ty, SqlType::Decimal { .. }) && !traits.is_stored_column() =>
            {
                continue;
            }
            // The others refuse it outright.
            Some(Loss::Unreadable) if subject.dialect != Dialect::Hive => continue,
            Some(loss) => loss,
            None => continue,
        };
        let message = format!(
            "A {ty} is stored in column '{}', which is {}: {}",
            column.name,
            column.ty,
            loss.consequence()
        );
        hits.add(
            store.value.span,
            message,
            format!("Make the column {ty}, or CAST the value if the loss is meant"),
        );
    }
}

#[test]
fn cases() {
    let fires = [
        (
            "hive: INSERT INTO visits (user_id) SELECT name FROM users",
            "name",
        ),
        (
            "INSERT INTO visits (user_id) SELECT count(*) FROM users",
            "count(*)",
        ),
        ("UPDATE orders SET buyer = total WHERE id = 1", "total"),
        ("INSERT INTO visits (page) SELECT name FROM users", "name"),
        (
            "CREATE VIEW v AS SELECT id AS x FROM users; INSERT INTO visits (user_id) WITH w AS (SELECT x FROM v) SELECT x FROM w",
            "x",
        ),
    ];
    let quiet = [
        "INSERT INTO orders (buyer) SELECT age FROM users",
        "INSERT INTO visits (user_id) SELECT CAST(id AS integer) FROM users",
        "INSERT INTO orders (total) SELECT sum(total) FROM orders",
        "INSERT INTO visits VALUES (1, 'a')",
        "CREATE TABLE t AS SELECT id FROM users",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
