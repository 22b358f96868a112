//! `GET /v1/info`, which every node answers.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use tributary_worker::Presence;

pub(super) fn router(node_id: String, coordinator: bool, presence: Arc<Presence>) -> Router {
    let started = Instant::now();
    let info = move || {
        std::future::ready(Json(json!({
            "nodeId": node_id,
            "nodeVersion": { "version": env!("CARGO_PKG_VERSION") },
            "environment": presence.environment,
            "coordinator": coordinator,
            "starting": !coordinator && !presence.joined.load(Ordering::Relaxed),
            "uptime": format!("{:.2}s", started.elapsed().as_secs_f64()),
            "grpcUri": presence.grpc_uri.as_str(),
        })))
    };
    Router::new().route("/v1/info", get(info))
}
