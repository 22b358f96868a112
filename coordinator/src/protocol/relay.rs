//! Passes a request on to the coordinator that can answer it, so a proxy needs no sticky sessions.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::future::join_all;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use tokio::time::sleep;
use url::Url;

use super::Rejection;
use super::address::PageAddress;
use crate::{Coordinator, Member};

/// Says in which role the receiver is asked, which also keeps a request from going round.
const ROLE: HeaderName = HeaderName::from_static("x-tributary-relayed");
/// On a 404: the receiver has restarted since it had the query.
const RESTARTED: HeaderName = HeaderName::from_static("x-tributary-restarted");
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Bounds the wait for a peer that lives, and whose HTTP port cannot be reached.
const MOST_TRIES: usize = 20;
const PER_CONNECTION: [HeaderName; 7] = [
    header::ACCEPT_ENCODING,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::EXPECT,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

#[derive(Clone, Copy)]
pub enum Role {
    Owner,
    Standby,
}

impl Role {
    fn header(self) -> HeaderValue {
        HeaderValue::from_static(match self {
            Self::Owner => "owner",
            Self::Standby => "standby",
        })
    }

    fn is_asked(self, request: &Parts) -> bool {
        request.headers.get(ROLE) == Some(&self.header())
    }
}

pub struct Reply {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Bytes,
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        (self.status, self.headers, self.body).into_response()
    }
}

/// What becomes of a request for a page that this coordinator does not have.
pub enum Route {
    Answered(Response),
    TakeOver,
    Lost,
}

pub fn is_relayed(request: &Parts) -> bool {
    request.headers.contains_key(ROLE)
}

/// Whether the client's address for the cluster is this node's own, and so ends with it.
pub fn is_direct(coordinator: &Coordinator, base: &str) -> bool {
    let (Ok(used), Some(own)) = (Url::parse(base), &coordinator.members.this_node().http_uri)
    else {
        return true;
    };
    used.port() == own.port() && (used.host() == own.host() || used.domain() == Some("localhost"))
}

/// `None` if the peer cannot be reached, or is lost before it has answered whole.
pub async fn send(
    coordinator: &Coordinator,
    (peer, role): (&Member, Role),
    request: &Parts,
    body: Bytes,
) -> Option<Reply> {
    let mut url = peer.http_uri.clone()?;
    url.set_path(request.uri.path());
    url.set_query(request.uri.query());
    let mut headers = end_to_end(request.headers.clone());
    headers.insert(ROLE, role.header());
    // The peer must write the address that the client used, which HTTP/2 has in no header.
    if let Some(host) = request.uri.authority() {
        let host = HeaderValue::from_str(host.as_str()).ok()?;
        headers.entry(header::HOST).or_insert(host);
    }
    let scheme = HeaderValue::from_static(super::headers::scheme(request));
    headers.entry("x-forwarded-proto").or_insert(scheme);
    let exchange = async {
        let call = coordinator
            .engine
            .peers
            .request(request.method.clone(), url)
            .ok()?;
        let response = call.headers(headers).body(body).send().await.ok()?;
        Some(Reply {
            status: response.status(),
            headers: end_to_end(response.headers().clone()),
            body: response.bytes().await.ok()?,
        })
    };
    let lost = async {
        sleep(CHECK_INTERVAL).await;
        while !coordinator.peers.is_lost(&peer.node_id) {
            sleep(CHECK_INTERVAL).await;
        }
    };
    tokio::select! {
        reply = exchange => reply,
        () = lost => None,
    }
}

/// The successful replies of the living peers. A request that was itself relayed goes no further.
pub async fn ask_all(coordinator: &Coordinator, request: &Parts) -> Vec<Reply> {
    let mut peers = coordinator.peers.alive();
    peers.retain(|_| !is_relayed(request));
    let ask = |peer| send(coordinator, (peer, Role::Owner), request, Bytes::new());
    let replies = join_all(peers.iter().map(ask)).await.into_iter().flatten();
    replies.filter(|reply| reply.status.is_success()).collect()
}

/// For a heartbeat or a cancel, which must reach whichever of the two has the query.
pub async fn tell_owner_and_standby(
    coordinator: &Coordinator,
    address: &PageAddress,
    request: &Parts,
) {
    let mut peers = coordinator.peers.alive();
    let is_concerned = |node_id: &str| node_id == address.node || address.has_standby(node_id);
    peers.retain(|peer| is_concerned(&peer.node_id) && !is_relayed(request));
    let tell = |peer| send(coordinator, (peer, Role::Owner), request, Bytes::new());
    join_all(peers.iter().map(tell)).await;
}

/// A coordinator with no peers can only refuse the page of another.
pub fn require_peers(coordinator: &Coordinator, address: &PageAddress) -> Result<(), Rejection> {
    let own = coordinator.node_id();
    if address.node == own || !coordinator.peers.is_empty() || address.has_standby(own) {
        return Ok(());
    }
    let PageAddress { query, node, .. } = address;
    let reason = format!("Query {query} belongs to the coordinator '{node}', and this is '{own}'");
    // Clients try again after a 503, and by then this one may have joined its group.
    match coordinator.has_quorum() || coordinator.config.discovery.len() < 2 {
        true => Err((StatusCode::NOT_FOUND, reason)),
        false => Err((StatusCode::SERVICE_UNAVAILABLE, reason)),
    }
}

pub async fn route(
    coordinator: &Coordinator,
    address: &PageAddress,
    request: &Parts,
) -> Result<Route, Rejection> {
    require_peers(coordinator, address)?;
    let own = coordinator.node_id();
    let has_expired = address.node == own && address.query.ends_with(&coordinator.id_suffix);
    if has_expired || (address.node == own && coordinator.peers.is_empty()) {
        return Err(address.not_found());
    }
    if Role::Owner.is_asked(request) {
        let (status, reason) = address.not_found();
        let response = (status, [(RESTARTED, "true")], reason).into_response();
        return Ok(Route::Answered(response));
    }
    // With a standby there is no need to wait and see whether the owner comes back.
    let is_patient = address.handover().is_none();
    if let Some(owner) = coordinator.peers.named(&address.node)
        && let Some(reply) = get(coordinator, (&owner, Role::Owner), request, is_patient).await
        && !reply.headers.contains_key(RESTARTED)
    {
        return Ok(Route::Answered(reply.into_response()));
    }
    // It may be this one that is cut off, and then the proxy's next choice reaches the owner.
    let is_alone = !coordinator.has_quorum() || coordinator.peers.available().is_empty();
    let may_decline = is_alone && !is_relayed(request);
    if may_decline && (coordinator.declined).is_first((&address.query, address.token)) {
        let reason = format!("'{own}' cannot reach the coordinator '{}'", address.node);
        return Err((StatusCode::SERVICE_UNAVAILABLE, reason));
    }
    if address.has_standby(own) {
        return Ok(Route::TakeOver);
    }
    let mut peers = coordinator.peers.all().into_iter();
    let standby = peers.find(|peer| address.has_standby(&peer.node_id));
    let Some(standby) = standby.filter(|_| !is_relayed(request)) else {
        return Ok(Route::Lost);
    };
    let reply = get(coordinator, (&standby, Role::Standby), request, true).await;
    Ok(reply.map_or(Route::Lost, |it| Route::Answered(it.into_response())))
}

/// A page can be asked for twice. A patient caller tries until the peer is lost, and any other for
/// as long as the peer answers other calls, since it is then only busy.
async fn get(
    coordinator: &Coordinator,
    target: (&Member, Role),
    request: &Parts,
    is_patient: bool,
) -> Option<Reply> {
    for _ in 0..MOST_TRIES {
        let reply = send(coordinator, target, request, Bytes::new()).await;
        let (peers, node_id) = (&coordinator.peers, &target.0.node_id);
        if reply.is_some() || peers.is_lost(node_id) || !(is_patient || peers.answers(node_id)) {
            return reply;
        }
        sleep(CHECK_INTERVAL).await;
    }
    None
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in PER_CONNECTION {
        headers.remove(name);
    }
    headers
}
