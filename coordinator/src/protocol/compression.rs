//! gzip and zstd, for clients that ask and for replies large enough to gain by it.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_ENCODING;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::SizeAbove;

use crate::Coordinator;

/// A smaller reply goes out at once: it must not wait its turn behind running queries.
const SMALLEST_COMPRESSED: u16 = 32 << 10;

pub fn layer() -> CompressionLayer<SizeAbove> {
    CompressionLayer::new()
        .quality(CompressionLevel::Precise(1))
        .compress_when(SizeAbove::new(SMALLEST_COMPRESSED))
}

/// A body is compressed as it is read, so this reads it where that delays no other connection.
pub async fn on_query_runtime(
    State(coordinator): State<Arc<Coordinator>>,
    response: Response,
) -> Response {
    if !response.headers().contains_key(CONTENT_ENCODING) {
        return response;
    }
    let (head, body) = response.into_parts();
    match coordinator.spawn_cpu(to_bytes(body, usize::MAX)).await {
        Ok(Ok(compressed)) => Response::from_parts(head, Body::from(compressed)),
        _ => (
            StatusCode::INTERNAL_SERVER_ERROR,
            "The reply could not be compressed",
        )
            .into_response(),
    }
}
