//! Connections to other nodes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use datafusion_distributed::grpc::BoxCloneSyncChannel;
use http::{HeaderName, HeaderValue, Request};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{Channel, Server};
use tower::ServiceExt;
use tributary_spi::{Error, ErrorCode, Result};
use url::Url;

pub type PeerChannel = BoxCloneSyncChannel;

const TOKEN_HEADER: HeaderName = HeaderName::from_static("x-tributary-token");
/// A peer that answers nothing for this long counts as lost.
const PATIENCE: Duration = Duration::from_secs(15);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const UNUSED_FOR: Duration = Duration::from_secs(600);
const STREAM_WINDOW: u32 = 1 << 20;
/// As large as HTTP/2 allows: streams that wait for a slow consumer must not use it up and
/// starve the others on their connection.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

pub struct Peers {
    io: Handle,
    token: HeaderValue,
    channels: Mutex<HashMap<Url, (Channel, Instant)>>,
}

impl Peers {
    /// Connections are driven by `io`, so that they never wait behind a query's work.
    pub fn new(io: Handle, shared_secret: Option<&str>) -> Result<Self> {
        let digest = STANDARD_NO_PAD.encode(Sha256::digest(shared_secret.unwrap_or_default()));
        let mut token = HeaderValue::try_from(digest).map_err(Error::internal)?;
        token.set_sensitive(true);
        Ok(Self {
            io,
            token,
            channels: Mutex::default(),
        })
    }

    pub fn channel(&self, url: &Url) -> Result<PeerChannel> {
        let mut channels = self.channels.lock();
        let channel = match channels.get(url) {
            Some((channel, _)) => channel.clone(),
            None => {
                channels.retain(|_, (_, used)| used.elapsed() < UNUSED_FOR);
                let _on_io = self.io.enter();
                Channel::from_shared(url.to_string())
                    .map_err(Error::internal)?
                    .connect_timeout(PATIENCE)
                    .http2_keep_alive_interval(PING_INTERVAL)
                    .keep_alive_timeout(PATIENCE)
                    .initial_stream_window_size(STREAM_WINDOW)
                    .initial_connection_window_size(CONNECTION_WINDOW)
                    .connect_lazy()
            }
        };
        channels.insert(url.clone(), (channel.clone(), Instant::now()));
        let token = self.token.clone();
        Ok(PeerChannel::new(channel.map_request(
            move |mut request: Request<Body>| {
                request.headers_mut().insert(TOKEN_HEADER, token.clone());
                request
            },
        )))
    }

    /// A gRPC server with the same limits as the channels.
    pub fn server() -> Server {
        Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PATIENCE))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .http2_max_header_list_size(1 << 20)
            // Cancelling a query resets all of its streams at once, which is no attack.
            .http2_max_pending_accept_reset_streams(Some(1 << 16))
    }

    /// Refuses a call from a node with another shared secret.
    pub fn admit(&self, request: tonic::Request<()>) -> Result<tonic::Request<()>, Status> {
        let offered = request
            .metadata()
            .get(TOKEN_HEADER.as_str())
            .map(|token| token.as_bytes())
            .unwrap_or_default();
        // Comparing digests keeps the time taken from telling how much of the token was right.
        if Sha256::digest(offered) == Sha256::digest(self.token.as_bytes()) {
            Ok(request)
        } else {
            Err(Status::unauthenticated(
                "internal-communication.shared-secret differs between the nodes",
            ))
        }
    }
}

pub fn to_status(error: Error) -> Status {
    Status::aborted(error.into_envelope())
}

pub fn from_status(status: &Status, peer: &Url) -> Error {
    Error::from_envelope(status.message()).unwrap_or_else(|| {
        Error::new(
            ErrorCode::RemoteTaskError,
            format!("A call to {peer} failed: {}", status.message()),
        )
    })
}
