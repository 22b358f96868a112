//! `/v1/statement`: submitting a statement, paging through its result, and cancelling it.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::TryStreamExt;
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::sync::Mutex;
use tributary_spi::{Error, ErrorCode, Result};

use super::columns::{ColumnDocument, TimePrecision};
use super::document::{Document, Failure, Stats};
use super::headers::{Family, base_url};
use super::{Rejection, bad_request, rows};
use crate::{Coordinator, Progress, Query, SessionChange};

/// The longest statement that the parser takes, were each of its characters four bytes long.
const MAX_STATEMENT_BYTES: usize = 4_000_000;
/// How much of a statement that is too large is kept, to tell it by in the list of queries.
const EXCERPT_BYTES: usize = 1000;
/// How long a GET waits for rows before it is answered with statistics alone.
const POLL_WAIT: Duration = Duration::from_millis(500);
/// Measured in Arrow; the JSON is up to a few times larger.
const PAGE_BYTES: usize = 1 << 20;
/// Rows that take less than this are encoded sooner than they would be handed to another thread.
const SMALL_PAGE_BYTES: usize = 32 << 10;
const FIRST_TOKEN: u64 = 1;
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// Empty once the query's result has expired.
type Attachment = Mutex<Option<Cursor>>;

/// Where a client is in its result.
struct Cursor {
    family: Family,
    precision: TimePrecision,
    keeps_transactions: bool,
    next_token: u64,
    /// Kept until the next is asked for, since it may never have arrived.
    previous: Option<Page>,
}

#[derive(Clone)]
struct Page {
    headers: HeaderMap,
    body: Bytes,
    is_last: bool,
}

/// The path of a `nextUri`.
#[derive(Deserialize)]
pub struct PageAddress {
    node: String,
    query: String,
    slug: String,
    token: u64,
}

pub fn canceled() -> Error {
    Error::new(ErrorCode::UserCanceled, "Query was canceled")
}

/// Starts nothing: clients repeat a POST that got no answer, and an INSERT must not run twice.
pub async fn submit(
    State(coordinator): State<Arc<Coordinator>>,
    request: Parts,
    body: Body,
) -> Result<Response, Rejection> {
    let (sql, too_large) = read_statement(body).await?;
    let base = base_url(&request)?;
    let family = Family::of(&request.headers)?;
    let query = match coordinator.submit(sql, family.session(&request.headers)?) {
        Ok(query) => query,
        Err(refusal) => {
            let document = Document {
                info_uri: base,
                stats: Stats::refused(),
                error: Some(Failure::new(&refusal)),
                ..Document::default()
            };
            return Ok(Json(document).into_response());
        }
    };
    if too_large {
        let message =
            format!("The statement is too large: it has more than {MAX_STATEMENT_BYTES} bytes");
        query.cancel(Error::new(ErrorCode::QueryTextTooLarge, message));
    }
    let precision = family.time_precision(&request.headers);
    *query.attachment::<Attachment>().lock().await = Some(Cursor {
        family,
        precision,
        keeps_transactions: family.keeps_transactions(&request.headers),
        next_token: FIRST_TOKEN,
        previous: None,
    });
    let pager = Pager {
        coordinator,
        query,
        base,
    };
    Ok(Json(pager.document(Some(FIRST_TOKEN))).into_response())
}

pub async fn page(
    State(coordinator): State<Arc<Coordinator>>,
    Path(address): Path<PageAddress>,
    request: Parts,
) -> Result<Response, Rejection> {
    let query = address
        .find(&coordinator)?
        .ok_or_else(|| address.not_found())?;
    query.keep_alive();
    let pager = Pager {
        coordinator,
        query,
        base: base_url(&request)?,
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
    Path(address): Path<PageAddress>,
) -> Result<StatusCode, Rejection> {
    let query = address.find(&coordinator)?;
    query.ok_or_else(|| address.not_found())?.keep_alive();
    Ok(StatusCode::OK)
}

/// Clients send this on closing any cursor, so a query that is long gone is no error.
pub async fn cancel(
    State(coordinator): State<Arc<Coordinator>>,
    Path(address): Path<PageAddress>,
) -> Result<StatusCode, Rejection> {
    if let Some(query) = address.find(&coordinator)? {
        query.dismiss(canceled());
    }
    Ok(StatusCode::NO_CONTENT)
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

impl PageAddress {
    fn find(&self, coordinator: &Coordinator) -> Result<Option<Arc<Query>>, Rejection> {
        if self.node != coordinator.node_id() {
            let reason = format!(
                "Query {} belongs to the coordinator '{}', and this is '{}'",
                self.query,
                self.node,
                coordinator.node_id()
            );
            return Err((StatusCode::NOT_FOUND, reason));
        }
        match coordinator.query(&self.query) {
            Some(query) if query.slug() != self.slug => Err(self.not_found()),
            found => Ok(found),
        }
    }

    fn not_found(&self) -> Rejection {
        (
            StatusCode::NOT_FOUND,
            format!("Query {} is unknown or has expired", self.query),
        )
    }
}

/// Makes the pages of one query for one request.
struct Pager {
    coordinator: Arc<Coordinator>,
    query: Arc<Query>,
    base: String,
}

impl Pager {
    async fn page(&self, token: u64) -> Result<Page, Rejection> {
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
        let page = match self.encode(progress, cursor).await {
            Ok(page) => page,
            Err(error) => self
                .fail(error)
                .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?,
        };
        cursor.next_token += 1;
        Ok(cursor.previous.insert(page).clone())
    }

    async fn encode(&self, progress: Progress, cursor: &Cursor) -> Result<Page> {
        let Progress {
            columns,
            batches,
            update,
            end,
        } = progress;
        let is_last = end.transpose()?.is_some();
        let precision = cursor.precision;
        let head = serde_json::to_vec(&Document {
            columns: columns.as_ref().map(|columns| {
                columns
                    .iter()
                    .map(|column| ColumnDocument::new(column, precision))
                    .collect()
            }),
            update_type: update.as_ref().map(|update| update.kind),
            update_count: update.as_ref().and_then(|update| update.count),
            ..self.document((!is_last).then_some(cursor.next_token + 1))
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
        if !cursor.keeps_transactions
            && matches!(changes.as_slice(), [SessionChange::StartTransaction(_)])
        {
            return Err(Error::new(
                ErrorCode::IncompatibleClient,
                "Client does not support transactions",
            ));
        }
        let headers = cursor.family.announce(&changes)?;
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

    fn document(&self, next_token: Option<u64>) -> Document<'_> {
        let (base, id, slug) = (&self.base, self.query.id(), self.query.slug());
        let node = utf8_percent_encode(self.coordinator.node_id(), ESCAPED_IN_PATH);
        Document {
            id,
            info_uri: format!("{base}/v1/query/{id}"),
            next_uri: next_token
                .map(|token| format!("{base}/v1/statement/{node}/{id}/{slug}/{token}")),
            stats: Stats::new(&self.query.status()),
            ..Document::default()
        }
    }
}
