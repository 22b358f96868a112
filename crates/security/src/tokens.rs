//! JSON Web Tokens. The key decides the kind of signature, whatever a token says of itself.

use std::path::Path;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{DecodingKey, Header, Validation};
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tributary_config::{TokenConfig, TokenKeys, Watched, WatchedFile};
use tributary_spi::{Error, Result};

const KEY_ID: &str = "${KID}";
const LEAST_SECRET_BYTES: usize = 32;
const CLOCK_SKEW_SECONDS: u64 = 5;
const KEY_SET_KEPT: Duration = Duration::from_secs(900);
/// A token with an unknown key id has the set fetched again, but no sooner than this.
const LEAST_FETCH_INTERVAL: Duration = Duration::from_secs(10);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Tokens {
    pub config: TokenConfig,
    keys: Keys,
}

enum Keys {
    One(Watched<DecodingKey>),
    FilePerId(String),
    Published(String, Mutex<Option<(Instant, JwkSet)>>),
}

impl Tokens {
    pub fn new(config: TokenConfig) -> Result<Self> {
        let keys = match &config.keys {
            TokenKeys::Published(url) => Keys::Published(url.clone(), Mutex::default()),
            TokenKeys::File(path) if path.to_string_lossy().contains(KEY_ID) => {
                Keys::FilePerId(path.to_string_lossy().into_owned())
            }
            TokenKeys::File(path) => {
                let key = Watched::load(&WatchedFile::new(path.clone()), parse_key);
                Keys::One(key.map_err(Error::configuration)?)
            }
        };
        Ok(Self { config, keys })
    }

    /// The name that a good token is for, or else why it is refused.
    pub async fn verify(&self, token: &str) -> Result<String, &'static str> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| "The token is malformed")?;
        let key = self.key(&header).await;
        let key = key.ok_or("The token's key is unknown")?;
        // `decode` refuses an algorithm of another family than the key's.
        let mut validation = Validation::new(header.alg);
        (validation.leeway, validation.validate_nbf) = (CLOCK_SKEW_SECONDS, true);
        validation.required_spec_claims.clear();
        validation.validate_aud = self.config.audience.is_some();
        if let Some(audience) = &self.config.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".to_owned());
        }
        if let Some(issuer) = &self.config.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".to_owned());
        }
        let decoded = jsonwebtoken::decode::<Map<String, Value>>(token, &key, &validation);
        let claims = decoded
            .map_err(|error| match error.kind() {
                ErrorKind::ExpiredSignature => "The token has expired",
                ErrorKind::ImmatureSignature => "The token is not valid yet",
                ErrorKind::InvalidAudience
                | ErrorKind::InvalidIssuer
                | ErrorKind::MissingRequiredClaim(_) => "The token is not for this server",
                _ => "The token's signature is wrong",
            })?
            .claims;
        // The library passes over a time that it cannot read.
        let is_time = |value: &Value| value.as_f64().is_some_and(|time| time >= 0.0);
        if !["exp", "nbf"]
            .iter()
            .filter_map(|it| claims.get(*it))
            .all(is_time)
        {
            return Err("The token is malformed");
        }
        let name = claims
            .get(&self.config.principal_field)
            .and_then(Value::as_str);
        name.map(str::to_owned).ok_or("The token names no user")
    }

    async fn key(&self, header: &Header) -> Option<DecodingKey> {
        match &self.keys {
            Keys::One(key) => Some(DecodingKey::clone(&key.get())),
            Keys::FilePerId(path) => {
                let is_safe = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
                let id = header.kid.as_deref().unwrap_or("default-key");
                let path = path.replace(KEY_ID, &id.replace(|c| !is_safe(c), "_"));
                parse_key(&tokio::fs::read_to_string(Path::new(&path)).await.ok()?).ok()
            }
            Keys::Published(url, held) => {
                let (id, mut held) = (header.kid.as_ref()?, held.lock().await);
                let is_due = held
                    .as_ref()
                    .is_none_or(|(fetched, set)| match set.find(id) {
                        Some(_) => fetched.elapsed() > KEY_SET_KEPT,
                        None => fetched.elapsed() > LEAST_FETCH_INTERVAL,
                    });
                if is_due {
                    let set = fetch(url).await.unwrap_or_else(|error| {
                        tracing::error!(error = %error.without_url(), "cannot fetch the keys of tokens");
                        held.take().map_or(JwkSet { keys: Vec::new() }, |(_, set)| set)
                    });
                    *held = Some((Instant::now(), set));
                }
                DecodingKey::from_jwk(held.as_ref()?.1.find(id)?).ok()
            }
        }
    }
}

async fn fetch(url: &str) -> reqwest::Result<JwkSet> {
    let client = reqwest::Client::builder().https_only(true).build()?;
    let response = client.get(url).timeout(FETCH_TIMEOUT).send().await?;
    response.error_for_status()?.json().await
}

fn parse_key(text: &str) -> Result<DecodingKey, String> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains("-----BEGIN") {
        let pem = text.as_bytes();
        return DecodingKey::from_rsa_pem(pem)
            .or_else(|_| DecodingKey::from_ec_pem(pem))
            .or_else(|_| DecodingKey::from_ed_pem(pem))
            .map_err(|_| "it holds no RSA, EC or Ed25519 public key".to_owned());
    }
    match STANDARD.decode(text.split_whitespace().collect::<String>()) {
        Ok(secret) if secret.len() >= LEAST_SECRET_BYTES => Ok(DecodingKey::from_secret(&secret)),
        _ => Err(format!(
            "it must hold a public key in PEM, or a secret of {LEAST_SECRET_BYTES} bytes or more in Base64"
        )),
    }
}
