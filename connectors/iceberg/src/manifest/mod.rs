//! Manifest lists and manifests: which files a snapshot has.

mod avro;
mod entries;
mod list;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tributary_lake::{CONCURRENT_REQUESTS, DataFile, FileEntry, Format, Location};
use tributary_spi::{Cache, Error, Result};

pub use entries::encode_manifest;
pub use list::encode_list;

use crate::datum::Datum;
use crate::metadata::{Metadata, MetadataFiles, damaged};

/// The field ids of a position delete file's columns.
pub const PATH_FIELD: i32 = 2_147_483_546;
pub const POSITION_FIELD: i32 = 2_147_483_545;

const LIST_CACHE_BYTES: usize = 32 << 20;
const ENTRY_CACHE_BYTES: usize = 256 << 20;
const BYTES_PER_RECORD: usize = 512;
const BYTES_PER_COLUMN: usize = 192;

pub type Entries = Arc<[Arc<Entry>]>;

static LISTS: LazyLock<Cache<String, Arc<[Manifest]>>> =
    LazyLock::new(|| Cache::new("iceberg_manifest_lists", LIST_CACHE_BYTES));
/// Entries inherit the snapshot and the sequence number that the list has for their manifest.
static ENTRIES: LazyLock<Cache<(String, i64, i64), Entries>> =
    LazyLock::new(|| Cache::new("iceberg_manifests", ENTRY_CACHE_BYTES));

/// A manifest, as its list describes it.
#[derive(Debug, Clone)]
pub struct Manifest {
    pub path: String,
    pub length: i64,
    pub spec: i32,
    pub has_deletes: bool,
    pub sequence: i64,
    pub min_sequence: i64,
    pub snapshot: i64,
    /// The files and the rows of each [`Status`].
    pub counts: Option<[(i64, i64); 3]>,
    /// One for each field of the spec.
    pub partitions: Option<Vec<FieldSummary>>,
}

#[derive(Debug, Clone)]
pub struct FieldSummary {
    pub has_null: bool,
    pub has_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Existing,
    Added,
    Deleted,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub status: Status,
    pub snapshot: i64,
    /// Decides which deletes apply to which data.
    pub sequence: i64,
    pub file_sequence: Option<i64>,
    pub file: ContentFile,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    #[default]
    Data,
    PositionDeletes,
    EqualityDeletes,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ContentFile {
    pub content: Content,
    pub path: String,
    pub format: String,
    pub spec: i32,
    pub partition: Vec<Option<Datum>>,
    pub rows: u64,
    pub size: u64,
    /// By field id.
    pub metrics: BTreeMap<i32, Metrics>,
    pub split_offsets: Vec<i64>,
    pub equality_ids: Vec<i32>,
    pub sort_order: Option<i64>,
    pub referenced_file: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Metrics {
    pub size: Option<i64>,
    pub values: Option<i64>,
    pub nulls: Option<i64>,
    pub nans: Option<i64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

impl Manifest {
    pub fn may_have_live_files(&self) -> bool {
        self.counts
            .is_none_or(|[(existing, _), (added, _), _]| existing != 0 || added != 0)
    }
}

impl Entry {
    pub fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }
}

impl ContentFile {
    pub fn for_lake(&self) -> Result<DataFile> {
        let format = match self.format.to_uppercase().as_str() {
            "PARQUET" => Format::Parquet,
            "ORC" => Format::Orc,
            other => {
                return Err(Error::not_supported(format!(
                    "Cannot read {}: Iceberg files in the format {other} are not supported",
                    self.path
                )));
            }
        };
        let entry = FileEntry::immutable(Location::in_metadata(&self.path)?, self.size);
        Ok(DataFile {
            rows: Some(self.rows),
            ..DataFile::new(entry, format)
        })
    }
}

impl MetadataFiles {
    /// None for no snapshot.
    pub async fn manifests(
        &self,
        table: &Metadata,
        snapshot: Option<i64>,
    ) -> Result<Arc<[Manifest]>> {
        let Some(snapshot) = snapshot.map(|id| table.snapshot(id)).transpose()? else {
            return Ok(Arc::default());
        };
        let path = snapshot.manifest_list().to_owned();
        if let Some(list) = LISTS.get(&path) {
            return Ok(list);
        }
        let list: Arc<[_]> = list::decode(&self.get(&path).await?)
            .map_err(|problem| damaged(&path, problem))?
            .into();
        let files = snapshot
            .summary()
            .additional_properties
            .get("total-data-files");
        if list.is_empty() && files.is_some_and(|count| count != "0") {
            return Err(damaged(
                &path,
                "it lists nothing, though its snapshot has files",
            ));
        }
        LISTS.insert(path, Arc::clone(&list), (list.len() + 1) * BYTES_PER_RECORD);
        Ok(list)
    }

    pub async fn entries(&self, table: &Metadata, manifest: &Manifest) -> Result<Entries> {
        let key = (manifest.path.clone(), manifest.snapshot, manifest.sequence);
        if let Some(entries) = ENTRIES.get(&key) {
            return Ok(entries);
        }
        let (content, types, listed) = (
            self.get(&manifest.path).await?,
            table.partition_types(manifest.spec)?,
            manifest.clone(),
        );
        let decoded =
            tokio::task::spawn_blocking(move || entries::decode(&content, &listed, &types));
        let entries = decoded
            .await
            .unwrap_or_else(|_| Err("it is damaged".to_owned()));
        let entries: Entries = entries
            .map_err(|problem| damaged(&manifest.path, problem))?
            .into();
        let bytes = entries
            .iter()
            .map(|it| BYTES_PER_RECORD + it.file.metrics.len() * BYTES_PER_COLUMN);
        ENTRIES.insert(
            key,
            Arc::clone(&entries),
            bytes.sum::<usize>() + BYTES_PER_RECORD,
        );
        Ok(entries)
    }

    /// In the order of the manifests.
    pub async fn entries_of_all(
        &self,
        table: &Metadata,
        manifests: Vec<&Manifest>,
    ) -> Result<Vec<Entries>> {
        let reads: Vec<_> = manifests
            .into_iter()
            .map(|it| self.entries(table, it))
            .collect();
        stream::iter(reads)
            .buffered(CONCURRENT_REQUESTS)
            .try_collect()
            .await
    }
}
