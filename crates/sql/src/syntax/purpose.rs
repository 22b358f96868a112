//! What can be told of a statement before any name in it is resolved.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use regex::Regex;
use serde::Deserialize;
use tributary_spi::ChangeKind;

use super::{
    Alteration, CacheStatement, CubeStatement, Executable, Explanation, IndexStatement, Kind,
    Statement, TableContents, TableDefinition, parse_numbered,
};

/// The kinds that Trino's resource group selectors tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum QueryType {
    Select,
    Explain,
    Describe,
    Insert,
    Update,
    Delete,
    Merge,
    Analyze,
    AlterTableExecute,
    DataDefinition,
}

impl Statement {
    /// If not, it means the same whichever catalogs there are.
    pub fn may_use_catalogs(&self) -> bool {
        self.has_table_keyword || !matches!(self.kind, Kind::Query(_))
    }

    /// Its own text, or that of the statement that it executes.
    pub fn text_to_run(&self, prepared: &BTreeMap<String, String>) -> String {
        let kind = match &self.kind {
            Kind::Explain { statement, .. } => statement,
            kind => kind,
        };
        let executed = match kind {
            Kind::Execute { statement, .. } => statement.text(prepared),
            _ => None,
        };
        executed.unwrap_or(&self.text).clone()
    }

    /// That of an `EXECUTE` is the type of what it runs.
    pub fn query_type(&self, prepared: &BTreeMap<String, String>) -> QueryType {
        type_of(&self.kind, Some(prepared))
    }
}

impl Executable {
    fn text<'a>(&'a self, prepared: &'a BTreeMap<String, String>) -> Option<&'a String> {
        match self {
            Self::Prepared(name) => prepared.get(name),
            Self::Text(text, _) => Some(text),
        }
    }
}

/// Every query that reads a table has one of these words before it.
pub(super) fn may_precede_table(token: &TokenWithSpan) -> bool {
    let is = |word: &str| word.eq_ignore_ascii_case("from") || word.eq_ignore_ascii_case("table");
    matches!(&token.token, Token::Word(word) if is(&word.value))
}

/// `prepared` is `None` inside a prepared statement, which can execute no other.
fn type_of(kind: &Kind, prepared: Option<&BTreeMap<String, String>>) -> QueryType {
    match kind {
        Kind::Query(_) => QueryType::Select,
        Kind::Explain {
            explanation: Explanation::Run,
            statement,
        } => type_of(statement, prepared),
        Kind::Explain { .. } => QueryType::Explain,
        Kind::Show { .. }
        | Kind::ShowJobs
        | Kind::ShowCreate { .. }
        | Kind::ShowTableStats(_)
        | Kind::ShowQueryStats(_)
        | Kind::DescribeInput(_)
        | Kind::DescribeOutput(_) => QueryType::Describe,
        Kind::Index(statement) if matches!(**statement, IndexStatement::Show { .. }) => {
            QueryType::Describe
        }
        Kind::Cache(statement) if matches!(**statement, CacheStatement::Show(_)) => {
            QueryType::Describe
        }
        Kind::Cube(statement) => match **statement {
            CubeStatement::Show(_) | CubeStatement::ShowCreate(_) => QueryType::Describe,
            CubeStatement::Drop { .. } => QueryType::DataDefinition,
            _ => QueryType::Insert,
        },
        Kind::Insert { .. }
        | Kind::CreateTable(TableDefinition {
            contents: TableContents::Query { .. },
            ..
        }) => QueryType::Insert,
        Kind::ChangeRows(change) => match change.kind {
            ChangeKind::Delete => QueryType::Delete,
            ChangeKind::Update => QueryType::Update,
            ChangeKind::Merge => QueryType::Merge,
        },
        Kind::AlterTable { alteration, .. }
            if matches!(**alteration, Alteration::Execute { .. }) =>
        {
            QueryType::AlterTableExecute
        }
        Kind::Analyze { .. } => QueryType::Analyze,
        Kind::Materialized(it) if matches!(**it, super::MaterializedStatement::Refresh(_)) => {
            QueryType::Insert
        }
        Kind::Execute { statement, .. } => {
            let text = prepared.and_then(|prepared| statement.text(prepared));
            let inner = text.and_then(|text| parse_numbered(text).ok());
            inner.map_or(QueryType::DataDefinition, |it| type_of(&it.kind, None))
        }
        _ => QueryType::DataDefinition,
    }
}

/// The text as others may see it, if that is not all of it. Works on text that does not parse, or
/// that is inside a string.
pub fn without_secrets(sql: &str, prepared: &BTreeMap<String, String>) -> Option<String> {
    let arguments = || {
        let start = find_word(sql, "execute").and(find_word(sql, "using"))?;
        let is_for_a_catalog = prepared.values().any(|it| catalog_properties(it).is_some());
        is_for_a_catalog.then_some(start + "using".len())
    };
    let start = catalog_properties(sql).or_else(arguments)?;
    Some(format!("{} (***)", sql[..start].trim_end()))
}

/// Where the part of a `CREATE CATALOG` that may be secret begins.
fn catalog_properties(sql: &str) -> Option<usize> {
    static HEAD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?is)create(?:\s|--[^\n]*\n|/\*.*?\*/)+catalog(?-u:\b)[\w\s"-]*"#)
            .expect("a valid pattern")
    });
    // The pattern is slow to compile, and few statements have both words.
    find_word(sql, "create").and_then(|_| find_word(sql, "catalog"))?;
    Some(HEAD.find(sql)?.end()).filter(|end| *end < sql.len())
}

fn find_word(sql: &str, word: &str) -> Option<usize> {
    let mut candidates = sql.as_bytes().windows(word.len());
    candidates.position(|it| it.eq_ignore_ascii_case(word.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_properties_of_a_catalog_are_hidden_however_it_is_written() {
        let statement = "CREATE CATALOG a USING x WITH (p = ?)";
        let prepared = BTreeMap::from([("s".to_owned(), statement.to_owned())]);
        for sql in [
            "execute s using 'hunter2'",
            "CREATE CATALOG a USING mysql WITH (\"connection-password\" = 'hunter2')",
            "create /* a */ -- b\n catalog if not exists \"a-b\" using x with(p='hunter2'",
            "EXECUTE IMMEDIATE 'CREATE CATALOG a USING x WITH (p = ?)' USING 'hunter2'",
            "CREATE CATALOG a USING x WITH p = hunter2",
        ] {
            let shown = without_secrets(sql, &prepared).unwrap();
            assert!(
                shown.ends_with(" (***)") && !shown.contains("hunter2"),
                "{sql}"
            );
        }
        assert_eq!(
            without_secrets("CREATE TABLE catalog_sales (a int)", &prepared),
            None
        );
        assert_eq!(without_secrets("EXECUTE s USING 7", &BTreeMap::new()), None);
    }

    #[test]
    fn only_a_query_with_no_table_needs_no_catalog() {
        let uses = |sql| parse_numbered(sql).unwrap().may_use_catalogs();
        assert!(!uses("SELECT 1, 'from'") && !uses("VALUES 1"));
        assert!(uses("SELECT (SELECT 1 fRoM t)") && uses("TABLE t") && uses("SHOW CATALOGS"));
    }
}
