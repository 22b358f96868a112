//! `tributary check`.

use std::io::{self, IsTerminal, Write, stdin, stdout};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use tributary_check::{Dialect, Level, Report, Request, Source, output};
use tributary_config::WatchedFile;

use super::connection::Connection;
use super::failure::Failure;
use super::runner::with_runtime;
use super::sql::property;
use super::terminal::note;

#[derive(clap::Args)]
#[command(
    after_help = "Tables are known from the catalogs of --server or --etc, from --ddl, and from the statements before. \
The exit status is 1 if a finding blocks."
)]
pub struct Arguments {
    #[command(flatten)]
    connection: Connection,
    /// trino, presto, hive, spark or flink
    #[arg(long, default_value = "trino")]
    dialect: Dialect,
    /// A script that defines tables, or a folder of them; may be repeated
    #[arg(long, value_name = "PATH")]
    ddl: Vec<PathBuf>,
    /// The value of a ${variable}; may be repeated
    #[arg(long = "var", visible_alias = "hivevar", value_name = "NAME=VALUE", value_parser = property)]
    variables: Vec<(String, String)>,
    /// The policy: levels, limits and rules of your own. A server has its own
    #[arg(long, value_name = "FILE", conflicts_with = "server")]
    config: Option<PathBuf>,
    /// How the report is printed. json also has each statement's cost and lineage
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The namespace of OpenLineage's jobs and datasets
    #[arg(long, default_value = output::DEFAULT_NAMESPACE)]
    namespace: String,
    /// Scripts, or folders of .sql, .hql and .q files; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    /// One OpenLineage event a line
    Openlineage,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let request = Request {
        dialect: arguments.dialect,
        files: sources(&arguments.files)?,
        ddl: sources(&arguments.ddl)?,
        variables: arguments.variables.iter().cloned().collect(),
    };
    let use_policy = |setup: &mut crate::node::Setup| {
        let policy = &mut setup.config.check.policy;
        *policy = arguments
            .config
            .clone()
            .map(WatchedFile::new)
            .or(policy.take());
    };
    arguments.connection.with_client(use_policy, |client| {
        with_runtime(|runtime| {
            let json = serde_json::to_vec(&request).map_err(io::Error::from)?;
            let answer = runtime.block_on(client.post("/v1/check", json))?;
            let report: Report = serde_json::from_slice(&answer).map_err(io::Error::from)?;
            match print(&report, &request, arguments) {
                // The status must still tell whether something blocks.
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
                _ => {}
            }
            conclude(&report)
        })
    })
}

fn print(report: &Report, request: &Request, arguments: &Arguments) -> io::Result<()> {
    let mut out = io::BufWriter::new(stdout().lock());
    match arguments.format {
        Format::Text => {
            let has_color = stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            write!(
                out,
                "{}",
                output::text(
                    report,
                    &[&request.ddl[..], &request.files].concat(),
                    has_color
                )
            )?;
        }
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(report)?)?,
        Format::Sarif => writeln!(out, "{:#}", output::sarif(report))?,
        Format::Openlineage => {
            for event in output::open_lineage(report, &arguments.namespace) {
                writeln!(out, "{event}")?;
            }
        }
    }
    out.flush()
}

fn conclude(report: &Report) -> Result<(), Failure> {
    let blocking = report
        .findings
        .iter()
        .filter(|it| it.level == Level::Block)
        .count();
    let count = |number: usize, noun: &str| {
        format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
    };
    let summary = format!(
        "Checked {}: {}, {}",
        count(report.statements.len(), "statement"),
        count(blocking, "error"),
        count(report.findings.len() - blocking, "warning"),
    );
    if report.blocked {
        return Err(Failure::Run(summary));
    }
    note(&summary);
    Ok(())
}

fn sources(paths: &[PathBuf]) -> Result<Vec<Source>, Failure> {
    let mut sources = Vec::new();
    for path in paths {
        let unreadable = |path: &Path, error: &dyn std::fmt::Display| {
            Failure::Usage(format!("Cannot read {}: {error}", path.display()))
        };
        if path == Path::new("-") {
            let sql = io::read_to_string(stdin()).map_err(|error| unreadable(path, &error))?;
            sources.push(source("<stdin>".to_owned(), &sql));
            continue;
        }
        let before = sources.len();
        for entry in walkdir::WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
        {
            let entry = entry.map_err(|error| {
                unreadable(
                    path,
                    &error
                        .io_error()
                        .map_or(error.to_string(), ToString::to_string),
                )
            })?;
            let ending = entry
                .path()
                .extension()
                .unwrap_or_default()
                .to_ascii_lowercase();
            let is_script =
                entry.depth() == 0 || ["sql", "hql", "q"].iter().any(|it| ending == *it);
            if is_script && !entry.file_type().is_dir() {
                let sql = std::fs::read_to_string(entry.path())
                    .map_err(|error| unreadable(entry.path(), &error))?;
                sources.push(source(entry.path().display().to_string(), &sql));
            }
        }
        if sources.len() == before {
            return Err(unreadable(path, &"it has no .sql, .hql or .q file"));
        }
    }
    Ok(sources)
}

fn source(name: String, sql: &str) -> Source {
    let sql = sql.trim_start_matches('\u{feff}').to_owned();
    Source { name, sql }
}
