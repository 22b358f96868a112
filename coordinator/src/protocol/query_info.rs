//! `/v1/query`: a look at any query, and a way to stop it. The fields are some of Trino's.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use chrono::{DateTime, SecondsFormat, Utc};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tributary_spi::{Action, ErrorCode, Rights};
use url::form_urlencoded;

use super::document::{Failure, Stats};
use super::headers::base_url;
use super::statement::canceled;
use super::{Rejection, bad_request, forbidden, relay};
use crate::{Caller, Coordinator, Query, QueryState, QueryStatus};

/// A list gives no more of each statement, since thousands may be listed.
const LISTED_CHARACTERS: usize = 10_000;

#[rustfmt::skip]
const TRINO_STATES: [&str; 9] = [
    "QUEUED", "WAITING_FOR_RESOURCES", "DISPATCHING", "PLANNING", "STARTING", "RUNNING",
    "FINISHING", "FINISHED", "FAILED",
];

pub async fn list(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    request: Parts,
) -> Result<Json<Vec<Value>>, Rejection> {
    let base = base_url(&request)?;
    let who = caller.identity(&request.headers).map_err(forbidden)?;
    let state = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
        .find(|(name, _)| name == "state")
        .map(|(_, state)| state.to_uppercase());
    if state
        .as_deref()
        .is_some_and(|state| !TRINO_STATES.contains(&state))
    {
        return Err(bad_request(format!(
            "The state must be one of {}",
            TRINO_STATES.join(", ")
        )));
    }
    let mut queries = coordinator.all_queries();
    queries.retain(|it| coordinator.entrance.access.allows(&who, to_view(it)));
    let queries = queries.into_iter().filter_map(|query| {
        let status = query.status();
        state
            .as_ref()
            .is_none_or(|state| state == status.state.name())
            .then(|| {
                let sql: String = query.shown_sql().chars().take(LISTED_CHARACTERS).collect();
                document(&query, &sql, &status, &base)
            })
    });
    let mut queries: Vec<_> = queries.collect();
    for reply in relay::ask_all(&coordinator, &request).await {
        queries.extend(serde_json::from_slice::<Vec<_>>(&reply.body).unwrap_or_default());
    }
    Ok(Json(queries))
}

pub async fn describe(
    State(coordinator): State<Arc<Coordinator>>,
    Path(id): Path<String>,
    Extension(caller): Extension<Caller>,
    request: Parts,
) -> Result<Response, Rejection> {
    let base = base_url(&request)?;
    if let Some(query) = coordinator.query(&id) {
        caller
            .require(&request.headers, to_view(&query))
            .map_err(forbidden)?;
        let document = document(&query, query.shown_sql(), &query.status(), &base);
        return Ok(Json(document).into_response());
    }
    let reply = relay::ask_all(&coordinator, &request).await.pop();
    Ok(reply.ok_or_else(|| unknown(&id))?.into_response())
}

pub async fn kill(
    State(coordinator): State<Arc<Coordinator>>,
    Path(id): Path<String>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<StatusCode, Rejection> {
    let who = caller.identity(&headers).map_err(forbidden)?;
    match coordinator.kill(&id, &who, canceled()).await {
        Ok(Some(_)) => {
            caller.note("query-killed", &who.user, &id);
            Ok(StatusCode::NO_CONTENT)
        }
        Err(error) if error.code == ErrorCode::PermissionDenied => {
            caller.note_denial(&who.user, &error);
            Err(forbidden(error))
        }
        Ok(None) => Err(unknown(&id)),
        Err(error) => Err((StatusCode::SERVICE_UNAVAILABLE, error.message)),
    }
}

fn to_view(query: &Query) -> Action<'_> {
    Action::ViewQueriesOf(&query.session().identity.user)
}

pub(super) fn unknown(id: &str) -> Rejection {
    (
        StatusCode::GONE,
        format!("Query {id} is unknown or has expired"),
    )
}

fn document(query: &Query, sql: &str, status: &QueryStatus, base: &str) -> Value {
    let (session, code) = (
        query.session(),
        status.error.as_ref().map(|error| error.code),
    );
    // A syntax error quotes the statement.
    let may_quote_a_secret =
        code == Some(ErrorCode::SyntaxError) && query.shown_sql() != query.sql();
    json!({
        "queryId": query.id(),
        "self": format!("{base}/v1/query/{}", query.id()),
        "state": status.state.name(),
        "scheduled": !matches!(status.state, QueryState::Queued | QueryState::Planning),
        "query": sql,
        "session": {
            "queryId": query.id(),
            "user": session.identity.user,
            "source": session.source,
            "catalog": session.catalog,
            "schema": session.schema,
            "timeZone": session.zone_name(),
            "systemProperties": session.properties,
        },
        "queryStats": figures(status),
        "errorType": code.map(|code| code.error_type().name()),
        "errorCode": code.map(|code| json!({
            "code": code.number(),
            "name": code.name(),
            "type": code.error_type().name(),
        })),
        "stats": Stats::new(status),
        "error": status.error.as_ref().filter(|_| !may_quote_a_secret).map(Failure::new),
    })
}

fn figures(status: &QueryStatus) -> Value {
    let instant = |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::Millis, true);
    let duration = |time: Duration| format!("{:.2}ms", time.as_secs_f64() * 1000.0);
    let size = |bytes: u64| format!("{bytes}B");
    let stats = &status.stats;
    json!({
        "createTime": instant(status.created),
        "endTime": status.state.is_done().then(|| instant(status.created + status.elapsed_time)),
        "queuedTime": duration(status.queued_time),
        "planningTime": duration(status.planning_time),
        "elapsedTime": duration(status.elapsed_time),
        "executionTime": duration(status.elapsed_time.saturating_sub(status.queued_time)),
        "totalCpuTime": duration(stats.cpu_time),
        "totalDrivers": stats.total_splits,
        "runningDrivers": stats.running_splits,
        "completedDrivers": stats.completed_splits,
        "rawInputPositions": stats.processed_rows,
        "rawInputDataSize": size(stats.processed_bytes),
        "physicalInputDataSize": size(stats.physical_input_bytes),
        "peakUserMemoryReservation": size(stats.peak_memory_bytes),
        "spilledDataSize": size(stats.spilled_bytes),
    })
}
