use tributary_spi::SqlType;
use tributary_sql::typing;

use super::{Hits, Rule, Subject};
use crate::Class;
use crate::Dialect;
use crate::conversions::Family;

pub(super) const RULE: Rule = Rule {
    name: "insert-type-mismatch",
    class: Class::Quality,
    would_fail: true,
    summary: "A value that its column cannot take.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Hive converts between all plain types, so there only a nested type mismatches; see `implicit-narrowing`.",
        flagged: "INSERT INTO visits (user_id) SELECT name FROM users",
        better: "INSERT INTO visits (user_id) SELECT CAST(name AS integer) FROM users",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for store in &subject.facts.stores {
        let (column, traits) = (&store.column, &store.value.traits);
        let Some(ty) = traits.ty.as_ref().filter(|_| column.ty != SqlType::Unknown) else {
            continue;
        };
        let fits = match (subject.dialect, Family::of(ty).zip(Family::of(&column.ty))) {
            (Dialect::Trino, _) => typing::can_store(ty, &column.ty, subject.session),
            (_, None) => true,
            (_, Some((from, to))) if from == to || from.is_nested() || to.is_nested() => from == to,
            (Dialect::Hive, _) => true,
            (Dialect::Spark, Some((_, to))) => to == Family::Text || traits.is_constant,
            (Dialect::Flink, _) => traits.is_constant,
        };
        if !fits {
            hits.add(
                store.value.span,
                format!(
                    "Column '{}' is {}, and this value is {ty}",
                    column.name, column.ty
                ),
                "Check the order of the columns, or CAST the value",
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [
        (
            "hive: INSERT INTO visits (page) SELECT tags FROM users",
            "tags",
        ),
        (
            "spark: INSERT INTO visits (user_id) SELECT name FROM users",
            "name",
        ),
        ("UPDATE users SET age = 'x' WHERE id = 1", "'x'"),
    ];
    let quiet = [
        "hive: INSERT INTO visits (user_id) SELECT name FROM users",
        "spark: INSERT INTO visits (page) SELECT id FROM users",
        "INSERT INTO visits VALUES (NULL, NULL)",
        "INSERT INTO visits (user_id) SELECT my_udf(name) FROM users",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
