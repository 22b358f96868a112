//! The console's files, and the description of the REST API, from the binary.

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use http::{StatusCode, header};

/// Each with its name and its media type.
const FILES: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/console.rs"));

/// Even a text that slipped into the page as markup could then run nothing and reach nobody.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let to_console = async || Redirect::to("/ui/");
    Router::new()
        .route("/", get(to_console))
        .route("/ui", get(to_console))
        .route("/ui/", get(async || file("index.html")))
        .route(
            "/ui/{name}",
            get(async |Path(name): Path<String>| file(&name)),
        )
        .route("/v1/openapi.json", get(async || file("openapi.json")))
}

fn file(name: &str) -> Response {
    let Some((_, media_type, content)) = FILES.iter().find(|(own, ..)| *own == name) else {
        return (StatusCode::NOT_FOUND, "The console has no such file").into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, *media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, *content).into_response()
}
