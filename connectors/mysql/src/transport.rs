//! Connections to MySQL, by mysql_async.

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use mysql_async::prelude::Queryable;
use mysql_async::{BinaryProtocol, Conn, Opts, OptsBuilder, QueryResult, Row, Value};
use tributary_remote_sql::{
    BadValue, BatchBuilder, Connection, Login, Progress, Record, Transport, source_error,
};
use tributary_spi::{Error, Result};

use crate::decode;

/// Undoes the server-wide settings that would change what is read: `sql_mode` can pad CHAR,
/// `sql_select_limit` cuts results short, and without `autocommit` a pooled connection keeps its
/// first snapshot. The server must also wait out back-pressure, however long that lasts.
const SESSION_SETUP: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', autocommit = 1, \
     sql_select_limit = 18446744073709551615, net_write_timeout = 31536000";

pub struct MySqlTransport {
    options: Opts,
}

impl MySqlTransport {
    pub fn new(login: Login) -> Self {
        let options = OptsBuilder::default()
            .ip_or_hostname(login.host)
            .tcp_port(login.port)
            .db_name(login.database)
            .user(login.user)
            .pass(login.password)
            // Or the driver would move to whichever local socket the server names.
            .prefer_socket(false)
            .tcp_keepalive(Some(Duration::from_secs(60)))
            // Statements are seldom repeated, and leaving the cache is what closes one.
            .stmt_cache_size(2)
            .init(vec![SESSION_SETUP]);
        Self {
            options: options.into(),
        }
    }
}

#[async_trait]
impl Transport for MySqlTransport {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let conn = Conn::new(self.options.clone())
            .await
            .map_err(driver_error)?;
        Ok(Box::new(MySqlConnection {
            conn,
            failed: false,
        }))
    }
}

struct MySqlConnection {
    conn: Conn,
    /// Then nothing runs, and if the server has restarted, its id may be someone else's.
    failed: bool,
}

impl MySqlConnection {
    fn fail(&mut self, error: mysql_async::Error) -> Error {
        self.failed = true;
        driver_error(error)
    }
}

#[async_trait]
impl Connection for MySqlConnection {
    async fn is_alive(&mut self) -> bool {
        self.conn.ping().await.is_ok()
    }

    async fn records(&mut self, sql: &str) -> Result<Vec<Record>> {
        let rows: Vec<Row> = self
            .conn
            .query(sql)
            .await
            .map_err(|error| self.fail(error))?;
        Ok(rows.iter().map(record).collect())
    }

    /// Prepared, for the binary protocol: the text one is slower, and rounds floats.
    async fn start(&mut self, sql: &str) -> Result<()> {
        let started = self.conn.exec_iter(sql, ()).await.map(drop);
        started.map_err(|error| self.fail(error))
    }

    async fn fill(&mut self, batch: &mut BatchBuilder) -> Result<Progress> {
        let mut rows = QueryResult::<BinaryProtocol>::new(&mut self.conn);
        while !batch.is_full() {
            match rows.next().await {
                Ok(Some(row)) => append(&row, batch)?,
                Ok(None) => return Ok(Progress::Done),
                Err(error) => return Err(self.fail(error)),
            }
        }
        Ok(Progress::More)
    }

    async fn abort(self: Box<Self>) {
        let Self { conn, failed } = *self;
        let (id, options) = (conn.id(), conn.opts().clone());
        // Dropping the connection or awaiting this would first read every pending row.
        // A disconnect that is begun and then dropped only closes the socket.
        drop(conn.disconnect().now_or_never());
        // The server notices that only when it next writes, which a slow statement may not for long.
        if !failed && let Ok(mut killer) = Conn::new(options).await {
            // This fails if the server has noticed by now.
            drop(killer.query_drop(format!("KILL CONNECTION {id}")).await);
            drop(killer.disconnect().await);
        }
    }
}

fn append(row: &Row, batch: &mut BatchBuilder) -> Result<()> {
    let values = (0..row.len()).filter_map(|position| row.as_ref(position));
    let bytes: u64 = values.map(Value::bin_len).sum();
    batch.append_row(bytes as usize, |position, column| {
        let value = row.as_ref(position).ok_or(BadValue::WrongType)?;
        column.append(decode::cell(value, column.ty())?)
    })
}

fn record(row: &Row) -> Record {
    let fields = row
        .columns_ref()
        .iter()
        .enumerate()
        .filter_map(|(position, column)| match row.as_ref(position)? {
            Value::Bytes(text) => Some((
                column.name_str().into_owned(),
                String::from_utf8_lossy(text).into_owned(),
            )),
            _ => None,
        });
    Record(fields.collect())
}

fn driver_error(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(error) => {
            source_error(format!("{} (MySQL error {})", error.message, error.code))
        }
        mysql_async::Error::Io(mysql_async::IoError::Io(error)) => source_error(error),
        other => source_error(other),
    }
}
