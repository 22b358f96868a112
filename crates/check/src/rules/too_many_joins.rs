use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "too-many-joins",
    class: Class::Performance,
    would_fail: false,
    summary: "More joins in one `FROM` than the policy allows.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "`maxJoins` is 20 unless set. Estimates worsen with each join, and the plan with them.",
        flagged: "SELECT 1 FROM users a JOIN users b USING (id) JOIN users c USING (id) JOIN users d USING (id) JOIN users e USING (id)",
        better: "SELECT 1 FROM users a JOIN users b USING (id)",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let limit = subject.policy.max_joins;
    for block in &subject.facts.blocks {
        if let Some(first_too_many) = block.relations.get(limit.saturating_add(1)) {
            hits.add(
                first_too_many.span,
                format!(
                    "This FROM has {} joins, and the limit is {limit}",
                    block.relations.len() - 1
                ),
                "Join a part of them into a table first",
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [(
        "SELECT 1 FROM users a, users b, users c, users d, orders",
        "orders",
    )];
    let quiet = ["SELECT 1 FROM users a, users b, users c, (SELECT 1 FROM users d, users e)"];
    super::testing::check(&RULE, &fires, &quiet);
}
