//! The path of a `nextUri`: `/v1/statement/{node}/{query}/{slug}/{token}`.
//!
//! Until a page has held a row, the slug ends in `-{standby}` and, once columns have been sent,
//! `-{columns}`. So the request itself proves that its query can be run anew: only a client with no
//! row has such an address.

use std::fmt::Write;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::response::{IntoResponse, Response};
use axum::{Extension, RequestPartsExt};
use http::StatusCode;
use http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use tributary_spi::denied;

use super::{Rejection, forbidden};
use crate::takeover::Handover;
use crate::{Caller, Coordinator, Query, slug};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Deserialize)]
pub struct PageAddress {
    pub node: String,
    pub query: String,
    slug: String,
    pub token: u64,
}

/// What a client has been sent of its result.
#[derive(Clone, Copy)]
pub enum Sent {
    Nothing,
    /// With their fingerprint.
    Columns(u32),
    Rows,
}

pub fn path(node_id: &str, query: &Query, sent: Sent, token: u64) -> String {
    let mut slug = query.slug().to_owned();
    let _ = match (query.cover.standby().as_deref().map(tag), sent) {
        (Some(standby), Sent::Nothing) => write!(slug, "-{standby:x}"),
        (Some(standby), Sent::Columns(columns)) => write!(slug, "-{standby:x}-{columns:x}"),
        _ => Ok(()),
    };
    let node = utf8_percent_encode(node_id, ESCAPED);
    format!("/v1/statement/{node}/{}/{slug}/{token}", query.id())
}

fn tag(node_id: &str) -> u32 {
    crc32fast::hash(node_id.as_bytes())
}

impl<S: Send + Sync> FromRequestParts<S> for PageAddress {
    type Rejection = Response;

    /// Only whoever has submitted a query can name its pages.
    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Response> {
        let named = request.extract::<(Path<Self>, Extension<Caller>)>().await;
        let (Path(address), Extension(caller)) = named?;
        if !slug::is_for(address.key().1, caller.principal()) {
            let error = denied("use another user's query");
            caller.note_denial(caller.principal().unwrap_or_default(), &error);
            return Err(forbidden(error).into_response());
        }
        Ok(address)
    }
}

impl PageAddress {
    /// The query's id and its secret.
    pub fn key(&self) -> (&str, &str) {
        (&self.query, self.slug.split('-').next().unwrap_or_default())
    }

    pub fn has_standby(&self, node_id: &str) -> bool {
        self.mark(1) == Some(tag(node_id))
    }

    pub fn handover(&self) -> Option<Handover> {
        self.mark(1).map(|_| Handover {
            owner: self.node.clone(),
            token: self.token,
            columns: self.mark(2),
        })
    }

    /// The query, if this coordinator has the page.
    pub fn find(&self, coordinator: &Coordinator) -> Result<Option<Arc<Query>>, Rejection> {
        let handover = self.handover();
        let taken = handover.and_then(|it| coordinator.taken_over(self.key(), &it));
        if taken.is_some() || self.node != coordinator.node_id() {
            return Ok(taken);
        }
        match coordinator.query(&self.query) {
            Some(query) if query.slug() != self.key().1 => Err(self.not_found()),
            found => Ok(found),
        }
    }

    pub fn not_found(&self) -> Rejection {
        (
            StatusCode::NOT_FOUND,
            format!("Query {} is unknown or has expired", self.query),
        )
    }

    fn mark(&self, position: usize) -> Option<u32> {
        u32::from_str_radix(self.slug.split('-').nth(position)?, 16).ok()
    }
}
