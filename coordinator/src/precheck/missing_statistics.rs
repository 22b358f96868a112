//! Runs `ANALYZE`, one table at a time, where a check has had to guess.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tributary_check::LiveTable;
use tributary_spi::{Estimate, PATH_CATALOG, Placement, Privilege, Session};
use tributary_sql::spell_identifier;

use crate::Coordinator;

/// Before a table is tried again, whatever came of it.
const PAUSE: Duration = Duration::from_secs(3600);
/// Within that time.
const MOST_TABLES: usize = 100;
const POLL_WAIT: Duration = Duration::from_secs(1);
const SOURCE: &str = "tributary-check";

#[derive(Default)]
pub(super) struct MissingStatistics {
    started: Mutex<HashMap<String, Instant>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Coordinator {
    /// Returns at once. The statement runs as the session's user, who must have the right to.
    pub(super) fn gather_missing_statistics(
        &self,
        live: &LiveTable,
        session: &Session,
        estimate: &Estimate,
    ) {
        let LiveTable {
            catalog,
            table,
            rights,
            ..
        } = live;
        // A database keeps statistics of its own, and a generated table knows them.
        let is_ours_to_count = table.placement != Placement::System
            && catalog.name != PATH_CATALOG
            && catalog.connector.site(table).is_none()
            && !catalog.connector.is_immutable();
        let is_counted = match catalog.connector.keeps_statistics() {
            true => estimate.columns.is_empty() || estimate.columns.iter().any(|it| it.counted),
            false => self.statistics.has(&catalog.name, &table.name),
        };
        let may = rights.reads_whole() && rights.has(Privilege::Insert);
        if !self.config.check.analyzes || !is_ours_to_count || is_counted || !may {
            return;
        }
        let name = [&catalog.name, &table.name.schema, &table.name.table];
        let sql = format!("ANALYZE {}", name.map(|it| spell_identifier(it)).join("."));
        let MissingStatistics { started, turn } = &self.precheck.missing_statistics;
        let mut started = started.lock();
        started.retain(|_, at| at.elapsed() < PAUSE);
        if started.len() >= MOST_TABLES || started.contains_key(&sql) {
            return;
        }
        started.insert(sql.clone(), Instant::now());
        let session = Session {
            identity: session.identity.clone(),
            source: Some(SOURCE.to_owned()),
            ..Session::default()
        };
        let (this, turn) = (Weak::clone(&self.this), Arc::clone(turn));
        self.spawn_cpu(async move {
            let _turn = turn.lock().await;
            let Some(Ok(query)) = this.upgrade().map(|it| it.submit(sql, session)) else {
                return;
            };
            while query.poll(POLL_WAIT, usize::MAX).await.end.is_none() {}
        });
    }
}
