//! Trino's HTTP protocol.
//!
//! Start at `statement`: a POST makes a query, and each GET of a `nextUri` takes one page of it.
//! This module only translates between HTTP and [`Query`](crate::Query). A statement that fails
//! is still a 200, with an `error`; other statuses are for requests that break the protocol.

mod address;
mod catalog;
mod check;
mod columns;
mod compression;
mod console;
mod document;
mod headers;
mod history;
mod overview;
mod pager;
mod prepared;
mod query_info;
mod relay;
pub(crate) mod rows;
mod server;
mod statement;

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response_with_state;
use axum::routing::{delete, get, post};
use http::StatusCode;

pub(crate) use headers::{Family, forwarded_scheme};
pub(crate) use pager::ClientTraits;
pub use server::serve;
pub(crate) use statement::canceled;

use crate::{Coordinator, data_center};

/// A status and a plain-text reason.
type Rejection = (StatusCode, String);

fn bad_request(reason: impl Into<String>) -> Rejection {
    (StatusCode::BAD_REQUEST, reason.into())
}

fn forbidden(error: tributary_spi::Error) -> Rejection {
    (StatusCode::FORBIDDEN, error.message)
}

/// Its handlers need the [`crate::Caller`] that [`crate::Entrance::guard`] gives.
pub fn router(coordinator: Arc<Coordinator>) -> Router {
    Router::new()
        // JDBC checks a connection with HEAD.
        .route(
            "/v1/statement",
            post(statement::submit).head(async || StatusCode::OK),
        )
        .route(
            "/v1/statement/{node}/{query}/{slug}/{token}",
            get(statement::page)
                .head(statement::heartbeat)
                .delete(statement::cancel),
        )
        .route(
            "/v1/catalog",
            get(catalog::list).post(catalog::add).put(catalog::replace),
        )
        .route("/v1/catalog/{name}", delete(catalog::remove))
        .route("/v1/check", post(check::check))
        .route("/v1/query", get(query_info::list))
        .route(
            "/v1/query/{query}",
            get(query_info::describe).delete(query_info::kill),
        )
        .route("/v1/query/{query}/profile", get(history::profile))
        .route("/v1/history", get(history::list))
        .route("/v1/lineage", get(history::lineage))
        .route("/v1/proposals", get(history::proposals))
        .route("/v1/session", get(overview::session))
        .route("/v1/cluster", get(overview::cluster))
        .merge(console::router())
        .layer(compression::layer())
        .layer(map_response_with_state(
            Arc::clone(&coordinator),
            compression::on_query_runtime,
        ))
        .with_state(Arc::clone(&coordinator))
        .route_service(
            "/tributary.v1.DataCenter/{call}",
            data_center::service(coordinator),
        )
}
