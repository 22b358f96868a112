//! SARIF 2.1.0, which code hosts show beside the lines of a change.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::rules::RULES;
use crate::{Finding, Level, Report};

const NOT_IN_URIS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

pub fn sarif(report: &Report) -> Value {
    let fired = report
        .findings
        .iter()
        .unique_by(|it| &it.rule)
        .collect_vec();
    let describe = |finding: &&Finding| {
        let built_in = RULES.iter().find(|it| it.name == finding.rule);
        json!({
            "id": finding.rule,
            "shortDescription": {"text": built_in.map_or(finding.message.as_str(), |it| it.summary)},
            "properties": {"tags": [finding.class]},
        })
    };
    let result = |finding: &Finding| {
        json!({
            "ruleId": finding.rule,
            "ruleIndex": fired.iter().position(|it| it.rule == finding.rule),
            "level": if finding.level == Level::Block { "error" } else { "warning" },
            "message": {"text": finding.sentences()},
            "locations": [{"physicalLocation": {
                "artifactLocation": {"uri": utf8_percent_encode(&finding.file, NOT_IN_URIS).to_string()},
                "region": {
                    "startLine": finding.line,
                    "startColumn": finding.column,
                    "endLine": finding.end_line,
                    "endColumn": finding.end_column,
                },
            }}],
        })
    };
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "tributary",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": fired.iter().map(describe).collect_vec(),
            }},
            "columnKind": "unicodeCodePoints",
            "results": report.findings.iter().map(result).collect_vec(),
        }],
    })
}

impl Finding {
    /// The message, and then the fix.
    pub fn sentences(&self) -> String {
        match self.fix.as_str() {
            "" => self.message.clone(),
            fix => format!("{}. {fix}", self.message.trim_end_matches('.')),
        }
    }
}
