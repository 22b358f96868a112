//! A port's connections, with or without TLS.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                // A failure to set the option only makes that connection slower.
                drop(socket.set_nodelay(true));
                return socket;
            }
            Err(error) => {
                // Most likely the process has no file descriptor left, until some connection ends.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

pub(crate) async fn handshake<S: Socket>(
    tls: Arc<ServerConfig>,
    socket: S,
) -> Option<TlsStream<S>> {
    let handshake = tokio::time::timeout(HANDSHAKE_TIME, TlsAcceptor::from(tls).accept(socket));
    let outcome = handshake.await.unwrap_or_else(|late| Err(late.into()));
    outcome
        .inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed"))
        .ok()
}

/// For a gRPC server. A client that stalls in its handshake holds up no other.
pub fn encrypted_connections(
    listener: TcpListener,
    tls: Arc<ServerConfig>,
) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
    let sockets = async_stream::stream! {
        loop {
            yield accept(&listener).await;
        }
    };
    sockets
        .map(move |socket| handshake(Arc::clone(&tls), socket))
        .buffer_unordered(usize::MAX)
        .filter_map(async |socket| socket.map(Ok))
}
