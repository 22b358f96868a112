//! This coordinator's part of the history, and the way to that of the others.

mod notes;
mod recording;

use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

use futures::future::join_all;
use tributary_advisor::{Log, Name, Record, Stored, Tuner, Warehouse};
use tributary_config::NodeConfig;
use tributary_spi::{Action, Error, Identity, Result, Rights};

pub(crate) use self::notes::{Flow, Notes};
use crate::Coordinator;
use crate::execution::END_TIMEOUT;
use crate::peers::Method;

/// A record follows the end of its query once the workers have given their last figures.
const LONGEST_RECORDING: Duration = END_TIMEOUT.saturating_add(Duration::from_secs(1));
/// A wait of a millisecond that takes longer was a pause of this process, in which nothing was recorded.
const LONGEST_NAP: Duration = Duration::from_millis(100);
const FOLDER: &str = "history";
const LONGEST_TRANSFER: Duration = Duration::from_secs(30);

pub(crate) struct History {
    /// `None` if it is off.
    log: Option<Arc<Log>>,
    pub tuner: Arc<Tuner>,
    /// Each reading of all records takes several times their size.
    readings: Semaphore,
}

impl History {
    /// Only a server runs for long enough to be worth teaching.
    pub fn open(config: &NodeConfig, is_server: bool) -> Result<Self> {
        let tuner = Arc::<Tuner>::default();
        let folder = config.data_dir.as_ref().map(|it| it.join(FOLDER));
        let log = if config.history.is_on {
            let pupil = is_server.then(|| Arc::clone(&tuner));
            let log = Log::open(folder, config.history.max_bytes, pupil);
            Some(Arc::new(log.map_err(Error::internal)?))
        } else {
            if let Some(folder) = &folder {
                Log::note_pause(folder);
            }
            None
        };
        Ok(Self {
            log,
            tuner,
            readings: Semaphore::new(2),
        })
    }
}

impl Coordinator {
    /// Waits until every query that has ended can be found.
    pub(crate) async fn flush_history(&self) {
        let Some(log) = &self.history.log else {
            return;
        };
        let (mut ended, mut waited) = (self.all_queries(), Duration::ZERO);
        ended.retain(|query| query.state().is_done());
        while ended.iter().any(|query| !query.notes.lock().is_recorded)
            && waited < LONGEST_RECORDING
        {
            let began = Instant::now();
            tokio::time::sleep(Duration::from_millis(1)).await;
            waited += began.elapsed().min(LONGEST_NAP);
        }
        log.flush().await;
    }

    /// `None` if the history is off.
    pub(crate) async fn read_log<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Log) -> T + Send + 'static,
    ) -> Option<T> {
        let log = self.history.log.clone()?;
        self.flush_history().await;
        tokio::task::spawn_blocking(move || read(&log)).await.ok()
    }

    pub(crate) async fn own_history(&self) -> Option<Stored> {
        let stored = self.read_log(Log::stored).await?;
        stored
            .inspect_err(|error| tracing::warn!(%error, "The history cannot be read"))
            .ok()
    }

    /// That of all coordinators.
    pub(crate) async fn whole_history(&self) -> tributary_advisor::History {
        let _turn = self.history.readings.acquire().await;
        let ask = async |peer: crate::Member| match self.peers.is_lost(&peer.node_id) {
            true => None,
            false => self
                .ask::<Option<Stored>>(&peer, Method::ReadHistory, &(), LONGEST_TRANSFER)
                .await
                .ok()?,
        };
        let mut parts = join_all(self.peers.all().into_iter().map(ask)).await;
        parts.push(self.own_history().await);
        let read = tokio::task::spawn_blocking(|| tributary_advisor::History::of(parts));
        read.await
            .unwrap_or_else(|_| tributary_advisor::History::of(vec![None]))
    }

    pub(crate) async fn history_for(&self, who: &Identity) -> tributary_advisor::History {
        let mut history = self.whole_history().await;
        history.restrict(&|user| self.may_view_queries(who, user), &|name| {
            self.is_visible(who, name)
        });
        history
    }

    pub(crate) async fn warehouse_for(&self, who: &Identity) -> Warehouse {
        Warehouse::of(
            &self.history_for(who).await,
            &self.precheck.policy(),
            self.config.advisor.unused_after,
        )
    }

    /// As that user is shown it.
    pub(crate) fn shown_record(&self, mut record: Record, who: &Identity) -> Record {
        record.hide_tables(&|name| self.is_visible(who, name));
        Record {
            evidence: None,
            ..record
        }
    }

    pub(crate) fn may_view_queries(&self, who: &Identity, owner: &str) -> bool {
        self.entrance
            .access
            .allows(who, Action::ViewQueriesOf(owner))
    }

    fn is_visible(&self, who: &Identity, Name(table): &Name) -> bool {
        self.entrance
            .access
            .on_table(who, &table.catalog, &table.name)
            .is_visible
    }
}
