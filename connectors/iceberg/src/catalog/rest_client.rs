//! HTTP and OAuth 2 for a REST catalog.

use std::collections::HashMap;
use std::error::Error as _;
use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::Value as Json;
use tokio::sync::OnceCell;
use tributary_config::{ConfigError, Properties};
use tributary_spi::{Error, Result};
use url::Url;

use super::{catalog_error, outcome_unknown};

const URI: &str = "iceberg.rest-catalog.uri";
const SECURITY: &str = "iceberg.rest-catalog.security";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_MESSAGE_LETTERS: usize = 500;

pub struct RestClient {
    base: Url,
    warehouse: Option<String>,
    prefix: Option<String>,
    token: Mutex<Option<String>>,
    /// Where to ask for a token, and the form to ask with.
    grant: Option<(Url, HashMap<&'static str, String>)>,
    http: OnceCell<Client>,
    root: OnceCell<Url>,
}

impl fmt::Debug for RestClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RestClient")
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Json,
}

impl Reply {
    /// The body of a success.
    pub fn accepted(self) -> Result<Json> {
        match self.status.is_success() {
            true => Ok(self.body),
            false => Err(catalog_error(self.problem())),
        }
    }

    fn problem(&self) -> String {
        let message = self.body["error"]["message"]
            .as_str()
            .or(self.body["error"].as_str());
        let message =
            message.map(|it| format!(": {}", crate::transform::prefix(it, MAX_MESSAGE_LETTERS)));
        format!("answered {}{}", self.status, message.unwrap_or_default())
    }
}

impl RestClient {
    pub fn new(properties: &mut Properties) -> Result<Self, ConfigError> {
        let base = url(properties, URI)?.ok_or_else(|| properties.invalid(URI, "is required"))?;
        let (token, credential) = (
            properties.text("iceberg.rest-catalog.oauth2.token"),
            properties.text("iceberg.rest-catalog.oauth2.credential"),
        );
        let signs_in = properties
            .choice(SECURITY, [("none", false), ("oauth2", true)])?
            .unwrap_or(false);
        if signs_in != (token.is_some() || credential.is_some()) {
            return Err(properties.invalid(
                SECURITY,
                "must be OAUTH2 if there is an oauth2.token or an oauth2.credential, and only then",
            ));
        }
        let token_url = url(properties, "iceberg.rest-catalog.oauth2.server-uri")?
            .unwrap_or_else(|| below(&base, &["v1", "oauth", "tokens"]));
        let scope = properties
            .text("iceberg.rest-catalog.oauth2.scope")
            .unwrap_or_else(|| "catalog".to_owned());
        let form = |credential: String| {
            let mut form = HashMap::from([
                ("grant_type", "client_credentials".to_owned()),
                ("scope", scope),
            ]);
            match credential.split_once(':') {
                Some((id, secret)) => form.extend([
                    ("client_id", id.to_owned()),
                    ("client_secret", secret.to_owned()),
                ]),
                None => form.extend([("client_secret", credential)]),
            }
            (token_url, form)
        };
        Ok(Self {
            base,
            warehouse: properties.text("iceberg.rest-catalog.warehouse"),
            prefix: properties.text("iceberg.rest-catalog.prefix"),
            token: Mutex::new(token),
            grant: credential.map(form),
            http: OnceCell::new(),
            root: OnceCell::new(),
        })
    }

    pub async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Json>,
    ) -> Result<Reply> {
        let root = self.root.get_or_try_init(|| self.find_root()).await?;
        self.send(method, below(root, path), query, body).await
    }

    async fn find_root(&self) -> Result<Url> {
        let query = Vec::from_iter(self.warehouse.as_deref().map(|it| ("warehouse", it)));
        let config = self
            .send(
                Method::GET,
                below(&self.base, &["v1", "config"]),
                &query,
                None,
            )
            .await?
            .accepted()?;
        let prefix = config["overrides"]["prefix"]
            .as_str()
            .or(self.prefix.as_deref())
            .or(config["defaults"]["prefix"].as_str());
        // The server has already escaped it.
        let mut root = below(&self.base, &["v1"]);
        root.set_path(&format!("{}/{}", root.path(), prefix.unwrap_or_default()));
        Ok(root)
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        query: &[(&str, &str)],
        body: Option<Json>,
    ) -> Result<Reply> {
        let build = || {
            Client::builder()
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(TIMEOUT)
                .redirect(reqwest::redirect::Policy::none())
                .build()
        };
        let http = self
            .http
            .get_or_try_init(|| async { build().map_err(Error::internal) })
            .await?;
        let attempt = |token: Option<String>| {
            let request = body.iter().fold(
                http.request(method.clone(), url.clone()).query(query),
                RequestBuilder::json,
            );
            exchange(
                token.into_iter().fold(request, RequestBuilder::bearer_auth),
                method != Method::GET,
            )
        };
        let token = self.token.lock().clone();
        let Some((token_url, form)) = &self.grant else {
            return attempt(token).await;
        };
        if token.is_some() {
            let reply = attempt(token).await?;
            // 419 is how the protocol says that a token has expired.
            if !matches!(reply.status.as_u16(), 401 | 419) {
                return Ok(reply);
            }
        }
        let granted = exchange(http.post(token_url.clone()).form(form), false).await?;
        let token = granted.body["access_token"].as_str().map(str::to_owned);
        let token = token.ok_or_else(|| {
            catalog_error(format_args!(
                "gave no token for the credential: {}",
                granted.status
            ))
        })?;
        *self.token.lock() = Some(token.clone());
        attempt(Some(token)).await
    }
}

async fn exchange(request: RequestBuilder, is_a_change: bool) -> Result<Reply> {
    let reply = async {
        let response = request.send().await?;
        let status = response.status();
        Ok::<_, reqwest::Error>(Reply {
            status,
            body: serde_json::from_slice(&response.bytes().await?).unwrap_or_default(),
        })
    };
    match reply.await.map_err(reqwest::Error::without_url) {
        Ok(reply) if is_a_change && reply.status.is_server_error() => {
            Err(outcome_unknown(reply.problem()))
        }
        Ok(reply) => Ok(reply),
        Err(error) => {
            let cause = std::iter::successors(error.source(), |it| (*it).source()).last();
            let problem = format!("cannot be reached: {}", cause.unwrap_or(&error));
            Err(if is_a_change && !error.is_connect() {
                outcome_unknown(problem)
            } else {
                catalog_error(problem)
            })
        }
    }
}

fn url(properties: &mut Properties, key: &str) -> Result<Option<Url>, ConfigError> {
    let Some(text) = properties.text(key) else {
        return Ok(None);
    };
    let url = Url::parse(&text)
        .ok()
        .filter(|it| matches!(it.scheme(), "http" | "https"));
    url.map(Some)
        .ok_or_else(|| properties.invalid(key, "must be an http or https URL"))
}

fn below(url: &Url, path: &[&str]) -> Url {
    let mut url = url.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}
