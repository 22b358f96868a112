//! Runs a JDBC catalog's statements on SQLite, PostgreSQL or MySQL.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use mysql_async::prelude::Queryable;
use parking_lot::Mutex;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tributary_config::{ConfigError, Properties};
use tributary_remote_sql::{Login, TlsMode, UrlSyntax};
use tributary_spi::{CatalogDefinition, Result};

use super::{catalog_error, outcome_unknown};

const URL: &str = "iceberg.jdbc-catalog.connection-url";
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_IDLE_CONNECTIONS: usize = 8;
const MYSQL_DUPLICATE_KEY: u16 = 1062;

/// By the column's name, without those that are NULL.
pub type Row = HashMap<String, String>;

pub enum Database {
    Sqlite(PathBuf),
    Postgresql(
        Box<tokio_postgres::Config>,
        Mutex<Vec<tokio_postgres::Client>>,
    ),
    Mysql(mysql_async::Pool),
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Database")
    }
}

#[derive(Default)]
struct Answer {
    rows: Vec<Row>,
    changed: u64,
}

enum Failure {
    KeyTaken,
    /// Nothing was done.
    Refused(String),
    NoAnswer(String),
}

fn refused(error: impl Display) -> Failure {
    Failure::Refused(error.to_string())
}

impl Database {
    pub fn new(
        properties: &mut Properties,
        definition: &CatalogDefinition,
    ) -> Result<Self, ConfigError> {
        let url = properties
            .text(URL)
            .unwrap_or_else(|| format!("jdbc:sqlite:var/{}.iceberg.db", definition.name));
        let (user, password) = (
            properties.text("iceberg.jdbc-catalog.connection-user"),
            properties.text("iceberg.jdbc-catalog.connection-password"),
        );
        let login = |syntax: UrlSyntax| {
            let login = syntax
                .parse(&url, &definition.base_dir)
                .map_err(|problem| properties.invalid(URL, problem))?
                .login;
            if login.tls.mode > TlsMode::Preferred {
                return Err(
                    properties.invalid(URL, "demands TLS, which a JDBC catalog does not support")
                );
            }
            Ok::<_, ConfigError>(Login {
                user: user.or(login.user),
                password: password.or(login.password),
                ..login
            })
        };
        match url.strip_prefix("jdbc:").and_then(|it| it.split_once(':')) {
            Some(("sqlite", path)) => Ok(Self::Sqlite(definition.base_dir.join(path))),
            Some(("postgresql", _)) => {
                let (
                    Login {
                        host,
                        port,
                        database,
                        user,
                        password,
                        ..
                    },
                    mut config,
                ) = (login(UrlSyntax::POSTGRESQL)?, tokio_postgres::Config::new());
                let user = user.unwrap_or_default();
                config
                    .host(host)
                    .port(port)
                    .dbname(database.as_ref().unwrap_or(&user))
                    .user(user)
                    .password(password.unwrap_or_default());
                Ok(Self::Postgresql(Box::new(config), Mutex::default()))
            }
            Some(("mysql", _)) => {
                let Login {
                    host,
                    port,
                    database,
                    user,
                    password,
                    ..
                } = login(UrlSyntax::MYSQL)?;
                let options = mysql_async::OptsBuilder::default()
                    .ip_or_hostname(host)
                    .tcp_port(port)
                    .db_name(database);
                Ok(Self::Mysql(mysql_async::Pool::new(
                    options.user(user).pass(password).prefer_socket(false),
                )))
            }
            _ => Err(properties.invalid(
                URL,
                "must start with jdbc:sqlite:, jdbc:postgresql: or jdbc:mysql:",
            )),
        }
    }

    /// Each `?` takes one of the values.
    pub async fn query(&self, sql: &str, values: &[&str]) -> Result<Vec<Row>> {
        match self.run(sql, values).await {
            Ok(answer) => Ok(answer.rows),
            Err(Failure::KeyTaken) => Ok(Vec::new()),
            Err(Failure::Refused(problem) | Failure::NoAnswer(problem)) => {
                Err(catalog_error(format_args!("failed: {problem}")))
            }
        }
    }

    /// How many rows it changed: none if it would have repeated a key.
    pub async fn change(&self, sql: &str, values: &[&str]) -> Result<u64> {
        match self.run(sql, values).await {
            Ok(answer) => Ok(answer.changed),
            Err(Failure::KeyTaken) => Ok(0),
            Err(Failure::Refused(problem)) => Err(catalog_error(format_args!("failed: {problem}"))),
            Err(Failure::NoAnswer(problem)) => {
                Err(outcome_unknown(format_args!("did not answer: {problem}")))
            }
        }
    }

    async fn run(&self, sql: &str, values: &[&str]) -> Result<Answer, Failure> {
        let no_answer = |error: &dyn Display| Failure::NoAnswer(error.to_string());
        let run = async {
            match self {
                Self::Sqlite(file) => {
                    let (file, sql, values) = (
                        file.clone(),
                        sql.to_owned(),
                        Vec::from_iter(values.iter().map(ToString::to_string)),
                    );
                    tokio::task::spawn_blocking(move || on_sqlite(&file, &sql, &values))
                        .await
                        .map_err(|error| no_answer(&error))?
                }
                Self::Postgresql(config, idle) => on_postgresql(config, idle, sql, values).await,
                Self::Mysql(pool) => on_mysql(pool, sql, values).await,
            }
        };
        tokio::time::timeout(TIMEOUT, run)
            .await
            .map_err(|error| no_answer(&error))?
    }
}

fn on_sqlite(file: &Path, sql: &str, values: &[String]) -> Result<Answer, Failure> {
    file.parent()
        .map(std::fs::create_dir_all)
        .transpose()
        .map_err(refused)?;
    let run = || {
        let connection = rusqlite::Connection::open(file)?;
        connection.busy_timeout(TIMEOUT / 2)?;
        let mut statement = connection.prepare(sql)?;
        let names: Vec<_> = statement.column_names().map(str::to_lowercase).collect();
        let row = |row: &rusqlite::Row<'_>| {
            Ok(names
                .iter()
                .enumerate()
                .filter_map(|(at, name)| Some((name.clone(), row.get(at).ok()?)))
                .collect())
        };
        let rows = statement
            .query_map(rusqlite::params_from_iter(values), row)?
            .try_collect()?;
        Ok(Answer {
            rows,
            changed: connection.changes(),
        })
    };
    run().map_err(|error: rusqlite::Error| match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::ConstraintViolation) => Failure::KeyTaken,
        _ => refused(error),
    })
}

async fn on_postgresql(
    config: &tokio_postgres::Config,
    idle: &Mutex<Vec<tokio_postgres::Client>>,
    sql: &str,
    values: &[&str],
) -> Result<Answer, Failure> {
    let failure = |error: tokio_postgres::Error| match error.as_db_error() {
        Some(error) if *error.code() == SqlState::UNIQUE_VIOLATION => Failure::KeyTaken,
        Some(error) => refused(error.message()),
        None => Failure::NoAnswer(error.to_string()),
    };
    let open = std::iter::from_fn(|| idle.lock().pop()).find(|it| !it.is_closed());
    let client = match open {
        Some(client) => client,
        None => {
            let connected = config.connect(tokio_postgres::NoTls).await;
            let (client, connection) = connected.map_err(|error| {
                error
                    .as_db_error()
                    .map_or_else(|| refused(&error), |it| refused(it.message()))
            })?;
            tokio::spawn(connection);
            client
        }
    };
    let numbered = sql.split('?').enumerate().map(|(at, part)| {
        if at == 0 {
            part.to_owned()
        } else {
            format!("${at}{part}")
        }
    });
    let statement = client
        .prepare(&numbered.collect::<String>())
        .await
        .map_err(failure)?;
    let (values, mut answer): (Vec<_>, _) = (
        values.iter().map(|it| it as &(dyn ToSql + Sync)).collect(),
        Answer::default(),
    );
    if statement.columns().is_empty() {
        answer.changed = client.execute(&statement, &values).await.map_err(failure)?;
    } else {
        let named = |row: &tokio_postgres::Row| {
            row.columns()
                .iter()
                .filter_map(|it| Some((it.name().to_owned(), row.try_get(it.name()).ok()?)))
                .collect()
        };
        answer.rows = client
            .query(&statement, &values)
            .await
            .map_err(failure)?
            .iter()
            .map(named)
            .collect();
    }
    let mut idle = idle.lock();
    idle.truncate(MAX_IDLE_CONNECTIONS - 1);
    idle.push(client);
    Ok(answer)
}

async fn on_mysql(pool: &mysql_async::Pool, sql: &str, values: &[&str]) -> Result<Answer, Failure> {
    let mut connection = pool.get_conn().await.map_err(refused)?;
    let rows: Vec<mysql_async::Row> =
        connection
            .exec(sql, values.to_vec())
            .await
            .map_err(|error| match error {
                mysql_async::Error::Server(error) if error.code == MYSQL_DUPLICATE_KEY => {
                    Failure::KeyTaken
                }
                mysql_async::Error::Server(error) => refused(error.message),
                other => Failure::NoAnswer(other.to_string()),
            })?;
    let named = |row: &mysql_async::Row| {
        let columns = row.columns_ref().iter().enumerate();
        columns
            .filter_map(|(at, it)| Some((it.name_str().to_lowercase(), row.get_opt(at)?.ok()?)))
            .collect()
    };
    Ok(Answer {
        rows: rows.iter().map(named).collect(),
        changed: connection.affected_rows(),
    })
}
