//! The catalog's keys, which are openLooKeng's.

use std::num::NonZeroU8;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::ClientConfig;
use tributary_config::{Properties, Result, TimeSpan, named_file};
use tributary_spi::{CatalogDefinition, Session};
use url::Url;

use crate::remote::Protocol;

const URL_KEY: &str = "connection-url";
const MAX_STREAMS: u8 = 64;

const IGNORED: &[&str] = &[
    "dc.http-compression",
    "dc.http-request-readTimeout",
    "dc.httpclient.maximum.idle.connections",
    "dc.max.anticipated.delay",
    "dc.metadata.cache.maximum.size",
    "dc.query.pushdown.module",
    "dc.remote.cluster.id",
    "hetu.dc.",
];

/// It has no `Debug`, for the secrets' sake.
pub struct Config {
    pub catalog: String,
    pub url: Url,
    user: Option<String>,
    password: Option<String>,
    token: Option<String>,
    /// Whether it signs in as `user`, and then runs as the query's own.
    impersonates: bool,
    truststore: Option<PathBuf>,
    pub source: String,
    /// `None` leaves it to the remote cluster to say.
    pub protocol: Option<Protocol>,
    pub pushdown: bool,
    pub streams: u8,
    pub connect_timeout: Duration,
    /// How long a transfer tries to get over a broken link.
    pub patience: Duration,
    pub metadata_ttl: Duration,
}

impl Config {
    pub fn read(definition: &CatalogDefinition) -> Result<Self> {
        let mut properties = Properties::new(&definition.file, definition.properties.clone());
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.has_host()
                && url.username().is_empty()
                && url.password().is_none()
                && url.path() == "/"
                && url.query().is_none()
        };
        let url = Url::parse(&properties.required(URL_KEY)?)
            .ok()
            .filter(is_plain);
        let url = url.ok_or_else(|| {
            properties.invalid(URL_KEY, "must be http://HOST:PORT or https://HOST:PORT")
        })?;
        let is_encrypted = url.scheme() == "https";
        if properties.flag("dc.ssl")? == Some(true) && !is_encrypted {
            return Err(properties.invalid(
                "dc.ssl",
                "needs a 'connection-url' that starts with https://",
            ));
        }
        let protocols = [
            ("AUTO", None),
            ("TRIBUTARY", Some(Protocol::Native)),
            ("TRINO", Some(Protocol::Trino)),
            ("OPENLOOKENG", Some(Protocol::Presto)),
        ];
        let protocol = properties.choice("dc.protocol", protocols)?.flatten();
        let truststore = properties.text("dc.ssl.truststore.path");
        let truststore = truststore.map(|path| named_file(&definition.base_dir, &path));
        let streams = properties.parsed("dc.streams")?.map_or(4, NonZeroU8::get);
        if streams > MAX_STREAMS {
            return Err(properties.invalid("dc.streams", format!("must be at most {MAX_STREAMS}")));
        }
        let is_cached = properties
            .flag("dc.metadata.cache.enabled")?
            .unwrap_or(true);
        let mut span = |key, seconds| {
            Ok(properties
                .parsed(key)?
                .map_or(Duration::from_secs(seconds), |TimeSpan(span)| span))
        };
        let (connect_timeout, patience) = (
            span("dc.http-request-connectTimeout", 5)?,
            span("dc.http-client-timeout", 30)?,
        );
        let metadata_ttl = span("dc.metadata.cache.ttl", 1)?;
        let config = Self {
            catalog: definition.name.clone(),
            url,
            user: properties
                .text("connection-user")
                .filter(|user| !user.is_empty()),
            password: properties
                .text("connection-password")
                .filter(|text| !text.is_empty()),
            token: properties.text("dc.accesstoken"),
            impersonates: properties
                .flag("dc.impersonation.enabled")?
                .unwrap_or(false),
            truststore,
            source: properties
                .text("dc.application.name.prefix")
                .unwrap_or_else(|| "tributary-dc".to_owned()),
            protocol,
            pushdown: properties
                .flag("dc.query.pushdown.enabled")?
                .unwrap_or(true),
            streams,
            connect_timeout,
            patience,
            metadata_ttl: if is_cached {
                metadata_ttl
            } else {
                Duration::ZERO
            },
        };
        if !is_encrypted && (config.password.is_some() || config.token.is_some()) {
            tracing::warn!(
                "{}",
                properties.invalid(URL_KEY, "is not https, so no password or token is sent")
            );
        }
        if config.password.is_some() && config.user.is_none() {
            tracing::warn!(
                "{}",
                properties.invalid(
                    "connection-password",
                    "is not sent without a 'connection-user'"
                )
            );
        }
        properties.ignore(IGNORED);
        properties.finish_with(&[])?;
        Ok(config)
    }

    /// Who the remote cluster takes the query to come from.
    pub fn user<'a>(&'a self, session: &'a Session) -> &'a str {
        let fixed = self.user.as_deref().filter(|_| !self.impersonates);
        fixed.unwrap_or(&session.identity.user)
    }

    /// The value of the `Authorization` header, which only TLS may carry.
    pub fn authorization(&self) -> Option<String> {
        let basic =
            |(user, password)| format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
        let bearer = self.token.as_ref().map(|token| format!("Bearer {token}"));
        bearer
            .or(self.user.as_ref().zip(self.password.as_ref()).map(basic))
            .filter(|_| self.url.scheme() == "https")
    }

    /// `None` for a link with no TLS.
    pub fn tls(&self) -> tributary_spi::Result<Option<ClientConfig>> {
        let trusting = || tributary_security::tls::trusting(self.truststore.as_deref());
        (self.url.scheme() == "https").then(trusting).transpose()
    }
}
