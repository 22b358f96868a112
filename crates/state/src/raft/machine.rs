//! Applies the log to the records in memory, and keeps their latest snapshot on disk.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use openraft::storage::RaftStateMachine;
use openraft::{
    AnyError, Entry, EntryPayload, LogId, RaftSnapshotBuilder, SnapshotMeta, StorageError,
    StorageIOError, StoredMembership,
};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::{Member, StorageResult, Types};
use crate::command::{Outcome, Proposal};
use crate::memory::Memory;
use crate::snapshot::{Snapshot, SnapshotFile};
use crate::{Error, Result};

type Transfer = openraft::Snapshot<Types>;

#[derive(Clone)]
pub(super) struct Machine(Arc<Shared>);

struct Shared {
    memory: Arc<Memory>,
    /// Where in the log the records are. Held while they change.
    position: Mutex<SnapshotMeta<u64, Member>>,
    file: Option<SnapshotFile>,
    /// Held while the file is written.
    saved: Mutex<Option<Snapshot>>,
    saved_up_to: watch::Sender<Option<LogId<u64>>>,
}

impl Machine {
    /// Starts from the snapshot, after which openraft applies the log again. Blocks.
    pub fn open(dir: Option<&Path>) -> Result<Self> {
        let file = dir.map(SnapshotFile::in_dir);
        let saved = file.as_ref().map(SnapshotFile::load).transpose()?.flatten();
        let Snapshot { meta, records } = saved.clone().unwrap_or_default();
        let memory = Arc::<Memory>::default();
        memory.replace(records);
        Ok(Self(Arc::new(Shared {
            memory,
            saved_up_to: watch::Sender::new(meta.last_log_id),
            position: Mutex::new(meta),
            file,
            saved: Mutex::new(saved),
        })))
    }

    pub fn memory(&self) -> Arc<Memory> {
        Arc::clone(&self.0.memory)
    }

    pub fn saved_up_to(&self) -> watch::Receiver<Option<LogId<u64>>> {
        self.0.saved_up_to.subscribe()
    }

    pub fn position(&self) -> Option<LogId<u64>> {
        self.0.position.lock().last_log_id
    }

    pub fn snapshot(&self) -> Snapshot {
        let position = self.0.position.lock();
        let last = position.last_log_id.unwrap_or_default();
        Snapshot {
            meta: SnapshotMeta {
                snapshot_id: format!("{}-{}", last.leader_id.term, last.index),
                ..position.clone()
            },
            records: self.0.memory.copy(),
        }
    }

    fn outcome(&self, proposal: Proposal, term: u64) -> Outcome {
        if proposal.term.is_some_and(|leased| leased != term) {
            Outcome::StaleTerm
        } else if self.0.memory.apply(proposal.commands) {
            Outcome::Applied
        } else {
            Outcome::Unexpected
        }
    }

    async fn save(&self, snapshot: Snapshot) -> Result<Transfer> {
        let shared = Arc::clone(&self.0);
        let save = move || {
            let encoded = snapshot.encode()?;
            let (meta, mut saved) = (snapshot.meta.clone(), shared.saved.lock());
            // One from the leader may have overtaken one that was being built here.
            if (saved.as_ref()).is_none_or(|saved| saved.meta.last_log_id <= meta.last_log_id) {
                if let Some(file) = &shared.file {
                    file.save(&encoded)?;
                }
                *saved = Some(snapshot);
                shared.saved_up_to.send_replace(meta.last_log_id);
            }
            Ok(transfer(meta, encoded))
        };
        spawn_blocking(save).await?
    }
}

fn transfer(meta: SnapshotMeta<u64, Member>, encoded: String) -> Transfer {
    let snapshot = Box::new(Cursor::new(encoded.into_bytes()));
    Transfer { meta, snapshot }
}

fn failed(error: Error) -> StorageError<u64> {
    StorageIOError::write_snapshot(None, AnyError::new(&error)).into()
}

impl RaftSnapshotBuilder<Types> for Machine {
    async fn build_snapshot(&mut self) -> StorageResult<Transfer> {
        self.save(self.snapshot()).await.map_err(failed)
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> StorageResult<(Option<LogId<u64>>, StoredMembership<u64, Member>)> {
        let position = self.0.position.lock();
        Ok((position.last_log_id, position.last_membership.clone()))
    }

    async fn apply<I>(&mut self, entries: I) -> StorageResult<Vec<Outcome>>
    where
        I: IntoIterator<Item = Entry<Types>> + Send,
    {
        let mut position = self.0.position.lock();
        let apply = |Entry { log_id, payload }: Entry<Types>| {
            position.last_log_id = Some(log_id);
            match payload {
                EntryPayload::Normal(proposal) => self.outcome(proposal, log_id.leader_id.term),
                EntryPayload::Membership(members) => {
                    position.last_membership = StoredMembership::new(Some(log_id), members);
                    Outcome::Applied
                }
                EntryPayload::Blank => Outcome::Applied,
            }
        };
        Ok(entries.into_iter().map(apply).collect())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn begin_receiving_snapshot(&mut self) -> StorageResult<Box<Cursor<Vec<u8>>>> {
        Ok(Box::default())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta<u64, Member>,
        bytes: Box<Cursor<Vec<u8>>>,
    ) -> StorageResult<()> {
        let origin = Path::new("The snapshot from the active coordinator");
        let records = Snapshot::decode(bytes.get_ref(), origin)
            .map_err(failed)?
            .records;
        let snapshot = Snapshot {
            meta: meta.clone(),
            records: records.clone(),
        };
        self.save(snapshot).await.map_err(failed)?;
        let mut position = self.0.position.lock();
        self.0.memory.replace(records);
        *position = meta.clone();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> StorageResult<Option<Transfer>> {
        let shared = Arc::clone(&self.0);
        let encode = move || {
            let saved = shared.saved.lock().clone();
            let encoded = saved.map(|saved| Ok(transfer(saved.meta.clone(), saved.encode()?)));
            encoded.transpose()
        };
        let encoded = spawn_blocking(encode).await.map_err(Error::from);
        encoded.flatten().map_err(failed)
    }
}
