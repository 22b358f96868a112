//! Turns a query's rows into the numbered pages that its client asks for.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tributary_spi::{Error, ErrorCode, Result};

use super::address::{self, Sent};
use super::columns::{ColumnDocument, TimePrecision};
use super::document::{Document, Failure, Stats, Warning};
use super::headers::Family;
use super::{Rejection, rows};
use crate::query::fingerprint;
use crate::{Coordinator, Progress, Query, SessionChange};

/// How long a GET waits for rows before it is answered with statistics alone.
const POLL_WAIT: Duration = Duration::from_millis(500);
/// Measured in Arrow; the JSON is up to a few times larger.
const PAGE_BYTES: usize = 1 << 20;
/// Rows that take less than this are encoded sooner than they would be handed to another thread.
const SMALL_PAGE_BYTES: usize = 32 << 10;

/// Empty once the query's result has expired.
type Attachment = Mutex<Option<Cursor>>;

/// What a client's first request tells of how to answer it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ClientTraits {
    family: Family,
    precision: TimePrecision,
    keeps_transactions: bool,
}

/// Where a client is in its result.
struct Cursor {
    client: ClientTraits,
    sent: Sent,
    next_token: u64,
    /// Kept until the next is asked for, since it may never have arrived.
    previous: Option<Page>,
}

#[derive(Clone)]
pub struct Page {
    pub headers: HeaderMap,
    pub body: Bytes,
    is_last: bool,
}

impl ClientTraits {
    pub fn new(family: Family, headers: &HeaderMap) -> Self {
        Self {
            family,
            precision: family.time_precision(headers),
            keeps_transactions: family.keeps_transactions(headers),
        }
    }
}

/// Readies a query, whose address nobody has used here yet, to give the page `next_token`.
pub fn open(query: &Query, client: ClientTraits, sent: Sent, next_token: u64) {
    if let Ok(mut cursor) = query.attachment::<Attachment>().try_lock() {
        *cursor = Some(Cursor {
            client,
            sent,
            next_token,
            previous: None,
        });
    }
}

/// Makes the pages of one query for one request.
pub struct Pager {
    pub coordinator: Arc<Coordinator>,
    pub query: Arc<Query>,
    pub base: String,
}

impl Pager {
    pub async fn page(&self, token: u64) -> Result<Page, Rejection> {
        let attachment = self.query.attachment::<Attachment>();
        let mut cursor = attachment.lock().await;
        let gone = || {
            (
                StatusCode::GONE,
                format!(
                    "Page {token} of query {} is no longer held",
                    self.query.id()
                ),
            )
        };
        let cursor = cursor.as_mut().ok_or_else(gone)?;
        if token < cursor.next_token {
            return cursor
                .previous
                .clone()
                .filter(|_| token + 1 == cursor.next_token)
                .ok_or_else(gone);
        }
        if token > cursor.next_token || cursor.previous.as_ref().is_some_and(|page| page.is_last) {
            return Err((
                StatusCode::NOT_FOUND,
                format!("Query {} has no page {token}", self.query.id()),
            ));
        }
        cursor.previous = None;
        let progress = self.query.poll(POLL_WAIT, PAGE_BYTES).await;
        cursor.sent = match (cursor.sent, &progress.columns) {
            _ if !progress.batches.is_empty() => Sent::Rows,
            (Sent::Nothing, Some(columns)) => Sent::Columns(fingerprint(columns)),
            (sent, _) => sent,
        };
        if progress.end.is_none() && !matches!(cursor.sent, Sent::Rows) {
            // Its standby may have been lost meanwhile.
            self.coordinator.protect(&self.query, cursor.client).await;
        }
        let page = match self.encode(progress, cursor).await {
            Ok(page) => page,
            Err(error) => self
                .fail(self.coordinator.secure_failure(&self.query, error).await)
                .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?,
        };
        cursor.next_token = token.saturating_add(1);
        Ok(cursor.previous.insert(page).clone())
    }

    async fn encode(&self, progress: Progress, cursor: &Cursor) -> Result<Page> {
        let Progress {
            columns,
            batches,
            update,
            end,
            ..
        } = progress;
        let is_last = end.transpose()?.is_some();
        let precision = cursor.client.precision;
        let head = serde_json::to_vec(&Document {
            columns: columns.as_ref().map(|columns| {
                columns
                    .iter()
                    .map(|column| ColumnDocument::new(column, precision))
                    .collect()
            }),
            update_type: update.as_ref().map(|update| update.kind),
            update_count: update.as_ref().and_then(|update| update.count),
            ..self
                .document((!is_last).then_some((cursor.sent, cursor.next_token.saturating_add(1))))
        })
        .map_err(Error::internal)?;
        let body = match columns.filter(|_| !batches.is_empty()) {
            None => head,
            Some(columns)
                if batches
                    .iter()
                    .map(tributary_exec::decoded_size)
                    .sum::<usize>()
                    < SMALL_PAGE_BYTES =>
            {
                rows::add_data(head, &columns, &batches, precision)?
            }
            Some(columns) => {
                let encoding = async move { rows::add_data(head, &columns, &batches, precision) };
                self.coordinator
                    .spawn_cpu(encoding)
                    .await
                    .map_err(Error::internal)??
            }
        };
        let changes = update
            .filter(|_| is_last)
            .map_or_else(Vec::new, |update| update.session_changes);
        // Its next writes would be final, though its user expects to be able to roll them back.
        if !cursor.client.keeps_transactions
            && matches!(changes.as_slice(), [SessionChange::StartTransaction(_)])
        {
            return Err(Error::new(
                ErrorCode::IncompatibleClient,
                "Client does not support transactions",
            ));
        }
        let headers = cursor.client.family.announce(&changes)?;
        Ok(Page {
            headers,
            body: body.into(),
            is_last,
        })
    }

    /// The last page of a query that failed, or whose rows could not be sent.
    fn fail(&self, error: Error) -> serde_json::Result<Page> {
        let failure = Failure::new(&error);
        self.query.cancel(error);
        let body = serde_json::to_vec(&Document {
            error: Some(failure),
            ..self.document(None)
        })?;
        Ok(Page {
            headers: HeaderMap::new(),
            body: body.into(),
            is_last: true,
        })
    }

    /// `next` has what the client will have been sent, and the token of its next page.
    pub fn document(&self, next: Option<(Sent, u64)>) -> Document<'_> {
        let (base, id, status) = (&self.base, self.query.id(), self.query.status());
        let path =
            |(sent, token)| address::path(self.coordinator.node_id(), &self.query, sent, token);
        Document {
            id,
            info_uri: format!("{base}/v1/query/{id}"),
            next_uri: next.map(|next| format!("{base}{}", path(next))),
            stats: Stats::new(&status),
            warnings: status.warnings.into_iter().map(Warning::from).collect(),
            ..Document::default()
        }
    }
}
