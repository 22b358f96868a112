//! Carries the HTTP protocol to a coordinator in this process, with no socket.

use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use http::{Request, Response};
use tower::ServiceExt;
use tributary_client::{Error, Result, Transport};
use url::Url;

/// The protocol needs an address, though nothing connects to it.
pub(super) fn url() -> Url {
    Url::parse("http://localhost").expect("a valid URL")
}

pub(super) struct InProcess(pub Router);

#[async_trait]
impl Transport for InProcess {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let Ok(response) = self.0.clone().oneshot(request.map(Body::from)).await;
        let (head, body) = response.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX)
            .await
            .map_err(|error| Error::Transport(error.to_string()))?;
        Ok(Response::from_parts(head, body))
    }
}
