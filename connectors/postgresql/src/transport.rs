//! Connections to PostgreSQL, by tokio-postgres.

use std::error::Error as StdError;
use std::iter;
use std::pin::{Pin, pin};
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::{SinkExt, TryStreamExt};
use itertools::Itertools;
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, Type};
use tokio_postgres::{Client, Config, Row, RowStream, SimpleQueryMessage, SimpleQueryRow};
use tokio_postgres_rustls::MakeRustlsConnect;
use tributary_remote_sql::{
    BadValue, BatchBuilder, Connection, Destination, Dialect, Login, Progress, Record, Tls,
    TlsMode, Transport, source_error,
};
use tributary_spi::{Error, ErrorCode, Result};

use crate::database::described;
use crate::dialect::PostgreSql;
use crate::{decode, encode};

const SESSION_SETUP: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'";
/// Makes the server stop a statement even if this process dies before it can cancel it.
const WATCH_CLIENT: &str = "SET client_connection_check_interval = '1s'";

/// Rows are decoded a column at a time, so many that they stay in the processor's nearest cache.
const ROWS_PER_RUN: usize = 48;

pub struct PostgreSqlTransport {
    config: Config,
    tls: Tls,
}

impl PostgreSqlTransport {
    pub fn new(login: Login) -> Self {
        let mut config = Config::new();
        config.host(login.host).port(login.port);
        config
            .application_name("Tributary")
            .keepalives_idle(Duration::from_secs(60));
        if let Some(database) = login.database {
            config.dbname(database);
        }
        if let Some(user) = login.user {
            config.user(user);
        }
        if let Some(password) = login.password {
            config.password(password);
        }
        config.ssl_mode(match login.tls.mode {
            TlsMode::Disabled => SslMode::Disable,
            TlsMode::Preferred => SslMode::Prefer,
            _ => SslMode::Require,
        });
        Self {
            config,
            tls: login.tls,
        }
    }
}

#[async_trait]
impl Transport for PostgreSqlTransport {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let tls = MakeRustlsConnect::new(self.tls.client_config()?);
        let (client, socket) = match self.config.connect(tls.clone()).await {
            Err(error) if self.tls.mode == TlsMode::Preferred && may_be_of_tls(&error) => {
                self.config
                    .clone()
                    .ssl_mode(SslMode::Disable)
                    .connect(tls.clone())
                    .await
            }
            outcome => outcome,
        }
        .map_err(driver_error)?;
        let connection = PostgreSqlConnection {
            client,
            tls,
            socket: tokio::spawn(socket),
            rows: None,
        };
        let client = &connection.client;
        // Servers before version 14, and those on Windows, cannot watch.
        let (setup, _) = tokio::join!(
            client.batch_execute(SESSION_SETUP),
            client.batch_execute(WATCH_CLIENT)
        );
        setup.map_err(driver_error)?;
        Ok(Box::new(connection))
    }
}

/// A server may also admit a client only without it.
fn may_be_of_tls(error: &tokio_postgres::Error) -> bool {
    error
        .code()
        .is_none_or(|code| *code == SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

struct PostgreSqlConnection {
    client: Client,
    tls: MakeRustlsConnect,
    /// Owns the socket. It reads only as fast as `rows` is polled.
    socket: JoinHandle<Result<(), tokio_postgres::Error>>,
    rows: Option<Pin<Box<RowStream>>>,
}

impl Drop for PostgreSqlConnection {
    /// Left alone, the task would first read every pending row.
    fn drop(&mut self) {
        self.socket.abort();
    }
}

#[async_trait]
impl Connection for PostgreSqlConnection {
    async fn is_alive(&mut self) -> bool {
        self.client.check_connection().await.is_ok()
    }

    async fn records(&mut self, sql: &str) -> Result<Vec<Record>> {
        let messages = self.client.simple_query(sql).await.map_err(driver_error)?;
        let records = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(record(row)),
            _ => None,
        });
        Ok(records.collect())
    }

    /// Nothing tells the collation of such a column, so none is trusted.
    async fn describe(&mut self, sql: &str) -> Result<Vec<Record>> {
        let statement = self.client.prepare(sql).await.map_err(driver_error)?;
        if statement.columns().is_empty() {
            return Ok(Vec::new());
        }
        let mut columns = statement
            .columns()
            .iter()
            .enumerate()
            .map(|(number, column)| {
                let (name, ty, modifier) = (
                    PostgreSql::text_literal(column.name()),
                    column.type_().oid(),
                    column.type_modifier(),
                );
                format!(
                    "({number}, {name}, {ty}::oid, {modifier}, 1, NULL::oid, false, false, false, NULL)"
                )
            });
        let query = described(&format!("VALUES {}", columns.join(", ")));
        self.records(&query).await
    }

    async fn insert(&mut self, into: &Destination, rows: &RecordBatch) -> Result<()> {
        let (copy, lines) = (
            format!("COPY {} ({}) FROM STDIN", into.relation, into.columns),
            encode::rows(rows)?,
        );
        let mut sink = pin!(self.client.copy_in(&copy).await.map_err(driver_error)?);
        sink.send(lines).await.map_err(driver_error)?;
        sink.finish().await.map(drop).map_err(driver_error)
    }

    async fn start(&mut self, sql: &str) -> Result<()> {
        let rows = self
            .client
            .query_typed_raw(sql, iter::empty::<(i32, Type)>())
            .await;
        self.rows = Some(Box::pin(rows.map_err(driver_error)?));
        Ok(())
    }

    async fn fill(&mut self, batch: &mut BatchBuilder) -> Result<Progress> {
        let mut run = Vec::with_capacity(ROWS_PER_RUN);
        while self.rows.is_some() {
            if batch.is_full() {
                return Ok(Progress::More);
            }
            let mut bytes = 0;
            while run.len() < ROWS_PER_RUN
                && !batch.is_full_with(run.len(), bytes)
                && let Some(rows) = &mut self.rows
            {
                match rows.try_next().await.map_err(driver_error)? {
                    Some(row) => {
                        bytes += row.raw_size_bytes();
                        run.push(row);
                    }
                    None => self.rows = None,
                }
            }
            append(&run, bytes, batch)?;
            run.clear();
        }
        Ok(Progress::Done)
    }

    async fn abort(self: Box<Self>) {
        let (token, tls) = (self.client.cancel_token(), self.tls.clone());
        drop(self);
        // This fails only if the server cannot be reached, and then nothing more can be done.
        drop(token.cancel_query(tls).await);
    }
}

/// A value of any type, still in the row's buffer.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, Box<dyn StdError + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn append(rows: &[Row], bytes: usize, batch: &mut BatchBuilder) -> Result<()> {
    let Some(columns) = rows.first().map(Row::columns) else {
        return Ok(());
    };
    batch.append_rows(rows.len(), bytes, |position, column| {
        let wire = columns.get(position).ok_or(BadValue::WrongType)?.type_();
        let mut values = [None; ROWS_PER_RUN];
        for (value, row) in values.iter_mut().zip(rows) {
            let raw: Option<Raw<'_>> = row.try_get(position).map_err(|_| BadValue::WrongType)?;
            *value = raw.map(|Raw(bytes)| bytes);
        }
        decode::append(wire, &values[..rows.len()], column)
    })
}

fn record(row: &SimpleQueryRow) -> Record {
    let fields = row
        .columns()
        .iter()
        .enumerate()
        .filter_map(|(position, column)| {
            Some((
                column.name().to_owned(),
                row.try_get(position).ok()??.to_owned(),
            ))
        });
    Record(fields.collect())
}

fn driver_error(error: tokio_postgres::Error) -> Error {
    match error.as_db_error() {
        Some(error) if *error.code() == SqlState::DIVISION_BY_ZERO => {
            Error::new(ErrorCode::DivisionByZero, "Division by zero")
        }
        Some(error) if *error.code() == SqlState::NUMERIC_VALUE_OUT_OF_RANGE => {
            Error::new(ErrorCode::NumericValueOutOfRange, error.message())
        }
        Some(error) => source_error(format!(
            "{} (SQLSTATE {})",
            error.message(),
            error.code().code()
        )),
        None => {
            let causes = iter::successors(Some::<&dyn StdError>(&error), |cause| (*cause).source());
            source_error(causes.format(": ").to_string())
        }
    }
}
