//! Trino's HTTP protocol.
//!
//! Start at `statement`: a POST makes a query, and each GET of a `nextUri` takes one page of it.
//! This module only translates between HTTP and [`Query`](crate::Query). A statement that fails
//! is still a 200, with an `error`; other statuses are for requests that break the protocol.

mod columns;
mod document;
mod headers;
mod query_info;
mod rows;
mod statement;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use http::StatusCode;

use crate::Coordinator;

/// A status and a plain-text reason.
type Rejection = (StatusCode, String);

fn bad_request(reason: impl Into<String>) -> Rejection {
    (StatusCode::BAD_REQUEST, reason.into())
}

pub fn router(coordinator: Arc<Coordinator>) -> Router {
    Router::new()
        // JDBC checks a connection with HEAD.
        .route(
            "/v1/statement",
            post(statement::submit).head(async || StatusCode::OK),
        )
        .route(
            "/v1/statement/{node}/{query}/{slug}/{token}",
            get(statement::page).delete(statement::cancel),
        )
        .route(
            "/v1/query/{query}",
            get(query_info::describe).delete(query_info::kill),
        )
        .with_state(coordinator)
}
