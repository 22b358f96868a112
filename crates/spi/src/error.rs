//! The one error type of a query, and how it survives a trip through DataFusion and the network.

use std::fmt;

use arrow::error::ArrowError;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::ErrorCode;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A position in the SQL text, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub line: u32,
    pub column: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    pub location: Option<Location>,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            location: None,
        }
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::GenericInternalError, message.to_string())
    }

    pub fn from_panic(panic: &(dyn std::any::Any + Send)) -> Self {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or_else(|| panic.downcast_ref::<&str>().copied());
        Self::internal(format!(
            "A fault in Tributary ended this query: {}",
            message.unwrap_or("a panic")
        ))
    }

    pub fn not_supported(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::NotSupported, message)
    }

    pub fn configuration(problem: impl fmt::Display) -> Self {
        Self::new(ErrorCode::ConfigurationInvalid, problem.to_string())
    }

    pub fn no_schema(name: &str) -> Self {
        Self::new(
            ErrorCode::SchemaNotFound,
            format!("Schema '{name}' does not exist"),
        )
    }

    pub fn schema_exists(name: &str) -> Self {
        Self::new(
            ErrorCode::SchemaAlreadyExists,
            format!("Schema '{name}' already exists"),
        )
    }

    pub fn no_table(name: &impl fmt::Display) -> Self {
        Self::new(
            ErrorCode::TableNotFound,
            format!("Table '{name}' does not exist"),
        )
    }

    pub fn table_exists(name: &impl fmt::Display) -> Self {
        Self::new(
            ErrorCode::TableAlreadyExists,
            format!("Table '{name}' already exists"),
        )
    }

    /// Sets the position, unless a more exact one is already known.
    pub fn at(mut self, location: impl Into<Option<Location>>) -> Self {
        self.location = self.location.or(location.into());
        self
    }

    /// Says what was being worked on, such as a catalog or a file.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// Adds "Did you mean …?" if one of the candidates is near `name`.
    pub fn suggest<S: AsRef<str>>(
        mut self,
        name: &str,
        candidates: impl IntoIterator<Item = S>,
    ) -> Self {
        if let Some(nearest) = nearest_name(name, candidates) {
            self.message = format!("{}. Did you mean '{nearest}'?", self.message);
        }
        self
    }
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest_name<S: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Option<String> {
    let tolerance = (name.chars().count() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(name.len()) <= tolerance * 4)
        .map(|candidate| (strsim::osa_distance(name, candidate.as_ref()), candidate))
        .filter(|(distance, _)| (1..=tolerance).contains(distance))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate.as_ref().to_owned())
}

impl fmt::Display for Error {
    /// The message as Trino words it, with the position first.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Location { line, column }) = self.location {
            write!(f, "line {line}:{column}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// datafusion-distributed sends errors between nodes as text, so ours print as text that can be
/// read back from whatever the message is later wrapped in.
#[derive(Debug)]
struct Envelope(Error);

const ENVELOPE_START: &str = "<tributary-error:";

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_vec(&self.0).map_err(|_| fmt::Error)?;
        write!(f, "{ENVELOPE_START}{}>", STANDARD.encode(json))
    }
}

impl std::error::Error for Envelope {}

impl Error {
    /// Text from which [`Error::from_envelope`] recovers this error on another node.
    pub fn into_envelope(self) -> String {
        Envelope(self).to_string()
    }

    pub fn from_envelope(text: &str) -> Option<Self> {
        let (encoded, _) = text.split_once(ENVELOPE_START)?.1.split_once('>')?;
        serde_json::from_slice(&STANDARD.decode(encoded).ok()?).ok()
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(Envelope(error)))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let Some(ours) = Self::from_envelope(&error.to_string()) {
            return ours;
        }
        let root = error.find_root();
        // DataFusion reports this as any other failure to write.
        if root
            .to_string()
            .contains("disk space during the spilling process has exceeded")
        {
            let message = "Query exceeded the disk space that a node may spill to";
            return Self::new(ErrorCode::ExceededSpillLimit, message);
        }
        let code = match root {
            DataFusionError::ArrowError(arrow, _) => return Self::from_arrow(arrow),
            DataFusionError::ResourcesExhausted(_) => ErrorCode::ExceededLocalMemoryLimit,
            DataFusionError::NotImplemented(_) | DataFusionError::Plan(_) => {
                ErrorCode::NotSupported
            }
            _ => ErrorCode::GenericInternalError,
        };
        Self::new(code, root.message())
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::from_envelope(&error.to_string()).unwrap_or_else(|| Self::from_arrow(&error))
    }
}

impl Error {
    fn from_arrow(error: &ArrowError) -> Self {
        match error {
            ArrowError::DivideByZero => Self::new(ErrorCode::DivisionByZero, "Division by zero"),
            ArrowError::ArithmeticOverflow(message) => {
                Self::new(ErrorCode::NumericValueOutOfRange, message)
            }
            ArrowError::CastError(message) => Self::new(ErrorCode::InvalidCastArgument, message),
            other => Self::internal(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_code_when_it_crosses_nodes_as_text() {
        let sent = Error::new(ErrorCode::DivisionByZero, "a \"quoted\" > message");
        let text = DataFusionError::from(sent.clone())
            .context("in a stage")
            .to_string();
        let received = DataFusionError::Execution(format!("{text:?}"));
        assert_eq!(Error::from(received), sent);
    }

    #[test]
    fn only_near_names_are_suggested() {
        let names = ["totalprice", "orderkey"];
        assert_eq!(
            nearest_name("totalprise", names).as_deref(),
            Some("totalprice")
        );
        assert_eq!(nearest_name("odrerkey", names).as_deref(), Some("orderkey"));
        assert_eq!(nearest_name("comment", names), None);
    }
}
