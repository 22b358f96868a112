//! The interactive shell.

mod completion;

use std::mem::take;
use std::path::{Path, PathBuf};

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::{FileHistory, History};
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
const GREETING: &str = concat!(
    "Tributary ",
    env!("CARGO_PKG_VERSION"),
    ". End statements with a semicolon; type help or quit."
);
const HELP: &str = "\
A statement may span lines, and ends with a semicolon.

  SHOW CATALOGS;                      SHOW SCHEMAS FROM catalog;
  SHOW TABLES FROM catalog.schema;    DESCRIBE table;
  USE catalog.schema;                 EXPLAIN [ANALYZE] query;
  SHOW SESSION;                       SET SESSION name = value;
  SHOW CREATE TABLE table;            SHOW FUNCTIONS [LIKE 'pattern'];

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
    let mut reader = LineReader::new().map_err(unusable_terminal)?;
    note(GREETING);
    loop {
        // Names are looked up afresh, since the last statement may have changed them or the schema.
        let names = Names::new(runner.runtime.clone(), runner.client.clone());
        let input = match reader.read(&prompt(&runner.client.session), names) {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(unusable_terminal(error)),
        };
        match Command::parse(&input) {
            Some(Command::Quit) => return Ok(()),
            Some(Command::Help) => note(HELP),
            None => {
                reader.remember(input.trim()).map_err(unusable_terminal)?;
                match runner.run(&input) {
                    Err(Failure::Run(message)) => note(&format!("{message}\n")),
                    other => other?,
                }
            }
        }
    }
}

struct LineReader {
    config: Config,
    history: FileHistory,
    history_file: Option<PathBuf>,
}

impl LineReader {
    fn new() -> rustyline::Result<Self> {
        let config = Config::builder()
            // The prompt stays on the terminal when results are sent to a file.
            .behavior(Behavior::PreferTerm)
            .completion_type(CompletionType::List)
            .max_history_size(HISTORY_ENTRIES)?
            .build();
        let mut reader = Self {
            history: FileHistory::with_config(&config),
            history_file: std::env::home_dir().map(|home| home.join(HISTORY_FILE)),
            config,
        };
        if reader.history_file.as_deref().is_some_and(Path::exists) {
            reader.use_history_file(FileHistory::load);
        }
        Ok(reader)
    }

    /// An editor takes SIGINT for itself as long as it lives, so none outlives its prompt.
    fn read(&mut self, prompt: &str, names: Names) -> rustyline::Result<String> {
        let mut editor = Editor::with_history(self.config.clone(), take(&mut self.history))?;
        editor.set_helper(Some(SqlHelper(names)));
        let input = editor.readline(prompt);
        self.history = take(editor.history_mut());
        input
    }

    fn remember(&mut self, input: &str) -> rustyline::Result<()> {
        if self.history.add(input)? {
            self.use_history_file(FileHistory::append);
        }
        Ok(())
    }

    /// A file that cannot be used is reported once, and then left alone.
    fn use_history_file(&mut self, action: fn(&mut FileHistory, &Path) -> rustyline::Result<()>) {
        if let Some(file) = &self.history_file
            && let Err(error) = action(&mut self.history, file)
        {
            note(&format!(
                "History is not kept in {}: {error}",
                file.display()
            ));
            self.history_file = None;
        }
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
