use std::collections::HashSet;

use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "layer-violation",
    class: Class::Quality,
    would_fail: false,
    summary: "A read that skips a layer of the warehouse, or goes up one.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "`layers` lists them from the raw data up. A statement may read the layer that it writes and the one below. One that writes to no layer may read all but the first. The table to use is the policy's `instead`, or one that the DDL or the script fills from the table that is read.",
        flagged: "SELECT url FROM ods.clicks",
        better: "SELECT url FROM dwd.clicks",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let policy = subject.policy;
    let target = subject
        .facts
        .target
        .as_ref()
        .map(|(table, _)| table.path.to_string());
    let written = target.as_deref().and_then(|it| policy.layer_of(it));
    let may_read = |layer: usize| policy.allows_layer(written, layer);
    for mention in &subject.facts.mentions {
        let name = mention.table.path.to_string();
        let Some(at) = policy.layer_of(&name).filter(|it| !may_read(*it)) else {
            continue;
        };
        let layer = &policy.layers[at];
        let message = match written.map(|own| &policy.layers[own].name) {
            Some(own) => format!(
                "'{name}' is in layer {}, which layer {own} is not to read",
                layer.name
            ),
            None => format!(
                "'{name}' is in layer {}, which queries are not to read",
                layer.name
            ),
        };
        let fits = |table: &str| {
            Some(table) != target.as_deref() && policy.layer_of(table).is_some_and(may_read)
        };
        let fix = match layer
            .instead
            .get(&name)
            .map(String::as_str)
            .or_else(|| built_from(subject, &name, fits))
        {
            Some(better) => format!("Read '{better}' in its place"),
            None => {
                let allowed = (0..policy.layers.len())
                    .filter(|it| may_read(*it))
                    .map(|it| policy.layers[it].name.as_str());
                format!(
                    "Read a table of layer {}",
                    Vec::from_iter(allowed).join(" or ")
                )
            }
        };
        hits.add(mention.span, message, fix);
    }
}

/// The nearest table that is filled from this one, in any number of steps, and that fits.
fn built_from<'s>(
    subject: &Subject<'s>,
    table: &str,
    fits: impl Fn(&str) -> bool,
) -> Option<&'s str> {
    let fed_by = |name: &str| subject.world.feeds.get(name).into_iter().flatten();
    let (mut seen, mut step) = (HashSet::new(), Vec::from_iter(fed_by(table)));
    while !step.is_empty() {
        if let Some(found) = step.iter().find(|it| fits(it)) {
            return Some(found);
        }
        step = step
            .iter()
            .flat_map(|it| fed_by(it))
            .filter(|it| seen.insert(*it))
            .collect();
    }
    None
}

#[test]
fn cases() {
    let fires = [
        (
            "INSERT INTO ads.totals SELECT url FROM ods.clicks",
            "ods.clicks",
        ),
        (
            "INSERT INTO dwd.clicks SELECT url FROM ads.totals",
            "ads.totals",
        ),
    ];
    let quiet = [
        "INSERT INTO dwd.clicks SELECT url FROM ods.clicks",
        "INSERT INTO ads.totals SELECT url FROM dwd.clicks, users",
        "SELECT url FROM ads.totals",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
