//! A plan and its figures as data. The history stores it, so a new field needs a default.

use crate::memory::holder_of;
use itertools::Itertools;
use std::fmt::{self, Write};

use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use serde::{Deserialize, Serialize};
use tributary_proto::{QueryReport, TaskReport};
use tributary_spi::Catalogs;

use crate::Plan;
use crate::explain::notes;
use crate::measured::Measured;
use crate::task::{CPU_NANOS, MEMORY_BYTES, ROWS, SPILLED_BYTES};

const MOST_OPERATORS: usize = 1000;
const MOST_DETAIL_BYTES: usize = 400;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StageProfile {
    pub number: u32,
    pub inputs: Vec<u32>,
    pub tasks: Vec<TaskProfile>,
    pub operators: Vec<OperatorProfile>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskProfile {
    pub node: String,
    pub index: u32,
    /// Since the query was created.
    pub start_micros: Option<u64>,
    pub end_micros: Option<u64>,
    pub cpu_micros: u64,
    pub input_rows: u64,
    pub input_bytes: u64,
    pub physical_input_bytes: u64,
    pub output_rows: u64,
    pub output_bytes: u64,
    pub splits: u64,
    pub spilled_bytes: u64,
    pub skipped_rows: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperatorProfile {
    pub depth: usize,
    pub name: String,
    pub detail: String,
    pub notes: Vec<String>,
    pub input_stage: Option<u32>,
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    pub cpu_micros: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub spilled_bytes: u64,
    pub skipped_rows: u64,
    pub skipped_splits: u64,
    pub filtered_rows: u64,
    pub index_skipped_files: u64,
}

/// `created` is in microseconds since the epoch.
pub fn profile(
    plan: &Plan,
    catalogs: &Catalogs,
    reports: &[QueryReport],
    created: i64,
) -> Vec<StageProfile> {
    let (top, mut room) = (Measured::of(plan, reports), MOST_OPERATORS);
    let mut stages = Vec::new();
    for stage in top.stages() {
        let listed = stage.operators.iter().take(room);
        room -= listed.len();
        stages.push(StageProfile {
            number: stage.number,
            inputs: stage
                .operators
                .iter()
                .filter_map(|(_, it)| Some(it.input_stage?.0))
                .collect(),
            tasks: stage
                .tasks(reports)
                .map(|(node, report)| task(node, report, created))
                .collect(),
            operators: listed
                .map(|(depth, node)| operator(*depth, node, catalogs, reports))
                .collect(),
        });
    }
    stages
}

fn task(node: &str, report: &TaskReport, created: i64) -> TaskProfile {
    // Another node's clock may be behind.
    let since = |time: i64| (time != 0).then(|| time.saturating_sub(created).max(0) as u64);
    TaskProfile {
        node: node.to_owned(),
        index: report.index,
        start_micros: since(report.started),
        end_micros: since(report.ended),
        cpu_micros: report.cpu_nanos / 1000,
        input_rows: report.input_rows,
        input_bytes: report.input_bytes,
        physical_input_bytes: report.physical_input_bytes,
        output_rows: report.output_rows,
        output_bytes: report.output_bytes,
        splits: report.started_splits,
        spilled_bytes: report.spilled_bytes,
        skipped_rows: report.skipped_rows,
    }
}

fn operator(
    depth: usize,
    node: &Measured<'_>,
    catalogs: &Catalogs,
    reports: &[QueryReport],
) -> OperatorProfile {
    let (name, line) = (
        node.operator.name(),
        shortened(OneLine(node.operator.as_ref())),
    );
    OperatorProfile {
        depth,
        name: name.to_owned(),
        detail: line
            .split_once(": ")
            .map(|(_, detail)| detail.to_owned())
            .unwrap_or_default(),
        notes: notes(node.operator, catalogs).map(shortened).collect(),
        input_stage: node.input_stage.map(|(number, _)| number),
        rows: node.figure(ROWS),
        bytes: node.figure("output_bytes"),
        cpu_micros: node.figure(CPU_NANOS).map(|nanos| nanos / 1000),
        memory_bytes: node
            .figure(MEMORY_BYTES)
            .or_else(|| peak_of_kind(holder_of(node.operator.as_ref())?, reports)),
        spilled_bytes: node.figure(SPILLED_BYTES).unwrap_or_default(),
        skipped_rows: node.skipped_rows().map(|(_, rows)| rows).sum(),
        filtered_rows: node.figure(crate::task::FILTERED_ROWS).unwrap_or_default(),
        skipped_splits: node.skipped_splits().iter().map(|(_, splits)| splits).sum(),
        index_skipped_files: node
            .scan()
            .and_then(|it| it.constraint().pruner())
            .map_or(0, |it| it.skipped_files()),
    }
}

/// A coordinator that also works reports its one pool twice.
fn peak_of_kind(kind: &str, reports: &[QueryReport]) -> Option<u64> {
    let peaks = reports
        .iter()
        .filter_map(|it| Some((&it.node_id, *it.peak_memory_by_kind.get(kind)?)));
    peaks.into_grouping_map().max().into_values().sum1()
}

struct OneLine<'a>(&'a dyn ExecutionPlan);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_as(DisplayFormatType::Default, f)
    }
}

fn shortened(text: impl fmt::Display) -> String {
    let mut all = String::new();
    // Writing to a string fails only if the text does, which leaves it short.
    let _ = write!(all, "{text}");
    if all.len() > MOST_DETAIL_BYTES {
        all.truncate(all.floor_char_boundary(MOST_DETAIL_BYTES - '…'.len_utf8()));
        all.push('…');
    }
    all
}
