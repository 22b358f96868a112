//! `tributary sql`.

use std::io::{self, IsTerminal, stdin};
use std::path::PathBuf;

use tributary_client::Client;
use url::Url;

use super::failure::Failure;
use super::output::Format;
use super::runner::{Runner, with_runtime};
use super::shell;
use crate::node::{Node, Setup};

#[derive(clap::Args)]
#[command(
    after_help = "With neither --server nor --etc, the engine runs in this process with the tpch, tpcds and memory \
catalogs, and can query a file by its 'path'.\nWith neither -e nor -f, statements come from standard input, as a shell \
if that is a terminal."
)]
pub struct Arguments {
    /// A coordinator, such as http://127.0.0.1:8080
    #[arg(long, value_name = "URL", conflicts_with = "etc")]
    server: Option<String>,
    /// Run in this process, with the config and catalogs of this folder
    #[arg(long, value_name = "DIR")]
    etc: Option<PathBuf>,
    /// The user to run as [default: $USER]
    #[arg(long)]
    user: Option<String>,
    /// The catalog of names that state none
    #[arg(long)]
    catalog: Option<String>,
    /// The schema of names that state none
    #[arg(long, requires = "catalog")]
    schema: Option<String>,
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
    if let Some(address) = &arguments.server {
        let client = Client::connect(server_url(address)?)?;
        return converse(client, arguments, script);
    }
    let node = Node::embedded(
        arguments
            .etc
            .as_deref()
            .map_or_else(Setup::sample, Setup::load)?,
    )?;
    let outcome = converse(node.client(), arguments, script);
    node.shutdown();
    outcome
}

fn converse(
    mut client: Client,
    arguments: Arguments,
    script: Option<String>,
) -> Result<(), Failure> {
    let session = &mut client.session;
    if let Some(user) = arguments
        .user
        .or_else(|| std::env::var("USER").ok().filter(|user| !user.is_empty()))
    {
        session.user = user;
    }
    session.catalog = arguments.catalog;
    session.schema = arguments.schema;
    session.properties.extend(arguments.session);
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

/// Not left to clap, whose message would repeat a password that the address holds.
pub(super) fn server_url(address: &str) -> Result<Url, Failure> {
    let scheme = if address.contains("://") {
        ""
    } else {
        "http://"
    };
    Url::parse(&format!("{scheme}{address}"))
        .ok()
        .filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
        })
        .filter(|url| url.query().is_none() && url.fragment().is_none())
        .ok_or_else(|| {
            Failure::Usage(
                "--server takes an address such as http://127.0.0.1:8080, with no user or password"
                    .to_owned(),
            )
        })
}

fn property(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty())
        .ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
