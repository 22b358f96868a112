//! openLooKeng's `/v1/catalog`, which lists, adds, replaces and removes catalogs.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::{HeaderMap, StatusCode, header};
use multer::{Constraints, Multipart, SizeLimit};
use serde::Deserialize;
use serde_json::Value;
use tributary_spi::{Action, Error, ErrorCode, ErrorType};

use super::{Family, Rejection, bad_request, forbidden};
use crate::catalogs::{SYSTEM_CATALOG, StoredCatalog};
use crate::{Caller, Coordinator};

const FIELD: &str = "catalogInformation";
const MAX_FORM_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Information {
    catalog_name: String,
    connector_name: String,
    #[serde(default)]
    properties: BTreeMap<String, Value>,
}

pub async fn list(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Json<Vec<String>>, Rejection> {
    let who = caller.identity(&headers).map_err(forbidden)?;
    let catalogs = coordinator.catalogs.pin_latest().await;
    let names = catalogs
        .visible_names(&who)
        .filter(|name| *name != SYSTEM_CATALOG);
    Ok(Json(names.map(str::to_owned).collect()))
}

pub async fn add(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Rejection> {
    allow(&coordinator, &headers)?;
    let catalog = read_form(&headers, body).await?;
    authorize(&caller, &headers, "add", &catalog.name)?;
    if coordinator
        .catalogs
        .create(&catalog)
        .await
        .map_err(refusal)?
    {
        return Ok(StatusCode::CREATED);
    }
    // openLooKeng's clients expect this status.
    let reason = format!("Catalog '{}' already exists", catalog.name);
    Err((StatusCode::FOUND, reason))
}

pub async fn replace(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Rejection> {
    allow(&coordinator, &headers)?;
    let catalog = read_form(&headers, body).await?;
    authorize(&caller, &headers, "replace", &catalog.name)?;
    let replaced = coordinator.catalogs.replace(&catalog).await;
    (replaced.map_err(refusal)?.then_some(StatusCode::CREATED))
        .ok_or_else(|| unknown(&catalog.name))
}

pub async fn remove(
    State(coordinator): State<Arc<Coordinator>>,
    Path(name): Path<String>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<StatusCode, Rejection> {
    allow(&coordinator, &headers)?;
    authorize(&caller, &headers, "remove", &name.to_lowercase())?;
    let removed = coordinator.catalogs.remove(&name.to_lowercase()).await;
    (removed.map_err(refusal)?.then_some(StatusCode::NO_CONTENT)).ok_or_else(|| unknown(&name))
}

fn allow(coordinator: &Coordinator, headers: &HeaderMap) -> Result<(), Rejection> {
    // A page of another site cannot make a browser send this header.
    Family::of(headers)?;
    let allowed = coordinator.catalogs.check_changes_allowed();
    allowed.map_err(|error| (StatusCode::NOT_FOUND, error.message))
}

fn authorize(
    caller: &Caller,
    headers: &HeaderMap,
    verb: &str,
    name: &str,
) -> Result<(), Rejection> {
    let who = caller
        .require(headers, Action::ChangeCatalog(name))
        .map_err(forbidden)?;
    caller.note("catalog-change", &who.user, &format!("{verb} {name}"));
    Ok(())
}

async fn read_form(headers: &HeaderMap, body: Body) -> Result<StoredCatalog, Rejection> {
    let malformed = |error| bad_request(format!("The request must be a multipart form: {error}"));
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|it| it.to_str().ok());
    let boundary = multer::parse_boundary(content_type.unwrap_or_default()).map_err(malformed)?;
    let limit = Constraints::new().size_limit(SizeLimit::new().whole_stream(MAX_FORM_BYTES));
    let mut form = Multipart::with_constraints(body.into_data_stream(), boundary, limit);
    let mut information = None;
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        let name = field.name().unwrap_or_default().to_owned();
        let content = field.bytes().await.map_err(malformed)?;
        if name == FIELD {
            information = Some(content);
        } else if !content.is_empty() {
            let problem = format!("No connector takes files, so the form cannot have '{name}'");
            return Err(bad_request(problem));
        }
    }
    parse(&information.ok_or_else(|| bad_request(format!("The form lacks '{FIELD}'")))?)
}

fn parse(json: &[u8]) -> Result<StoredCatalog, Rejection> {
    // The parser's own message may quote a secret.
    let written: Information = serde_json::from_slice(json).map_err(|error| {
        bad_request(format!(
            "'{FIELD}' must be JSON with catalogName, connectorName and properties; see {}:{}",
            error.line(),
            error.column()
        ))
    })?;
    let as_text = |(key, value)| match value {
        Value::String(text) => Ok((key, text)),
        Value::Bool(_) | Value::Number(_) => Ok((key, value.to_string())),
        _ => Err(bad_request(format!("The property '{key}' must be text"))),
    };
    let properties = written.properties.into_iter().map(as_text);
    Ok(StoredCatalog::new(
        written.catalog_name.to_lowercase(),
        written.connector_name.to_lowercase(),
        properties.collect::<Result<_, _>>()?,
    ))
}

fn unknown(name: &str) -> Rejection {
    let reason = format!("Catalog '{name}' does not exist");
    (StatusCode::NOT_FOUND, reason)
}

fn refusal(error: Error) -> Rejection {
    let status = match error.code {
        ErrorCode::NoQuorum => StatusCode::SERVICE_UNAVAILABLE,
        code if code.error_type() == ErrorType::User => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.message)
}
