//! One table's changes, from the server's binary log.
//!
//! This file asks where the log begins and ends. `events` reads a stretch of it, `statements` judges
//! the DDL in it, and `values` makes its rows those that a query would give.

mod events;
mod statements;
mod values;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tributary_remote_sql::{
    Connection, Database, Dialect, Record, Transport, qualified, source_error,
};
use tributary_spi::{
    BatchStream, ChangeLog, Error, Handle, LogPosition, ReadRequest, Result, Stretch, TableName,
};

use crate::dialect::MySql;
use crate::transport::MySqlTransport;

/// A stretch ends with the file that takes it past this.
const STRETCH_BYTES: u64 = 1 << 30;
const FIRST_EVENT: u64 = 4;
const PATIENCE: Duration = Duration::from_secs(60);
/// While the lock is awaited, it holds up the table's writers.
const LOCK_WAIT_SECONDS: u32 = 5;

#[derive(Clone)]
pub struct Binlog {
    pub transport: Arc<MySqlTransport>,
    /// As the server spells it.
    pub table: TableName,
}

/// A part of one file. It ends with the file, or at an offset.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Segment {
    file: String,
    start: u64,
    end: Option<u64>,
}

fn cannot_follow(table: &TableName, why: impl std::fmt::Display) -> Error {
    Error::not_supported(format!("Cannot follow {table}: {why}"))
}

fn first(records: Vec<Record>) -> Result<Record> {
    records
        .into_iter()
        .next()
        .ok_or_else(|| source_error("The server gave no answer"))
}

impl Binlog {
    /// One of its own, whose locks and settings end with it.
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        patiently(self.transport.connect()).await
    }

    async fn end(&self, connection: &mut dyn Connection) -> Result<LogPosition> {
        let server = first(
            connection
                .records("SELECT @@server_uuid AS id, version() AS version")
                .await?,
        )?;
        let is_old = ["5.", "8.0.", "8.1."].iter().any(|it| {
            server
                .get("version")
                .is_some_and(|version| version.starts_with(it))
        });
        let status = connection
            .records(if is_old {
                "SHOW MASTER STATUS"
            } else {
                "SHOW BINARY LOG STATUS"
            })
            .await?;
        let status = status
            .into_iter()
            .next()
            .ok_or_else(|| cannot_follow(&self.table, "the server's log_bin is off"))?;
        let lists = |field| {
            status
                .get(field)
                .filter(|it| !it.is_empty())
                .map(|names| names.split(',').any(|it| it == self.table.schema))
        };
        if lists("Binlog_Do_DB") == Some(false) || lists("Binlog_Ignore_DB") == Some(true) {
            return Err(cannot_follow(
                &self.table,
                "the server's binlog leaves out its database",
            ));
        }
        Ok(LogPosition {
            server: server.required("id")?,
            file: status.required("File")?,
            offset: status.required("Position")?,
        })
    }

    async fn check_server(&self, connection: &mut dyn Connection) -> Result<()> {
        let query = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_metadata')";
        let variables = connection.records(query).await?;
        let value = |name| {
            variables
                .iter()
                .find(|it| it.get("Variable_name") == Some(name))
                .and_then(|it| it.get("Value"))
        };
        if value("version").is_some_and(|it| it.contains("MariaDB")) {
            return Err(cannot_follow(&self.table, "MariaDB's binlog is not read"));
        }
        let needed = [
            ("log_bin", "ON"),
            ("binlog_format", "ROW"),
            ("binlog_row_image", "FULL"),
            ("binlog_row_metadata", "FULL"),
        ];
        match needed
            .into_iter()
            .find(|(name, wanted)| value(name) != Some(wanted))
        {
            Some((name, wanted)) => Err(cannot_follow(
                &self.table,
                format_args!("the server needs {name}={wanted}"),
            )),
            None => Ok(()),
        }
    }

    async fn checked_key(&self, connection: &mut dyn Connection) -> Result<Vec<String>> {
        self.check_server(connection).await?;
        let [schema, table] =
            [&self.table.schema, &self.table.table].map(|it| MySql::text_literal(it));
        let cascades = format!(
            "SELECT constraint_name AS name FROM information_schema.referential_constraints
             WHERE constraint_schema = {schema} AND table_name = {table}
             AND (update_rule NOT IN ('RESTRICT', 'NO ACTION') OR delete_rule NOT IN ('RESTRICT', 'NO ACTION'))"
        );
        if let Some(name) = connection
            .records(&cascades)
            .await?
            .first()
            .and_then(|it| it.get("name"))
        {
            return Err(cannot_follow(
                &self.table,
                format_args!("its foreign key '{name}' changes rows without a word in the binlog"),
            ));
        }
        let key = format!(
            "SELECT column_name AS name FROM information_schema.statistics
             WHERE table_schema = {schema} AND table_name = {table} AND index_name = 'PRIMARY' ORDER BY seq_in_index"
        );
        let key = Vec::from_iter(
            connection
                .records(&key)
                .await?
                .iter()
                .filter_map(|it| it.get("name"))
                .map(str::to_lowercase),
        );
        // Asked last: a table that is dropped meanwhile must not pass for one without a key.
        let columns = connection
            .records(&MySql::columns_query(&self.table))
            .await?;
        if columns.is_empty() {
            return Err(Error::no_table(&self.table));
        }
        for column in &columns {
            values::check(column).map_err(|why| cannot_follow(&self.table, why))?;
        }
        match key.is_empty() {
            true => Err(cannot_follow(&self.table, "it has no primary key")),
            false => Ok(key),
        }
    }

    /// A transaction is in the log a moment before others see it. The lock waits that out.
    async fn settled_end(&self, connection: &mut dyn Connection) -> Result<LogPosition> {
        connection
            .records(&format!("SET lock_wait_timeout = {LOCK_WAIT_SECONDS}"))
            .await?;
        connection
            .records(&format!(
                "LOCK TABLES {} READ",
                qualified::<MySql>(&self.table)
            ))
            .await?;
        let end = self.end(connection).await?;
        connection.records("UNLOCK TABLES").await.map(|_| end)
    }

    async fn stretch(
        &self,
        connection: &mut dyn Connection,
        from: &LogPosition,
    ) -> Result<Option<Stretch>> {
        let last = self.end(connection).await?;
        if last == *from {
            return Ok(None);
        }
        if last.server != from.server {
            return Err(cannot_follow(
                &self.table,
                "another server now answers, whose binlog is not the one that was read",
            ));
        }
        let files = connection.records("SHOW BINARY LOGS").await?;
        let mut files = files
            .iter()
            .skip_while(|it| it.get("Log_name") != Some(&from.file))
            .peekable();
        if files.peek().is_none() || (last.file == from.file && last.offset < from.offset) {
            return Err(cannot_follow(
                &self.table,
                format_args!("the binlog was purged past {}:{}", from.file, from.offset),
            ));
        }
        let (mut segments, mut bytes, mut end) = (Vec::new(), 0, last.clone());
        for listed in files {
            let file: String = listed.required("Log_name")?;
            let start = if file == from.file {
                from.offset
            } else {
                FIRST_EVENT
            };
            if bytes > STRETCH_BYTES {
                end = LogPosition {
                    file,
                    offset: start,
                    ..end
                };
                break;
            }
            bytes += listed.required::<u64>("File_size")?.saturating_sub(start);
            let is_last = file == last.file;
            segments.push(Segment {
                file,
                start,
                end: is_last.then_some(last.offset),
            });
            if is_last {
                break;
            }
        }
        Ok(Some(Stretch {
            handle: Handle::new(&segments)?,
            has_more: end != last,
            end,
        }))
    }
}

#[async_trait]
impl ChangeLog for Binlog {
    async fn key(&self) -> Result<Vec<String>> {
        let mut connection = self.connect().await?;
        patiently(self.checked_key(&mut *connection)).await
    }

    async fn start(&self) -> Result<LogPosition> {
        let mut connection = self.connect().await?;
        patiently(self.settled_end(&mut *connection)).await
    }

    async fn after(&self, position: &LogPosition) -> Result<Option<Stretch>> {
        let mut connection = self.connect().await?;
        patiently(self.stretch(&mut *connection, position)).await
    }

    fn read(&self, request: &ReadRequest, stretch: Handle) -> BatchStream {
        events::read(self.clone(), request.clone(), stretch)
    }
}

async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| {
        Err(source_error(format!(
            "The server gave no answer in {PATIENCE:?}"
        )))
    })
}
