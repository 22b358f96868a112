use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "view-depth",
    class: Class::Performance,
    would_fail: false,
    summary: "Views on views, deeper than the policy allows.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "`maxViewDepth` is 5 unless set. Nobody can tell any more what such a query does, or costs.",
        flagged: "CREATE VIEW a AS SELECT id FROM users;\nCREATE VIEW b AS SELECT id FROM a;\nCREATE VIEW c AS SELECT id FROM b;\nSELECT id FROM c",
        better: "CREATE VIEW a AS SELECT id FROM users;\nCREATE VIEW c AS SELECT id FROM a;\nSELECT id FROM c",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let limit = subject.policy.max_view_depth;
    for mention in subject.facts.mentions.iter().filter(|it| it.depth > limit) {
        hits.add(
            mention.span,
            format!(
                "View '{}' is {} views deep, and the limit is {limit}",
                mention.table.path, mention.depth
            ),
            "Read a view further down, or store one of them as a table",
        );
    }
}

#[test]
fn cases() {
    let fires = [(
        "CREATE VIEW a AS SELECT 1 x; CREATE VIEW b AS SELECT x FROM a; CREATE VIEW c AS SELECT (SELECT x FROM b) y FROM a; SELECT 1 FROM a, c",
        "c",
    )];
    let quiet = [
        "CREATE VIEW a AS SELECT 1 x; CREATE VIEW b AS SELECT p.x FROM a p, a q, a r; SELECT 1 FROM b",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
