//! Where every protocol learns who is asking.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde_json::json;
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tonic::transport::server::{Connected, TcpConnectInfo};
use tributary_config::{NodeConfig, SessionConfig};
use tributary_security::{Access, AuditLog, Credentials, Principal, Refusal, SignIn};
use tributary_spi::{Action, Error, Identity, Result, Rights, Session};

use crate::session_defaults;

/// All that is served to those who have not signed in. A route that is not listed needs it.
const OPEN_PATHS: [&str; 5] = [
    "/v1/info",
    "/v1/info/state",
    "/health/live",
    "/health/ready",
    "/health/active",
];
const USER_HEADERS: [&str; 2] = ["x-trino-user", "x-presto-user"];
const ANONYMOUS: &str = "anonymous";
/// Of a name that has proved nothing, in the audit log.
const CHARACTERS_LOGGED: usize = 200;

pub struct Entrance {
    sign_in: Option<SignIn>,
    pub(crate) access: Arc<Access>,
    pub(crate) audit: AuditLog,
    pub(crate) sessions: SessionConfig,
    /// A worker on a network needs no sign-in, but then serves no stranger.
    is_closed: bool,
    takes_plain_credentials: bool,
    trusts_proxy: bool,
}

/// A client's connection.
#[derive(Clone, Copy, Default)]
pub(crate) struct Link {
    pub is_encrypted: bool,
    pub address: Option<IpAddr>,
}

/// Whoever has been let in. With no sign-in, that is anyone.
#[derive(Clone)]
pub struct Caller {
    entrance: Arc<Entrance>,
    principal: Option<Principal>,
    address: Option<IpAddr>,
}

impl Entrance {
    /// An embedded engine has its user's own access to the config, so it asks for no proof.
    pub fn new(config: &NodeConfig, is_embedded: bool) -> Result<Arc<Self>> {
        let security = &config.security;
        let stays_on_machine = config.bind_ip.is_loopback() && security.https_port.is_none();
        Ok(Arc::new(Self {
            sign_in: match is_embedded {
                true => None,
                false => SignIn::new(security)?,
            },
            access: Arc::new(Access::new(security, is_embedded)?),
            audit: AuditLog::new(security.audit_log.clone().filter(|_| !is_embedded))?,
            sessions: session_defaults::checked(config)?,
            is_closed: !(config.coordinator
                || stays_on_machine
                || security.has_sign_in()
                || security.is_insecure),
            takes_plain_credentials: security.takes_plain_credentials || stays_on_machine,
            trusts_proxy: security.trusts_proxy,
        }))
    }

    /// Gives each request to these routes a [`Caller`], or refuses it.
    pub fn guard(self: &Arc<Self>, routes: Router) -> Router {
        routes.layer(from_fn_with_state(Arc::clone(self), admit_request))
    }

    /// Whether a client on this link is to be asked for credentials.
    pub(crate) fn asks(&self, link: Link) -> Result<bool, Refusal> {
        match self.sign_in {
            Some(_) if !link.is_encrypted && !self.takes_plain_credentials => {
                Err(Refusal::Unencrypted)
            }
            ref sign_in => Ok(sign_in.is_some()),
        }
    }

    pub(crate) async fn admit(
        self: &Arc<Self>,
        link: Link,
        credentials: Option<&Credentials>,
    ) -> Result<Caller, Refusal> {
        let verify = async {
            let Some(sign_in) = self
                .asks(link)?
                .then_some(&self.sign_in)
                .and_then(Option::as_ref)
            else {
                return Ok(None);
            };
            sign_in
                .verify(credentials.ok_or(Refusal::Missing)?)
                .await
                .map(Some)
        };
        let principal = verify.await.inspect_err(|refusal| {
            // Many clients first ask without, to learn what is wanted.
            let Some(credentials) = credentials else {
                return;
            };
            let user = credentials.claimed_user();
            let user = user.map(|name| &name[..name.floor_char_boundary(CHARACTERS_LOGGED)]);
            self.audit.record(
                "sign-in-failed",
                || json!({"user": user, "address": link.address, "reason": refusal.reason()}),
            );
        })?;
        Ok(Caller {
            entrance: Arc::clone(self),
            principal,
            address: link.address,
        })
    }

    fn refuse(&self, refusal: Refusal, headers: &HeaderMap) -> Response {
        let content_type = headers.get(header::CONTENT_TYPE);
        if content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc")) {
            return match refusal {
                Refusal::Busy => tonic::Status::unavailable(refusal.reason()),
                _ => tonic::Status::unauthenticated(refusal.reason()),
            }
            .into_http();
        }
        let status = match refusal {
            Refusal::Missing | Refusal::Wrong(_) => StatusCode::UNAUTHORIZED,
            Refusal::Unencrypted => StatusCode::FORBIDDEN,
            Refusal::Busy => StatusCode::SERVICE_UNAVAILABLE,
        };
        let mut response = (status, refusal.reason()).into_response();
        if status == StatusCode::UNAUTHORIZED {
            for challenge in self.sign_in.iter().flat_map(SignIn::challenges) {
                let value = HeaderValue::from_static(challenge);
                response
                    .headers_mut()
                    .append(header::WWW_AUTHENTICATE, value);
            }
        }
        response
    }
}

async fn admit_request(
    State(entrance): State<Arc<Entrance>>,
    mut request: Request,
    next: Next,
) -> Response {
    let only_asks = matches!(*request.method(), Method::GET | Method::HEAD);
    if only_asks && OPEN_PATHS.contains(&request.uri().path()) {
        return next.run(request).await;
    }
    if entrance.is_closed {
        let reason = "This worker has no http-server.authentication.type";
        return (StatusCode::FORBIDDEN, reason).into_response();
    }
    let mut link = link_of(&request);
    let headers = request.headers_mut();
    link.is_encrypted |=
        entrance.trusts_proxy && crate::protocol::forwarded_scheme(headers) == Some("https");
    let credentials = headers.get(header::AUTHORIZATION);
    let credentials = credentials.and_then(|it| Credentials::from_header(it.as_bytes()));
    let caller = match entrance.admit(link, credentials.as_ref()).await {
        Ok(caller) => caller,
        Err(refusal) => return entrance.refuse(refusal, headers),
    };
    // A browser adds its saved password to another site's requests, but cannot add this header.
    if let Some(principal) = &caller.principal
        && !headers.contains_key(header::ORIGIN)
        && named_user(headers).is_none()
        && let Ok(user) = HeaderValue::from_bytes(principal.user.as_bytes())
    {
        headers.insert(USER_HEADERS[0], user);
    }
    request.extensions_mut().insert(caller);
    next.run(request).await
}

fn link_of(request: &Request) -> Link {
    let extensions = request.extensions();
    let encrypted = extensions.get::<<TlsStream<TcpStream> as Connected>::ConnectInfo>();
    let grpc = encrypted.map(|it| it.get_ref()).or(extensions.get());
    extensions.get().copied().unwrap_or(Link {
        is_encrypted: encrypted.is_some(),
        address: grpc.and_then(TcpConnectInfo::remote_addr).map(|it| it.ip()),
    })
}

fn named_user(headers: &HeaderMap) -> Option<&str> {
    let named = USER_HEADERS.iter().filter_map(|name| headers.get(*name));
    let mut named = named.filter_map(|value| str::from_utf8(value.as_bytes()).ok());
    named.find(|user| !user.trim().is_empty()).map(str::trim)
}

impl Caller {
    pub(crate) fn principal(&self) -> Option<&str> {
        self.principal.as_ref().map(|it| it.name.as_str())
    }

    /// Makes the session's user, who is so far only a claim, the one that it runs as.
    /// Every client's session comes this way, so the config's defaults are added here.
    pub(crate) fn vouch_for(&self, mut session: Session) -> Result<Session> {
        session_defaults::apply(&self.entrance.sessions, &mut session);
        Ok(Session {
            identity: self.identify(&session.identity.user)?,
            client_address: self.address,
            ..session
        })
    }

    /// For a request that runs no statement, and so need not name a user.
    pub fn identity(&self, headers: &HeaderMap) -> Result<Identity> {
        let own = self.principal.as_ref().map(|it| it.user.as_str());
        self.identify(named_user(headers).or(own).unwrap_or(ANONYMOUS))
    }

    /// As [`Self::identity`], given that the user may do this.
    pub fn require(&self, headers: &HeaderMap, action: Action<'_>) -> Result<Identity> {
        let who = self.identity(headers)?;
        let allowed = self.entrance.access.require(&who, action);
        allowed.inspect_err(|error| self.note_denial(&who.user, error))?;
        Ok(who)
    }

    /// Writes to the audit log what the user has done other than by a statement.
    pub(crate) fn note(&self, event: &str, user: &str, what: &str) {
        self.entrance.audit.record(event, || {
            json!({"user": user, "principal": self.principal(), "address": self.address, "what": what})
        });
    }

    pub(crate) fn note_denial(&self, user: &str, error: &Error) {
        let shortened = |text: &str| text.chars().take(CHARACTERS_LOGGED).collect::<String>();
        self.note(
            "access-denied",
            &shortened(user),
            &shortened(&error.message),
        );
    }

    fn identify(&self, user: &str) -> Result<Identity> {
        let principal = self.principal.as_ref();
        let user = principal
            .filter(|it| it.name == user)
            .map_or(user, |it| &it.user);
        let identity = self.entrance.access.identify(principal, user);
        identity.inspect_err(|error| self.note_denial(user, error))
    }
}
