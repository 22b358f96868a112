//! The interactive shell.

mod completion;

use std::path::PathBuf;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Editor, Helper};
use tributary_client::Session;

use super::failure::Failure;
use super::runner::Runner;
use super::script::statements;
use super::terminal::{harmless, note};
use completion::Names;

const HISTORY_FILE: &str = ".tributary_history";
const HISTORY_ENTRIES: usize = 10_000;
const HELP: &str = "\
A statement may span lines, and ends with a semicolon.

  SHOW CATALOGS;                      SHOW SCHEMAS FROM catalog;
  SHOW TABLES FROM catalog.schema;    DESCRIBE table;
  USE catalog.schema;                 EXPLAIN [ANALYZE] query;
  SHOW SESSION;                       SET SESSION name = value;

  Tab             complete a keyword or a name
  Up, Ctrl-R      recall or search earlier statements
  Ctrl-C          cancel the running statement, or drop the one being typed
  quit, Ctrl-D    leave
";

/// What the shell answers itself.
enum Command {
    Help,
    Quit,
}

impl Command {
    fn parse(input: &str) -> Option<Self> {
        match input
            .trim()
            .trim_end_matches(';')
            .trim_end()
            .to_lowercase()
            .as_str()
        {
            "help" => Some(Self::Help),
            "quit" | "exit" => Some(Self::Quit),
            _ => None,
        }
    }
}

pub fn run(mut runner: Runner) -> Result<(), Failure> {
    runner.summarizes = true;
    let mut editor = editor().map_err(unusable_terminal)?;
    let mut history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    use_history(&mut history, |file| {
        if file.exists() {
            editor.load_history(file)
        } else {
            Ok(())
        }
    });
    note(concat!(
        "Tributary ",
        env!("CARGO_PKG_VERSION"),
        ". End statements with a semicolon; type help or quit."
    ));
    loop {
        // Names are looked up afresh, since the last statement may have changed them or the schema.
        editor.set_helper(Some(SqlHelper(Names::new(
            runner.runtime.clone(),
            runner.client.clone(),
        ))));
        let input = match editor.readline(&prompt(&runner.client.session)) {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(unusable_terminal(error)),
        };
        match Command::parse(&input) {
            Some(Command::Quit) => return Ok(()),
            Some(Command::Help) => note(HELP),
            None => {
                if editor
                    .add_history_entry(input.trim())
                    .map_err(unusable_terminal)?
                {
                    use_history(&mut history, |file| editor.append_history(file));
                }
                match runner.run(&input) {
                    Err(Failure::Run(message)) => note(&format!("{message}\n")),
                    other => other?,
                }
            }
        }
    }
}

fn editor() -> rustyline::Result<Editor<SqlHelper, DefaultHistory>> {
    let config = Config::builder()
        // The prompt stays on the terminal when results are sent to a file.
        .behavior(Behavior::PreferTerm)
        .completion_type(CompletionType::List)
        .max_history_size(HISTORY_ENTRIES)?;
    Editor::with_config(config.build())
}

/// A history file that cannot be used is reported once, and then left alone.
fn use_history(
    history: &mut Option<PathBuf>,
    action: impl FnOnce(&PathBuf) -> rustyline::Result<()>,
) {
    if let Some(file) = history
        && let Err(error) = action(file)
    {
        note(&format!(
            "History is not kept in {}: {error}",
            file.display()
        ));
        *history = None;
    }
}

fn unusable_terminal(error: ReadlineError) -> Failure {
    Failure::Run(format!("Cannot read from the terminal: {error}"))
}

fn prompt(session: &Session) -> String {
    let place = match (&session.catalog, &session.schema) {
        (Some(catalog), Some(schema)) => format!(":{catalog}.{schema}"),
        (Some(catalog), None) => format!(":{catalog}"),
        (None, _) => String::new(),
    };
    format!("tributary{}> ", harmless(&place))
}

struct SqlHelper(Names);

impl Validator for SqlHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input();
        let is_whole = Command::parse(input).is_some()
            || statements(input)
                .iter()
                .all(|statement| statement.is_terminated);
        Ok(if is_whole {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Completer for SqlHelper {
    type Candidate = String;

    fn complete(
        &self,
        input: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.0.complete(input, cursor))
    }
}

impl Hinter for SqlHelper {
    type Hint = String;
}

impl Highlighter for SqlHelper {}

impl Helper for SqlHelper {}
