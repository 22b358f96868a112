//! Failures as gRPC statuses.

use std::fmt::Display;

use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::{Code, Status};
use tributary_spi::{Error, ErrorCode, ErrorType};

/// The message travels in a header, up to three times as long, and clients refuse 8 KB of headers.
const MAX_MESSAGE_BYTES: usize = 2000;

/// Trino's name for the error starts the message, and is in the metadata as well.
pub(super) fn failed(error: Error) -> Status {
    let mut metadata = MetadataMap::new();
    metadata.insert(
        "x-trino-error-name",
        MetadataValue::from_static(error.code.name()),
    );
    metadata.insert("x-trino-error-code", error.code.number().into());
    metadata.insert(
        "x-trino-error-type",
        MetadataValue::from_static(error.code.error_type().name()),
    );
    let message = shortened(format!("{}: {error}", error.code.name()));
    Status::with_metadata(code(error.code), message, metadata)
}

/// NOT_SUPPORTED is not `Unimplemented`, which drivers take for a missing call and hide.
fn code(code: ErrorCode) -> Code {
    match code {
        ErrorCode::UserCanceled => Code::Cancelled,
        ErrorCode::PermissionDenied => Code::PermissionDenied,
        ErrorCode::CatalogNotFound | ErrorCode::SchemaNotFound | ErrorCode::TableNotFound => {
            Code::NotFound
        }
        ErrorCode::AlreadyExists
        | ErrorCode::SchemaAlreadyExists
        | ErrorCode::TableAlreadyExists => Code::AlreadyExists,
        ErrorCode::ExceededTimeLimit | ErrorCode::AbandonedQuery => Code::DeadlineExceeded,
        ErrorCode::ServerShuttingDown
        | ErrorCode::NoNodesAvailable
        | ErrorCode::NoQuorum
        | ErrorCode::RemoteTaskError
        | ErrorCode::RemoteHostGone => Code::Unavailable,
        _ => match code.error_type() {
            ErrorType::User => Code::InvalidArgument,
            ErrorType::InsufficientResources => Code::ResourceExhausted,
            ErrorType::External => Code::Unavailable,
            ErrorType::Internal => Code::Internal,
        },
    }
}

/// A request that breaks the protocol.
pub(super) fn malformed(part: &str, why: impl Display) -> Status {
    Status::invalid_argument(shortened(format!("Malformed {part}: {why}")))
}

/// A part of the protocol that is not served.
pub(super) fn unsupported(call: &str) -> Status {
    Status::unimplemented(shortened(format!(
        "NOT_SUPPORTED: Tributary does not serve {call}"
    )))
}

fn shortened(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        message.push_str("...");
    }
    message
}

/// A JSON list, or nothing if there are none. Flight SQL has no place of its own for them.
pub(super) fn warnings(warnings: &[crate::Warning]) -> Vec<u8> {
    let listed = warnings
        .iter()
        .map(|it| serde_json::json!({"name": it.name, "message": it.message}));
    match warnings {
        [] => Vec::new(),
        _ => serde_json::Value::from_iter(listed).to_string().into(),
    }
}

pub(super) fn with_warnings<T>(
    mut response: tonic::Response<T>,
    json: &[u8],
) -> tonic::Response<T> {
    // Clients refuse a reply whose headers have more than 8 kB.
    if (1..=4000).contains(&json.len()) {
        let value = tonic::metadata::MetadataValue::from_bytes(json);
        response
            .metadata_mut()
            .insert_bin("x-tributary-warnings-bin", value);
    }
    response
}
