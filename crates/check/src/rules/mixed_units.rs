use datafusion::logical_expr::Operator;

use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Kind;
use crate::text::Span;
use crate::units;

pub(super) const RULE: Rule = Rule {
    name: "mixed-units",
    class: Class::Quality,
    would_fail: false,
    summary: "Numbers of different units that are compared, added or stored together.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "A unit is declared in a column's comment, as `@unit(ms)`, or under `units` in the policy. It follows the column through views and scripts, and ends where the number is multiplied or divided.",
        flagged: "SELECT ended_ns - started_ms FROM events WHERE day = '2024-01-31'",
        better: "SELECT ended_ns / 1000000 - started_ms FROM events WHERE day = '2024-01-31'",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let mut meet = |span: Span, one: Option<&str>, other: Option<&str>| {
        if let Some((one, other)) = one.zip(other).filter(|(one, other)| one != other) {
            hits.add(
                span,
                format!("This mixes {one} with {other}"),
                format!("Multiply or divide one side, so that both are in {one}"),
            );
        }
    };
    for value in subject.facts.values() {
        let count = match &value.kind {
            Kind::Compare(_)
            | Kind::Between
            | Kind::InList
            | Kind::InQuery
            | Kind::Arithmetic(Operator::Plus | Operator::Minus) => value.args.len(),
            Kind::Choice(results) => *results,
            Kind::Call(name) if name == "from_unixtime" => {
                let unit = value.args.first().and_then(|it| it.traits.unit.as_deref());
                meet(
                    value.span,
                    Some(units::SECONDS),
                    unit.filter(|it| units::is_time(it)),
                );
                continue;
            }
            _ => continue,
        };
        let mut units = value
            .args
            .iter()
            .take(count)
            .filter_map(|it| it.traits.unit.as_deref());
        let first = units.next();
        meet(value.span, first, units.find(|it| Some(*it) != first));
    }
    for store in &subject.facts.stores {
        meet(
            store.value.span,
            store.unit.as_deref(),
            store.value.traits.unit.as_deref(),
        );
    }
    for [one, other] in &subject.facts.unions {
        meet(
            other.span,
            one.traits.unit.as_deref(),
            other.traits.unit.as_deref(),
        );
    }
}

#[test]
fn cases() {
    let fires = [
        (
            "SELECT 1 FROM events WHERE started_ms < ended_ns",
            "started_ms < ended_ns",
        ),
        (
            "SELECT from_unixtime(started_ms) FROM events",
            "from_unixtime(started_ms)",
        ),
        (
            "INSERT INTO events (started_ms) SELECT max(ended_ns) FROM events",
            "max(ended_ns)",
        ),
        (
            "SELECT started_ms FROM events UNION SELECT ended_ns FROM events",
            "ended_ns",
        ),
        (
            "CREATE TABLE t AS SELECT started_ms AS a, ended_ns AS b FROM events; SELECT coalesce(a, b) FROM t",
            "coalesce(a, b)",
        ),
        (
            "SELECT 1 FROM events, orders WHERE total > started_ms",
            "total > started_ms",
        ),
    ];
    let quiet = [
        "SELECT started_ms - 5, started_ms * 1000000 < ended_ns, started_ms + user_id FROM events",
        "SELECT 1 FROM events a, events b WHERE a.started_ms < b.started_ms",
        "SELECT from_unixtime(started_ms / 1000) FROM events",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
