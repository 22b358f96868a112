//! What a request to another data centre adds to a client's: credentials, compression, the route,
//! and openLooKeng's names for the headers.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use flate2::read::GzDecoder;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri, header};
use tributary_client::{Error, HttpTransport, Result, Transport};
use tributary_exec::between_clusters::MAX_MESSAGE_BYTES;
use tributary_spi::{Counter, Session};

use crate::config::Config;
use crate::remote::link_error;

pub struct Wire {
    connections: Arc<HttpTransport>,
    origin: String,
    headers: HeaderMap,
    is_presto: bool,
    patience: Duration,
    received: Counter,
}

impl Wire {
    pub fn new(
        connections: Arc<HttpTransport>,
        config: &Config,
        session: &Session,
        is_presto: bool,
        received: Counter,
    ) -> tributary_spi::Result<Self> {
        let added = [
            ("accept-encoding", Some("gzip".to_owned())),
            ("authorization", config.authorization()),
            ("x-trino-source", Some(config.source.clone())),
            ("x-trino-tributary-route", Some(session.route.join(","))),
        ];
        let mut headers = HeaderMap::new();
        for (name, value) in added
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
        {
            let value = HeaderValue::try_from(value).map_err(|_| {
                link_error(format!(
                    "The catalog's keys do not fit in the header {name}"
                ))
            });
            headers.insert(name, value?);
        }
        Ok(Self {
            connections,
            origin: config.url.origin().ascii_serialization(),
            headers,
            is_presto,
            patience: config.patience,
            received,
        })
    }
}

#[async_trait]
impl Transport for Wire {
    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>> {
        // A server may name itself by an address that is not reached from here, and no other host
        // is to get the credentials.
        let path = request
            .uri()
            .path_and_query()
            .map_or("/", |path| path.as_str());
        *request.uri_mut() = Uri::try_from(format!("{}{path}", self.origin))
            .map_err(|error| Error::Protocol(error.to_string()))?;
        request.headers_mut().extend(self.headers.clone());
        if self.is_presto {
            let renamed = request.headers().iter().filter_map(|(name, value)| {
                Some((
                    HeaderName::try_from(name.as_str().replace("x-trino-", "x-presto-")).ok()?,
                    value.clone(),
                ))
            });
            *request.headers_mut() = renamed.collect();
        }
        let mut deadline = None;
        let mut reply = loop {
            match self.connections.send(request.clone()).await {
                // The server keeps a page until the next is asked for.
                Err(_)
                    if request.method() == Method::GET
                        && *deadline.get_or_insert_with(|| Instant::now() + self.patience)
                            > Instant::now() => {}
                outcome => break outcome?,
            }
        };
        self.received.add(reply.body().len() as u64);
        if reply
            .headers()
            .get(header::CONTENT_ENCODING)
            .is_some_and(|encoding| encoding == "gzip")
        {
            let mut body = Vec::new();
            let read = GzDecoder::new(&reply.body()[..])
                .take(MAX_MESSAGE_BYTES as u64)
                .read_to_end(&mut body);
            read.map_err(|error| {
                Error::Protocol(format!("The reply cannot be decompressed: {error}"))
            })?;
            *reply.body_mut() = body.into();
        }
        Ok(reply)
    }
}
