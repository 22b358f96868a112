//! The active coordinator keeps every index in step with its table.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tributary_spi::{Catalogs, Identity, Result, Session};

use super::update::Survey;
use super::{IndexRecord, Indexes};
use crate::Coordinator;

const SOURCE: &str = "tributary-index-catch-up";
const POLL: Duration = Duration::from_secs(1);
/// An index whose update keeps failing is left out of twice as many rounds each time, up to this.
const MOST_ROUNDS_LEFT_OUT: u64 = 64;

impl Indexes {
    /// `None` if its table is gone.
    pub async fn survey_by_name(
        &self,
        record: &IndexRecord,
        catalogs: &Catalogs,
        session: &Arc<Session>,
    ) -> Result<Option<Survey>> {
        let found = catalogs
            .find_table(session, &record.catalog, &record.table)
            .await?;
        let found =
            found.filter(|(catalog, table)| catalog.connector.stored_files(table).is_some());
        let Some((catalog, table)) = found else {
            return Ok(None);
        };
        let scan = record.scan(&catalog, &Arc::new(table))?;
        self.survey(record, &catalog, &scan, session)
            .await
            .map(Some)
    }
}

pub(crate) async fn keep_catching_up(coordinator: Weak<Coordinator>, interval: Duration) {
    // How many rounds apart each failing index is tried, by its id.
    let mut spacing = HashMap::<Arc<str>, u64>::new();
    for round in 0_u64.. {
        tokio::time::sleep(interval).await;
        let Some(coordinator) = coordinator.upgrade() else {
            return;
        };
        let records = coordinator.indexes.all();
        spacing.retain(|id, _| records.iter().any(|record| record.id == *id));
        for record in records.iter() {
            let rounds = spacing.get(&record.id).copied().unwrap_or(1);
            if !round.is_multiple_of(rounds)
                || !coordinator.is_active()
                || coordinator.is_draining()
            {
                continue;
            }
            match catch_up(&coordinator, record).await {
                Ok(()) => drop(spacing.remove(&record.id)),
                Err(error) => {
                    tracing::warn!(index = record.name, %error, "An index cannot catch up with its table");
                    spacing.insert(
                        Arc::clone(&record.id),
                        (rounds * 2).min(MOST_ROUNDS_LEFT_OUT),
                    );
                }
            }
        }
    }
}

/// As a query of the index's owner, so that resource groups hold for it and it can be seen and killed.
async fn catch_up(coordinator: &Arc<Coordinator>, record: &IndexRecord) -> Result<()> {
    let session = Arc::new(Session {
        identity: Identity::named(record.user.clone()),
        source: Some(SOURCE.to_owned()),
        ..Session::default()
    });
    let catalogs = coordinator.catalogs.pin();
    let survey = coordinator
        .indexes
        .survey_by_name(record, &catalogs, &session)
        .await?;
    if !survey.is_some_and(|it| it.needs_update()) {
        return Ok(());
    }
    let sql = format!(
        "UPDATE INDEX IF EXISTS \"{}\"",
        record.name.replace('"', "\"\"")
    );
    let query = coordinator.submit(sql, Session::clone(&session))?;
    loop {
        if let Some(outcome) = query.poll(POLL, usize::MAX).await.end {
            return outcome;
        }
    }
}
