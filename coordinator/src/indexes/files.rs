//! The folder of the indexes, and what is held of it in memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use parking_lot::Mutex;
use tributary_config::{ConfigError, IndexConfig, NodeConfig, Properties};
use tributary_index::{Entry, Manifest, Place, Unreadable};
use tributary_lake::{FileEntry, Location, Storage};
use tributary_spi::{Cache, ColumnKey, Error, ErrorCode, Result};

use super::IndexRecord;

/// How much of a segment is read along with an entry that is needed now.
const READ_AHEAD_BYTES: u64 = 16 << 20;
/// The share of the memory that is for manifests.
const MANIFEST_SHARE: u64 = 8;

pub(crate) struct IndexFiles {
    pub(super) storage: Storage,
    /// Or else why there is none.
    root: Result<Location, &'static str>,
    /// By the index's id.
    entries: Cache<(Arc<str>, ColumnKey), Arc<Entry>>,
    /// By the index's id and the file's name.
    manifests: Cache<(Arc<str>, String), Arc<Manifest>>,
    read_ahead: u64,
    /// So that queries which lack the same entries read them once. It holds the last failure of
    /// storage, which those that were waiting by then share, so that they do not time out in turn.
    loading: tokio::sync::Mutex<Option<(Instant, Error)>>,
    /// The segments that were found so, by their names.
    damaged: Mutex<HashMap<String, Error>>,
}

impl IndexFiles {
    pub fn new(config: &NodeConfig) -> Result<Self> {
        let IndexConfig {
            uri, max_memory, ..
        } = &config.indexes;
        let root = match (uri, &config.data_dir) {
            (Some(uri), _) => Ok(Location::parse(uri, &config.base_dir).map_err(|problem| {
                Error::configuration(format!(
                    "config.properties: '{}' {problem}",
                    IndexConfig::URI
                ))
            })?),
            (None, None) => Err("this process keeps no files"),
            (None, _) if config.discovery.len() > 1 => {
                Err("all coordinators must read the same files")
            }
            (None, Some(dir)) => Ok(Location::Local(dir.join("indexes"))),
        };
        let for_manifests = max_memory / MANIFEST_SHARE;
        Ok(Self {
            storage: storage(config).map_err(Error::configuration)?,
            root,
            entries: Cache::new("index_entries", (max_memory - for_manifests) as usize),
            manifests: Cache::new("index_manifests", for_manifests as usize),
            read_ahead: READ_AHEAD_BYTES.min(max_memory / 8),
            loading: tokio::sync::Mutex::default(),
            damaged: Mutex::default(),
        })
    }

    pub(super) fn folder(&self, record: &IndexRecord) -> Result<Location> {
        let root = self.root.as_ref().map_err(|reason| {
            let key = IndexConfig::URI;
            Error::not_supported(format!(
                "Indexes need '{key}' in config.properties, since {reason}"
            ))
        });
        root?.join(&record.id)
    }

    pub(super) fn file(&self, record: &IndexRecord, name: &str) -> Result<Location> {
        self.folder(record)?.join(name)
    }

    pub fn memory_of(&self, record: &IndexRecord) -> usize {
        self.entries.bytes_of(|(id, _)| *id == record.id)
            + self.manifests.bytes_of(|(id, _)| *id == record.id)
    }

    pub(super) fn is_damaged(&self, segment: &str) -> bool {
        self.damaged.lock().contains_key(segment)
    }

    pub(super) async fn manifest(&self, record: &IndexRecord) -> Result<Arc<Manifest>> {
        let key = (Arc::clone(&record.id), record.manifest.clone());
        match self.manifests.get(&key) {
            Some(manifest) => Ok(manifest),
            None => self.read_manifest(record).await,
        }
    }

    pub(super) fn has_manifest(&self, record: &IndexRecord) -> bool {
        self.manifests
            .peek(&(Arc::clone(&record.id), record.manifest.clone()))
            .is_some()
    }

    /// Fails with `HIVE_BAD_DATA` if it is damaged or gone.
    pub(super) async fn read_manifest(&self, record: &IndexRecord) -> Result<Arc<Manifest>> {
        let file = self.file(record, &record.manifest)?;
        let bytes = self.storage.get(&file).await?.ok_or_else(|| {
            Error::new(
                ErrorCode::HiveBadData,
                format!("Cannot read {file}: it does not exist"),
            )
        })?;
        let manifest = Arc::new(Manifest::decode(&bytes).map_err(|why| unreadable(&file, why))?);
        let key = (Arc::clone(&record.id), record.manifest.clone());
        self.manifests
            .insert(key, Arc::clone(&manifest), manifest.memory_size());
        Ok(manifest)
    }

    pub(super) fn cached(&self, record: &IndexRecord, key: ColumnKey) -> Option<Arc<Entry>> {
        self.entries.get(&(Arc::clone(&record.id), key))
    }

    /// Reads an entry, along with those of the `upcoming` ones that are near it.
    pub(super) async fn load(
        &self,
        record: &IndexRecord,
        key: ColumnKey,
        upcoming: impl FnOnce() -> Vec<ColumnKey>,
    ) -> Result<Option<Arc<Entry>>> {
        let manifest = self.manifest(record).await?;
        let Some(first) = manifest.places.get(&key) else {
            return Ok(None);
        };
        if let Some(error) = self.damaged.lock().get(&first.segment.name) {
            return Err(error.clone());
        }
        let asked = Instant::now();
        let mut failure = self.loading.lock().await;
        let held = |key| self.entries.peek(&(Arc::clone(&record.id), key));
        if let Some(entry) = held(key) {
            return Ok(Some(entry));
        }
        if let Some((_, error)) = failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(error.clone());
        }
        let (mut wanted, mut room) = (vec![(key, first)], self.read_ahead);
        for key in upcoming().into_iter().filter(|key| held(*key).is_none()) {
            if let Some(place) = manifest
                .places
                .get(&key)
                .filter(|it| it.segment == first.segment)
            {
                let Some(left) =
                    room.checked_sub(place.bytes.end.saturating_sub(place.bytes.start))
                else {
                    break;
                };
                room = left;
                wanted.push((key, place));
            }
        }
        let entries = self
            .read_entries(record, &wanted)
            .await
            .inspect_err(|error| {
                if error.code != ErrorCode::HiveBadData {
                    *failure = Some((Instant::now(), error.clone()));
                }
            });
        Ok(entries?.into_iter().next())
    }

    /// They are all in one segment.
    async fn read_entries(
        &self,
        record: &IndexRecord,
        wanted: &[(ColumnKey, &Place)],
    ) -> Result<Vec<Arc<Entry>>> {
        let Some((_, Place { segment, .. })) = wanted.first() else {
            return Ok(Vec::new());
        };
        let file = FileEntry::immutable(self.file(record, &segment.name)?, segment.size);
        let ranges = wanted.iter().map(|(_, it)| it.bytes.clone()).collect_vec();
        let mut entries = Vec::new();
        for (bytes, (key, _)) in self
            .storage
            .read_ranges(&file, &ranges)
            .await?
            .iter()
            .zip(wanted)
        {
            let entry = Entry::decode(bytes)
                .and_then(|it| (it.key == *key).then_some(it).ok_or(Unreadable::Damaged));
            let entry = Arc::new(entry.map_err(|why| {
                let error = unreadable(&file.location, why);
                self.damaged
                    .lock()
                    .insert(segment.name.clone(), error.clone());
                error
            })?);
            self.entries.insert(
                (Arc::clone(&record.id), *key),
                Arc::clone(&entry),
                entry.memory_size(),
            );
            entries.push(entry);
        }
        Ok(entries)
    }

    pub(super) async fn delete(&self, record: &IndexRecord, names: &[String]) {
        self.damaged.lock().retain(|name, _| !names.contains(name));
        let files = names.iter().filter_map(|name| self.file(record, name).ok());
        self.storage.discard(&files.collect_vec()).await;
    }

    pub(super) async fn delete_all(&self, record: &IndexRecord) {
        self.entries.remove_all(|(id, _)| *id == record.id);
        self.manifests.remove_all(|(id, _)| *id == record.id);
        if let Err(error) = async { self.storage.delete_folder(&self.folder(record)?).await }.await
        {
            tracing::warn!(index = record.name, %error, "the files of a dropped index are left behind");
        }
    }
}

fn storage(config: &NodeConfig) -> Result<Storage, ConfigError> {
    let Some(profile) = &config.indexes.profile else {
        return Ok(Storage::default());
    };
    let mut properties = Properties::load(profile)?;
    // The URL tells the kind of storage.
    properties.text("fs.client.type");
    let storage = Storage::new(&mut properties, &config.base_dir)?;
    properties.finish().map(|()| storage)
}

fn unreadable(file: &Location, why: Unreadable) -> Error {
    let code = match why {
        Unreadable::Damaged => ErrorCode::HiveBadData,
        Unreadable::Newer(_) => ErrorCode::NotSupported,
    };
    Error::new(code, format!("Cannot read {file}: {why}"))
}
