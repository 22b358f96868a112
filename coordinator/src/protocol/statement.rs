//! `/v1/statement`: submitting a statement, paging through its result, and cancelling it.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures::TryStreamExt;
use http::request::Parts;
use http::{StatusCode, header};
use tributary_spi::{Error, ErrorCode, Result};

use super::address::{PageAddress, Sent};
use super::document::{Document, Failure, Stats};
use super::headers::{Family, base_url};
use super::pager::{self, ClientTraits, Pager};
use super::relay::{self, Role, Route};
use super::{Rejection, bad_request};
use crate::takeover::owner_lost;
use crate::{Caller, Coordinator, Query};

/// The longest statement that the parser takes, were each of its characters four bytes long.
const MAX_STATEMENT_BYTES: usize = 4_000_000;
/// How much of a statement that is too large is kept, to tell it by in the list of queries.
const EXCERPT_BYTES: usize = 1000;
const FIRST_TOKEN: u64 = 1;

pub fn canceled() -> Error {
    Error::new(ErrorCode::UserCanceled, "Query was canceled")
}

/// Starts nothing: clients repeat a POST that got no answer, and an INSERT must not run twice.
pub async fn submit(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    request: Parts,
    body: Body,
) -> Result<Response, Rejection> {
    let (sql, too_large) = read_statement(body).await?;
    let base = base_url(&request)?;
    let family = Family::of(&request.headers)?;
    if coordinator.is_draining()
        && !too_large
        && !relay::is_relayed(&request)
        && !relay::is_direct(&coordinator, &base)
    {
        // One that has missed its last call may only be busy, and is better than a refusal.
        let mut peers = coordinator.peers.alive();
        peers.retain(|peer| !peer.leaving);
        peers.sort_by_cached_key(|peer| !coordinator.peers.answers(&peer.node_id));
        for peer in peers {
            let target = (&peer, Role::Owner);
            if let Some(reply) =
                relay::send(&coordinator, target, &request, sql.clone().into()).await
            {
                return Ok(reply.into_response());
            }
        }
    }
    let session = caller.vouch_for(family.session(&request.headers)?);
    let query = match session.and_then(|session| coordinator.submit(sql, session)) {
        Ok(query) => query,
        Err(refusal) => return Ok(failed("", base, &refusal)),
    };
    if too_large {
        let message =
            format!("The statement is too large: it has more than {MAX_STATEMENT_BYTES} bytes");
        query.cancel(Error::new(ErrorCode::QueryTextTooLarge, message));
    }
    let client = ClientTraits::new(family, &request.headers);
    pager::open(&query, client, Sent::Nothing, FIRST_TOKEN);
    coordinator.protect(&query, client).await;
    let pager = Pager {
        coordinator,
        query,
        base,
    };
    Ok(Json(pager.document(Some((Sent::Nothing, FIRST_TOKEN)))).into_response())
}

pub async fn page(
    State(coordinator): State<Arc<Coordinator>>,
    address: PageAddress,
    request: Parts,
) -> Result<Response, Rejection> {
    let found = match address.find(&coordinator)? {
        Some(query) => Ok(query),
        None => {
            coordinator.follow_group();
            let outcome = match relay::route(&coordinator, &address, &request).await? {
                Route::Answered(response) => return Ok(response),
                Route::TakeOver => take_over(&coordinator, &address),
                Route::Lost => Err(owner_lost(&address.node)),
            };
            // If the owner was only away, it would hold the query until the client's time runs out.
            (coordinator.peers).note_deserted(&address.node, address.key());
            outcome
        }
    };
    let base = base_url(&request)?;
    let query = match found {
        Ok(query) => query,
        Err(error) => return Ok(failed(&address.query, base, &error)),
    };
    query.keep_alive();
    let _delivery = Arc::clone(&coordinator.deliveries);
    let pager = Pager {
        coordinator,
        query,
        base,
    };
    // In a task of its own, so that rows taken from the query are kept even if the client hangs up.
    let page = tokio::spawn(async move { pager.page(address.token).await })
        .await
        .map_err(|failure| (StatusCode::INTERNAL_SERVER_ERROR, failure.to_string()))??;
    Ok((
        page.headers,
        [(header::CONTENT_TYPE, "application/json")],
        page.body,
    )
        .into_response())
}

/// A client that is slow to read says so, lest its query be abandoned. No page is taken.
pub async fn heartbeat(
    State(coordinator): State<Arc<Coordinator>>,
    address: PageAddress,
    request: Parts,
) -> Result<StatusCode, Rejection> {
    match address.find(&coordinator)? {
        Some(query) => query.keep_alive(),
        None if coordinator.peers.is_empty() => return Err(address.not_found()),
        None => relay::tell_owner_and_standby(&coordinator, &address, &request).await,
    }
    Ok(StatusCode::OK)
}

/// Clients send this on closing any cursor, so a query that is long gone is no error.
pub async fn cancel(
    State(coordinator): State<Arc<Coordinator>>,
    address: PageAddress,
    request: Parts,
) -> Result<StatusCode, Rejection> {
    match address.find(&coordinator)? {
        Some(query) => query.dismiss(canceled()),
        None => {
            relay::require_peers(&coordinator, &address)?;
            let (query_id, slug) = address.key();
            coordinator.copies.discard(query_id, slug);
            relay::tell_owner_and_standby(&coordinator, &address, &request).await;
        }
    }
    Ok(StatusCode::NO_CONTENT)
}

fn take_over(coordinator: &Arc<Coordinator>, address: &PageAddress) -> Result<Arc<Query>> {
    let handover = address
        .handover()
        .ok_or_else(|| owner_lost(&address.node))?;
    let sent = handover.columns.map_or(Sent::Nothing, Sent::Columns);
    let attach = |query: &Query, client| pager::open(query, client, sent, address.token);
    coordinator.take_over(address.key(), handover, attach)
}

/// The last page of a statement that is no query here.
fn failed(id: &str, info_uri: String, error: &Error) -> Response {
    let document = Document {
        id,
        info_uri,
        stats: Stats::refused(),
        error: Some(Failure::new(error)),
        ..Document::default()
    };
    Json(document).into_response()
}

/// The statement, or else its beginning and `true` if it is too large.
async fn read_statement(body: Body) -> Result<(String, bool), Rejection> {
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    // The excess is read and dropped: a client that is cut off while it sends never sees the reason.
    while let Some(chunk) = chunks
        .try_next()
        .await
        .map_err(|error| bad_request(format!("The SQL statement did not arrive whole: {error}")))?
    {
        if bytes.len() <= MAX_STATEMENT_BYTES {
            bytes.extend_from_slice(&chunk);
        }
    }
    if bytes.len() > MAX_STATEMENT_BYTES {
        bytes.truncate(EXCERPT_BYTES);
        return Ok((String::from_utf8_lossy(&bytes).into_owned(), true));
    }
    match String::from_utf8(bytes) {
        Ok(sql) if sql.trim().is_empty() => Err(bad_request("The SQL statement is empty")),
        Ok(sql) => Ok((sql, false)),
        Err(error) => Err(bad_request(format!(
            "The SQL statement is not UTF-8: {error}"
        ))),
    }
}
