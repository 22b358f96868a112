//! A proposal in the state store.
//!
//! These fields are a stored format, so a new one needs a default.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tributary_spi::MaterializedView;
use tributary_sql::spell_identifier;
use tributary_state::Record;

use crate::Name;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub id: i64,
    pub(super) state: State,
    /// The same for all proposals of about the same change.
    pub(super) subject: String,
    pub(super) change: Change,
    pub target: Name,
    /// What its texts tell of: these tables, and the queries of these users.
    pub tables: BTreeSet<Name>,
    pub users: BTreeSet<String>,
    pub(super) owner: String,
    pub(super) standard: String,
    pub(super) evidence: String,
    pub(super) saving_micros: Option<u64>,
    pub(super) outcome: Option<String>,
    pub(super) approver: Option<String>,
    pub(super) skips_waiting: bool,
    /// Times are milliseconds since the epoch.
    pub(super) created: i64,
    pub(super) changed: i64,
    pub(super) apply_after: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Proposed,
    Approved,
    Waiting,
    Applying,
    Applied,
    Failed,
    Rejected,
    RolledBack,
    Final,
    /// Nobody had decided on it when its evidence changed. It is not shown, and only keeps its number taken.
    Withdrawn,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    View {
        query: String,
        order: Vec<String>,
        /// A query that it must answer, with whether each of its columns is a sum of floats.
        sample: (String, Vec<bool>),
        most_rows: u64,
    },
    Index {
        column: String,
        /// As SQL.
        value: String,
    },
    Rewrite {
        recompresses: bool,
        /// Before and after, once it has been made.
        snapshots: Option<(i64, i64)>,
    },
    DropTable,
    DropView(Box<MaterializedView>),
}

/// As users and the webhook see it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    pub id: i64,
    pub kind: &'static str,
    pub state: &'static str,
    pub target: String,
    pub owner: String,
    pub standard: String,
    pub evidence: String,
    pub saving_ms: Option<f64>,
    pub statement: String,
    pub rollback: String,
    pub outcome: Option<String>,
    pub approver: Option<String>,
    pub created: i64,
    pub apply_after: Option<i64>,
}

impl Record for Proposal {
    const KIND: &'static str = "proposal";

    fn key(&self) -> String {
        key(self.id)
    }
}

/// Keys sort as their numbers do.
pub(super) fn key(id: i64) -> String {
    format!("{id:012}")
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Proposed => "PROPOSED",
            Self::Approved => "APPROVED",
            Self::Waiting => "WAITING",
            Self::Applying => "APPLYING",
            Self::Applied => "APPLIED",
            Self::Failed => "FAILED",
            Self::Rejected => "REJECTED",
            Self::RolledBack => "ROLLED_BACK",
            Self::Final => "FINAL",
            Self::Withdrawn => "WITHDRAWN",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(
            self,
            Self::Proposed | Self::Approved | Self::Waiting | Self::Applying
        )
    }
}

impl Proposal {
    /// It has no number yet.
    pub(super) fn new(
        change: Change,
        target: &Name,
        owner: &str,
        standard: String,
        evidence: String,
    ) -> Self {
        let mut proposal = Self {
            id: 0,
            state: State::Proposed,
            subject: String::new(),
            change,
            target: target.clone(),
            tables: [target.clone()].into(),
            users: BTreeSet::new(),
            owner: owner.to_owned(),
            standard,
            evidence,
            saving_micros: None,
            outcome: None,
            approver: None,
            skips_waiting: false,
            created: crate::now(),
            changed: crate::now(),
            apply_after: None,
        };
        proposal.subject = format!("{} {target}", proposal.kind());
        proposal
    }

    pub(super) fn kind(&self) -> &'static str {
        match self.change {
            Change::View { .. } => "view",
            Change::Index { .. } => "index",
            Change::Rewrite {
                recompresses: false,
                ..
            } => "compaction",
            Change::Rewrite {
                recompresses: true, ..
            } => "recompression",
            Change::DropTable | Change::DropView(_) => "drop",
        }
    }

    pub(super) fn index_name(&self) -> String {
        format!("advised_{}", self.id)
    }

    /// What a dropped table is called until it goes for good.
    pub(super) fn retired_name(&self) -> Name {
        self.target.with_suffix(&format!("$unused_{}", self.id))
    }

    pub(super) fn statement(&self) -> String {
        let target = self.target.sql();
        match &self.change {
            Change::View { query, order, .. } => {
                let sorted = if order.is_empty() {
                    String::new()
                } else {
                    format!(
                        ", sorted_by = {}",
                        tributary_spi::PropertyValue::texts(order)
                    )
                };
                format!(
                    "CREATE MATERIALIZED VIEW {target} WITH (merge_on_read = true{sorted}) AS\n{query}"
                )
            }
            Change::Index { column, .. } => format!(
                "CREATE INDEX {} USING bloom ON {target} ({})",
                self.index_name(),
                spell_identifier(column)
            ),
            Change::Rewrite { recompresses, .. } => format!(
                "ALTER TABLE {target} EXECUTE {}",
                if *recompresses {
                    "recompress"
                } else {
                    "optimize"
                }
            ),
            Change::DropTable => format!(
                "ALTER TABLE {target} RENAME TO {}",
                self.retired_name().sql()
            ),
            Change::DropView(_) => format!("DROP MATERIALIZED VIEW {target}"),
        }
    }

    pub fn shown(&self) -> Shown {
        Shown {
            id: self.id,
            kind: self.kind(),
            state: self.state.name(),
            target: self.target.to_string(),
            owner: self.owner.clone(),
            standard: self.standard.clone(),
            evidence: self.evidence.clone(),
            saving_ms: self.saving_micros.map(|it| it as f64 / 1000.0),
            statement: self.statement(),
            rollback: format!("CALL system.history.roll_back({})", self.id),
            outcome: self.outcome.clone(),
            approver: self.approver.clone(),
            created: self.created,
            apply_after: self.apply_after,
        }
    }
}
