use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Problem;

pub(super) const RULE: Rule = Rule {
    name: "syntax-error",
    class: Class::Quality,
    would_fail: true,
    summary: "A statement that cannot be read.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Nothing else can be checked in it. The statements after it still are.",
        flagged: "SELECT id FORM users",
        better: "SELECT id FROM users",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for (span, problem) in &subject.facts.problems {
        if let Problem::Syntax(message) = problem {
            match message.split_once(". Did you mean ") {
                Some((message, word)) => hits.add(*span, message, format!("Did you mean {word}")),
                None => hits.add(
                    *span,
                    message,
                    "Mend the statement here, or name its dialect",
                ),
            }
        }
    }
}

#[test]
fn cases() {
    let fires = [
        ("SELECT 1 +; SELECT 2", ""),
        ("SELECT id FROM users WHERE", ""),
        ("hive: SELECT id FROM users LATERAL VIEW", "VIEW"),
        ("SHOW TABELS", "TABELS"),
        ("SELECT `id` FROM users", "`"),
    ];
    let quiet = [
        "GRANT SELECT ON users TO ann",
        "hive: SELECT `id` FROM users",
        "TRUNCATE TABLE users",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
