//! Connections to other nodes.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use datafusion_distributed::grpc::BoxCloneSyncChannel;
use http::{HeaderName, HeaderValue, Method, Request};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use parking_lot::Mutex;
use rustls::ClientConfig;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint, Server};
use tower::ServiceExt;
use tributary_security::tls::ClusterKey;
use tributary_spi::{Error, ErrorCode, Result};
use url::Url;

use crate::versions::{VERSION, VERSION_HEADER};

pub type PeerChannel = BoxCloneSyncChannel;

const TOKEN_HEADER: HeaderName = HeaderName::from_static("x-tributary-token");
/// A peer that answers nothing for this long counts as lost.
const PATIENCE: Duration = Duration::from_secs(15);
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// A cut connection is given up sooner than TCP would try it again after the network is back.
const CONTROL_PATIENCE: Duration = Duration::from_secs(2);
const CONTROL_PING_INTERVAL: Duration = Duration::from_millis(500);
const UNUSED_FOR: Duration = Duration::from_secs(600);
const STREAM_WINDOW: u32 = 1 << 20;
/// As large as HTTP/2 allows: streams that wait for a slow consumer must not use it up and
/// starve the others on their connection.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

pub struct Peers {
    /// The runtime on which nodes keep in touch.
    pub io: Handle,
    token: HeaderValue,
    shared_secret: String,
    requires_tls: bool,
    http: reqwest::Client,
    /// Made when it is first needed, since the key is slow to derive.
    tls: OnceLock<Result<Tls>>,
    channels: Mutex<HashMap<(Url, Traffic), (Channel, Instant)>>,
}

struct Tls {
    key: ClusterKey,
    http: reqwest::Client,
    grpc: Arc<ClientConfig>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Traffic {
    Queries,
    Control,
}

impl Peers {
    /// Connections are driven by `io`, so that they never wait behind a query's work.
    pub fn new(io: Handle, shared_secret: Option<&str>, requires_tls: bool) -> Result<Self> {
        let digest = STANDARD_NO_PAD.encode(Sha256::digest(shared_secret.unwrap_or_default()));
        let mut token = HeaderValue::try_from(digest).map_err(Error::internal)?;
        token.set_sensitive(true);
        Ok(Self {
            io,
            token,
            shared_secret: shared_secret.unwrap_or_default().to_owned(),
            requires_tls,
            http: http_client().build().map_err(Error::internal)?,
            tls: OnceLock::new(),
            channels: Mutex::default(),
        })
    }

    pub fn cluster_key(&self) -> Result<ClusterKey> {
        Ok(self.tls()?.key.clone())
    }

    fn tls(&self) -> Result<&Tls> {
        let derive = || {
            let key = ClusterKey::derive(&self.shared_secret)?;
            let http = http_client().use_preconfigured_tls(key.client("http/1.1")?);
            Ok(Tls {
                http: http.build().map_err(Error::internal)?,
                grpc: Arc::new(key.client("h2")?),
                key,
            })
        };
        self.tls.get_or_init(derive).as_ref().map_err(Error::clone)
    }

    /// `None` for a node that speaks no TLS.
    fn tls_to(&self, url: &Url) -> Result<Option<&Tls>> {
        match url.scheme() {
            "https" => self.tls().map(Some),
            _ if self.requires_tls => Err(Error::new(
                ErrorCode::RemoteTaskError,
                format!("{url} has no TLS, which internal-communication.https.required asks for"),
            )),
            _ => Ok(None),
        }
    }

    pub fn channel(&self, url: &Url) -> Result<PeerChannel> {
        self.connect(url, Traffic::Queries)
    }

    /// For calls that tell who lives and who leads, which must not wait behind pages.
    pub fn control_channel(&self, url: &Url) -> Result<PeerChannel> {
        self.connect(url, Traffic::Control)
    }

    fn connect(&self, url: &Url, traffic: Traffic) -> Result<PeerChannel> {
        let (patience, ping_interval) = match traffic {
            Traffic::Queries => (PATIENCE, PING_INTERVAL),
            Traffic::Control => (CONTROL_PATIENCE, CONTROL_PING_INTERVAL),
        };
        let (key, mut channels) = ((url.clone(), traffic), self.channels.lock());
        let channel = match channels.get(&key) {
            Some((channel, _)) => channel.clone(),
            None => {
                channels.retain(|_, (_, used)| used.elapsed() < UNUSED_FOR);
                let _on_io = self.io.enter();
                let endpoint = Channel::from_shared(url.to_string())
                    .map_err(Error::internal)?
                    .connect_timeout(patience / 2)
                    .http2_keep_alive_interval(ping_interval)
                    .keep_alive_timeout(patience)
                    .keep_alive_while_idle(true)
                    .initial_stream_window_size(STREAM_WINDOW)
                    .initial_connection_window_size(CONNECTION_WINDOW);
                connect_lazily(&endpoint, self.tls_to(url)?.map(|it| Arc::clone(&it.grpc)))
            }
        };
        channels.insert(key, (channel.clone(), Instant::now()));
        let token = self.token.clone();
        Ok(PeerChannel::new(channel.map_request(
            move |mut request: Request<Body>| {
                let headers = request.headers_mut();
                headers.insert(TOKEN_HEADER, token.clone());
                headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
                request
            },
        )))
    }

    /// For the HTTP ports of other nodes, so through no proxy.
    pub fn request(&self, method: Method, url: Url) -> Result<reqwest::RequestBuilder> {
        let client = self.tls_to(&url)?.map_or(&self.http, |tls| &tls.http);
        Ok(client.request(method, url))
    }

    /// The gRPC address of the node with that HTTP address.
    pub async fn locate(&self, http: &Url) -> Result<Url> {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Info {
            grpc_uri: String,
        }
        let request = self.request(Method::GET, http.join("/v1/info").map_err(Error::internal)?)?;
        let info = async {
            let response = request.timeout(CONTROL_PATIENCE).send().await?;
            response.error_for_status()?.json::<Info>().await
        };
        let info = info.await.map_err(|error| {
            let causes = std::iter::successors(std::error::Error::source(&error), |it| it.source());
            Error::internal(format!(
                "{error}{}",
                causes
                    .last()
                    .map(|it| format!(": {it}"))
                    .unwrap_or_default()
            ))
        })?;
        Url::parse(&info.grpc_uri).map_err(Error::internal)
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

fn http_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .tls_built_in_root_certs(false)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONTROL_PATIENCE)
}

/// `tls` must offer HTTP/2.
pub fn connect_lazily(endpoint: &Endpoint, tls: Option<Arc<ClientConfig>>) -> Channel {
    let Some(tls) = tls else {
        return endpoint.connect_lazy();
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    endpoint.connect_with_connector_lazy(HttpsConnector::from((tcp, tls)))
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
