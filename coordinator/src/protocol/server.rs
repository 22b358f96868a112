//! Serves HTTP connections, with room for the headers in which a client holds its session.

use std::pin::pin;
use std::sync::Arc;

use axum::{Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Layer;
use tributary_sql::{MAX_PREPARED_BYTES, MAX_PREPARED_STATEMENTS};

use crate::entrance::Link;
use crate::listener::{accept, handshake};

/// Java's client sends a line for each prepared statement.
const MAX_HEADER_LINES: usize = MAX_PREPARED_STATEMENTS + 200;
/// URL-encoding makes a text up to three times as long.
const MAX_HEADER_BYTES: usize = 4 * MAX_PREPARED_BYTES;
/// Another data centre has one open for each scan, on a few connections.
const MAX_STREAMS: u32 = 10_000;

/// Returns after `stop`, once the requests that have begun are answered. A request past these
/// limits gets a 431, and one that is not HTTP a 400.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    router: Router,
    stop: CancellationToken,
) {
    let connections = TaskTracker::new();
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .http1()
        .max_headers(MAX_HEADER_LINES)
        .max_buf_size(MAX_HEADER_BYTES);
    builder.http2().max_concurrent_streams(MAX_STREAMS);
    while let Some(socket) = stop.run_until_cancelled(accept(&listener)).await {
        let link = Link {
            is_encrypted: tls.is_some(),
            address: socket.peer_addr().ok().map(|it| it.ip()),
        };
        let service = Extension(link).layer(router.clone());
        let (builder, service) = (builder.clone(), TowerToHyperService::new(service));
        let (stop, tls) = (stop.clone(), tls.clone());
        connections.spawn(async move {
            let connection = match tls {
                None => Either::Left(socket),
                Some(tls) => match stop.run_until_cancelled(handshake(tls, socket)).await {
                    Some(Some(socket)) => Either::Right(socket),
                    _ => return,
                },
            };
            let mut serving = pin!(builder.serve_connection(TokioIo::new(connection), service));
            let outcome = match stop.run_until_cancelled(serving.as_mut()).await {
                Some(outcome) => outcome,
                None => {
                    serving.as_mut().graceful_shutdown();
                    serving.await
                }
            };
            if let Err(error) = outcome {
                tracing::debug!(%error, "an HTTP connection failed");
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
