use super::{Hits, Rule, Subject};
use crate::Class;
use crate::output::size_in_words;
use crate::{Size, cost};

pub(super) const RULE: Rule = Rule {
    name: "scan-limit",
    class: Class::Performance,
    would_fail: false,
    summary: "A statement that would scan more than the policy allows.",
    #[cfg(test)]
    manual: super::testing::Manual {
        why: "`maxScanRows` and `maxScanBytes` hold for all its scans together, after pruning. A scan of unknown size counts as nothing.",
        flagged: "SELECT url FROM dwd.archive",
        better: "SELECT url FROM dwd.archive LIMIT 100",
    },
    find,
};

fn find(subject: &Subject<'_>, hits: &mut Hits) {
    let (policy, reads) = (subject.policy, &subject.facts.reads);
    let total = |of: fn(&Size) -> Option<u64>| {
        subject
            .sizes
            .iter()
            .filter_map(of)
            .reduce(u64::saturating_add)
    };
    let (rows, bytes) = (total(|it| it.rows), total(|it| it.bytes));
    let limit = match (policy.max_scan_rows, policy.max_scan_bytes) {
        (_, Some(most)) if bytes > Some(most) => Size {
            rows: None,
            bytes: Some(most),
        },
        (Some(most), _) if rows > Some(most) => Size {
            rows: Some(most),
            bytes: None,
        },
        _ => return,
    };
    let Some((largest, _)) = reads
        .iter()
        .zip(subject.sizes)
        .max_by_key(|(_, it)| (it.bytes, it.rows))
    else {
        return;
    };
    let message = match reads
        .iter()
        .any(|it| cost::is_confidential(&subject.facts.tables[it.table]))
    {
        true => format!("This scans more than the limit of {}", size_in_words(limit)),
        false => format!(
            "This scans about {}, and the limit is {}",
            size_in_words(Size { rows, bytes }),
            size_in_words(limit)
        ),
    };
    hits.add(
        largest.span,
        message,
        "Filter on its partitions, or select fewer columns",
    );
}

#[test]
fn cases() {
    let fires = [(
        "SELECT 1 FROM dwd.clicks a JOIN dwd.clicks b USING (url)",
        "dwd.clicks",
    )];
    let quiet = [
        "SELECT url FROM dwd.clicks",
        "SELECT 1 FROM users",
        "CREATE VIEW v AS SELECT url FROM dwd.archive",
    ];
    super::testing::check(&RULE, &fires, &quiet);
}
