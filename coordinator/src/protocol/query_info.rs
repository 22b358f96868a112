//! `/v1/query/{id}`: a look at any query, and a way to stop it.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::StatusCode;
use serde_json::{Value, json};

use super::Rejection;
use super::document::{Failure, Stats};
use super::statement::canceled;
use crate::{Coordinator, Query};

pub async fn describe(
    State(coordinator): State<Arc<Coordinator>>,
    Path(id): Path<String>,
) -> Result<Json<Value>, Rejection> {
    let query = find(&coordinator, &id)?;
    let (session, status) = (query.session(), query.status());
    Ok(Json(json!({
        "queryId": query.id(),
        "state": status.state.name(),
        "query": query.sql(),
        "session": {
            "user": session.identity.user,
            "source": session.source,
            "catalog": session.catalog,
            "schema": session.schema,
        },
        "createTime": status.created.to_rfc3339(),
        "stats": Stats::new(&status),
        "error": status.error.as_ref().map(Failure::new),
    })))
}

pub async fn kill(
    State(coordinator): State<Arc<Coordinator>>,
    Path(id): Path<String>,
) -> Result<StatusCode, Rejection> {
    find(&coordinator, &id)?.cancel(canceled());
    Ok(StatusCode::NO_CONTENT)
}

fn find(coordinator: &Coordinator, id: &str) -> Result<Arc<Query>, Rejection> {
    coordinator.query(id).ok_or_else(|| {
        (
            StatusCode::GONE,
            format!("Query {id} is unknown or has expired"),
        )
    })
}
