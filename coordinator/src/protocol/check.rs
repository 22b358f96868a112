//! `POST /v1/check`. The body is a script, or JSON that holds several.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use tributary_check::{MAX_REQUEST_BYTES, Request, Source, output};
use tributary_spi::{Error, ErrorCode, ErrorType};

use super::{Family, Rejection, bad_request};
use crate::{Caller, Coordinator};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    dialect: Option<String>,
    #[serde(default)]
    format: Format,
    namespace: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Text,
    Sarif,
    OpenLineage,
}

pub async fn check(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    Query(options): Query<Options>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Rejection> {
    let session = Family::of(&headers)?.session(&headers)?;
    let session = caller.vouch_for(session).map_err(refusal)?;
    let mut request = read_request(&headers, body).await?;
    if let Some(name) = &options.dialect {
        request.dialect = name
            .parse()
            .map_err(|problem| bad_request(format!("Unknown dialect '{name}': {problem}")))?;
    }
    let request = Arc::new(request);
    let report = coordinator
        .check(Arc::clone(&request), session)
        .await
        .map_err(refusal)?;
    let answer = coordinator.spawn_cpu(async move {
        match options.format {
            Format::Json => Json(report).into_response(),
            Format::Sarif => Json(output::sarif(&report)).into_response(),
            Format::Text => {
                output::text(&report, &[&request.ddl[..], &request.files].concat(), false)
                    .into_response()
            }
            Format::OpenLineage => {
                let namespace = options
                    .namespace
                    .as_deref()
                    .unwrap_or(output::DEFAULT_NAMESPACE);
                Json(output::open_lineage(&report, namespace)).into_response()
            }
        }
    });
    answer
        .await
        .map_err(|error| refusal(Error::internal(error)))
}

async fn read_request(headers: &HeaderMap, body: Body) -> Result<Request, Rejection> {
    let body = axum::body::to_bytes(body, MAX_REQUEST_BYTES)
        .await
        .map_err(|_| {
            let reason = format!(
                "The request did not arrive whole, or has more than {} MB",
                MAX_REQUEST_BYTES >> 20
            );
            (StatusCode::PAYLOAD_TOO_LARGE, reason)
        })?;
    let content_type = headers.get(header::CONTENT_TYPE);
    if content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/json")) {
        return serde_json::from_slice(&body)
            .map_err(|error| bad_request(format!("The request is not understood: {error}")));
    }
    let sql = String::from_utf8(body.into())
        .map_err(|error| bad_request(format!("The script is not UTF-8: {error}")))?;
    Ok(Request {
        files: vec![Source {
            name: "script.sql".to_owned(),
            sql,
        }],
        ..Request::default()
    })
}

fn refusal(error: Error) -> Rejection {
    let status = match error.code {
        ErrorCode::PermissionDenied => StatusCode::FORBIDDEN,
        ErrorCode::QueryTextTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        code if code.error_type() == ErrorType::User => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.message)
}
