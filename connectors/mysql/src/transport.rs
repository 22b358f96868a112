//! Connections to MySQL, by mysql_async.

use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::FutureExt;
use mysql_async::prelude::Queryable;
use mysql_async::{
    BinaryProtocol, ClientIdentity, Conn, Opts, OptsBuilder, QueryResult, Row, SslOpts, Value,
};
use tributary_remote_sql::{
    BadValue, BatchBuilder, Connection, Destination, Login, Progress, Record, Tls, TlsMode,
    Transport, source_error,
};
use tributary_spi::{Error, Result};

use crate::{decode, describe, encode, operations};

/// Undoes the server-wide settings that would change what is read or written: `sql_mode` can pad
/// CHAR or clip a value, `sql_select_limit` cuts results short, and without `autocommit` a pooled
/// connection keeps its first snapshot. The server must also wait out back-pressure, however long
/// that lasts.
///
/// Each server runs one of the comments. MySQL would drop the condition of an `EXISTS` that it
/// materializes. MariaDB would lose rows with NULL keys in its hash joins, and reuse a subquery's
/// answer for 'a' as that for 'A'.
const SESSION_SETUP: &str = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, \
     sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', max_sort_length = 1024, sql_big_selects = 1, \
     sql_select_limit = 18446744073709551615, net_write_timeout = 31536000 \
     /*!50700 , optimizer_switch = 'materialization=off' */ \
     /*M! , optimizer_switch = 'join_cache_hashed=off,subquery_cache=off' */";
const OUT_OF_RANGE: u16 = 1690;

pub struct MySqlTransport {
    options: Opts,
    tls: Tls,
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
            tls: login.tls,
        }
    }

    fn encryption(&self) -> Result<Option<SslOpts>> {
        let verifies = self.tls.mode >= TlsMode::VerifyCa;
        let roots = self
            .tls
            .trusted()?
            .into_iter()
            .map(|root| root.to_vec().into());
        let identity = self.tls.identity().map(|(certificate, key)| {
            ClientIdentity::new(certificate.to_owned().into(), key.to_owned().into())
        });
        let options = SslOpts::default()
            .with_danger_accept_invalid_certs(!verifies)
            .with_disable_built_in_roots(verifies)
            .with_root_certs(roots.collect())
            .with_client_identity(identity);
        Ok((self.tls.mode > TlsMode::Disabled).then_some(options))
    }

    async fn open(&self, encryption: Option<SslOpts>) -> mysql_async::Result<Conn> {
        Conn::new(OptsBuilder::from_opts(self.options.clone()).ssl_opts(encryption)).await
    }

    pub async fn connection(&self) -> Result<Conn> {
        let encryption = self.encryption()?;
        let conn = match (self.open(encryption.clone()).await, self.tls.mode) {
            (
                Err(mysql_async::Error::Driver(_) | mysql_async::Error::Io(_)),
                TlsMode::Preferred,
            ) => self.open(None).await,
            (Err(error), TlsMode::VerifyCa) if let Some(name) = certified_name(&error) => {
                self.open(encryption.map(|it| it.with_danger_tls_hostname_override(Some(name))))
                    .await
            }
            (Err(error), TlsMode::VerifyCa)
                if error.to_string().contains("not valid for any names") =>
            {
                return Err(source_error(
                    "Its certificate has no subjectAltName, without which it cannot be verified",
                ));
            }
            (outcome, _) => outcome,
        };
        conn.map_err(driver_error)
    }
}

#[async_trait]
impl Transport for MySqlTransport {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(MySqlConnection {
            conn: self.connection().await?,
            failed: false,
        }))
    }
}

/// The driver's switch for checking only the issuer has no effect with this rustls. So we ask again
/// for a name that the certificate has, and it is then checked in full.
fn certified_name(error: &mysql_async::Error) -> Option<String> {
    let message = error.to_string();
    let (_, names) = message.split_once("is only valid for ")?;
    let name = match names.split_once("DnsName(\"") {
        Some((_, rest)) => rest.split('"').next()?,
        None => names.split_once("IpAddress(")?.1.split(')').next()?,
    };
    Some(name.replace('*', "any"))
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

    async fn describe(&mut self, sql: &str) -> Result<Vec<Record>> {
        let statement = self
            .conn
            .prep(sql)
            .await
            .map_err(|error| self.fail(error))?;
        let version = self.conn.server_version();
        let columns = statement
            .columns()
            .iter()
            .map(|column| describe::record(column, version))
            .collect();
        // A statement that is kept would go on describing the tables as they are now.
        self.conn
            .close(statement)
            .await
            .map_err(|error| self.fail(error))?;
        Ok(columns)
    }

    async fn insert(&mut self, into: &Destination, rows: &RecordBatch) -> Result<()> {
        for statement in encode::statements(into, rows)? {
            self.records(&statement).await?;
        }
        Ok(())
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
    batch.append_rows(1, bytes as usize, |position, column| {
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

pub fn driver_error(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(error) if error.code == OUT_OF_RANGE => {
            operations::explain_overflow(&error.message)
        }
        mysql_async::Error::Server(error) => {
            source_error(format!("{} (MySQL error {})", error.message, error.code))
        }
        mysql_async::Error::Io(mysql_async::IoError::Io(error)) => source_error(error),
        other => source_error(other),
    }
}
