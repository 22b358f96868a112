//! How requests reach a server.

use std::error::Error as _;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Method, Request, Response, header};
use url::{Host, Url};

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server answers within seconds even while it has no rows, so a longer silence means it is lost.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// The pause doubles with each retry, which makes about six seconds in all.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const RETRIES: u32 = 7;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[async_trait]
pub trait Transport: Send + Sync {
    /// Gives the server's reply whatever its status; an error means that none came.
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>>;
}

/// The network, with the retries that the protocol asks of a client.
pub struct HttpTransport {
    http: reqwest::Client,
    retries: u32,
}

impl HttpTransport {
    /// With no `tls`, the system's certificates are trusted.
    pub fn new(server: &Url, tls: Option<rustls::ClientConfig>) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        if is_loopback(server) {
            // Reading the system's certificates takes longer than a small query does.
            builder = builder
                .no_proxy()
                .tls_built_in_root_certs(server.scheme() == "https");
        }
        if let Some(tls) = tls {
            builder = builder.use_preconfigured_tls(tls);
        }
        let http = builder.build().map_err(|error| {
            Error::Transport(format!("Cannot set up HTTP: {}", root_cause(&error)))
        })?;
        Ok(Self {
            http,
            retries: RETRIES,
        })
    }

    /// The same connections, for a request that is to fail within a second if the server is down.
    pub fn impatient(&self) -> Self {
        Self {
            http: self.http.clone(),
            retries: RETRIES / 2,
        }
    }

    async fn send_once(&self, request: &Request<Bytes>) -> reqwest::Result<Response<Bytes>> {
        let reply = self.http.execute(request.clone().try_into()?).await?;
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = reply.status();
        *response.headers_mut() = reply.headers().clone();
        *response.body_mut() = reply.bytes().await?;
        Ok(response)
    }
}

#[async_trait]
impl Transport for HttpTransport {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let mut outcome = self.send_once(&request).await;
        for retry in 0..self.retries {
            let backoff = FIRST_PAUSE * (1 << retry);
            let pause = match &outcome {
                Ok(reply) if matches!(reply.status().as_u16(), 429 | 502..=504) => {
                    retry_after(reply).unwrap_or(backoff)
                }
                // Asking for a page again is safe: the server keeps it until the next is asked for.
                Err(error) if request.method() == Method::GET && !error.is_timeout() => backoff,
                _ => break,
            };
            tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
            outcome = self.send_once(&request).await;
        }
        // The rest of the URI holds the query's secret.
        let server = request.uri().authority().map_or("", |it| it.as_str());
        outcome.map_err(|error| {
            let cause = root_cause(&error.without_url());
            Error::Transport(format!("Cannot reach the server at {server}: {cause}"))
        })
    }
}

pub fn is_loopback(server: &Url) -> bool {
    match server.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

fn retry_after(reply: &Response<Bytes>) -> Option<Duration> {
    let seconds = reply.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    seconds.parse().ok().map(Duration::from_secs)
}

fn root_cause(error: &reqwest::Error) -> String {
    std::iter::successors(error.source(), |&cause| cause.source())
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}
