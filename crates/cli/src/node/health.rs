//! What every node tells of itself: `/v1/info`, `/health` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Json, Router};
use http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};
use tributary_coordinator::{Caller, Coordinator};
use tributary_exec::Engine;
use tributary_spi::Action;
use tributary_worker::Presence;

pub(super) struct Health {
    pub node_id: String,
    pub started: Instant,
    pub engine: Arc<Engine>,
    pub presence: Arc<Presence>,
    pub coordinator: Option<Arc<Coordinator>>,
}

type Node = State<Arc<Health>>;

impl Health {
    pub fn router(self) -> Router {
        Router::new()
            .route("/v1/info", get(info))
            .route("/v1/info/state", get(state))
            .route("/health/live", get(async || "live\n"))
            .route("/health/ready", get(ready))
            .route("/health/active", get(active))
            .route("/metrics", get(metrics))
            .with_state(Arc::new(self))
    }

    fn is_starting(&self) -> bool {
        self.coordinator.is_none() && !self.presence.joined.load(Ordering::Relaxed)
    }

    fn is_leaving(&self) -> bool {
        let coordinator = self.coordinator.as_ref();
        self.presence.leaving.is_cancelled() || coordinator.is_some_and(|it| it.is_draining())
    }

    fn obstacle(&self) -> Option<&'static str> {
        match &self.coordinator {
            _ if self.is_leaving() => Some("shutting down\n"),
            _ if self.is_starting() => Some("no coordinator has accepted this worker\n"),
            Some(it) if !it.has_quorum() => Some("no quorum\n"),
            Some(it) if !it.has_workers() => Some("no worker\n"),
            _ => None,
        }
    }
}

async fn info(State(node): Node) -> Json<Value> {
    Json(json!({
        "nodeId": node.node_id,
        "nodeVersion": { "version": env!("CARGO_PKG_VERSION") },
        "environment": node.presence.environment,
        "coordinator": node.coordinator.is_some(),
        "starting": node.is_starting(),
        "uptime": format!("{:.2}s", node.started.elapsed().as_secs_f64()),
        "servesDataCenters": node.coordinator.is_some(),
        "grpcUri": node.presence.grpc_uri.as_str(),
    }))
}

async fn state(State(node): Node) -> Json<&'static str> {
    Json(match node.is_leaving() {
        true => "SHUTTING_DOWN",
        false => "ACTIVE",
    })
}

async fn ready(State(node): Node) -> (StatusCode, &'static str) {
    match node.obstacle() {
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, obstacle),
        None => (StatusCode::OK, "ready\n"),
    }
}

async fn active(State(node): Node) -> (StatusCode, &'static str) {
    match node.coordinator.as_ref().is_some_and(|it| it.is_active()) {
        true => (StatusCode::OK, "active\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not active\n"),
    }
}

async fn metrics(
    State(node): Node,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, (StatusCode, String)> {
    let allowed = caller.require(&headers, Action::ReadMetrics);
    allowed.map_err(|error| (StatusCode::FORBIDDEN, error.message))?;
    let page = tributary_coordinator::metrics(node.engine.load(), node.coordinator.as_deref());
    let format = "text/plain; version=0.0.4; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, format)], page))
}
