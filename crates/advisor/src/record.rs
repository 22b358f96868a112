//! What one statement leaves.
//!
//! These fields are a stored format, which `docs/history.md` describes. A new one needs a default.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_exec::{Observation, Signature, StageProfile, Subplan};

use crate::drafts::Draft;
use crate::{Name, Run, spelling};

pub const FORMAT: u32 = 1;
const MOST_DRAFTS: usize = 20;
const MOST_SUBPLANS: usize = 200;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    pub query_id: String,
    pub query: String,
    pub state: String,
    pub user: String,
    pub source: Option<String>,
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub coordinator: String,
    /// Milliseconds since the epoch.
    pub created: i64,
    pub elapsed_micros: u64,
    pub cpu_micros: u64,
    pub peak_memory_bytes: u64,
    pub spilled_bytes: u64,
    pub input_rows: u64,
    pub physical_input_bytes: u64,
    pub output_rows: u64,
    pub error_code: Option<String>,
    pub error_message: Option<String>,
    pub signature: Option<Signature>,
    pub reads: BTreeSet<Name>,
    pub writes: Option<Name>,
    pub tuning: Vec<String>,
    pub phases: Vec<Phase>,
    /// In microseconds.
    pub functions: BTreeMap<String, u64>,
    pub lineage: Vec<ColumnLineage>,
    pub stages: Vec<StageProfile>,
    /// No client is shown it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Phase {
    pub name: PhaseName,
    pub start_micros: u64,
    pub duration_micros: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PhaseName {
    Queued,
    Analysis,
    Check,
    Memory,
    Planning,
    Execution,
    Delivery,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ColumnLineage {
    pub column: String,
    pub sources: Vec<ColumnSource>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ColumnSource {
    pub table: Name,
    pub column: String,
    pub is_copy: bool,
}

/// What only the tuner and the advisor read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Evidence {
    pub is_advisors: bool,
    /// The table that it dropped, or gave another name.
    pub drops: Option<Name>,
    pub run: Option<Run>,
    pub subplans: Vec<Subplan>,
    pub(crate) drafts: Vec<Draft>,
    pub(crate) lookups: Vec<Lookup>,
}

/// A scan that an index would have spared most of.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Lookup {
    pub table: Name,
    pub column: String,
    /// As SQL.
    pub value: String,
    pub cpu_micros: u64,
}

impl Lookup {
    pub const LEAST_SPLITS: u64 = 8;
}

impl Evidence {
    pub fn take_from(&mut self, seen: Observation, cpu_micros: u64) {
        let share = cpu_micros / seen.aggregations.len().max(1) as u64;
        self.drafts = seen
            .aggregations
            .iter()
            .take(MOST_DRAFTS)
            .filter_map(|it| Draft::of(it, share))
            .collect();
        let wasteful = seen
            .lookups
            .into_iter()
            .filter(|it| it.splits >= Lookup::LEAST_SPLITS && it.kept_rows * 100 < it.table_rows);
        let stored = |it: tributary_exec::Lookup| {
            Some(Lookup {
                value: spelling::literal(&it.value)?,
                table: Name(it.table),
                column: it.column,
                cpu_micros: it.cpu_nanos / 1000,
            })
        };
        self.lookups = wasteful.filter_map(stored).collect();
        self.subplans = seen.subplans;
        self.subplans.truncate(MOST_SUBPLANS);
    }
}

impl PhaseName {
    pub fn text(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Record {
    pub fn has_finished(&self) -> bool {
        self.state == "FINISHED"
    }

    pub(crate) fn is_advisors(&self) -> bool {
        self.evidence.as_ref().is_some_and(|it| it.is_advisors)
    }

    /// That of a statement which has finished, unless it was the advisor's own.
    pub(crate) fn users_evidence(&self) -> Option<&Evidence> {
        self.evidence
            .as_ref()
            .filter(|it| self.has_finished() && !it.is_advisors)
    }

    /// Leaves out the tables that its reader is not to know of.
    pub fn hide_tables(&mut self, is_visible: &dyn Fn(&Name) -> bool) {
        let hidden: Vec<_> = self
            .reads
            .extract_if(.., |it| !is_visible(it))
            .map(|it| it.0.to_string())
            .collect();
        self.writes.take_if(|it| !is_visible(it));
        for column in &mut self.lineage {
            column.sources.retain(|it| self.reads.contains(&it.table));
        }
        if let Some(evidence) = &mut self.evidence {
            evidence
                .subplans
                .retain(|it| hidden.iter().all(|name| !it.tables.contains(name)));
        }
    }

    pub fn plan_text(&self) -> Option<String> {
        let lines = self.stages.iter().flat_map(|stage| {
            let operators = stage.operators.iter().map(|it| {
                let separator = if it.detail.is_empty() { "" } else { ": " };
                format!(
                    "{}{}{separator}{}",
                    "  ".repeat(it.depth + 1),
                    it.name,
                    it.detail
                )
            });
            std::iter::once(format!("Stage {}", stage.number)).chain(operators)
        });
        Some(lines.into_iter().join("\n")).filter(|text| !text.is_empty())
    }
}
