//! The session that a call's headers state. They are those of the HTTP protocol.

use http::HeaderValue;
use tonic::metadata::AsciiMetadataValue;
use tonic::{Request, Status};
use tributary_security::Credentials;
use tributary_spi::Session;

use super::status::{failed, malformed};
use crate::Caller;
use crate::protocol::Family;

const USER_HEADER: &str = "x-trino-user";
const ANONYMOUS: &str = "anonymous";

pub(super) fn caller<T>(request: &Request<T>) -> Result<&Caller, Status> {
    let caller = request.extensions().get();
    caller.ok_or_else(|| Status::unauthenticated("The call has not passed the entrance"))
}

pub(super) fn of<T>(request: &Request<T>) -> Result<Session, Status> {
    let mut headers = request.metadata().clone().into_headers();
    if !headers.contains_key(USER_HEADER) && !headers.contains_key("x-presto-user") {
        let credentials = credentials(request)?;
        let user = credentials.claimed_user();
        let user = user.ok_or_else(names_no_user)?;
        let user = HeaderValue::from_bytes(user.as_bytes())
            .map_err(|error| malformed("user name", error))?;
        headers.insert(USER_HEADER, user);
    }
    let session = Family::of(&headers).and_then(|family| family.session(&headers));
    let session = session.map_err(|(_, reason)| malformed("headers", reason))?;
    caller(request)?.vouch_for(session).map_err(failed)
}

/// What a driver sends from its handshake on.
pub(super) fn token<T>(request: &Request<T>) -> Result<AsciiMetadataValue, Status> {
    let token = credentials(request)?.as_bearer();
    token.parse().map_err(|error| malformed("user name", error))
}

fn credentials<T>(request: &Request<T>) -> Result<Credentials, Status> {
    match request.metadata().get("authorization") {
        Some(header) => Credentials::from_header(header.as_bytes()).ok_or_else(names_no_user),
        None => Ok(Credentials::Password {
            user: ANONYMOUS.to_owned(),
            password: String::new(),
        }),
    }
}

fn names_no_user() -> Status {
    Status::unauthenticated("The authorization header names no user")
}
