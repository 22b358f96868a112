//! The session and the server's address as a request states them, and the session's changes.

use std::collections::BTreeMap;

use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use tributary_spi::{Error, Identity, Isolation, Result, Session, Transaction};
use url::form_urlencoded;

use super::columns::TimePrecision;
use super::{Rejection, bad_request, prepared};
use crate::SessionChange;
use crate::entrance::Link;

/// The prefix of the protocol's headers. A client reads only the family that it writes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Family {
    Trino,
    Presto,
}

impl Family {
    fn prefix(self) -> &'static str {
        match self {
            Self::Trino => "X-Trino",
            Self::Presto => "X-Presto",
        }
    }

    pub fn of(headers: &HeaderMap) -> Result<Self, Rejection> {
        let family = [Self::Trino, Self::Presto]
            .into_iter()
            .find(|family| family.setting(headers, "User").is_some())
            .ok_or_else(|| bad_request("The X-Trino-User header must name the user"))?;
        let prefix = family.prefix().to_lowercase();
        let is_garbled = |(name, value): &(&HeaderName, &HeaderValue)| {
            name.as_str().starts_with(&prefix) && str::from_utf8(value.as_bytes()).is_err()
        };
        match headers.iter().find(is_garbled) {
            Some((name, _)) => Err(bad_request(format!("The {name} header is not UTF-8"))),
            None => Ok(family),
        }
    }

    pub fn session(self, headers: &HeaderMap) -> Result<Session, Rejection> {
        let name = |suffix| {
            self.setting(headers, suffix)
                .map(|name| name.to_lowercase())
        };
        let (catalog, schema) = (name("Catalog"), name("Schema"));
        if schema.is_some() && catalog.is_none() {
            return Err(bad_request("Schema is set but catalog is not"));
        }
        Ok(Session {
            identity: Identity::named(self.setting(headers, "User").unwrap_or_default()),
            source: self.setting(headers, "Source"),
            client_tags: self.list(headers, "Client-Tags"),
            catalog,
            schema,
            time_zone: self.setting(headers, "Time-Zone"),
            properties: self.pairs(headers, "Session")?,
            prepared_statements: prepared::unpack(self.pairs(headers, "Prepared-Statement")?)
                .map_err(|problem| {
                    bad_request(format!(
                        "The {} header {problem}",
                        self.header("Prepared-Statement")
                    ))
                })?,
            transaction: self.transaction(headers)?,
            route: self.list(headers, "Tributary-Route"),
            ..Session::default()
        })
    }

    /// A client that can hold a transaction says `NONE` when it has none.
    pub fn keeps_transactions(self, headers: &HeaderMap) -> bool {
        self.setting(headers, "Transaction-Id").is_some()
    }

    fn transaction(self, headers: &HeaderMap) -> Result<Option<Transaction>, Rejection> {
        let id = self.setting(headers, "Transaction-Id");
        let Some(id) = id.filter(|id| !id.eq_ignore_ascii_case("none")) else {
            return Ok(None);
        };
        let modes = id.split_once('.').map(|(_, modes)| modes);
        Isolation::ALL
            .into_iter()
            .flat_map(|isolation| {
                [false, true].map(|read_only| Transaction {
                    read_only,
                    isolation,
                })
            })
            .find(|transaction| modes == Some(modes_of(*transaction).as_str()))
            .map(Some)
            .ok_or_else(|| {
                let header = self.header("Transaction-Id");
                bad_request(format!(
                    "The {header} header must be NONE, or an id that START TRANSACTION gave"
                ))
            })
    }

    pub fn time_precision(self, headers: &HeaderMap) -> TimePrecision {
        if self
            .list(headers, "Client-Capabilities")
            .iter()
            .any(|it| it == "PARAMETRIC_DATETIME")
        {
            TimePrecision::Declared
        } else {
            TimePrecision::Milliseconds
        }
    }

    /// One line for each change, since Java's client does not split on commas.
    pub fn announce(self, changes: &[SessionChange]) -> Result<HeaderMap> {
        let encoded =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let mut headers = HeaderMap::new();
        for change in changes {
            let (suffix, text) = match change {
                SessionChange::SetCatalog(name) => ("Set-Catalog", name.clone()),
                SessionChange::SetSchema(name) => ("Set-Schema", name.clone()),
                SessionChange::SetProperty { name, value } => (
                    "Set-Session",
                    format!("{}={}", encoded(name), encoded(value)),
                ),
                SessionChange::ClearProperty(name) => ("Clear-Session", encoded(name)),
                SessionChange::Prepare { name, sql } => (
                    "Added-Prepare",
                    format!("{}={}", encoded(name), encoded(&prepared::pack(sql)?)),
                ),
                SessionChange::Deallocate(name) => ("Deallocated-Prepare", encoded(name)),
                SessionChange::StartTransaction(transaction) => (
                    "Started-Transaction-Id",
                    format!("{}.{}", uuid::Uuid::new_v4(), modes_of(*transaction)),
                ),
                SessionChange::EndTransaction => ("Clear-Transaction-Id", "true".to_owned()),
            };
            let value = HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
                Error::not_supported(format!(
                    "The name {text:?} cannot be sent in an HTTP header"
                ))
            })?;
            headers.append(
                HeaderName::try_from(self.header(suffix)).map_err(Error::internal)?,
                value,
            );
        }
        Ok(headers)
    }

    fn pairs(
        self,
        headers: &HeaderMap,
        suffix: &str,
    ) -> Result<BTreeMap<String, String>, Rejection> {
        let decoded = |text: &str| {
            let spaced = text.trim().replace('+', " ");
            percent_encoding::percent_decode_str(&spaced)
                .decode_utf8()
                .ok()
                .map(String::from)
        };
        let pair = |item: &str| {
            let (name, value) = item.split_once('=')?;
            Some((
                decoded(name).filter(|name| !name.is_empty())?,
                decoded(value)?,
            ))
        };
        let malformed = || {
            bad_request(format!(
                "The {} header must list name=value pairs in URL-encoded UTF-8",
                self.header(suffix)
            ))
        };
        self.list(headers, suffix)
            .iter()
            .map(|item| pair(item).ok_or_else(malformed))
            .collect()
    }

    fn header(self, suffix: &str) -> String {
        format!("{}-{suffix}", self.prefix())
    }

    fn setting(self, headers: &HeaderMap, suffix: &str) -> Option<String> {
        headers
            .get(self.header(suffix))
            .map(text)
            .filter(|value| !value.is_empty())
    }

    /// Python joins a list with commas, and Java repeats the header.
    fn list(self, headers: &HeaderMap, suffix: &str) -> Vec<String> {
        let lines: Vec<_> = headers
            .get_all(self.header(suffix))
            .iter()
            .map(text)
            .collect();
        let items = lines.iter().flat_map(|line| line.split(',')).map(str::trim);
        items
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect()
    }
}

/// A transaction's id ends in this, so that any coordinator can go on with it and none keeps it.
fn modes_of(
    Transaction {
        read_only,
        isolation,
    }: Transaction,
) -> String {
    let access = if read_only { "read-only" } else { "read-write" };
    format!(
        "{}.{access}",
        isolation.name().to_lowercase().replace(' ', "-")
    )
}

fn text(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).trim().to_owned()
}

/// Each proxy adds to a list, whose first item is about the client's own request.
fn first<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.split(',').next()?.trim())
}

/// What a proxy says of the `proto` or the `host` that the client used.
fn forwarded<'a>(headers: &'a HeaderMap, key: &str) -> Option<&'a str> {
    let pairs = first(headers, "forwarded")
        .into_iter()
        .flat_map(|it| it.split(';'));
    let mut pairs = pairs.filter_map(|pair| pair.trim().split_once('='));
    let found = pairs.find(|(name, _)| name.eq_ignore_ascii_case(key));
    let found = found.map(|(_, value)| value.trim_matches('"'));
    found.or_else(|| first(headers, &format!("x-forwarded-{key}")))
}

pub fn forwarded_scheme(headers: &HeaderMap) -> Option<&'static str> {
    let scheme = forwarded(headers, "proto")?;
    Some(if scheme.eq_ignore_ascii_case("https") {
        "https"
    } else {
        "http"
    })
}

pub fn scheme(request: &Parts) -> &'static str {
    let is_encrypted = request
        .extensions
        .get::<Link>()
        .is_some_and(|it| it.is_encrypted);
    forwarded_scheme(&request.headers).unwrap_or(if is_encrypted { "https" } else { "http" })
}

/// This server's address as the client sees it, which a proxy may have changed.
pub fn base_url(request: &Parts) -> Result<String, Rejection> {
    let headers = &request.headers;
    let authority: Option<Authority> =
        match forwarded(headers, "host").or_else(|| first(headers, "host")) {
            Some(host) => host.parse().ok(),
            None => request.uri.authority().cloned(),
        };
    let authority =
        authority.ok_or_else(|| bad_request("The Host header must name this server"))?;
    Ok(format!("{}://{authority}", scheme(request)))
}
