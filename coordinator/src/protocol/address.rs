//! The path of a `nextUri`: `/v1/statement/{node}/{query}/{slug}/{token}`.
//!
//! Until a page has held a row, the slug ends in `-{standby}` and, once columns have been sent,
//! `-{columns}`. So the request itself proves that its query can be run anew: only a client with no
//! row has such an address.

use std::fmt::Write;
use std::sync::Arc;

use http::StatusCode;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::Rejection;
use crate::takeover::Handover;
use crate::{Coordinator, Query};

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
