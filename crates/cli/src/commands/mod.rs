//! The command line.
//!
//! Results go to standard output and all else to standard error. `sql` and `demo` reach the engine
//! only as a client of its protocol, whether it runs in this process or in another.

mod check;
mod cluster;
mod connection;
mod demo;
mod diagnostic;
mod failure;
mod output;
mod progress;
mod runner;
mod script;
mod server;
mod shell;
mod sql;
mod terminal;

use std::io::{IsTerminal, Write, stderr, stdout};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use tributary_config::LogFormat;

use failure::Failure;

/// One SQL query over data that lies in many systems.
#[derive(Parser)]
#[command(name = "tributary", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run SQL in this process or on a server, as a script or in a shell
    Sql(Box<sql::Arguments>),
    /// Check SQL scripts without running them, and trace their columns
    Check(Box<check::Arguments>),
    /// Run a coordinator, a worker or both, as the config says
    Server(server::Arguments),
    /// Show or change the group of coordinators, and back up or restore its state
    Cluster(cluster::Arguments),
    /// Start a small cluster with sample data, and run a federated query on it
    Demo,
    /// Print the script with which a shell completes these commands
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> ExitCode {
    let command = Arguments::parse().command;
    match &command {
        Command::Server(arguments) => start_logging("info", LogFormat::of(&arguments.etc)),
        _ => start_logging("warn", LogFormat::Text),
    }
    let outcome = match command {
        Command::Sql(arguments) => sql::run(*arguments),
        Command::Server(arguments) => server::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Cluster(arguments) => cluster::run(arguments),
        Command::Demo => demo::run(),
        Command::Completions { shell } => print_completions(shell),
    };
    let (status, message) = match outcome {
        Ok(()) | Err(Failure::OutputClosed) => return ExitCode::SUCCESS,
        Err(Failure::Run(message)) => (1, message),
        Err(Failure::Usage(message)) => (2, message),
    };
    terminal::note(&message);
    ExitCode::from(status)
}

fn print_completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    // Into memory, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "tributary", &mut script);
    Ok(stdout().write_all(&script)?)
}

fn start_logging(level: &str, format: LogFormat) {
    let wanted = std::env::var("TRIBUTARY_LOG").unwrap_or_default();
    // openraft logs an error for each heartbeat that a dead peer misses, and the ZooKeeper client
    // each refusal, which its query reports. Later directives win.
    // The parser logs each literal, and so a catalog's password.
    let filter = format!("{level},openraft=off,tokio_zookeeper=off,{wanted},sqlparser=off");
    let filter = EnvFilter::builder().parse_lossy(filter);
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        // Reporting that standard error is closed, on standard error, would panic.
        .log_internal_errors(false);
    match format {
        LogFormat::Text => log.with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
