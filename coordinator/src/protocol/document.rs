//! The result document, but for its rows.

use serde::Serialize;
use tributary_spi::Error;

use super::columns::ColumnDocument;
use crate::{QueryState, QueryStats, QueryStatus};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Document<'a> {
    pub id: &'a str,
    pub info_uri: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<ColumnDocument<'a>>>,
    pub stats: Stats,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_count: Option<u64>,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Warning {
    warning_code: WarningCode,
    message: String,
}

#[derive(Serialize)]
struct WarningCode {
    code: u32,
    name: String,
}

impl From<crate::Warning> for Warning {
    fn from(
        crate::Warning {
            code,
            name,
            message,
        }: crate::Warning,
    ) -> Self {
        Self {
            warning_code: WarningCode { code, name },
            message,
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    state: &'static str,
    queued: bool,
    scheduled: bool,
    nodes: u64,
    total_splits: u64,
    queued_splits: u64,
    running_splits: u64,
    completed_splits: u64,
    cpu_time_millis: u128,
    wall_time_millis: u128,
    queued_time_millis: u128,
    planning_time_millis: u128,
    elapsed_time_millis: u128,
    processed_rows: u64,
    processed_bytes: u64,
    physical_input_bytes: u64,
    peak_memory_bytes: u64,
    spilled_bytes: u64,
}

impl Stats {
    pub fn new(status: &QueryStatus) -> Self {
        let QueryStats {
            total_splits,
            running_splits,
            completed_splits,
            ..
        } = status.stats;
        Self {
            state: status.state.name(),
            queued: status.state == QueryState::Queued,
            scheduled: !matches!(status.state, QueryState::Queued | QueryState::Planning),
            nodes: status.stats.nodes,
            total_splits,
            queued_splits: total_splits.saturating_sub(running_splits + completed_splits),
            running_splits,
            completed_splits,
            cpu_time_millis: status.stats.cpu_time.as_millis(),
            wall_time_millis: status
                .elapsed_time
                .saturating_sub(status.queued_time)
                .as_millis(),
            queued_time_millis: status.queued_time.as_millis(),
            planning_time_millis: status.planning_time.as_millis(),
            elapsed_time_millis: status.elapsed_time.as_millis(),
            processed_rows: status.stats.processed_rows,
            processed_bytes: status.stats.processed_bytes,
            physical_input_bytes: status.stats.physical_input_bytes,
            peak_memory_bytes: status.stats.peak_memory_bytes,
            spilled_bytes: status.stats.spilled_bytes,
        }
    }

    /// For a statement that never became a query.
    pub fn refused() -> Self {
        Self {
            state: QueryState::Failed.name(),
            ..Self::default()
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    #[serde(flatten)]
    fault: Fault,
    error_code: u32,
    error_name: &'static str,
    error_type: &'static str,
    failure_info: JavaException,
}

/// Java's client rebuilds an exception from this, and insists on every field.
#[derive(Serialize)]
struct JavaException {
    #[serde(rename = "type")]
    class: &'static str,
    #[serde(flatten)]
    fault: Fault,
    suppressed: [(); 0],
    stack: [(); 0],
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Fault {
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_location: Option<Position>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    line_number: u32,
    column_number: u32,
}

impl Failure {
    pub fn new(error: &Error) -> Self {
        let fault = Fault {
            message: error.to_string(),
            error_location: error.location.map(|at| Position {
                line_number: at.line,
                column_number: at.column,
            }),
        };
        Self {
            fault: fault.clone(),
            error_code: error.code.number(),
            error_name: error.code.name(),
            error_type: error.code.error_type().name(),
            failure_info: JavaException {
                class: "io.trino.spi.TrinoException",
                fault,
                suppressed: [],
                stack: [],
            },
        }
    }
}
