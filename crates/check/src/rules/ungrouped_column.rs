use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::{Kind, Value};

pub(super) const RULE: Rule = Rule {
    name: "ungrouped-column",
    class: Class::Quality,
    would_fail: true,
    summary: "A selected column that is neither grouped nor aggregated.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "A group has many values of it.",
        flagged: "SELECT name, age, count(*) FROM users GROUP BY name",
        better: "SELECT name, max(age), count(*) FROM users GROUP BY name",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for block in &subject.facts.blocks {
        let Some(keys) = &block.group_keys else {
            continue;
        };
        // An alias, or Spark's `ALL`, may stand for any column.
        if keys
            .iter()
            .any(|key| key.kind == Kind::Other && key.args.is_empty())
        {
            continue;
        }
        let grouped: std::collections::HashSet<_> = keys
            .iter()
            .flat_map(Value::columns)
            .map(|it| &it.name)
            .collect();
        for (output, column) in block
            .outputs
            .iter()
            .filter_map(|it| Some((it, it.column()?)))
        {
            if column.level == 0 && !grouped.contains(&column.name) {
                hits.add(
                    output.span,
                    format!(
                        "Column '{}' is neither in GROUP BY nor in an aggregate",
                        column.name
                    ),
                    "Add it to GROUP BY, or pick a value with max() or the like",
                );
            }
        }
    }
}

#[test]
fn cases() {
    let fires = [("SELECT * FROM orders GROUP BY id", "*")];
    let quiet = [
        "SELECT name, count(*) FROM users GROUP BY 1",
        "SELECT u.name FROM users u GROUP BY ROLLUP (name, age)",
        "spark: SELECT name, count(*) FROM users GROUP BY ALL",
        "spark: SELECT name AS n FROM users GROUP BY n",
        "hive: SELECT my_udaf(age) FROM users GROUP BY name",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
