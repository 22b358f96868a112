use super::{Hits, Rule, Subject};
use crate::Class;
use crate::tree::Body;

pub(super) const RULE: Rule = Rule {
    name: "no-partition-filter",
    class: Class::Performance,
    would_fail: false,
    summary: "A scan of every partition of a table.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "A filter counts if it reaches the scan: through subqueries, views and `WITH`, or over a join with a filtered table. A plain `LIMIT` does too.",
        flagged: "SELECT count(*) FROM events WHERE user_id = 7",
        better: "SELECT count(*) FROM events WHERE user_id = 7 AND day = '2024-01-31'",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    // Whoever reads a view can filter it.
    if matches!(subject.statement.body, Body::CreateView(_)) {
        return;
    }
    for read in subject.facts.reads.iter().filter(|it| it.limit.is_none()) {
        let table = &subject.facts.tables[read.table];
        let keys = &table.partition_keys;
        if !keys.is_empty()
            && !read
                .tests
                .iter()
                .any(|(column, _)| keys.iter().any(|key| **key == **column))
        {
            hits.add(
                read.span,
                format!("Every partition of {} is read", table.label()),
                format!("Filter on {}", keys.join(" or ")),
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [
        (
            "SELECT 1 FROM events WHERE day = '1' OR user_id = 1",
            "events",
        ),
        ("SELECT 1 FROM events WHERE day IS NOT NULL", "events"),
        (
            "SELECT 1 FROM (SELECT day FROM events ORDER BY user_id LIMIT 5) WHERE day = '1'",
            "events",
        ),
        (
            "SELECT 1 FROM events e LEFT JOIN users u ON e.day = '1' AND u.id = e.user_id",
            "events",
        ),
        (
            "CREATE VIEW v AS SELECT day FROM events; SELECT 1 FROM v",
            "v",
        ),
        (
            "WITH w AS (SELECT day FROM events) SELECT 1 FROM w WHERE day = '1' UNION SELECT 1 FROM w",
            "events",
        ),
        ("SELECT count(*) FROM events LIMIT 1", "events"),
        ("DELETE FROM events WHERE user_id = 1", "events"),
    ];
    let quiet = [
        "SELECT 1 FROM events WHERE day = '1' OR (day > '5' AND user_id = 1)",
        "SELECT 1 FROM (SELECT day AS d, count(*) FROM events GROUP BY day) WHERE d IN ('1')",
        "CREATE VIEW v AS SELECT day FROM events UNION ALL SELECT day FROM events; SELECT 1 FROM v WHERE day = '${day}'",
        "SELECT * FROM events LIMIT 10",
        "SELECT 1 FROM events e JOIN users u ON e.day = u.name WHERE u.id = 1",
        "SELECT 1 FROM events WHERE day = (SELECT max(name) FROM users)",
        "SELECT 1 FROM events WHERE substr(day, 1, 7) = '2024-01'",
        "WITH w AS (SELECT day FROM events) SELECT 1",
        "SELECT 1 FROM users u LEFT JOIN events e ON e.day = '1' AND u.id = e.user_id",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
