use datafusion::logical_expr::Operator;
use tributary_spi::SqlType;

use super::{Hits, Rule, Subject};
use crate::Class;
use crate::bind::Kind;

pub(super) const RULE: Rule = Rule {
    name: "division-by-zero",
    class: Class::Quality,
    would_fail: false,
    summary: "A division by the constant 0.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "Trino fails on it, and the others give NULL.",
        flagged: "SELECT total / 0 FROM orders",
        better: "SELECT total / 100 FROM orders",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    for value in subject.facts.values() {
        if let (Kind::Arithmetic(Operator::Divide | Operator::Modulo), [dividend, divisor]) = (&value.kind, value.args.as_slice())
     && matches!(&divisor.kind, Kind::Number(digits) if digits.parse() == Ok(0.0))
     // That is how to write infinity.
     && ![dividend, divisor].iter().any(|it| it.ty().is_some_and(SqlType::is_float))
        {
            hits.add(
                value.span,
                "This divides by zero",
                "Check the divisor, and the variable that it may come from",
            );
        }
    }
}

#[test]
fn cases() {
    let fires = [("SELECT id % 0.0 FROM users", "id % 0.0")];
    let quiet = ["SELECT 1e0 / 0, 0 / age, age / 0.5 FROM users"];
    super::testing::check(&RULE, &fires, &quiet);
}
