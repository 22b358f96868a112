//! What a replica does for the other processes that use its folder: it keeps the snapshot that
//! they read fresh, and takes in what they write.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::Replica;
use super::replica::WRITE_PATIENCE;
use crate::command::{Command, Expect, Proposal, Records};
use crate::file::StateFile;
use crate::{Error, Result};

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Inbox {
    file: Arc<StateFile>,
    /// The file's time of change just before the last load.
    seen: Option<SystemTime>,
    waiting: Records,
}

impl Inbox {
    /// Blocks.
    pub fn open(dir: &Path) -> Result<Self> {
        let file = Arc::new(StateFile::in_dir(dir));
        Ok(Self {
            seen: file.modified(),
            waiting: file.load()?,
            file,
        })
    }
}

impl Replica {
    /// Each snapshot also lets openraft compact the log.
    pub(super) async fn keep_snapshot_fresh(self: Arc<Self>) {
        let mut changes = self.raft.metrics();
        while (changes.wait_for(|it| it.snapshot < it.last_applied).await).is_ok() {
            let _ = self.raft.trigger().snapshot().await;
            sleep(INTERVAL).await;
        }
    }

    /// Returns once the snapshot has all that is applied now.
    pub(super) async fn save_snapshot(&self) -> Result<()> {
        let applied = self.machine.position();
        let saved = async {
            // A request is dropped while an earlier snapshot is being built.
            while self.metrics().snapshot < applied {
                self.raft.trigger().snapshot().await?;
                sleep(Duration::from_millis(5)).await;
            }
            Ok::<_, openraft::error::Fatal<u64>>(())
        };
        let saved = timeout(WRITE_PATIENCE, saved).await;
        (saved.map_err(Error::interrupted)?).map_err(Error::interrupted)
    }

    pub(super) async fn follow(self: Arc<Self>, mut inbox: Inbox) {
        loop {
            sleep(INTERVAL).await;
            if self.has_quorum() {
                self.take_in(&mut inbox).await;
            }
        }
    }

    pub(super) async fn take_in(&self, inbox: &mut Inbox) {
        if let Err(error) = self.move_records(inbox).await {
            tracing::warn!(%error, "cannot take in what other processes have stored");
        }
    }

    async fn move_records(&self, inbox: &mut Inbox) -> Result<()> {
        let (file, modified) = (Arc::clone(&inbox.file), inbox.file.modified());
        if std::mem::replace(&mut inbox.seen, modified) != modified {
            let file = Arc::clone(&file);
            inbox.waiting = spawn_blocking(move || file.load()).await??;
        }
        if inbox.waiting.is_empty() {
            return Ok(());
        }
        let puts = (inbox.waiting.clone().into_iter())
            .map(|(name, json)| Command::new(name, Some(json), Expect::Anything));
        for proposal in Proposal::batches(puts) {
            self.write(proposal).await?;
        }
        self.save_snapshot().await?;
        let removals: Vec<_> = (std::mem::take(&mut inbox.waiting).into_iter())
            .map(|(name, json)| Command::new(name, None, Expect::Exactly(json)))
            .collect();
        spawn_blocking(move || file.write(&removals).map(drop)).await?
    }
}
