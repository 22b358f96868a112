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

use tokio::net::{TcpListener, TcpStream};

use crate::Coordinator;
use backend::{Backend, Backends};
use connection::Connection;
use wire::Wire;

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves clients until it is dropped.
pub async fn serve(coordinator: Arc<Coordinator>, listener: TcpListener) {
    let backends = Arc::new(Backends::default());
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                let (coordinator, backends) = (Arc::clone(&coordinator), Arc::clone(&backends));
                tokio::spawn(welcome(coordinator, backends, socket));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a PostgreSQL client");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn welcome(coordinator: Arc<Coordinator>, backends: Arc<Backends>, socket: TcpStream) {
    let mut wire = Wire::new(socket, Arc::new(Backend::new()));
    match startup::greet(&coordinator, &backends, &mut wire).await {
        Ok(Some(settings)) => {
            let connection = Connection::new(Arc::clone(&coordinator), wire, settings);
            coordinator.spawn_cpu(connection.run());
        }
        Ok(None) => {}
        Err(failure) => wire.close_with(failure).await,
    }
}
