//! `tributary sql`.

use std::io::{self, IsTerminal, stdin};
use std::path::PathBuf;

use tributary_client::Client;

use super::connection::Connection;
use super::failure::Failure;
use super::output::Format;
use super::runner::{Runner, with_runtime};
use super::shell;

#[derive(clap::Args)]
#[command(
    after_help = "With neither --server nor --etc, the engine runs in this process with the tpch, tpcds and memory \
catalogs, and can query a file by its 'path'.\nWith neither -e nor -f, statements come from standard input, as a shell \
if that is a terminal."
)]
pub struct Arguments {
    #[command(flatten)]
    connection: Connection,
    /// A session property; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = property)]
    session: Vec<(String, String)>,
    /// How results are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Run these statements
    // They may begin with a `--` comment.
    #[arg(
        short,
        long,
        value_name = "SQL",
        conflicts_with = "file",
        allow_hyphen_values = true
    )]
    execute: Option<String>,
    /// Run the statements of this file
    #[arg(short, long)]
    file: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let script = arguments.script()?;
    (arguments.connection).with_client(|_| {}, |client| converse(client, &arguments, script))
}

fn converse(
    mut client: Client,
    arguments: &Arguments,
    script: Option<String>,
) -> Result<(), Failure> {
    client.session.properties.extend(arguments.session.clone());
    with_runtime(|runtime| {
        let mut runner = Runner::new(runtime, client, arguments.format);
        match script {
            Some(script) => runner.run(script.trim_start_matches('\u{feff}')),
            None => shell::run(runner),
        }
    })
}

impl Arguments {
    /// `None` when the user is to type the statements.
    fn script(&self) -> Result<Option<String>, Failure> {
        let (source, text) = match (&self.execute, &self.file) {
            (Some(sql), _) => return Ok(Some(sql.clone())),
            (None, Some(file)) => (file.display().to_string(), std::fs::read_to_string(file)),
            (None, None) if stdin().is_terminal() => return Ok(None),
            (None, None) => ("standard input".to_owned(), io::read_to_string(stdin())),
        };
        text.map(Some)
            .map_err(|error| Failure::Usage(format!("Cannot read {source}: {error}")))
    }
}

pub(super) fn property(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty())
        .ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
