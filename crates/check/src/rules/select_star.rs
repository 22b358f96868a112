use super::{Hits, Rule, Subject};
use crate::Class;

pub(super) const RULE: Rule = Rule {
    name: "select-star",
    class: Class::Style,
    would_fail: false,
    summary: "`SELECT *` as the columns of what is stored.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "When the source gains a column, the statement breaks or the values shift.",
        flagged: "INSERT INTO visits SELECT * FROM visits",
        better: "INSERT INTO visits SELECT user_id, page FROM visits",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for star in subject
        .facts
        .blocks
        .iter()
        .flat_map(|it| &it.stars)
        .filter(|_| subject.facts.target.is_some())
    {
        hits.add(
            *star,
            "What * stands for changes with the tables that it reads",
            "List the columns",
        );
    }
}

#[test]
fn cases() {
    let fires = [("CREATE VIEW v AS SELECT u.* FROM users u", "u.*")];
    let quiet = [
        "SELECT * FROM users",
        "CREATE VIEW v AS SELECT count(*) n FROM (SELECT * FROM users) WHERE EXISTS (SELECT * FROM orders)",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
