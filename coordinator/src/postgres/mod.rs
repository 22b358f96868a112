//! PostgreSQL's wire protocol, for JDBC, ODBC and the other clients of PostgreSQL.
//!
//! Start at [`serve`]. `startup` greets a client, `connection` answers its messages, `command` tells
//! the few statements about the connection itself from those that go to the engine, and `catalog`
//! answers the queries with which drivers browse.
//!
//! A client is greeted, and a cancel is served, on the runtime that must answer on time. From then
//! on its connection is a task of the query runtime, since it parses text and encodes rows.

mod backend;
mod catalog;
mod command;
mod connection;
mod execute;
mod failure;
mod lexer;
mod portal;
mod request;
mod rows;
mod settings;
mod startup;
mod transaction;
mod values;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::Coordinator;
use crate::listener::accept;
use backend::{Backend, Backends};
use connection::Connection;
use failure::Failure;
use wire::Wire;

const STARTUP_TIME: Duration = Duration::from_secs(60);

/// Serves clients until it is dropped. With `tls`, it serves only those that use it.
pub async fn serve(
    coordinator: Arc<Coordinator>,
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
) {
    let backends = Arc::new(Backends::default());
    loop {
        let wire = Wire::new(accept(&listener).await, Arc::new(Backend::new()));
        let (coordinator, backends) = (Arc::clone(&coordinator), Arc::clone(&backends));
        tokio::spawn(welcome(coordinator, backends, tls.clone(), wire));
    }
}

async fn welcome(
    coordinator: Arc<Coordinator>,
    backends: Arc<Backends>,
    tls: Option<Arc<ServerConfig>>,
    mut wire: Wire,
) {
    let greeting = startup::greet(&coordinator, &backends, tls, &mut wire);
    let late = || Failure::protocol("The client did not finish its start-up in time");
    match timeout(STARTUP_TIME, greeting)
        .await
        .unwrap_or_else(|_| Err(late()))
    {
        Ok(Some(settings)) => {
            let connection = Connection::new(Arc::clone(&coordinator), wire, settings);
            coordinator.spawn_cpu(connection.run());
        }
        Ok(None) => wire.close().await,
        Err(failure) => wire.close_with(failure).await,
    }
}
