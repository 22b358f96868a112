//! The redb file that processes without a replica write to. They share it, so each locks it only
//! for one load or one write. Everything here blocks.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read};
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use redb::backends::InMemoryBackend;
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition,
};

use crate::command::{Command, Records};
use crate::{Error, Result};

pub(crate) const FILE_NAME: &str = "state.redb";
/// Raise it with any change that an older reader would misread, to the tables or to a record.
pub(crate) const FORMAT_VERSION: u64 = 1;
pub(crate) const FORMAT: TableDefinition<(), u64> = TableDefinition::new("format");
const RECORDS: TableDefinition<(&str, &str), &str> = TableDefinition::new("records");

const LOCK_WAIT: Duration = Duration::from_secs(5);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// What went wrong inside redb or below it.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
pub(crate) struct StateFile {
    dir: PathBuf,
    path: PathBuf,
}

impl StateFile {
    pub fn in_dir(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            path: dir.join(FILE_NAME),
        }
    }

    pub fn modified(&self) -> Option<SystemTime> {
        fs::metadata(&self.path).ok()?.modified().ok()
    }

    /// Never writes. Empty if there is no file.
    pub fn load(&self) -> Result<Records> {
        let Some(bytes) = self.read()? else {
            return Ok(Records::new());
        };
        // redb trusts a page until it has checked it, and may panic on a damaged one.
        let decoded = catch_unwind(|| decode(&bytes))
            .unwrap_or_else(|_| Err("its pages make no sense".into()));
        match decoded {
            Ok((found, records)) if found <= FORMAT_VERSION => Ok(records),
            Ok((found, _)) => Err(Error::NewerFormat {
                path: self.path.clone(),
                found,
                known: FORMAT_VERSION,
            }),
            Err(cause) => Err(Error::Damaged {
                path: self.path.clone(),
                cause: cause.to_string(),
            }),
        }
    }

    /// Skips each command whose record is not as expected, and tells whether there was none.
    pub fn write(&self, commands: &[Command]) -> Result<bool> {
        // Opening a file for writing changes it, so one that must be refused is refused first.
        self.load()?;
        if !self.path.exists() {
            self.create()
                .map_err(|cause| self.failed("create", cause))?;
        }
        let database = self.when_unlocked(|| match Database::open(&self.path) {
            Ok(database) => Ok(Some(database)),
            Err(DatabaseError::DatabaseAlreadyOpen) => Ok(None),
            Err(cause) => Err(self.failed("write", cause)),
        })?;
        commit(&database, commands).map_err(|cause| self.failed("write", cause))
    }

    fn read(&self) -> Result<Option<Vec<u8>>> {
        let mut file = match File::open(&self.path) {
            Ok(file) => file,
            Err(cause) => {
                return match cause.kind() {
                    ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
                    _ => Err(self.failed("read", cause)),
                };
            }
        };
        // redb's writers hold this same lock, exclusively.
        self.when_unlocked(|| match file.try_lock_shared() {
            Ok(()) => Ok(Some(())),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) if cause.kind() == ErrorKind::Unsupported => {
                Ok(Some(()))
            }
            Err(TryLockError::Error(cause)) => Err(self.failed("lock", cause)),
        })?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)
            .map_err(|cause| self.failed("read", cause))?;
        Ok(Some(bytes))
    }

    /// The file takes its name only when it is whole, so that a crash leaves no half of one.
    fn create(&self) -> Result<(), Cause> {
        fs::create_dir_all(&self.dir)?;
        // Only its owner can read it, since catalogs hold passwords.
        let draft = tempfile::NamedTempFile::new_in(&self.dir)?;
        initialize(&Database::create(draft.path())?)?;
        match draft.persist_noclobber(&self.path) {
            Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error.into()),
            _ => Ok(File::open(&self.dir)?.sync_all()?),
        }
    }

    /// `attempt` gives `None` while another process holds the lock.
    fn when_unlocked<T>(&self, attempt: impl Fn() -> Result<Option<T>>) -> Result<T> {
        let started = Instant::now();
        loop {
            if let Some(outcome) = attempt()? {
                return Ok(outcome);
            }
            if started.elapsed() > LOCK_WAIT {
                return Err(Error::Locked {
                    path: self.path.clone(),
                });
            }
            std::thread::sleep(LOCK_RETRY_INTERVAL);
        }
    }

    fn failed(&self, action: &'static str, cause: impl Display) -> Error {
        Error::storage(action, &self.path, cause)
    }
}

/// The format's version and, if it is ours, the records. It works on a copy in memory, since redb
/// writes both to verify its checksums and to recover from a crash.
fn decode(bytes: &[u8]) -> Result<(u64, Records), Cause> {
    let copy = InMemoryBackend::new();
    copy.set_len(bytes.len() as u64)?;
    StorageBackend::write(&copy, 0, bytes)?;
    let mut database = Database::builder().create_with_backend(copy)?;
    database.check_integrity()?;

    let transaction = database.begin_read()?;
    let format = transaction.open_table(FORMAT)?;
    let version = format.get(())?.ok_or("it has no format version")?.value();
    let mut records = Records::new();
    if version <= FORMAT_VERSION {
        let table = transaction.open_table(RECORDS)?;
        for entry in table.iter()? {
            let (name, json) = entry?;
            let (kind, key) = name.value();
            records.insert((kind.to_owned(), key.to_owned()), json.value().into());
        }
    }
    Ok((version, records))
}

fn initialize(database: &Database) -> Result<(), Cause> {
    let transaction = database.begin_write()?;
    transaction.open_table(FORMAT)?.insert((), FORMAT_VERSION)?;
    transaction.open_table(RECORDS)?;
    transaction.commit()?;
    Ok(())
}

fn commit(database: &Database, commands: &[Command]) -> Result<bool, Cause> {
    let transaction = database.begin_write()?;
    let mut table = transaction.open_table(RECORDS)?;
    let mut all_done = true;
    for command in commands {
        let name = (command.kind.as_str(), command.key.as_str());
        let held = table.get(name)?.map(|json| json.value().to_owned());
        match &command.json {
            _ if !command.expect.is_met_by(held.as_deref()) => all_done = false,
            Some(json) => drop(table.insert(name, &**json)?),
            None => drop(table.remove(name)?),
        }
    }
    drop(table);
    transaction.commit()?;
    Ok(all_done)
}
