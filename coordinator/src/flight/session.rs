//! The session that a call's headers state. They are those of the HTTP protocol.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::HeaderValue;
use tonic::Status;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tributary_spi::Session;

use super::status::malformed;
use crate::protocol::Family;

const USER_HEADER: &str = "x-trino-user";
const ANONYMOUS: &[u8] = b"anonymous";

pub(super) fn of(metadata: &MetadataMap) -> Result<Session, Status> {
    let mut headers = metadata.clone().into_headers();
    if !headers.contains_key(USER_HEADER) && !headers.contains_key("x-presto-user") {
        let user = HeaderValue::from_bytes(&user(metadata)?)
            .map_err(|error| malformed("user name", error))?;
        headers.insert(USER_HEADER, user);
    }
    Family::of(&headers)
        .and_then(|family| family.session(&headers))
        .map_err(|(_, reason)| malformed("headers", reason))
}

/// What a driver that was given a user name sends from its handshake on. It proves nothing.
pub(super) fn token(metadata: &MetadataMap) -> Result<AsciiMetadataValue, Status> {
    let token = format!(
        "Bearer {}",
        STANDARD_NO_PAD.encode([user(metadata)?, b":".into()].concat())
    );
    token.parse().map_err(|error| malformed("user name", error))
}

/// Basic credentials and our token are both `user:…` in base64.
fn user(metadata: &MetadataMap) -> Result<Vec<u8>, Status> {
    let Some(header) = metadata.get("authorization") else {
        return Ok(ANONYMOUS.into());
    };
    let named = || {
        let (_, encoded) = header.to_str().ok()?.split_once(' ')?;
        let mut credentials = STANDARD_NO_PAD
            .decode(encoded.trim().trim_end_matches('='))
            .ok()?;
        credentials.truncate(credentials.iter().position(|byte| *byte == b':')?);
        Some(credentials)
    };
    named().ok_or_else(|| Status::unauthenticated("The authorization header names no user"))
}
