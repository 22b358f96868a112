use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "undefined-variable",
    class: Class::Quality,
    would_fail: false,
    summary: "A `${variable}` that has no value.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "What stands in its place cannot be checked. Give it with `--var`, or `SET` it earlier in the script.",
        flagged: "hive: SELECT id FROM ${db}.users",
        better: "hive: SET hivevar:db=shop;\nSELECT id FROM ${db}.users",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (name, written) in &subject.text.undefined {
        let fix = format!("Give it with --var {name}=VALUE, or SET it earlier in the script");
        hits.add_unexpanded(
            written.clone(),
            format!("The variable '{name}' has no value"),
            fix,
        );
    }
}

#[test]
fn cases() {
    let fires = [("SELECT id FROM users WHERE name = 'a${who}'", "${who}")];
    let quiet = [
        "hive: SET who=ann; SELECT '${hiveconf:who}'",
        "SELECT '$1 {a}'",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
