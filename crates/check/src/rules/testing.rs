//! Runs the rules' cases and the manual's examples, on one small schema.

use std::fmt::Write;
use std::sync::LazyLock;

use async_trait::async_trait;
use datafusion::sql::sqlparser::ast::Expr;
use tributary_spi::{Domain, Result, Session, SqlType, TableName, Value};

use super::{RULES, Rule};
use crate::{
    Dialect, Environment, LiveTable, Metadata, Policy, Purpose, Report, Request, Size, Source,
};

pub(super) struct Manual {
    pub why: &'static str,
    pub flagged: &'static str,
    pub better: &'static str,
}

const SCHEMA: &str = "\
CREATE TABLE shop.users (id bigint NOT NULL, name varchar, age integer, score double, born date,
    tags array(varchar), address row(city varchar, zip varchar));
CREATE TABLE shop.orders (id bigint NOT NULL, buyer bigint, total decimal(12, 2), placed timestamp);
CREATE TABLE shop.visits (user_id integer, page varchar(20));
CREATE TABLE shop.events (user_id bigint, started_ms bigint COMMENT '@unit(ms)',
    ended_ns bigint COMMENT '@unit(ns)', day varchar) WITH (partitioned_by = ARRAY['day']);
CREATE TABLE ods.clicks (url varchar);
CREATE TABLE dwd.clicks (url varchar) WITH (numRows = 600000);
CREATE TABLE dwd.archive (url varchar) WITH (numRows = 9000000);
CREATE TABLE ads.totals (url varchar);";

const POLICY: &str = r#"{
  "maxViewDepth": 2, "maxJoins": 3, "maxScanRows": 1000000,
  "bannedStatements": ["TRUNCATE", "DROP SCHEMA", "ALTER TABLE DROP PARTITION"],
  "units": [{"table": "shop\\.orders", "column": "total", "unit": "dollars"}],
  "layers": [
    {"name": "ods", "tables": "ods\\..*"},
    {"name": "dwd", "tables": "dwd\\..*"},
    {"name": "ads", "tables": "ads\\..*"}
  ]
}"#;

static PARSED: LazyLock<Policy> = LazyLock::new(|| Policy::parse(POLICY).unwrap());

struct NoCatalogs;

#[async_trait]
impl Metadata for NoCatalogs {
    fn has_catalog(&self, _: &str) -> bool {
        false
    }

    async fn table(&self, _: &str, _: &TableName) -> Result<Option<LiveTable>> {
        Ok(None)
    }

    async fn tables(&self, _: &str, _: &str) -> Vec<String> {
        Vec::new()
    }

    async fn size(&self, _: &LiveTable, _: Vec<usize>, _: Vec<(usize, Domain)>) -> Size {
        Size::default()
    }

    fn constant(&self, _: &Expr, _: &SqlType) -> Option<Value> {
        None
    }
}

/// A case in another dialect begins with its name: `hive: SELECT …`.
fn split(case: &str) -> (Dialect, &str) {
    let named = case
        .split_once(": ")
        .and_then(|(name, sql)| Some((name.parse().ok()?, sql)));
    named.unwrap_or((Dialect::Trino, case))
}

/// Returns also the text that was checked.
pub(crate) fn run(case: &str) -> (Report, String) {
    let (dialect, sql) = split(case);
    let schema = match dialect {
        Dialect::Trino => SCHEMA.to_owned(),
        _ => SCHEMA.replace("ARRAY['day']", "'day'"),
    };
    let source = |sql: &str| {
        vec![Source {
            name: "case.sql".to_owned(),
            sql: sql.to_owned(),
        }]
    };
    let request = Request {
        dialect,
        files: source(sql),
        ddl: source(&schema),
        ..Request::default()
    };
    let environment = Environment {
        purpose: Purpose::Report,
        policy: &PARSED,
        session: &Session {
            schema: Some("shop".to_owned()),
            ..Session::default()
        },
        metadata: &NoCatalogs,
        has_all_catalogs: false,
    };
    let report = futures::executor::block_on(crate::check(&request, environment));
    (report.unwrap(), sql.to_owned())
}

/// Each case that `fires` comes with the text that its first finding points at.
pub(super) fn check(rule: &Rule, fires: &[(&str, &str)], quiet: &[&str]) {
    let underlined = |case: &str| {
        let (report, sql) = run(case);
        let unreadable = report
            .findings
            .iter()
            .find(|it| it.rule == super::SYNTAX_ERROR && it.rule != rule.name);
        assert!(unreadable.is_none(), "{case}: {unreadable:?}");
        let finding = report
            .findings
            .into_iter()
            .find(|it| it.rule == rule.name)?;
        assert!(!finding.fix.is_empty(), "{case}");
        let line = sql.lines().nth(finding.line - 1).unwrap().chars();
        Some(
            line.take(finding.end_column - 1)
                .skip(finding.column - 1)
                .collect::<String>(),
        )
    };
    let mut faults = Vec::new();
    let expected = fires.iter().map(|(case, text)| (*case, Some(*text)));
    for (case, text) in expected.chain(
        quiet
            .iter()
            .chain([&rule.manual.better])
            .map(|case| (*case, None)),
    ) {
        let found = underlined(case);
        if found.as_deref() != text {
            faults.push(format!("{case}: expected {text:?}, found {found:?}"));
        }
    }
    assert!(
        underlined(rule.manual.flagged).is_some(),
        "{}",
        rule.manual.flagged
    );
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn manual() -> String {
    let mut page = String::from(
        "# The pre-check's rules\n\n\
         [The pre-check](check.md) says how to run them and set their levels. A rule marked *blocks* does so by default in\n\
         `tributary check`, since an engine would refuse the statement. The others warn. This page is made from the rules'\n\
         own files, and its examples are tested on [these tables](#the-examples-tables).\n",
    );
    let example = |case: &str| match split(case) {
        (Dialect::Trino, sql) => format!("{sql};"),
        (dialect, sql) => format!("{sql};  -- in {dialect:?}'s dialect"),
    };
    for rule in RULES {
        let Manual {
            why,
            flagged,
            better,
        } = rule.manual;
        let blocks = if rule.would_fail { ", *blocks*" } else { "" };
        let (name, class, summary) = (rule.name, rule.class.name(), rule.summary);
        let (flagged, better) = (example(flagged), example(better));
        write!(page, "\n## {name}\n\n({class}{blocks}) {summary} {why}\n\n```sql\n-- flagged\n{flagged}\n-- better\n{better}\n```\n").unwrap();
    }
    page + &format!(
        "\n## The examples' tables\n\n```sql\n{SCHEMA}\nUSE shop;\n```\n\nAnd their policy:\n\n```json\n{POLICY}\n```\n"
    )
}

#[test]
fn the_manual_is_current() {
    let path = "../../docs/check-rules.md";
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, manual()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == manual();
    assert!(is_current, "run this test with UPDATE_DOCS=1");
}
