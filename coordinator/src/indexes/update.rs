//! Finds the files that an index lacks, and stores their entries.
//!
//! No file of an index is ever changed. An update adds segments, and then puts a new manifest in the
//! record. One that finds another's manifest there by then builds on that.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use futures::TryStreamExt;
use itertools::Itertools;
use parking_lot::Mutex;
use tributary_index::{Entry, Manifest, Place, Segment};
use tributary_lake as lake;
use tributary_spi::{
    Catalog, ColumnKey, Constraint, Error, ErrorCode, FilePruner, ListedFile, LiveConstraint,
    Result, Scan, Selection, Session,
};

use super::{IndexRecord, Indexes, dropped};

const SEGMENT_BYTES: usize = 32 << 20;
/// No update is taken to run for longer, so an older file that nothing lists is of one that died.
const LONGEST_UPDATE: TimeDelta = TimeDelta::days(7);

/// An index beside its table as that now is.
pub(crate) struct Survey {
    manifest: Arc<Manifest>,
    /// The entries that stay.
    sound: HashSet<ColumnKey>,
    /// The files that are to be read.
    missing: Arc<HashSet<ColumnKey>>,
    /// Whether each file has an entry that can be read, even if it is to be made anew.
    pub is_complete: bool,
    is_lost: bool,
    abandoned: Vec<String>,
}

impl Survey {
    pub fn has_files_to_read(&self) -> bool {
        !self.missing.is_empty()
    }

    pub fn needs_update(&self) -> bool {
        self.is_lost || self.has_files_to_read() || self.sound.len() < self.manifest.places.len()
    }

    /// Leaves a scan of the index's column just the missing files.
    pub fn pruner(&self, scan: &Scan) -> Arc<dyn FilePruner> {
        Arc::new(Lister::new(scan, Arc::clone(&self.missing)))
    }
}

/// Notes the key of each file, and passes those that are wanted.
#[derive(Debug)]
struct Lister {
    columns: Vec<usize>,
    wanted: Arc<HashSet<ColumnKey>>,
    seen: Mutex<HashSet<ColumnKey>>,
}

impl Lister {
    fn new(scan: &Scan, wanted: Arc<HashSet<ColumnKey>>) -> Self {
        Self {
            columns: scan.columns.clone(),
            wanted,
            seen: Mutex::default(),
        }
    }
}

#[async_trait]
impl FilePruner for Lister {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    async fn select(&self, files: &[ListedFile], _: &Constraint) -> Vec<Selection> {
        let mut seen = self.seen.lock();
        let select = |file: &ListedFile| match file.keys.first() {
            Some(Some(key)) if seen.insert(*key) && self.wanted.contains(key) => Selection::Uncut,
            _ => Selection::Nothing,
        };
        files.iter().map(select).collect()
    }
}

impl Indexes {
    /// `scan` is the record's own.
    pub async fn survey(
        &self,
        record: &IndexRecord,
        catalog: &Catalog,
        scan: &Scan,
        session: &Arc<Session>,
    ) -> Result<Survey> {
        let listed = self
            .files
            .storage
            .list_all(&self.files.folder(record)?)
            .await?;
        let listed = listed
            .into_iter()
            .flatten()
            .filter_map(lake::Entry::into_file);
        let sizes: HashMap<_, _> = listed
            .map(|it| (it.location.name().to_owned(), it.size))
            .collect();
        let manifest = self.manifest_unless_lost(record).await?;
        let (is_lost, manifest) = (manifest.is_none(), manifest.unwrap_or_default());

        let (lister, constraint) = (
            Arc::new(Lister::new(scan, Arc::default())),
            LiveConstraint::new(scan.constraint.clone()),
        );
        constraint.prune_with(Arc::clone(&lister) as _);
        let splits =
            catalog
                .connector
                .splits(Arc::clone(session), Arc::new(scan.clone()), constraint, 1);
        splits
            .try_collect::<Vec<_>>()
            .await
            .map_err(|error| catalog.blame(error))?;
        let files = std::mem::take(&mut *lister.seen.lock());

        let mut live = Manifest::clone(&manifest);
        live.places.retain(|key, _| files.contains(key));
        let is_intact = |segment: &Segment| {
            sizes.get(&segment.name) == Some(&segment.size) && !self.files.is_damaged(&segment.name)
        };
        let is_complete =
            live.places.len() == files.len() && live.segments().into_keys().all(is_intact);
        // The rest of a segment that is mostly unused is made anew, so that the segment can go.
        let is_sound =
            |(segment, used): &(&Segment, u64)| is_intact(segment) && used * 2 >= segment.size;
        let kept: HashSet<_> = live
            .segments()
            .into_iter()
            .filter(is_sound)
            .map(|(it, _)| it)
            .collect();
        let sound = live
            .places
            .iter()
            .filter(|(_, place)| kept.contains(&*place.segment));
        let sound: HashSet<_> = sound.map(|(key, _)| *key).collect();
        Ok(Survey {
            missing: Arc::new(&files - &sound),
            sound,
            is_complete,
            is_lost,
            abandoned: sizes.into_keys().filter(|name| is_old(name)).collect(),
            manifest,
        })
    }

    async fn manifest_unless_lost(&self, record: &IndexRecord) -> Result<Option<Arc<Manifest>>> {
        if record.manifest.is_empty() {
            return Ok(None);
        }
        match self.files.read_manifest(record).await {
            Err(error) if error.code == ErrorCode::HiveBadData => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

/// Entries on their way into an index. Dropped before its commit, it has its files cleared away.
pub(crate) struct Draft {
    indexes: Arc<Indexes>,
    record: IndexRecord,
    added: Manifest,
    written: Vec<String>,
    buffer: Vec<u8>,
    buffered: Vec<(ColumnKey, Range<u64>)>,
}

impl Draft {
    pub fn new(indexes: Arc<Indexes>, record: IndexRecord) -> Self {
        Self {
            indexes,
            record,
            added: Manifest::default(),
            written: Vec::new(),
            buffer: Vec::new(),
            buffered: Vec::new(),
        }
    }

    /// One as a worker has encoded it.
    pub async fn add(&mut self, entry: &[u8]) -> Result<()> {
        let key = Entry::decode(entry).map_err(Error::internal)?.key;
        let start = self.buffer.len() as u64;
        self.buffer.extend_from_slice(entry);
        self.buffered.push((key, start..self.buffer.len() as u64));
        if self.buffer.len() >= SEGMENT_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let content = std::mem::take(&mut self.buffer);
        let size = content.len() as u64;
        let name = self.write("segment", content).await?;
        let segment = Arc::new(Segment { name, size });
        for (key, bytes) in self.buffered.drain(..) {
            let segment = Arc::clone(&segment);
            self.added.places.insert(key, Place { segment, bytes });
        }
        Ok(())
    }

    async fn write(&mut self, extension: &str, content: Vec<u8>) -> Result<String> {
        let name = format!(
            "{}-{}.{extension}",
            Utc::now().timestamp(),
            uuid::Uuid::new_v4().simple()
        );
        let files = &self.indexes.files;
        self.written.push(name.clone());
        files
            .storage
            .put(&files.file(&self.record, &name)?, content.into())
            .await?;
        Ok(name)
    }

    /// Returns false if the index is new, and another has taken its name meanwhile.
    pub async fn commit(mut self, survey: &Survey) -> Result<bool> {
        let (indexes, is_new) = (Arc::clone(&self.indexes), self.record.manifest.is_empty());
        let (mut base, mut old) = (self.record.clone(), Arc::clone(&survey.manifest));
        loop {
            let mut manifest = Manifest::clone(&old);
            manifest.places.retain(|key, place| {
                survey.sound.contains(key) || survey.manifest.places.get(key) != Some(place)
            });
            for (key, place) in &self.added.places {
                manifest.places.entry(*key).or_insert_with(|| place.clone());
            }
            let (content, segments) = (manifest.encode(), manifest.segments());
            let record = IndexRecord {
                bytes: content.len() as u64 + segments.keys().map(|it| it.size).sum::<u64>(),
                manifest: self.write("manifest", content).await?,
                ..base.clone()
            };
            // If the store fails, the record may be in it all the same.
            let written = std::mem::take(&mut self.written);
            let is_stored = match is_new {
                true => indexes.store.insert(&record).await?,
                false => {
                    indexes
                        .store
                        .replace(&record, |stored| stored == base)
                        .await?
                }
            };
            if is_stored {
                let earlier = old.segments().into_keys().map(|it| it.name.clone());
                let known = earlier.chain(written).chain(survey.abandoned.clone());
                let is_used = |name: &String| {
                    *name == record.manifest || segments.keys().any(|it| it.name == *name)
                };
                let unused = known
                    .chain((!is_new).then_some(base.manifest))
                    .filter(|name| !is_used(name));
                indexes.files.delete(&record, &unused.collect_vec()).await;
                return Ok(true);
            }
            self.written = written;
            if is_new {
                return Ok(false);
            }
            indexes.store.catch_up().await;
            base = (indexes.find(&record.name)?.filter(|it| it.id == record.id))
                .ok_or_else(|| dropped(&record.name))?;
            old = indexes
                .manifest_unless_lost(&base)
                .await?
                .unwrap_or_default();
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.written.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (indexes, record) = (Arc::clone(&self.indexes), self.record.clone());
            let written = std::mem::take(&mut self.written);
            runtime.spawn(async move {
                match indexes.find(&record.name) {
                    Ok(Some(stored)) if stored.id == record.id => {
                        indexes.files.delete(&record, &written).await
                    }
                    Ok(_) => indexes.files.delete_all(&record).await,
                    Err(_) => {}
                }
            });
        }
    }
}

fn is_old(name: &str) -> bool {
    let made = name
        .split_once('-')
        .and_then(|(seconds, _)| seconds.parse::<i64>().ok());
    made.is_some_and(|made| made < (Utc::now() - LONGEST_UPDATE).timestamp())
}
