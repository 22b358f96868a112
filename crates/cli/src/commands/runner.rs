//! Runs statements and prints their results, with progress, until they end or the user interrupts.

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{timeout, timeout_at};
use tributary_client::{Client, Execution, Page};

use super::diagnostic;
use super::failure::Failure;
use super::output::{Format, Printer};
use super::progress::{Progress, count_of_rows};
use super::script::{Statement, statements};
use super::terminal::note;

/// How long a server gets to confirm that it has stopped a query.
const CANCEL_WAIT: Duration = Duration::from_secs(3);

/// Gives `work` a runtime for its requests and signals.
pub fn with_runtime(work: impl FnOnce(Handle) -> Result<(), Failure>) -> Result<(), Failure> {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let outcome = work(runtime.handle().clone());
    // A write to a pipe that nobody reads would otherwise keep the process alive.
    runtime.shutdown_background();
    outcome
}

pub struct Runner {
    pub runtime: Handle,
    pub client: Client,
    /// Whether a line with the row count and the time follows each result.
    pub summarizes: bool,
    pub last_query_id: String,
    format: Format,
}

impl Runner {
    pub fn new(runtime: Handle, client: Client, format: Format) -> Self {
        Self {
            runtime,
            client,
            summarizes: false,
            last_query_id: String::new(),
            format,
        }
    }

    /// Stops at the first statement that fails.
    pub fn run(&mut self, script: &str) -> Result<(), Failure> {
        self.runtime.clone().block_on(async {
            let mut interrupt = signal(SignalKind::interrupt())?;
            for statement in statements(script) {
                self.run_statement(&statement, &mut interrupt).await?;
            }
            Ok(())
        })
    }

    async fn run_statement(
        &mut self,
        statement: &Statement<'_>,
        interrupt: &mut Signal,
    ) -> Result<(), Failure> {
        let mut reader = Reader {
            statement,
            format: self.format,
            progress: Progress::start(),
            printer: None,
            rows: 0,
        };
        let mut execution = unless_interrupted(interrupt, async {
            self.client
                .execute(statement.text)
                .await
                .map_err(|error| failure(error, statement))
        })
        .await?;
        let outcome = unless_interrupted(interrupt, reader.read(&mut execution)).await;
        reader.progress.hide();
        // This sends nothing if the statement has ended. A server that misses it gives up on the query later.
        let _ = timeout(CANCEL_WAIT, execution.cancel()).await;
        let Some(last) = outcome? else { return Ok(()) };
        for warning in &last.warnings {
            note(&format!("Warning: {}", warning.message));
        }
        match (last.update_type, last.update_count) {
            (Some(kind), Some(count)) => note(&format!("{kind}: {}", count_of_rows(count))),
            (Some(kind), None) => note(&kind),
            (None, _) if self.summarizes => note(&format!(
                "({} in {})\n",
                count_of_rows(reader.rows),
                reader.progress.work()
            )),
            (None, _) => {}
        }
        self.last_query_id = last.query_id;
        Ok(())
    }
}

async fn unless_interrupted<T>(
    interrupt: &mut Signal,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::select! {
        biased;
        _ = interrupt.recv() => Err(Failure::Run("USER_CANCELED: Query was canceled".to_owned())),
        outcome = work => outcome,
    }
}

fn failure(error: tributary_client::Error, statement: &Statement) -> Failure {
    match error {
        tributary_client::Error::Query(error) => {
            Failure::Run(diagnostic::describe(&error, statement))
        }
        other => other.into(),
    }
}

/// Takes the pages of one statement to standard output.
struct Reader<'a> {
    statement: &'a Statement<'a>,
    format: Format,
    progress: Progress,
    printer: Option<Box<dyn Printer>>,
    rows: u64,
}

impl Reader<'_> {
    /// Gives the last page.
    async fn read(&mut self, execution: &mut Execution<'_>) -> Result<Option<Page>, Failure> {
        let mut text = String::new();
        let mut last = None;
        while let Some(mut page) = self.next_page(execution).await? {
            self.progress.stats = page.stats.clone();
            // The one column of an update only repeats its count.
            let is_update = page.update_type.is_some();
            if let Some(columns) = page
                .columns
                .as_ref()
                .filter(|it| !is_update || it.len() > 1)
            {
                let printer = self
                    .printer
                    .get_or_insert_with(|| self.format.printer(columns));
                self.rows += page.rows.len() as u64;
                printer.rows(std::mem::take(&mut page.rows), &mut text);
                self.print(&mut text).await?;
            }
            last = Some(page);
        }
        if let Some(printer) = &mut self.printer {
            printer.finish(&mut text);
        }
        self.print(&mut text).await?;
        Ok(last)
    }

    async fn next_page(&mut self, execution: &mut Execution<'_>) -> Result<Option<Page>, Failure> {
        let mut page = pin!(execution.next_page());
        loop {
            match timeout_at(self.progress.due.into(), page.as_mut()).await {
                Ok(page) => return page.map_err(|error| failure(error, self.statement)),
                Err(_) => self.progress.show(),
            }
        }
    }

    /// Writes on another thread, so that Ctrl-C works while a pipe is full.
    async fn print(&mut self, text: &mut String) -> Result<(), Failure> {
        if text.is_empty() {
            return Ok(());
        }
        self.progress.hide();
        let mut stdout = tokio::io::stdout();
        let written = stdout
            .write_all(text.as_bytes())
            .await
            .and(stdout.flush().await);
        text.clear();
        written.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::OutputClosed,
            _ => Failure::Run(format!("Cannot write the result: {error}")),
        })
    }
}
