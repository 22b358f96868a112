//! The SQL pre-check, as a service and as the gate before every statement.

mod catalogs;
mod gate;
mod missing_statistics;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use tributary_check::{Class, Environment, Level, Policy, Purpose, Report, Request};
use tributary_config::{CheckConfig, Watched};
use tributary_spi::{Action, Error, Result, Rights, Session};
use tributary_sql::Usage;

use self::catalogs::LiveCatalogs;
pub(crate) use self::gate::Gate;
use self::missing_statistics::MissingStatistics;
use crate::Coordinator;
use crate::peers::Method;

pub(crate) struct Precheck {
    policy: Option<Watched<Policy>>,
    hits: Mutex<BTreeMap<String, Hits>>,
    missing_statistics: MissingStatistics,
}

/// Of one rule, since the coordinator started.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Hits {
    pub class: Class,
    pub blocked: u64,
    pub warned: u64,
    pub suppressed: u64,
}

impl Hits {
    fn none(class: Class) -> Self {
        Self {
            class,
            blocked: 0,
            warned: 0,
            suppressed: 0,
        }
    }
}

impl Precheck {
    pub fn new(config: &CheckConfig) -> Result<Self> {
        let policy = config
            .policy
            .as_ref()
            .map(|file| Watched::load(file, Policy::parse));
        Ok(Self {
            policy: policy.transpose().map_err(Error::configuration)?,
            hits: Mutex::default(),
            missing_statistics: MissingStatistics::default(),
        })
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.as_ref().map_or_else(Arc::default, Watched::get)
    }

    /// Has every rule that there is now.
    pub fn hits(&self) -> BTreeMap<String, Hits> {
        let (policy, counted) = (self.policy(), self.hits.lock());
        let of_rule = |(name, class): (&str, Class)| {
            let hits = counted
                .get(name)
                .map_or(Hits::none(class), |hits| Hits { class, ..*hits });
            (name.to_owned(), hits)
        };
        policy.rule_classes().map(of_rule).collect()
    }

    fn count(&self, report: &Report) {
        let mut hits = self.hits.lock();
        for finding in &report.findings {
            let of_rule = hits
                .entry(finding.rule.clone())
                .or_insert(Hits::none(finding.class));
            match finding.level {
                Level::Block => of_rule.blocked += 1,
                _ => of_rule.warned += 1,
            }
        }
        for (rule, count) in &report.suppressed {
            hits.entry(rule.clone())
                .or_insert(Hits::none(Class::Quality))
                .suppressed += count;
        }
    }
}

impl Coordinator {
    /// Runs nothing, and tells of no table that the session's user may not see.
    pub(crate) async fn check(
        self: &Arc<Self>,
        request: Arc<Request>,
        session: Session,
    ) -> Result<Report> {
        self.entrance
            .access
            .require(&session.identity, Action::RunQueries)?;
        let (session, this) = (self.begin(session)?, Arc::clone(self));
        let work = self.spawn_cpu(async move {
            let catalogs = this.catalogs.pin_latest().await;
            let usage = Usage::default();
            let metadata = LiveCatalogs::new(&this, &catalogs, &session, &usage);
            let environment = Environment {
                purpose: Purpose::Report,
                policy: &this.precheck.policy(),
                session: &session,
                metadata: &metadata,
                // An engine with no config has only its samples.
                has_all_catalogs: this.config.data_dir.is_some(),
            };
            let report = tributary_check::check(&request, environment).await?;
            this.precheck.count(&report);
            Ok(report)
        });
        AbortOnDropHandle::new(work)
            .await
            .map_err(Error::internal)?
    }

    /// Of all coordinators together.
    pub(crate) async fn check_hits(&self) -> BTreeMap<String, Hits> {
        let mut all = self.precheck.hits();
        let answers = self
            .ask_all::<BTreeMap<String, Hits>>(Method::ListCheckHits, &())
            .await;
        for (rule, theirs) in answers.into_iter().flat_map(|(_, answer)| answer).flatten() {
            let hits = all.entry(rule).or_insert(Hits::none(theirs.class));
            hits.blocked += theirs.blocked;
            hits.warned += theirs.warned;
            hits.suppressed += theirs.suppressed;
        }
        all
    }
}
