//! The coordinator's part in the advisor: it runs its statements, and says who may see and decide.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use tokio_util::task::AbortOnDropHandle;
use tributary_advisor::{Advisor, Answer, History, Host, Name, Proposal, Shown};
use tributary_spi::{
    Error, ErrorCode, Identity, MaterializedView, Privilege, Result, Rights, Session, denied,
};
use tributary_sql::{Decision, Records};

use crate::Coordinator;
use crate::cubes::Versions;
use crate::materialized::Freshness;
use crate::query::Inputs;

/// Until it is dropped, which is when the lease runs out.
pub(crate) async fn serve(coordinator: Weak<Coordinator>) {
    if let Some(task) = coordinator
        .upgrade()
        .map(|it| it.spawn_cpu(it.advisor(false).serve()))
    {
        drop(AbortOnDropHandle::new(task).await);
    }
}

struct AdvisorHost {
    coordinator: Weak<Coordinator>,
    /// Whether it works for a statement that waits for it.
    is_nested: bool,
}

impl AdvisorHost {
    fn coordinator(&self) -> Result<Arc<Coordinator>> {
        self.coordinator
            .upgrade()
            .ok_or_else(crate::coordinator::shutting_down)
    }
}

#[async_trait]
impl Host for AdvisorHost {
    async fn run(&self, sql: String, session: Session) -> Result<Answer> {
        let inputs = Inputs {
            is_advisors: true,
            is_nested: self.is_nested,
            ..Inputs::default()
        };
        let query = self.coordinator()?.accept(sql, inputs, session)?;
        let outcome = crate::jobs::run_to_end(Arc::clone(&query)).await?;
        let mut rows = Vec::new();
        for batch in &outcome.batches {
            for row in 0..batch.num_rows() {
                rows.push(
                    batch
                        .columns()
                        .iter()
                        .map(|it| ScalarValue::try_from_array(it, row))
                        .collect::<Result<_, _>>()?,
                );
            }
        }
        Ok(Answer {
            query_id: query.id().to_owned(),
            cpu_time: query.status().stats.cpu_time,
            written_rows: outcome.written_rows,
            rows,
        })
    }

    async fn history(&self) -> Result<History> {
        Ok(self.coordinator()?.whole_history().await)
    }

    fn identity_of(&self, user: &str) -> Identity {
        self.coordinator().map_or_else(
            |_| Identity::named(user),
            |it| it.entrance.access.identity_of(user),
        )
    }

    fn keeps_snapshots(&self, catalog: &str) -> bool {
        let catalog = self
            .coordinator
            .upgrade()
            .and_then(|it| it.catalogs.pin().get(catalog));
        catalog.is_some_and(|it| it.connector.takes_jobs())
    }

    fn has_index(&self, Name(table): &Name, column: &str) -> bool {
        let indexes = self.coordinator().map(|it| it.indexes.all());
        indexes.is_ok_and(|all| {
            all.iter().any(|it| {
                it.catalog == table.catalog && it.table == table.name && it.column == column
            })
        })
    }

    fn is_cube(&self, Name(table): &Name) -> bool {
        self.coordinator()
            .is_ok_and(|it| it.table_of_cube(&table.catalog, &table.name).is_some())
    }

    fn is_needed(&self, Name(table): &Name) -> bool {
        let Ok(coordinator) = self.coordinator() else {
            return true;
        };
        let has_it =
            |job: &tributary_jobs::Job| job.target == *table || job.source() == Some(table);
        coordinator
            .views
            .all()
            .values()
            .any(|it| it.record.tables.contains(table))
            || coordinator
                .cubes
                .all()
                .iter()
                .any(|it| it.is_of(&table.catalog, &table.name))
            || coordinator.store.all().iter().any(has_it)
    }

    fn materialized_view(&self, Name(view): &Name) -> Option<MaterializedView> {
        self.coordinator
            .upgrade()?
            .materialized_view(&view.catalog, &view.name)
    }

    async fn is_stale(&self, Name(name): &Name) -> bool {
        let Some((coordinator, view)) = self.coordinator.upgrade().and_then(|it| {
            it.views
                .find(&name.catalog, &name.name)
                .map(|view| (it, view))
        }) else {
            return false;
        };
        let session = Session {
            identity: self.identity_of(&coordinator.config.advisor.user),
            ..Session::default()
        };
        let versions = Versions {
            registry: &coordinator.catalogs,
            catalogs: &coordinator.catalogs.pin(),
            session: &session,
        };
        matches!(view.record.freshness(versions).await, Ok(Freshness::Stale))
    }
}

impl Coordinator {
    fn advisor(&self, is_nested: bool) -> Advisor {
        let host = Arc::new(AdvisorHost {
            coordinator: self.this.clone(),
            is_nested,
        });
        Advisor {
            host,
            store: self.store.clone(),
            config: self.config.advisor.clone(),
        }
    }

    /// Its texts quote values and queries.
    fn may_see(&self, who: &Identity, proposal: &Proposal) -> bool {
        let reads_whole = |Name(table): &Name| {
            self.entrance
                .access
                .on_table(who, &table.catalog, &table.name)
                .reads_whole()
                && self
                    .derivations
                    .inherited(who, &table.catalog, &table.name)
                    .is_none()
        };
        proposal.tables.iter().all(reads_whole)
            && proposal
                .users
                .iter()
                .all(|user| self.may_view_queries(who, user))
    }

    pub(crate) async fn proposals_for(&self, who: &Identity) -> Vec<Shown> {
        self.store.catch_up().await;
        self.advisor(false)
            .proposals()
            .iter()
            .filter(|it| self.may_see(who, it))
            .map(Proposal::shown)
            .collect()
    }

    pub(crate) async fn decide(&self, who: &Identity, decision: Decision) -> Result<()> {
        if self.store.replica().is_none() {
            return Err(Error::not_supported(
                "The advisor needs a server: use --server",
            ));
        }
        let advisor = self.advisor(true);
        let own = |id: i64| {
            let missing =
                || Error::new(ErrorCode::NotFound, format!("Proposal {id} does not exist"));
            let proposal = advisor.find(id)?.ok_or_else(missing)?;
            let Name(target) = &proposal.target;
            let is_owner = self
                .entrance
                .access
                .on_table(who, &target.catalog, &target.name)
                .has(Privilege::Ownership);
            match is_owner && self.may_see(who, &proposal) {
                true => Ok(proposal),
                false => Err(denied(format_args!("decide on proposal {id}"))),
            }
        };
        match decision {
            Decision::Advise => advisor.advise().await,
            Decision::Approve { id, immediately } => {
                advisor.approve(&own(id)?, &who.user, immediately).await
            }
            Decision::Reject(id) => advisor.reject(&own(id)?, &who.user).await,
            Decision::RollBack(id) => advisor.roll_back(&own(id)?, &who.user).await,
        }
    }
}
