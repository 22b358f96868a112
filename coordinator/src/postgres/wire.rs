//! The socket of one client: whole messages in, and buffered messages out.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use pgwire::messages::Message;
use rustls::ServerConfig;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tributary_spi::Error;

use super::backend::Backend;
use super::failure::{Failure, Result};
use crate::entrance::Link;
use crate::listener::{Socket, handshake};

const MAX_STARTUP_BYTES: usize = 10_000;
/// A token may stand in its place.
const MAX_PASSWORD_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 8 << 10;
/// Output waits for a `Sync` or a `Flush` until there is this much.
const WRITE_BYTES: usize = 128 << 10;
const FAREWELL_TIME: Duration = Duration::from_secs(2);

pub struct Wire {
    socket: Box<dyn Socket>,
    pub link: Link,
    input: BytesMut,
    pub output: BytesMut,
    pub backend: Arc<Backend>,
}

impl Wire {
    pub fn new(socket: TcpStream, backend: Arc<Backend>) -> Self {
        Self {
            link: Link {
                is_encrypted: false,
                address: socket.peer_addr().ok().map(|it| it.ip()),
            },
            socket: Box::new(socket),
            input: BytesMut::new(),
            output: BytesMut::new(),
            backend,
        }
    }

    /// Agrees to the client's request for TLS.
    pub async fn encrypt(&mut self, tls: Arc<ServerConfig>) -> Result<()> {
        // Someone on the way could have put it there, to have it taken for the client's own.
        if !self.input.is_empty() {
            return Err(Failure::protocol(
                "The client sent more before TLS had begun",
            ));
        }
        self.output.extend_from_slice(b"S");
        self.flush().await?;
        let plain = std::mem::replace(&mut self.socket, Box::new(tokio::io::empty()));
        self.socket = Box::new(
            handshake(tls, plain)
                .await
                .ok_or_else(Failure::disconnected)?,
        );
        self.link.is_encrypted = true;
        Ok(())
    }

    /// The body of the message that answers a request for the password.
    pub async fn receive_password(&mut self) -> Result<Bytes> {
        let mut frame = self.frame(1, MAX_PASSWORD_BYTES).await?;
        match frame.try_get_u8()? {
            b'p' => Ok(frame.slice(4..)),
            _ => Err(Failure::protocol("The client sent no password")),
        }
    }

    /// The body of a message of the start-up, which has no byte for its kind.
    pub async fn receive_startup(&mut self) -> Result<Bytes> {
        Ok(self.frame(0, MAX_STARTUP_BYTES).await?.slice(4..))
    }

    /// The kind and the body of the next message.
    pub async fn receive(&mut self) -> Result<(u8, Bytes)> {
        let mut frame = self.frame(1, MAX_MESSAGE_BYTES).await?;
        Ok((frame.try_get_u8()?, frame.slice(4..)))
    }

    async fn frame(&mut self, length_at: usize, limit: usize) -> Result<Bytes> {
        loop {
            let mut header = self.input.get(length_at..).unwrap_or_default();
            if let Ok(length) = header.try_get_u32().map(|length| length as usize) {
                if !(4..=limit).contains(&length) {
                    let message = format!("A message has {length} bytes; 4 to {limit} are allowed");
                    return Err(Failure::protocol(message).fatal());
                }
                if self.input.len() >= length_at + length {
                    return Ok(self.input.split_to(length_at + length).freeze());
                }
            }
            self.read().await?;
            self.backend.forget_cancel_request();
        }
    }

    async fn read(&mut self) -> Result<()> {
        self.input.reserve(READ_BYTES);
        match self.socket.read_buf(&mut self.input).await {
            Ok(1..) => {
                self.backend.keep_alive();
                Ok(())
            }
            _ => Err(Failure::disconnected()),
        }
    }

    /// Waits for `work` while watching the client: `None` if it asks to cancel, a failure if it leaves.
    pub async fn attend<T>(&mut self, work: impl Future<Output = T>) -> Result<Option<T>> {
        let backend = Arc::clone(&self.backend);
        backend.keep_alive();
        let cancel_request = backend.cancel_request();
        tokio::select! {
            biased;
            () = cancel_request.cancelled() => {
                backend.forget_cancel_request();
                Ok(None)
            }
            done = work => Ok(Some(done)),
            failure = self.read_ahead() => Err(failure),
        }
    }

    /// The end of a stream shows only once all before it has been read.
    async fn read_ahead(&mut self) -> Failure {
        while self.input.len() <= MAX_MESSAGE_BYTES {
            if let Err(failure) = self.read().await {
                return failure;
            }
        }
        std::future::pending().await
    }

    pub fn send(&mut self, message: impl Message) -> Result<()> {
        let start = self.output.len();
        message.encode(&mut self.output).map_err(|error| {
            self.output.truncate(start);
            Error::internal(error).into()
        })
    }

    pub fn is_full(&self) -> bool {
        self.output.len() >= WRITE_BYTES
    }

    /// Waits for as long as the client does not read, and so holds back its query.
    pub async fn flush(&mut self) -> Result<()> {
        while self.output.has_remaining() {
            match self.socket.write_buf(&mut self.output).await {
                Ok(1..) => self.backend.keep_alive(),
                _ => return Err(Failure::disconnected()),
            }
        }
        (self.socket.flush().await).map_err(|_| Failure::disconnected())
    }

    pub async fn close_with(mut self, failure: Failure) {
        let farewell = async {
            self.send(failure.fatal().response())?;
            self.flush().await?;
            let _ = self.socket.shutdown().await;
            // Closing with unread input resets the connection, and the client may lose the error.
            while self.read().await.is_ok() {
                self.input.clear();
            }
            Ok::<_, Failure>(())
        };
        let _ = tokio::time::timeout(FAREWELL_TIME, farewell).await;
    }

    /// A client that uses TLS takes a socket that is merely dropped for a failure.
    pub async fn close(mut self) {
        let _ = tokio::time::timeout(FAREWELL_TIME, self.socket.shutdown()).await;
    }
}
