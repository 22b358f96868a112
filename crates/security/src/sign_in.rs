//! From credentials to a user, in the same way for every protocol.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use tokio::sync::Semaphore;
use tributary_config::{Pattern, SecurityConfig, Watched};
use tributary_spi::{Error, Result};

use crate::passwords::Passwords;
use crate::tokens::Tokens;

/// So that wrong passwords cannot take the cores from queries.
const HASHES_AT_A_TIME: usize = 2;
const MOST_WAITING: usize = 1000;
const WRONG_PASSWORD: &str = "Invalid credentials";

/// It has no `Debug`.
pub enum Credentials {
    Password { user: String, password: String },
    Token(String),
}

impl Credentials {
    /// Reads an `Authorization` header. A bearer token with no dot is one of [`Self::as_bearer`].
    pub fn from_header(header: &[u8]) -> Option<Self> {
        let (scheme, value) = str::from_utf8(header).ok()?.trim().split_once(' ')?;
        let (value, is_bearer) = (value.trim(), scheme.eq_ignore_ascii_case("bearer"));
        if is_bearer && value.contains('.') {
            return Some(Self::Token(value.to_owned()));
        }
        if !is_bearer && !scheme.eq_ignore_ascii_case("basic") {
            return None;
        }
        let bytes = STANDARD_NO_PAD.decode(value.trim_end_matches('=')).ok()?;
        // Trino's clients write Latin-1.
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect());
        let (user, password) = text.split_once(':')?;
        let (user, password) = (user.to_owned(), password.to_owned());
        Some(Self::Password { user, password })
    }

    /// For Flight SQL's drivers, which send only a bearer token after their handshake. It is
    /// checked as the credentials themselves are, so any coordinator takes it until they change.
    pub fn as_bearer(&self) -> String {
        match self {
            Self::Password { user, password } => {
                let pair = format!("{user}:{password}");
                format!("Bearer {}", STANDARD_NO_PAD.encode(pair))
            }
            Self::Token(token) => format!("Bearer {token}"),
        }
    }

    /// Whom they say they are, before any proof.
    pub fn claimed_user(&self) -> Option<&str> {
        match self {
            Self::Password { user, .. } => Some(user),
            Self::Token(_) => None,
        }
    }
}

/// Someone who has signed in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Principal {
    /// As the password file or the token has it.
    pub name: String,
    /// After any user mapping.
    pub user: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Missing,
    Wrong(&'static str),
    Unencrypted,
    Busy,
}

impl Refusal {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Missing => "This server needs a password or a token",
            Self::Wrong(reason) => reason,
            Self::Unencrypted => "This server takes passwords and tokens only over TLS",
            Self::Busy => "Too many clients are signing in. Try again",
        }
    }
}

pub struct SignIn {
    passwords: Option<(Watched<Passwords>, Option<Pattern>)>,
    tokens: Option<Tokens>,
    waiting: Semaphore,
    hashing: Arc<Semaphore>,
}

impl SignIn {
    /// `None` if nobody signs in.
    pub fn new(config: &SecurityConfig) -> Result<Option<Self>> {
        let passwords = config.passwords.as_ref().map(|config| {
            let file = Watched::load(&config.file, Passwords::parse);
            Ok::<_, Error>((
                file.map_err(Error::configuration)?,
                config.user_mapping.clone(),
            ))
        });
        let sign_in = Self {
            passwords: passwords.transpose()?,
            tokens: config.tokens.clone().map(Tokens::new).transpose()?,
            waiting: Semaphore::new(MOST_WAITING),
            hashing: Arc::new(Semaphore::new(HASHES_AT_A_TIME)),
        };
        Ok(config.has_sign_in().then_some(sign_in))
    }

    /// For `WWW-Authenticate`.
    pub fn challenges(&self) -> impl Iterator<Item = &'static str> {
        let basic = self
            .passwords
            .as_ref()
            .map(|_| r#"Basic realm="Tributary""#);
        let bearer = self
            .tokens
            .as_ref()
            .map(|_| r#"Bearer realm="Tributary", token_type="JWT""#);
        basic.into_iter().chain(bearer)
    }

    /// A token may stand in a password's place, for clients that know only passwords.
    pub async fn verify(&self, credentials: &Credentials) -> Result<Principal, Refusal> {
        let (user, password) = match credentials {
            Credentials::Token(token) => return self.verify_token(token).await,
            Credentials::Password { user, password } => (user, password),
        };
        // Every token begins with `{"` in Base64.
        if self.tokens.is_some() && password.starts_with("eyJ") && password.contains('.') {
            return self.verify_token(password).await;
        }
        let (file, mapping) = (self.passwords.as_ref()).ok_or(Refusal::Wrong(WRONG_PASSWORD))?;
        let file = file.get();
        if !file.has_verified(user, password) {
            let _place = self.waiting.try_acquire().map_err(|_| Refusal::Busy)?;
            let turn = Arc::clone(&self.hashing).acquire_owned().await;
            let (user, password) = (user.clone(), password.clone());
            let is_right = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                file.has_verified(&user, &password) || file.verify(&user, &password)
            });
            if !is_right.await.unwrap_or(false) {
                return Err(Refusal::Wrong(WRONG_PASSWORD));
            }
        }
        principal(user.clone(), mapping.as_ref())
    }

    async fn verify_token(&self, token: &str) -> Result<Principal, Refusal> {
        let tokens = self.tokens.as_ref();
        let tokens = tokens.ok_or(Refusal::Wrong("This server takes no tokens"))?;
        let name = tokens.verify(token).await.map_err(Refusal::Wrong)?;
        principal(name, tokens.config.user_mapping.as_ref())
    }
}

fn principal(name: String, mapping: Option<&Pattern>) -> Result<Principal, Refusal> {
    let user = match mapping {
        Some(pattern) => pattern.groups(&name).and_then(|it| it.first().copied()),
        None => Some(name.as_str()),
    };
    let user = user.filter(|user| !user.is_empty()).map(str::to_owned);
    let user = user.ok_or(Refusal::Wrong("The name maps to no user"))?;
    Ok(Principal { name, user })
}
