//! The history over REST: one query's profile, the latest queries, lineage and proposals.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::HeaderMap;
use http::request::Parts;
use serde::Deserialize;
use serde_json::{Value, json};
use tributary_advisor::{Record, Shown, Warehouse};
use tributary_spi::{Action, Rights};

use super::query_info::unknown;
use super::{Rejection, bad_request, forbidden, relay};
use crate::{Caller, Coordinator};

const MOST_LISTED: usize = 10_000;
const LISTED_CHARACTERS: usize = 1000;

#[derive(Deserialize)]
pub struct Options {
    limit: Option<usize>,
}

pub async fn profile(
    State(coordinator): State<Arc<Coordinator>>,
    Path(id): Path<String>,
    Extension(caller): Extension<Caller>,
    request: Parts,
) -> Result<Response, Rejection> {
    let (query, wanted) = (coordinator.query(&id), id.clone());
    if let Some(query) = &query {
        caller
            .require(
                &request.headers,
                Action::ViewQueriesOf(&query.session().identity.user),
            )
            .map_err(forbidden)?;
    }
    let mut record = None;
    if query.as_ref().is_none_or(|it| it.state().is_done()) {
        record = coordinator
            .read_log(move |log| log.find(&wanted))
            .await
            .flatten();
    }
    if let Some(query) = query.filter(|_| record.is_none()) {
        // Only the threads of queries have the stack for a deep plan.
        let this = Arc::clone(&coordinator);
        let so_far = coordinator.spawn_cpu(async move {
            let notes = query.notes.lock().clone();
            this.record_so_far(&query, &notes)
        });
        record = so_far.await.ok();
    }
    let Some(record) = record else {
        let reply = relay::ask_all(&coordinator, &request).await.pop();
        return Ok(reply.ok_or_else(|| unknown(&id))?.into_response());
    };
    let who = caller
        .require(&request.headers, Action::ViewQueriesOf(&record.user))
        .map_err(forbidden)?;
    Ok(Json(coordinator.shown_record(record, &who)).into_response())
}

pub async fn list(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    Query(options): Query<Options>,
    request: Parts,
) -> Result<Json<Vec<Value>>, Rejection> {
    let (who, most) = (
        caller.identity(&request.headers).map_err(forbidden)?,
        options.limit.unwrap_or(200),
    );
    if !(1..=MOST_LISTED).contains(&most) {
        return Err(bad_request(format!(
            "The limit must be from 1 to {MOST_LISTED}"
        )));
    }
    let (access, reader) = (Arc::clone(&coordinator.entrance.access), who.clone());
    let own = coordinator.read_log(move |log| {
        log.newest(most, |it| {
            access.allows(&reader, Action::ViewQueriesOf(&it.user))
        })
    });
    let mut all = Vec::from_iter(
        own.await
            .into_iter()
            .flatten()
            .map(|it| heading(coordinator.shown_record(it, &who))),
    );
    for reply in relay::ask_all(&coordinator, &request).await {
        all.extend(serde_json::from_slice::<Vec<_>>(&reply.body).unwrap_or_default());
    }
    all.sort_by_cached_key(|it| {
        Reverse((
            it["created"].as_i64(),
            it["queryId"].as_str().map(str::to_owned),
        ))
    });
    all.truncate(most);
    Ok(Json(all))
}

fn heading(record: Record) -> Value {
    let query = record.query.chars().take(LISTED_CHARACTERS).collect();
    let mut fields = json!(Record {
        query,
        stages: Vec::new(),
        lineage: Vec::new(),
        ..record
    });
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, _| {
            !matches!(name.as_str(), "stages" | "phases" | "functions" | "lineage")
        });
    }
    fields
}

pub async fn lineage(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Json<Warehouse>, Rejection> {
    let who = caller
        .require(&headers, Action::RunQueries)
        .map_err(forbidden)?;
    Ok(Json(coordinator.warehouse_for(&who).await))
}

pub async fn proposals(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Json<Vec<Shown>>, Rejection> {
    let who = caller
        .require(&headers, Action::RunQueries)
        .map_err(forbidden)?;
    Ok(Json(coordinator.proposals_for(&who).await))
}
