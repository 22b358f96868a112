//! Answers the messages of one client, in the simple and the extended protocol.

use std::collections::HashMap;
use std::sync::Arc;

use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete};
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::ParameterStatus;
use tributary_spi::{Column, SqlType};

use super::command::Command;
use super::failure::{Failure, Result};
use super::lexer::Text;
use super::portal::{Lifetime, Portal, Statement};
use super::request::{Bind, Request, Target};
use super::settings::{REPORTED, Settings};
use super::transaction::TransactionState;
use super::values::{self, Formats};
use super::wire::Wire;
use crate::Coordinator;

const MAX_STATEMENTS: usize = 10_000;
const MAX_PORTALS: usize = 1000;

pub struct Connection {
    pub coordinator: Arc<Coordinator>,
    pub wire: Wire,
    pub settings: Settings,
    /// What `RESET` goes back to.
    pub initial_settings: Settings,
    pub transaction: TransactionState,
    pub statements: HashMap<String, Arc<Statement>>,
    pub portals: HashMap<String, Portal>,
    reported: HashMap<&'static str, String>,
}

impl Connection {
    pub fn new(coordinator: Arc<Coordinator>, wire: Wire, settings: Settings) -> Self {
        Self {
            coordinator,
            wire,
            initial_settings: settings.clone(),
            settings,
            transaction: TransactionState::default(),
            statements: HashMap::new(),
            portals: HashMap::new(),
            reported: HashMap::new(),
        }
    }

    pub async fn run(mut self) {
        if let Err(failure) = self.converse().await {
            self.portals.clear();
            self.wire.close_with(failure).await;
        }
    }

    async fn converse(&mut self) -> Result<()> {
        self.ready().await?;
        // After an error, the rest of a pipeline is passed over.
        let mut awaits_sync = false;
        loop {
            let (kind, body) = self.wire.receive().await?;
            let outcome = match Request::decode(kind, body) {
                _ if kind == b'X' => return Ok(()),
                Err(failure) if failure.fatal => return Err(failure),
                _ if awaits_sync && kind != b'S' => continue,
                Ok(request) => self.answer(request).await,
                Err(failure) => Err(failure),
            };
            match outcome {
                Err(failure) if failure.fatal => return Err(failure),
                Err(failure) => {
                    self.transaction.fail();
                    self.wire.send(failure.response())?;
                    awaits_sync = true;
                }
                Ok(()) => {}
            }
            if matches!(kind, b'Q' | b'S' | b'F') {
                awaits_sync = false;
                self.ready().await?;
            } else if awaits_sync || self.wire.is_full() {
                self.wire.flush().await?;
            }
        }
    }

    async fn ready(&mut self) -> Result<()> {
        if !self.transaction.is_open() {
            self.end_portals(true);
        }
        for &name in REPORTED {
            let value = self.settings.get(name);
            if self.reported.get(name) != Some(&value) {
                self.reported.insert(name, value.clone());
                self.wire.send(ParameterStatus::new(name.into(), value))?;
            }
        }
        let status = self.transaction.status();
        self.wire.send(ReadyForQuery::new(status))?;
        self.wire.flush().await
    }

    async fn answer(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Query(sql) => self.query(Text::new(sql)).await,
            Request::Parse { name, sql, types } => self.parse(name, Text::new(sql), types),
            Request::Bind(bind) => self.bind(bind).await,
            Request::Describe(Target::Statement(name)) => self.describe_statement(&name).await,
            Request::Describe(Target::Portal(name)) => {
                let mut portal = self.take_portal(&name)?;
                let columns = self.describe_portal(&mut portal).await?;
                self.send_description(&portal.statement, &columns, &portal.formats)?;
                self.portals.insert(name, portal);
                Ok(())
            }
            Request::Execute {
                portal: name,
                limit,
            } => {
                let mut portal = self.take_portal(&name)?;
                self.execute(&mut portal, limit).await?;
                self.portals.insert(name, portal);
                Ok(())
            }
            Request::Close(target) => {
                match target {
                    Target::Statement(name) => drop(self.statements.remove(&name)),
                    Target::Portal(name) => drop(self.portals.remove(&name)),
                }
                self.wire.send(CloseComplete::new())
            }
            Request::Flush => self.wire.flush().await,
            Request::Sync => Ok(()),
        }
    }

    async fn query(&mut self, mut script: Text) -> Result<()> {
        self.statements.remove("");
        self.portals.remove("");
        let mut is_empty = true;
        while let Some(text) = script.next_statement() {
            is_empty = false;
            let statement = Statement::new(Command::parse(text)?.into(), Vec::new(), 0);
            let mut portal = Portal::new(statement.into(), Vec::new(), Formats::default());
            self.admit(&portal.statement.command)?;
            if let Command::Fetch(fetch) = &*portal.statement.command {
                portal.formats = self.portal(&fetch.cursor)?.formats.clone();
            }
            let columns = self.start(&mut portal).await?;
            if !columns.is_empty() {
                self.send_description(&portal.statement, &columns, &portal.formats)?;
            }
            self.execute(&mut portal, None).await?;
            if self.wire.is_full() {
                self.wire.flush().await?;
            }
        }
        if is_empty {
            self.wire.send(EmptyQueryResponse::new())?;
        }
        Ok(())
    }

    fn parse(&mut self, name: String, mut script: Text, types: Vec<u32>) -> Result<()> {
        if name.is_empty() {
            self.statements.remove("");
        } else if self.statements.contains_key(&name) {
            let message = format!("Prepared statement '{name}' already exists");
            return Err(Failure::new("42P05", message));
        } else if self.statements.len() >= MAX_STATEMENTS {
            return Err(Failure::too_many("prepared statements", MAX_STATEMENTS));
        }
        let used = script.parameter_count();
        let command = match (script.next_statement(), script.next_statement()) {
            (None, _) => Command::Empty,
            (Some(text), None) => Command::parse(text)?,
            _ => {
                let message = "A prepared statement cannot hold several statements";
                return Err(Failure::new("42601", message));
            }
        };
        self.admit(&command)?;
        let statement = Statement::new(command.into(), types, used);
        self.statements.insert(name, statement.into());
        self.wire.send(ParseComplete::new())
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let statement = self.statement(&bind.statement)?;
        let (given, needed) = (bind.values.len(), statement.declared.len());
        if given != needed {
            let message = format!("The statement takes {needed} parameters, and got {given}");
            return Err(Failure::protocol(message));
        }
        bind.formats.check(given)?;
        let types = self.parameter_types(&statement).await?;
        let zone = self.settings.zone()?;
        let parameters = (bind.values.into_iter().zip(types))
            .enumerate()
            .map(|(index, (value, ty))| {
                values::parameter(index + 1, value, ty, bind.formats.of(index), zone)
            })
            .collect::<Result<_>>()?;
        let portal = Portal::new(statement, parameters, bind.result_formats);
        self.add_portal(bind.portal, portal)?;
        self.wire.send(BindComplete::new())
    }

    async fn describe_statement(&mut self, name: &str) -> Result<()> {
        let statement = self.statement(name)?;
        let types = self.parameter_types(&statement).await?;
        let columns = self.describe(&statement, types.clone()).await?;
        let oids = statement.declared.iter().enumerate().map(|(index, oid)| {
            if values::is_declared(*oid) {
                return *oid;
            }
            let inferred = types.get(index).cloned().flatten();
            values::wire_type(&inferred.unwrap_or(SqlType::VARCHAR)).oid()
        });
        self.wire.send(ParameterDescription::new(oids.collect()))?;
        self.send_description(&statement, &columns, &Formats::default())
    }

    /// A read is started to learn its columns, which saves analysing it twice.
    async fn describe_portal(&mut self, portal: &mut Portal) -> Result<Vec<Column>> {
        let may_write = matches!(
            *portal.statement.command,
            Command::Engine {
                only_reads: false,
                ..
            }
        );
        if may_write && portal.rows.is_none() {
            let types = portal.parameters.iter().map(|p| Some(p.ty.clone()));
            self.describe(&portal.statement, types.collect()).await
        } else {
            Ok(self.start(portal).await?.to_vec())
        }
    }

    fn send_description(
        &mut self,
        statement: &Statement,
        columns: &[Column],
        formats: &Formats,
    ) -> Result<()> {
        if columns.is_empty() {
            return self.wire.send(NoData::new());
        }
        self.wire
            .send(values::describe(columns, formats, statement.scales_vary())?)
    }

    fn admit(&self, command: &Command) -> Result<()> {
        if command.recovers() {
            return Ok(());
        }
        self.transaction.refuse_if_failed()
    }

    fn statement(&self, name: &str) -> Result<Arc<Statement>> {
        let statement = self.statements.get(name);
        let statement = statement.ok_or_else(|| no_statement(name))?;
        self.admit(&statement.command)?;
        Ok(Arc::clone(statement))
    }

    fn portal(&self, name: &str) -> Result<&Portal> {
        self.portals.get(name).ok_or_else(|| no_portal(name))
    }

    /// Whoever takes it puts it back, unless it fails.
    pub fn take_portal(&mut self, name: &str) -> Result<Portal> {
        self.admit(&self.portal(name)?.statement.command)?;
        self.portals.remove(name).ok_or_else(|| no_portal(name))
    }

    pub fn add_portal(&mut self, name: String, portal: Portal) -> Result<()> {
        if !name.is_empty() && self.portals.contains_key(&name) {
            let message = format!("Cursor '{name}' already exists");
            return Err(Failure::new("42P03", message));
        }
        if !name.is_empty() && self.portals.len() >= MAX_PORTALS {
            return Err(Failure::too_many("cursors", MAX_PORTALS));
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    /// Closes those that end with their transaction.
    pub fn end_portals(&mut self, committed: bool) {
        self.portals.retain(|_, portal| {
            if committed && portal.lifetime == Lifetime::ConnectionIfCommitted {
                portal.lifetime = Lifetime::Connection;
            }
            portal.lifetime == Lifetime::Connection
        });
    }
}

pub fn no_statement(name: &str) -> Failure {
    let message = format!("Prepared statement '{name}' does not exist");
    Failure::new("26000", message)
}

fn no_portal(name: &str) -> Failure {
    Failure::new("34000", format!("Cursor '{name}' does not exist"))
}
