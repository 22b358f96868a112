//! The advisor's proposals, and people's decisions on them.
//!
//! Start at [`Advisor`]. `detect` holds the history to each standard, `schedule` gives notice of what is
//! approved and waits, and `apply` makes a change, checks it and takes it back. A proposal moves to its
//! next state only if nobody else has moved it.

mod apply;
mod detect;
mod record;
mod schedule;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use tributary_config::AdvisorConfig;
use tributary_spi::{Error, ErrorCode, Identity, MaterializedView, Result, Session};
use tributary_state::Store;

use self::record::{Change, State, key};
pub use self::record::{Proposal, Shown};
use crate::{History, Name};

pub const SOURCE: &str = "tributary-advisor";
const MOST_OPEN: usize = 100;

/// The coordinator, as the advisor sees it.
#[async_trait]
pub trait Host: Send + Sync {
    /// Dropping this cancels the statement, unless it is committing.
    async fn run(&self, sql: String, session: Session) -> Result<Answer>;

    async fn history(&self) -> Result<History>;

    fn identity_of(&self, user: &str) -> Identity;

    /// Whether the catalog is one of Iceberg.
    fn keeps_snapshots(&self, catalog: &str) -> bool;

    fn has_index(&self, table: &Name, column: &str) -> bool;

    fn is_cube(&self, table: &Name) -> bool;

    /// Whether a materialized view, a cube or a job depends on it.
    fn is_needed(&self, table: &Name) -> bool;

    fn materialized_view(&self, name: &Name) -> Option<MaterializedView>;

    async fn is_stale(&self, view: &Name) -> bool;
}

pub struct Answer {
    pub query_id: String,
    pub written_rows: u64,
    pub cpu_time: std::time::Duration,
    pub rows: Vec<Vec<ScalarValue>>,
}

#[derive(Clone)]
pub struct Advisor {
    pub host: Arc<dyn Host>,
    pub store: Store,
    pub config: AdvisorConfig,
}

impl Advisor {
    pub fn proposals(&self) -> Vec<Proposal> {
        let mut all = self.store.all::<Proposal>();
        all.retain(|it| it.state != State::Withdrawn);
        all
    }

    pub fn find(&self, id: i64) -> Result<Option<Proposal>> {
        Ok(self.store.get(&key(id))?)
    }

    /// Looks through the history now. What it no longer finds, and nobody has decided on, is withdrawn.
    pub async fn advise(&self) -> Result<()> {
        let (history, known) = (self.host.history().await?, self.proposals());
        let found = self.detect(&history, &known).await;
        let is_found = |old: &Proposal| found.iter().any(|new| new.repeats(old));
        for old in known
            .iter()
            .filter(|it| it.state == State::Proposed && history.is_whole && !is_found(it))
        {
            let withdrawn = Proposal {
                state: State::Withdrawn,
                ..old.clone()
            };
            self.store
                .replace(&withdrawn, |stored| stored == *old)
                .await?;
        }
        for new in found {
            // One that was open may have been applied since its table was examined.
            let was_open = known.iter().any(|it| it.state.is_open() && new.repeats(it));
            if !was_open {
                self.add(new).await?;
            }
        }
        Ok(())
    }

    async fn add(&self, new: Proposal) -> Result<()> {
        loop {
            let known = self.proposals();
            if known.iter().filter(|it| it.state.is_open()).count() >= MOST_OPEN
                || known.iter().any(|it| it.rules_out(&new))
            {
                return Ok(());
            }
            let mut numbered = Proposal {
                id: self
                    .store
                    .all::<Proposal>()
                    .last()
                    .map_or(1, |it| it.id + 1),
                ..new.clone()
            };
            if matches!(new.change, Change::View { .. }) {
                numbered.target = new.target.with_suffix(&format!("_{}", numbered.id));
            }
            if self.config.auto_apply.iter().any(|kind| kind == new.kind()) {
                (numbered.state, numbered.approver) =
                    (State::Approved, Some(self.config.user.clone()));
            }
            if self.store.insert(&numbered).await? {
                return Ok(());
            }
            if self.find(numbered.id)?.is_none() && !self.store.catch_up().await {
                return Err(Error::new(
                    ErrorCode::NoQuorum,
                    "The proposals cannot be stored without a quorum",
                ));
            }
        }
    }

    pub async fn approve(&self, proposal: &Proposal, user: &str, immediately: bool) -> Result<()> {
        let may_hurry = immediately && matches!(proposal.state, State::Approved | State::Waiting);
        proposal.require(
            may_hurry || matches!(proposal.state, State::Proposed | State::Failed),
            "approved",
        )?;
        let mut next = Proposal {
            approver: Some(user.to_owned()),
            skips_waiting: immediately,
            outcome: None,
            ..proposal.clone()
        };
        (next.state, next.apply_after) = match proposal.state {
            State::Waiting => (State::Waiting, Some(crate::now())),
            _ => (State::Approved, None),
        };
        self.advance(proposal, next).await.map(drop)
    }

    pub async fn reject(&self, proposal: &Proposal, user: &str) -> Result<()> {
        proposal.require(
            matches!(
                proposal.state,
                State::Proposed | State::Approved | State::Waiting | State::Failed
            ),
            "rejected",
        )?;
        self.conclude(proposal, State::Rejected, format!("Rejected by {user}"))
            .await
    }

    pub async fn roll_back(&self, proposal: &Proposal, user: &str) -> Result<()> {
        proposal.require(proposal.state == State::Applied, "rolled back")?;
        self.acting_as(user).undo(proposal).await?;
        self.conclude(
            proposal,
            State::RolledBack,
            format!("Rolled back by {user}"),
        )
        .await
    }

    async fn conclude(&self, proposal: &Proposal, state: State, outcome: String) -> Result<()> {
        self.advance(
            proposal,
            Proposal {
                state,
                outcome: Some(outcome),
                ..proposal.clone()
            },
        )
        .await
        .map(drop)
    }

    async fn advance(&self, old: &Proposal, new: Proposal) -> Result<Proposal> {
        let new = Proposal {
            changed: crate::now(),
            ..new
        };
        if self.store.replace(&new, |stored| stored == *old).await? {
            return Ok(new);
        }
        Err(Error::new(
            ErrorCode::TransactionConflict,
            format!("Proposal {} has changed meanwhile", old.id),
        ))
    }
}

impl Proposal {
    fn require(&self, is_possible: bool, verb: &str) -> Result<()> {
        let message = || {
            format!(
                "Proposal {} is {}, and so cannot be {verb}",
                self.id,
                self.state.name()
            )
        };
        is_possible
            .then_some(())
            .ok_or_else(|| Error::new(ErrorCode::GenericUserError, message()))
    }

    fn view_query(&self) -> Option<&str> {
        match &self.change {
            Change::View { query, .. } => Some(query),
            _ => None,
        }
    }

    fn repeats(&self, old: &Self) -> bool {
        self.subject == old.subject && self.view_query() == old.view_query()
    }

    fn rules_out(&self, new: &Self) -> bool {
        match self.change {
            _ if !self.state.is_open()
                && self.state != State::Applied
                && crate::now() - self.changed > crate::millis(schedule::CLOSED_KEPT) =>
            {
                false
            }
            Change::View { .. } if self.view_query() == new.view_query() => true,
            // Queries may have outgrown a view, and a table may have new small files.
            Change::View { .. } | Change::Rewrite { .. } if self.state == State::Applied => false,
            _ => self.subject == new.subject,
        }
    }
}
