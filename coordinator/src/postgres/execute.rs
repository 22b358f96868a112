//! Describes and runs each kind of command.

use std::sync::Arc;

use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use tributary_spi::{Column, SqlType};
use tributary_sql::{Description, Parameter};

use super::command::{Command, Control, Declare, Fetch};
use super::connection::{Connection, no_statement};
use super::failure::{Failure, Result};
use super::lexer::Text;
use super::portal::{Lifetime, Portal, Statement};
use super::rows::Rows;
use super::values::{self, Format, Formats};
use super::{catalog, settings};
use crate::protocol::canceled;
use crate::rows::Cell;
use crate::{SessionChange, Update};

impl Connection {
    /// The type of each parameter that the text uses; `None` where nothing tells.
    pub async fn parameter_types(&mut self, statement: &Statement) -> Result<Vec<Option<SqlType>>> {
        if let Some(types) = statement.parameter_types.get() {
            return Ok(types.clone());
        }
        let declared = statement.declared.iter().take(statement.used);
        let mut types = declared
            .map(|oid| values::declared_type(*oid))
            .collect::<Result<Vec<_>>>()?;
        let command = match &*statement.command {
            Command::Declare(declare) => &*declare.query,
            command => command,
        };
        if let Command::Engine { text, .. } = command
            && types.contains(&None)
        {
            // Some statements can be planned only with their values. Running one tells what is wrong.
            let Ok(description) = self.analyze(text, types.clone()).await? else {
                return Ok(types);
            };
            for (ty, inferred) in types.iter_mut().zip(description.parameters) {
                *ty = ty.take().or(inferred.and_then(values::inferred_type));
            }
        }
        Ok(statement.parameter_types.get_or_init(|| types).clone())
    }

    /// The columns of a statement, which does not run.
    pub async fn describe(
        &mut self,
        statement: &Statement,
        types: Vec<Option<SqlType>>,
    ) -> Result<Vec<Column>> {
        let columns = match &*statement.command {
            Command::Engine { text, .. } => {
                let description = self.analyze(text, types).await?;
                description.map_err(|error| text.blame(error))?.columns
            }
            Command::Catalog(query) => {
                let work = catalog::describe(&self.coordinator, &self.settings, query, types);
                self.wire.attend(work).await?.ok_or_else(canceled)??
            }
            Command::Show(name) => self.show(*name)?.columns(&mut self.wire).await?.to_vec(),
            Command::Fetch(fetch) => return Ok(self.fetched_columns(fetch).await?.to_vec()),
            Command::Empty | Command::Declare(_) | Command::Control(_) => Vec::new(),
        };
        statement.keep_result_types(&columns)?;
        Ok(columns)
    }

    async fn analyze(
        &mut self,
        text: &Text,
        types: Vec<Option<SqlType>>,
    ) -> Result<tributary_spi::Result<Description>> {
        let (sql, session) = (text.as_str().to_owned(), self.settings.statement_session());
        let work = self.coordinator.describe_with(sql, types, session);
        Ok(self.wire.attend(work).await?.ok_or_else(canceled)?)
    }

    /// Starts a portal that has a result, unless it has started, and waits for its columns.
    pub async fn start(&mut self, portal: &mut Portal) -> Result<Arc<[Column]>> {
        if let Command::Fetch(fetch) = &*portal.statement.command {
            return self.fetched_columns(fetch).await;
        }
        self.open(portal).await
    }

    async fn open(&mut self, portal: &mut Portal) -> Result<Arc<[Column]>> {
        if portal.rows.is_none() {
            portal.rows = self.launch(&portal.statement, &portal.parameters).await?;
        }
        let Some(rows) = &mut portal.rows else {
            return Ok(Arc::default());
        };
        let columns = rows.columns(&mut self.wire).await?;
        portal.statement.keep_result_types(&columns)?;
        Ok(columns)
    }

    async fn launch(
        &mut self,
        statement: &Statement,
        parameters: &[Parameter],
    ) -> Result<Option<Rows>> {
        Ok(Some(match &*statement.command {
            Command::Engine { text, .. } => {
                let (sql, session) = (text.as_str().to_owned(), self.settings.statement_session());
                let query = self
                    .coordinator
                    .submit_with(sql, parameters.to_vec(), session)?;
                self.wire.backend.adopt(&query);
                Rows::of_query(query, text.clone())
            }
            Command::Catalog(query) => {
                let work = catalog::run(&self.coordinator, &self.settings, query, parameters);
                let (columns, batches) = self.wire.attend(work).await?.ok_or_else(canceled)??;
                Rows::complete(columns, batches)
            }
            Command::Show(name) => self.show(*name)?,
            _ => return Ok(None),
        }))
    }

    pub async fn execute(&mut self, portal: &mut Portal, limit: Option<u64>) -> Result<()> {
        if portal.spent {
            return Err(Failure::new("55000", "The portal has already run"));
        }
        let command = Arc::clone(&portal.statement.command);
        let tag = match &*command {
            Command::Empty => return self.wire.send(EmptyQueryResponse::new()),
            Command::Control(control) => self.control(control)?.to_owned(),
            Command::Declare(declare) => self.declare(declare, &portal.parameters).await?,
            Command::Fetch(fetch) => self.fetch(fetch, &portal.formats, limit).await?,
            Command::Engine { .. } | Command::Catalog(_) | Command::Show(_) => {
                self.open(portal).await?;
                match portal.rows.as_ref().and_then(|rows| rows.update.clone()) {
                    Some(update) => self.apply(update)?,
                    None => return self.send_rows(portal, limit).await,
                }
            }
        };
        portal.spent = true;
        self.wire.send(CommandComplete::new(tag))
    }

    async fn send_rows(&mut self, portal: &mut Portal, limit: Option<u64>) -> Result<()> {
        let (zone, formats) = (self.settings.zone()?, Some(&portal.formats));
        let rows = portal.rows.get_or_insert_default();
        let count = rows.send(&mut self.wire, formats, zone, limit).await?;
        if !rows.is_exhausted() {
            return self.wire.send(PortalSuspended::new());
        }
        let tag = match *portal.statement.command {
            Command::Show(_) => "SHOW".to_owned(),
            _ => format!("SELECT {count}"),
        };
        self.wire.send(CommandComplete::new(tag))
    }

    /// Makes an update's changes to the session, and gives the tag from which drivers read its count.
    fn apply(&mut self, update: Update) -> Result<String> {
        for change in &update.session_changes {
            match change {
                SessionChange::StartTransaction(_) => self.transaction.begin(&mut self.settings),
                SessionChange::EndTransaction => {
                    self.end_transaction(update.kind == "COMMIT")?;
                }
                _ => {}
            }
            change.apply(&mut self.settings.session);
            self.settings.keep_forced_zone();
        }
        Ok(match (update.kind, update.count) {
            ("INSERT", Some(count)) => format!("INSERT 0 {count}"),
            ("CREATE TABLE", Some(count)) => format!("SELECT {count}"),
            (kind, Some(count)) => format!("{kind} {count}"),
            (kind, None) => kind.to_owned(),
        })
    }

    fn show(&self, name: Option<&str>) -> Result<Rows> {
        let value = |name| Cell::from(self.settings.get(name));
        let (headings, rows) = match name {
            Some(name) => (vec![name], vec![vec![value(name)]]),
            None => {
                let rows = settings::names().map(|name| vec![name.into(), value(name)]);
                (vec!["name", "setting"], rows.collect())
            }
        };
        let columns = headings.into_iter();
        let columns: Vec<_> = columns
            .map(|name| Column::new(name, SqlType::VARCHAR))
            .collect();
        let batch = crate::rows::batch(&columns, &rows)?;
        Ok(Rows::complete(columns, vec![batch]))
    }

    async fn declare(&mut self, declare: &Declare, parameters: &[Parameter]) -> Result<String> {
        let statement = Statement::new(Arc::clone(&declare.query), Vec::new(), parameters.len());
        let formats = Formats(
            declare
                .binary
                .then_some(Format::Binary)
                .into_iter()
                .collect(),
        );
        let mut cursor = Portal::new(statement.into(), parameters.to_vec(), formats);
        if !declare.hold {
            self.transaction.require_open("DECLARE CURSOR")?;
        } else if self.transaction.is_open() {
            cursor.lifetime = Lifetime::ConnectionIfCommitted;
        } else {
            cursor.lifetime = Lifetime::Connection;
        }
        self.open(&mut cursor).await?;
        self.add_portal(declare.cursor.clone(), cursor)?;
        Ok("DECLARE CURSOR".to_owned())
    }

    async fn fetched_columns(&mut self, fetch: &Fetch) -> Result<Arc<[Column]>> {
        let (cursor, columns) = self.take_cursor(fetch).await?;
        self.portals.insert(fetch.cursor.clone(), cursor);
        Ok(if fetch.is_move {
            Arc::default()
        } else {
            columns
        })
    }

    async fn take_cursor(&mut self, fetch: &Fetch) -> Result<(Portal, Arc<[Column]>)> {
        let mut cursor = self.take_portal(&fetch.cursor)?;
        if !matches!(
            *cursor.statement.command,
            Command::Catalog(_)
                | Command::Engine {
                    only_reads: true,
                    ..
                }
        ) {
            let message = format!("Portal '{}' is not a query", fetch.cursor);
            return Err(Failure::new("55000", message));
        }
        let columns = self.open(&mut cursor).await?;
        Ok((cursor, columns))
    }

    async fn fetch(
        &mut self,
        fetch: &Fetch,
        formats: &Formats,
        limit: Option<u64>,
    ) -> Result<String> {
        if !fetch.is_move && limit.is_some_and(|limit| fetch.rows.is_none_or(|rows| rows > limit)) {
            let message = "FETCH cannot ask for more rows than the fetch size";
            return Err(Failure::not_supported(message));
        }
        let (mut cursor, _) = self.take_cursor(fetch).await?;
        let (zone, formats) = (self.settings.zone()?, (!fetch.is_move).then_some(formats));
        let rows = cursor.rows.get_or_insert_default();
        let count = rows.send(&mut self.wire, formats, zone, fetch.rows).await?;
        self.portals.insert(fetch.cursor.clone(), cursor);
        let verb = if fetch.is_move { "MOVE" } else { "FETCH" };
        Ok(format!("{verb} {count}"))
    }

    /// Gives the statement's tag.
    fn control(&mut self, control: &Control) -> Result<&'static str> {
        let (transaction, settings) = (&mut self.transaction, &mut self.settings);
        Ok(match control {
            Control::Begin(modes) => {
                transaction.begin(settings);
                modes.apply(settings.session.transaction.get_or_insert_default());
                "BEGIN"
            }
            Control::Commit => self.end_transaction(true)?,
            Control::Rollback => self.end_transaction(false)?,
            Control::Savepoint(name) => {
                transaction.save(settings, name)?;
                "SAVEPOINT"
            }
            Control::Release(name) => {
                transaction.release(name)?;
                "RELEASE"
            }
            Control::RollbackTo(name) => {
                transaction.roll_back_to(settings, name)?;
                "ROLLBACK"
            }
            Control::SetTransaction(modes) => {
                if let Some(open) = &mut settings.session.transaction {
                    modes.apply(open);
                }
                "SET"
            }
            Control::SetDefaultTransaction(modes) => {
                modes.apply(&mut settings.defaults);
                "SET"
            }
            Control::Set { name, value, local } => {
                let value = value.clone();
                let value = value.unwrap_or_else(|| self.initial_settings.get(name));
                transaction.set(settings, name, &value, *local)?;
                "SET"
            }
            Control::Reset(Some(name)) => {
                transaction.set(settings, name, &self.initial_settings.get(name), false)?;
                "RESET"
            }
            Control::Reset(None) => {
                let open = settings.session.transaction;
                settings.restore(self.initial_settings.clone());
                settings.session.transaction = open;
                "RESET"
            }
            Control::Deallocate(Some(name)) => {
                let of_sql = &mut settings.session.prepared_statements;
                if self.statements.remove(name).is_none() {
                    of_sql
                        .remove(&name.to_lowercase())
                        .ok_or_else(|| no_statement(name))?;
                }
                "DEALLOCATE"
            }
            Control::Deallocate(None) => {
                self.statements.retain(|name, _| name.is_empty());
                settings.session.prepared_statements.clear();
                "DEALLOCATE ALL"
            }
            Control::Close(Some(name)) => {
                self.take_portal(name)?;
                "CLOSE CURSOR"
            }
            Control::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Control::DiscardAll if transaction.is_open() => {
                return Err(Failure::new(
                    "25001",
                    "DISCARD ALL cannot run in a transaction",
                ));
            }
            Control::DiscardAll => {
                *settings = self.initial_settings.clone();
                self.statements.retain(|name, _| name.is_empty());
                self.portals.clear();
                "DISCARD ALL"
            }
        })
    }

    fn end_transaction(&mut self, commit: bool) -> Result<&'static str> {
        let committed = self.transaction.end(&mut self.settings, commit)?;
        self.end_portals(committed);
        Ok(if committed { "COMMIT" } else { "ROLLBACK" })
    }
}
