//! Makes a change of many files look like one step, where storage moves them one at a time.
//!
//! A write puts an entry in the table's `.tributary/journal` before it moves its files into place.
//! While that is pending, readers leave out the files that it adds. Once it is committed, they leave
//! out those that it replaces. The entry goes when there is nothing left to leave out. Entries are a
//! stored format, which `docs/connectors/hive.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_lake::{Entry, Lake, Location};
use tributary_metastore::HiveTable;
use tributary_spi::{Error, ErrorCode, Result};

const FORMAT_VERSION: u32 = 1;
const FOLDER: &str = ".tributary";
/// Its content changes with every write that replaces files.
const LAST_REPLACEMENT: &str = "last-replacement";
/// The same for every other write of several files.
const LAST_APPEND: &str = "last-append";
/// A pending entry that has not been renewed for this long is of a writer that has died.
const LEASE: Duration = Duration::from_secs(600);
/// No write is taken to run for longer.
const STAGING_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalEntry {
    version: u32,
    committed: bool,
    /// Milliseconds since the epoch.
    renewed: i64,
    /// Paths below the table's folder, or else URLs.
    added: BTreeSet<String>,
    replaced: BTreeSet<String>,
}

impl JournalEntry {
    pub fn is_pending(&self) -> bool {
        !self.committed
    }

    pub fn is_abandoned(&self) -> bool {
        age(self.renewed) > LEASE
    }

    fn hidden(&self) -> &BTreeSet<String> {
        if self.committed {
            &self.replaced
        } else {
            &self.added
        }
    }
}

fn age(millis: i64) -> Duration {
    Duration::from_millis(
        (Utc::now().timestamp_millis().saturating_sub(millis))
            .try_into()
            .unwrap_or(0),
    )
}

/// Begins with the time, by which its staged files are known to be abandoned.
pub fn new_write_id() -> String {
    format!(
        "{}-{}",
        Utc::now().timestamp_millis(),
        uuid::Uuid::new_v4().simple()
    )
}

/// What the files of one write share in their names, for a file that was written here.
pub fn write_of_file(name: &str) -> Option<&str> {
    let is_uuid = |part: &str| {
        part.len() == uuid::fmt::Simple::LENGTH && part.bytes().all(|it| it.is_ascii_hexdigit())
    };
    let (_, write, file) = name.split('.').next()?.split('-').collect_tuple()?;
    (is_uuid(write) && is_uuid(file)).then_some(write)
}

#[derive(Clone)]
pub struct Journal {
    lake: Arc<Lake>,
    table: Location,
}

/// The journal at one moment.
pub struct Snapshot {
    journal: Journal,
    entries: BTreeMap<String, JournalEntry>,
    last_replacement: Option<bytes::Bytes>,
    last_append: Option<bytes::Bytes>,
}

impl Snapshot {
    pub fn hides(&self, file: &Location) -> bool {
        self.entries
            .values()
            .any(|entry| entry.hidden().contains(&self.journal.path_of(file)))
    }

    /// If so, every append that was made between the two is in one of them.
    pub fn has_appends_of(&self, later: &Self) -> bool {
        self.last_append == later.last_append
    }

    /// If so, files listed between the two are all from before a replacement, or all from after it.
    pub fn has_replacements_of(&self, later: &Self) -> bool {
        let committed = |it: &Self| {
            Vec::from_iter(
                it.entries
                    .iter()
                    .filter(|(_, entry)| entry.committed)
                    .map(|(id, _)| id.clone()),
            )
        };
        let is_still_pending = |(id, entry): (&String, &JournalEntry)| {
            entry.replaced.is_empty() || later.entries.contains_key(id)
        };
        self.last_replacement == later.last_replacement
            && committed(self) == committed(later)
            && self.entries.iter().all(is_still_pending)
    }
}

impl Journal {
    pub const ATTEMPTS_TO_LIST: usize = 20;

    pub fn of(lake: &Arc<Lake>, record: &HiveTable) -> Result<Self> {
        let table = Location::in_metadata(&record.storage.location)?;
        Ok(Self {
            lake: Arc::clone(lake),
            table,
        })
    }

    /// Where a write's files wait for its commit.
    pub fn staging(&self, write: &str) -> Result<Location> {
        self.table.join(&format!("{FOLDER}/staging/{write}"))
    }

    fn file(&self, name: &str) -> Result<Location> {
        self.table.join(&format!("{FOLDER}/journal/{name}"))
    }

    fn path_of(&self, file: &Location) -> String {
        if self.table.holds(file) {
            file.below(&self.table).to_owned()
        } else {
            file.uri()
        }
    }

    fn locations(&self, paths: &BTreeSet<String>) -> Result<Vec<Location>> {
        let location = |path: &String| {
            if path.contains("://") {
                Location::in_metadata(path)
            } else {
                self.table.join(path)
            }
        };
        paths.iter().map(location).collect()
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let entries = self
            .lake
            .storage()
            .list_all(&self.table.join(&format!("{FOLDER}/{folder}"))?)
            .await?;
        Ok(entries.unwrap_or_default())
    }

    pub async fn entry(&self, write: &str) -> Result<Option<JournalEntry>> {
        let file = self.file(&format!("{write}.json"))?;
        let Some(json) = self.lake.storage().get(&file).await? else {
            return Ok(None);
        };
        let entry = serde_json::from_slice(&json)
            .ok()
            .filter(|it: &JournalEntry| it.version <= FORMAT_VERSION);
        let message =
            || format!("Cannot read {file}: it is damaged, or of a later version of Tributary");
        entry
            .map(Some)
            .ok_or_else(|| Error::new(ErrorCode::HiveInvalidMetadata, message()))
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        let (listed, mut entries) = (self.list("journal").await?, BTreeMap::new());
        for write in listed
            .iter()
            .filter_map(|it| it.location().name().strip_suffix(".json"))
        {
            entries.extend(
                self.entry(write)
                    .await?
                    .map(|entry| (write.to_owned(), entry)),
            );
        }
        // Last, since a write sets one just before its entry goes.
        let last = async |name| match listed.is_empty() {
            true => Ok(None),
            false => self.lake.storage().get(&self.file(name)?).await,
        };
        Ok(Snapshot {
            journal: self.clone(),
            entries,
            last_replacement: last(LAST_REPLACEMENT).await?,
            last_append: last(LAST_APPEND).await?,
        })
    }

    /// Finishes the writes that died after their commit, and undoes those that died before it.
    pub async fn recover(&self) -> Result<()> {
        for (write, entry) in self.snapshot().await?.entries {
            if entry.is_abandoned() {
                self.close(&write, &entry).await?;
            }
        }
        for staged in self.list("staging").await? {
            let began = staged
                .location()
                .name()
                .split('-')
                .next()
                .and_then(|it| it.parse().ok());
            if began.is_some_and(|millis| age(millis) > STAGING_LIFETIME) {
                self.lake.storage().delete_folder(staged.location()).await?;
            }
        }
        Ok(())
    }

    /// Deletes the files that the entry hides, and then the entry.
    async fn close(&self, write: &str, entry: &JournalEntry) -> Result<()> {
        let storage = self.lake.storage();
        if entry.committed {
            storage
                .put(&self.file(LAST_REPLACEMENT)?, write.to_owned().into())
                .await?;
        }
        storage.delete(&self.locations(entry.hidden())?).await?;
        storage
            .delete_file(&self.file(&format!("{write}.json"))?)
            .await?;
        storage.delete_folder(&self.staging(write)?).await
    }

    pub async fn begin(
        &self,
        write: &str,
        added: &[Location],
        replaced: &[Location],
    ) -> Result<Pending> {
        let paths = |files: &[Location]| files.iter().map(|file| self.path_of(file)).collect();
        let entry = JournalEntry {
            version: FORMAT_VERSION,
            committed: false,
            renewed: Utc::now().timestamp_millis(),
            added: paths(added),
            replaced: paths(replaced),
        };
        let pending = Pending {
            journal: self.clone(),
            write: write.to_owned(),
            entry,
        };
        pending.store().await.map(|()| pending)
    }
}

/// A write whose entry is in the journal.
pub struct Pending {
    journal: Journal,
    write: String,
    entry: JournalEntry,
}

impl Pending {
    async fn store(&self) -> Result<()> {
        let json = serde_json::to_vec(&self.entry).map_err(Error::internal)?;
        self.journal
            .lake
            .storage()
            .put(
                &self.journal.file(&format!("{}.json", self.write))?,
                json.into(),
            )
            .await
    }

    /// Fails if another write replaces any of the same files, or adds one to these folders. Each has put its
    /// entry in before it looks, so at least one of two fails. A write that has finished shows by its files.
    pub async fn check_is_alone(&self, folders: &[Location]) -> Result<Snapshot> {
        let (snapshot, folders) = (
            self.journal.snapshot().await?,
            BTreeSet::from_iter(folders.iter().map(|it| self.journal.path_of(it))),
        );
        let meets = |other: &JournalEntry| {
            let mut added_to = other
                .added
                .iter()
                .map(|it| it.rsplit_once('/').map_or("", |(folder, _)| folder));
            !other.replaced.is_disjoint(&self.entry.replaced)
                || (other.is_pending() && added_to.any(|it| folders.contains(it)))
        };
        match snapshot
            .entries
            .iter()
            .any(|(write, other)| *write != self.write && meets(other))
        {
            true => Err(replaced_by_another()),
            false => Ok(snapshot),
        }
    }

    /// Fails if so much of the lease has passed that another writer might soon undo this one.
    pub async fn renew(&mut self) -> Result<()> {
        let age = age(self.entry.renewed);
        if age > LEASE / 2 {
            return Err(Error::new(
                ErrorCode::TransactionConflict,
                "The commit has stalled for so long that it is given up",
            ));
        }
        if age > LEASE / 10 {
            self.entry.renewed = Utc::now().timestamp_millis();
            self.store().await?;
        }
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        let storage = self.journal.lake.storage();
        let unknown = |error: Error| Error {
            code: ErrorCode::OutcomeUnknown,
            ..error.context("The write may have been committed")
        };
        let tidied = if self.entry.replaced.is_empty() {
            if self.entry.added.len() > 1 {
                storage
                    .put(&self.journal.file(LAST_APPEND)?, self.write.clone().into())
                    .await?;
            }
            storage
                .delete_file(&self.journal.file(&format!("{}.json", self.write))?)
                .await
                .map_err(unknown)?;
            storage
                .delete_folder(&self.journal.staging(&self.write)?)
                .await
        } else {
            self.entry.committed = true;
            self.store().await.map_err(unknown)?;
            self.journal.close(&self.write, &self.entry).await
        };
        if let Err(error) = tidied {
            tracing::warn!(%error, "a committed write is left for the next to tidy up after");
        }
        Ok(())
    }

    pub async fn undo(self) {
        if let Err(error) = self.journal.close(&self.write, &self.entry).await {
            tracing::warn!(%error, "a failed write is left for the next to undo");
        }
    }
}

pub fn replaced_by_another() -> Error {
    Error::new(
        ErrorCode::TransactionConflict,
        "Another write changes the same partitions or files. Nothing was changed",
    )
}
