//! Runs the scripts in tests/slt in each mode; the README there describes both.

use std::fmt;
use std::future::ready;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use sqllogictest::{
    AsyncDB, ColumnType, DBOutput, ExpectedError, QueryExpect, Record, Runner, StatementExpect,
    strict_column_validator,
};
use tributary_client::{Client, Error};

use crate::cluster::Cluster;

const DISTRIBUTED: (&str, &str) = ("force_distributed", "true");
const TINY_BATCHES: (&str, &str) = ("batch_size", "2");
/// A record that hangs fails by itself, and the rest still run.
const RECORD_TIMEOUT: Duration = Duration::from_secs(120);

#[test]
fn in_process() {
    run_scripts(&Cluster::in_process(), &[]);
}

#[test]
fn on_two_workers() {
    run_scripts(&Cluster::with_workers(2), &[DISTRIBUTED]);
}

#[test]
fn in_tiny_batches_without_pushdown() {
    let properties = [
        TINY_BATCHES,
        ("pushdown_enabled", "false"),
        ("enable_dynamic_filtering", "false"),
        ("join_reordering_strategy", "NONE"),
        ("cte_reuse_enabled", "false"),
        ("derive_predicates", "false"),
        ("optimize_top_n_ranking", "false"),
        ("push_aggregation_through_join", "false"),
        ("transform_self_join_to_aggregates", "false"),
    ];
    run_scripts(&Cluster::in_process(), &properties);
}

#[test]
fn in_tiny_batches_on_a_working_coordinator() {
    run_scripts(
        &Cluster::with_working_coordinator(1),
        &[
            DISTRIBUTED,
            TINY_BATCHES,
            ("join_distribution_type", "PARTITIONED"),
        ],
    );
}

fn run_scripts(cluster: &Cluster, properties: &[(&str, &str)]) {
    let mut failures = Vec::new();
    for script in scripts() {
        let mut client = cluster.client();
        client.session.catalog = Some("memory".to_owned());
        client.session.schema = Some(name_of(&script).to_owned());
        client.session.time_zone = Some("UTC".to_owned());
        for (name, value) in properties {
            client
                .session
                .properties
                .insert(name.to_string(), value.to_string());
        }
        failures.extend(cluster.block_on(run_script(client, &script)));
    }
    assert!(
        failures.is_empty(),
        "{}\n{} records failed",
        failures.join("\n"),
        failures.len()
    );
}

fn scripts() -> Vec<PathBuf> {
    let wanted = std::env::var("SLT").unwrap_or_default();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/slt")
        .canonicalize()
        .unwrap();
    let mut scripts: Vec<_> = (folder.read_dir().unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "slt"))
        .filter(|path| name_of(path).contains(&wanted))
        .collect();
    assert!(!scripts.is_empty(), "no script's name contains '{wanted}'");
    scripts.sort();
    scripts
}

fn name_of(script: &Path) -> &str {
    script.file_stem().unwrap().to_str().unwrap()
}

/// Describes each record that fails.
async fn run_script(mut client: Client, script: &Path) -> Vec<String> {
    let create_schema = format!("CREATE SCHEMA memory.\"{}\"", name_of(script));
    client.query(&create_schema).await.unwrap();
    let mut runner = Runner::new(move || ready(Ok(Connection(client.clone()))));
    runner.with_column_validator(strict_column_validator);
    // The default would hide a difference in spaces.
    runner.with_normalizer(String::clone);
    let mut failures = Vec::new();
    for mut record in sqllogictest::parse_file(script).unwrap() {
        match_error_names_exactly(&mut record);
        failures.extend(
            runner
                .run_async(record)
                .await
                .err()
                .map(|failure| failure.to_string()),
        );
    }
    failures
}

/// As a pattern, `NOT_FOUND` would also accept `TABLE_NOT_FOUND`, or a message that quotes it.
fn match_error_names_exactly(record: &mut Record<Kind>) {
    if let Record::Statement {
        expected: StatementExpect::Error(expected),
        ..
    }
    | Record::Query {
        expected: QueryExpect::Error(expected),
        ..
    } = record
        && let ExpectedError::Inline(pattern) = expected
        && pattern
            .as_str()
            .chars()
            .all(|c| c.is_ascii_uppercase() || c == '_')
    {
        *expected = ExpectedError::SqlState(pattern.as_str().to_owned());
    }
}

struct Connection(Client);

#[async_trait]
impl AsyncDB for Connection {
    type Error = Failure;
    type ColumnType = Kind;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<Kind>, Failure> {
        let timed_out = |_| Error::Transport(format!("No answer within {RECORD_TIMEOUT:?}"));
        let answer = tokio::time::timeout(RECORD_TIMEOUT, self.0.query(sql))
            .await
            .map_err(timed_out)??;
        Ok(DBOutput::Rows {
            types: answer
                .columns
                .iter()
                .map(|column| Kind::of(&column.ty))
                .collect(),
            rows: answer
                .rows
                .iter()
                .map(|row| row.iter().map(render).collect())
                .collect(),
        })
    }

    async fn shutdown(&mut self) {}

    fn engine_name(&self) -> &str {
        "tributary"
    }

    fn error_sql_state(failure: &Failure) -> Option<String> {
        Some(failure.name.clone())
    }
}

#[derive(Debug)]
struct Failure {
    name: String,
    message: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Query(error) => Self {
                name: error.name,
                message: error.message,
            },
            other => Self {
                name: "no answer".to_owned(),
                message: other.to_string(),
            },
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.message)
    }
}

impl std::error::Error for Failure {}

/// A column's letter in the header of a `query`.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Kind(char);

impl Kind {
    fn of(ty: &str) -> Self {
        Self(match ty.split_once('(').map_or(ty, |(name, _)| name) {
            "tinyint" | "smallint" | "integer" | "bigint" => 'I',
            "real" | "double" => 'R',
            "decimal" => 'D',
            "boolean" => 'B',
            _ => 'T',
        })
    }
}

impl ColumnType for Kind {
    fn from_char(letter: char) -> Option<Self> {
        Some(Self(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

/// One cell of a result, as tests/slt/record.py renders it.
fn render(value: &Value) -> String {
    let needs_quotes =
        |text: &str| text == "NULL" || text.trim_matches(' ') != text || text.contains(|c| c < ' ');
    match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) if text.is_empty() => "(empty)".to_owned(),
        Value::String(text) if !needs_quotes(text) => text.clone(),
        other => compact_json(other),
    }
}

fn compact_json(value: &Value) -> String {
    match value {
        Value::Number(number) if number.is_f64() => {
            let rounded: f64 = format!("{:.11e}", number.as_f64().unwrap())
                .parse()
                .unwrap();
            format!("{rounded:?}")
        }
        Value::Array(elements) => format!(
            "[{}]",
            elements
                .iter()
                .map(compact_json)
                .collect::<Vec<_>>()
                .join(",")
        ),
        Value::Object(map) => {
            let mut keys: Vec<_> = map.keys().collect();
            keys.sort();
            let entry =
                |key: &String| format!("{}:{}", Value::from(key.as_str()), compact_json(&map[key]));
            format!(
                "{{{}}}",
                keys.into_iter().map(entry).collect::<Vec<_>>().join(",")
            )
        }
        other => other.to_string(),
    }
}
