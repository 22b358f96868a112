//! A member's log, vote and identity, in a redb file that it locks for as long as it runs.

use std::fmt::Debug;
use std::fs::{DirBuilder, File};
use std::ops::RangeBounds;
use std::os::unix::fs::DirBuilderExt;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use openraft::storage::{LogFlushed, RaftLogStorage};
use openraft::{
    AnyError, Entry, LogId, LogState, RaftLogReader, StorageError, StorageIOError, Vote,
};
use redb::backends::InMemoryBackend;
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{StorageResult, Types};
use crate::command::MAX_RECORD_BYTES;
use crate::file::{Cause, FORMAT};
use crate::snapshot::RAFT_FOLDER;
use crate::{Error, Result};

const FILE_NAME: &str = "log.redb";
/// Raise it with any change that an older reader would misread, to the tables or to a command.
const FORMAT_VERSION: u64 = 1;
const ENTRIES: TableDefinition<u64, &[u8]> = TableDefinition::new("entries");
const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");
const IDENTITY: &str = "identity";
const VOTE: &str = "vote";
const COMMITTED: &str = "committed";
const PURGED: &str = "purged";
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(60);
const CACHE_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub id: u64,
    pub group: Option<u64>,
    /// One that has been a voter and no longer is was removed, and must not join again unasked.
    pub has_joined: bool,
}

#[derive(Clone)]
pub(super) struct Log {
    database: Arc<Database>,
    path: PathBuf,
    /// How far the snapshot on disk reaches. openraft's test suite purges with no snapshot.
    pub snapshot: Option<watch::Receiver<Option<LogId<u64>>>>,
}

impl Log {
    /// Creates it if need be; with no folder, in memory. Blocks.
    pub fn open(dir: Option<&Path>) -> Result<(Self, Identity)> {
        let path = dir.map_or_else(PathBuf::new, |dir| dir.join(RAFT_FOLDER).join(FILE_NAME));
        let damaged = |cause: Cause| Error::Damaged {
            path: path.parent().unwrap_or(&path).to_owned(),
            cause: format!("{FILE_NAME}: {cause}"),
        };
        let database = match dir {
            None => builder()
                .create_with_backend(InMemoryBackend::new())
                .map_err(Cause::from)
                .and_then(initialized)
                .map_err(damaged)?,
            Some(dir) if !path.exists() => {
                create(dir, &path).map_err(|cause| Error::storage("create", &path, cause))?
            }
            Some(_) => {
                // redb trusts a page until it has checked it, and may panic on a damaged one.
                let checked = catch_unwind(|| {
                    let mut database = builder().open(&path)?;
                    database.check_integrity().map(|_| database)
                });
                match checked.map_err(|_| damaged("its pages make no sense".into()))? {
                    Ok(database) => database,
                    Err(DatabaseError::DatabaseAlreadyOpen) => return Err(Error::Locked { path }),
                    Err(DatabaseError::Storage(redb::StorageError::Io(cause)))
                        if cause.raw_os_error().is_some() =>
                    {
                        return Err(Error::storage("open", &path, cause));
                    }
                    Err(cause) => return Err(damaged(cause.into())),
                }
            }
        };
        let log = Self {
            database: Arc::new(database),
            path: path.clone(),
            snapshot: None,
        };
        let found = log.version().map_err(damaged)?;
        if found > FORMAT_VERSION {
            let known = FORMAT_VERSION;
            return Err(Error::NewerFormat { path, found, known });
        }
        let identity = log.value(IDENTITY).map_err(damaged)?;
        let identity = identity.ok_or_else(|| damaged("it has no identity".into()))?;
        Ok((log, identity))
    }

    pub async fn save_identity(&self, identity: Identity) -> Result<()> {
        let saved = self.change(move |change| set(change, IDENTITY, &identity));
        (saved.await).map_err(|cause| Error::storage("write", &self.path, cause))
    }

    fn version(&self) -> Result<u64, Cause> {
        let format = self.database.begin_read()?.open_table(FORMAT)?;
        Ok(format.get(())?.ok_or("it has no format version")?.value())
    }

    fn value<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Cause> {
        let json = self.database.begin_read()?.open_table(VALUES)?.get(name)?;
        let value = json.map(|json| serde_json::from_slice(json.value()));
        Ok(value.transpose()?)
    }

    /// Stops after the entry that passes `max_bytes`.
    fn entries(
        &self,
        range: impl RangeBounds<u64>,
        max_bytes: usize,
    ) -> Result<Vec<Entry<Types>>, Cause> {
        let table = self.database.begin_read()?.open_table(ENTRIES)?;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for found in table.range((range.start_bound().cloned(), range.end_bound().cloned()))? {
            let (_, json) = found?;
            entries.push(serde_json::from_slice(json.value())?);
            bytes += json.value().len();
            if bytes > max_bytes {
                break;
            }
        }
        Ok(entries)
    }

    fn last_entry(&self) -> Result<Option<Entry<Types>>, Cause> {
        let table = self.database.begin_read()?.open_table(ENTRIES)?;
        let last = table.last()?;
        let entry = last.map(|(_, json)| serde_json::from_slice(json.value()));
        Ok(entry.transpose()?)
    }

    /// Returns once the change is on disk.
    async fn change(
        &self,
        change: impl FnOnce(&WriteTransaction) -> Result<(), Cause> + Send + 'static,
    ) -> Result<(), Cause> {
        let database = Arc::clone(&self.database);
        let commit = move || {
            let transaction = database.begin_write()?;
            change(&transaction)?;
            Ok(transaction.commit()?)
        };
        spawn_blocking(commit).await?
    }

    fn failed(&self, cause: Cause) -> StorageError<u64> {
        let error = Error::storage("use", &self.path, cause);
        StorageIOError::write_logs(AnyError::new(&error)).into()
    }
}

fn builder() -> redb::Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// The file takes its name only when it is whole, so that a crash leaves no half of one.
fn create(dir: &Path, path: &Path) -> Result<Database, Cause> {
    let folder = dir.join(RAFT_FOLDER);
    std::fs::create_dir_all(dir)?;
    // Only its owner may enter, since catalogs hold passwords.
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)?;
    let draft = tempfile::NamedTempFile::new_in(&folder)?;
    let database = initialized(builder().create(draft.path())?)?;
    draft.persist_noclobber(path)?;
    for changed in [&folder, dir] {
        File::open(changed)?.sync_all()?;
    }
    Ok(database)
}

fn initialized(database: Database) -> Result<Database, Cause> {
    let identity = Identity {
        // Small enough for any reader of JSON.
        id: rand::random_range(1..1 << 48),
        group: None,
        has_joined: false,
    };
    let transaction = database.begin_write()?;
    transaction.open_table(FORMAT)?.insert((), FORMAT_VERSION)?;
    transaction.open_table(ENTRIES)?;
    set(&transaction, IDENTITY, &identity)?;
    transaction.commit()?;
    Ok(database)
}

fn set(change: &WriteTransaction, name: &str, value: &impl Serialize) -> Result<(), Cause> {
    let json = serde_json::to_vec(value)?;
    change.open_table(VALUES)?.insert(name, json.as_slice())?;
    Ok(())
}

fn remove(change: &WriteTransaction, range: impl RangeBounds<u64>) -> Result<(), Cause> {
    Ok(change.open_table(ENTRIES)?.retain_in(range, |_, _| false)?)
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> StorageResult<Vec<Entry<Types>>> {
        self.entries(range, usize::MAX)
            .map_err(|cause| self.failed(cause))
    }

    /// What a follower can take within one heartbeat.
    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> StorageResult<Vec<Entry<Types>>> {
        self.entries(start..end, MAX_RECORD_BYTES / 4)
            .map_err(|cause| self.failed(cause))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> StorageResult<LogState<Types>> {
        let purged = self.value(PURGED).map_err(|cause| self.failed(cause))?;
        let last = self.last_entry().map_err(|cause| self.failed(cause))?;
        Ok(LogState {
            last_purged_log_id: purged,
            last_log_id: last.map(|entry| entry.log_id).or(purged),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote<u64>) -> StorageResult<()> {
        let vote = *vote;
        let saved = self.change(move |change| set(change, VOTE, &vote)).await;
        saved.map_err(|cause| self.failed(cause))
    }

    async fn read_vote(&mut self) -> StorageResult<Option<Vote<u64>>> {
        self.value(VOTE).map_err(|cause| self.failed(cause))
    }

    /// With it, a member that restarts and finds no quorum still knows all that it knew.
    async fn save_committed(&mut self, committed: Option<LogId<u64>>) -> StorageResult<()> {
        let saved = self.change(move |change| set(change, COMMITTED, &committed));
        saved.await.map_err(|cause| self.failed(cause))
    }

    async fn read_committed(&mut self) -> StorageResult<Option<LogId<u64>>> {
        let committed = self.value(COMMITTED).map_err(|cause| self.failed(cause))?;
        Ok(Option::flatten(committed))
    }

    async fn append<I>(&mut self, entries: I, callback: LogFlushed<Types>) -> StorageResult<()>
    where
        I: IntoIterator<Item = Entry<Types>> + Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        let saved = self.change(move |change| {
            let mut table = change.open_table(ENTRIES)?;
            for entry in entries {
                table.insert(entry.log_id.index, serde_json::to_vec(&entry)?.as_slice())?;
            }
            Ok(())
        });
        saved.await.map_err(|cause| self.failed(cause))?;
        callback.log_io_completed(Ok(()));
        Ok(())
    }

    async fn truncate(&mut self, first: LogId<u64>) -> StorageResult<()> {
        let saved = self.change(move |change| remove(change, first.index..));
        saved.await.map_err(|cause| self.failed(cause))
    }

    async fn purge(&mut self, last: LogId<u64>) -> StorageResult<()> {
        // openraft purges while a leader's snapshot is still being saved. A crash would leave a hole.
        if let Some(mut snapshot) = self.snapshot.clone() {
            let covered = timeout(SNAPSHOT_PATIENCE, snapshot.wait_for(|it| *it >= Some(last)));
            if !covered.await.is_ok_and(|saved| saved.is_ok()) {
                return Err(self.failed("no snapshot could be saved".into()));
            }
        }
        let saved = self.change(move |change| {
            set(change, PURGED, &last)?;
            remove(change, ..=last.index)
        });
        saved.await.map_err(|cause| self.failed(cause))
    }
}
