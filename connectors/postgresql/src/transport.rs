//! Connections to PostgreSQL, by tokio-postgres.

use std::error::Error as StdError;
use std::iter;
use std::pin::Pin;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use itertools::Itertools;
use tokio::task::JoinHandle;
use tokio_postgres::types::{FromSql, Type};
use tokio_postgres::{Client, Config, NoTls, Row, RowStream, SimpleQueryMessage, SimpleQueryRow};
use tributary_remote_sql::{
    BadValue, BatchBuilder, Connection, Login, Progress, Record, Transport, source_error,
};
use tributary_spi::{Error, Result};

use crate::decode;

const SESSION_SETUP: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'";
/// Makes the server stop a statement even if this process dies before it can cancel it.
const WATCH_CLIENT: &str = "SET client_connection_check_interval = '1s'";

pub struct PostgreSqlTransport {
    config: Config,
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
        Self { config }
    }
}

#[async_trait]
impl Transport for PostgreSqlTransport {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let (client, socket) = self.config.connect(NoTls).await.map_err(driver_error)?;
        let connection = PostgreSqlConnection {
            client,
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

struct PostgreSqlConnection {
    client: Client,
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

    async fn start(&mut self, sql: &str) -> Result<()> {
        let rows = self
            .client
            .query_typed_raw(sql, iter::empty::<(i32, Type)>())
            .await;
        self.rows = Some(Box::pin(rows.map_err(driver_error)?));
        Ok(())
    }

    async fn fill(&mut self, batch: &mut BatchBuilder) -> Result<Progress> {
        while let Some(rows) = &mut self.rows {
            if batch.is_full() {
                return Ok(Progress::More);
            }
            match rows.try_next().await.map_err(driver_error)? {
                Some(row) => append(&row, batch)?,
                None => self.rows = None,
            }
        }
        Ok(Progress::Done)
    }

    async fn abort(self: Box<Self>) {
        let token = self.client.cancel_token();
        drop(self);
        // This fails only if the server cannot be reached, and then nothing more can be done.
        drop(token.cancel_query(NoTls).await);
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

fn append(row: &Row, batch: &mut BatchBuilder) -> Result<()> {
    batch.append_row(row.raw_size_bytes(), |position, column| {
        let wire = row
            .columns()
            .get(position)
            .ok_or(BadValue::WrongType)?
            .type_();
        let value: Option<Raw<'_>> = row.try_get(position).map_err(|_| BadValue::WrongType)?;
        decode::append(wire, value.map(|Raw(bytes)| bytes), column)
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
