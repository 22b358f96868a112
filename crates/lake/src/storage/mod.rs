//! Lists and reads files on local disk, S3 and HDFS.

mod block_folder;
mod block_hosts;
mod changes;
mod data_cache;
mod hdfs;
mod local;
mod location;
mod open_file;
mod s3;
mod s3_config;

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tributary_config::{ConfigError, Properties};
use tributary_spi::{Counter, Error, ErrorCode, Result, Version};

pub(crate) use block_hosts::Blocks;
pub(crate) use changes::Upload;
pub use data_cache::set_up_data_cache;
pub use location::Location;
pub(crate) use open_file::OpenFile;

/// How many files are read at once to plan a query.
pub const CONCURRENT_REQUESTS: usize = 32;
/// A file may be replaced between finding it and reading it.
const ATTEMPTS_TO_GET: usize = 5;
/// How many threads go through the folders of one local table, and how few are worth a thread.
const MOST_WALKERS: usize = 4;
const FEWEST_FOLDERS: usize = 64;

/// One version of a file.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileEntry {
    pub location: Location,
    pub size: u64,
    /// An object's etag, or the times at which a file was changed. Empty if only the size is known.
    tag: String,
}

impl FileEntry {
    /// A file that a table's metadata names, and that is never written again.
    pub fn immutable(location: Location, size: u64) -> Self {
        let tag = String::new();
        Self {
            location,
            size,
            tag,
        }
    }

    pub fn version(&self) -> Version {
        Version(format!("{}-{}", self.size, self.tag))
    }

    /// Gives the parts that tell this version of this file from any other. Indexes store their digest.
    pub(crate) fn identify(&self, add: &mut impl FnMut(&[u8])) {
        let (store, name) = match &self.location {
            Location::Local(_) => ("file", ""),
            Location::S3 { bucket, .. } => ("s3", bucket.as_str()),
            Location::Hdfs { name_node, .. } => ("hdfs", name_node.as_str()),
        };
        for part in [store, name, self.location.path(), &self.tag] {
            add(part.as_bytes());
        }
        add(&self.size.to_le_bytes());
    }

    pub fn error(&self, code: ErrorCode, problem: impl Display) -> Error {
        Error::new(code, format!("Cannot read {}: {problem}", self.location))
    }

    /// Blames the file's content, unless a decoder is only passing on an error of storage.
    pub fn bad_data(&self, problem: impl Display) -> Error {
        let problem = problem.to_string();
        Error::from_envelope(&problem)
            .unwrap_or_else(|| self.error(ErrorCode::HiveBadData, problem))
    }

    /// For a panic in a decoder.
    pub(crate) fn undecodable(&self) -> Error {
        self.bad_data("it is damaged in a way that stopped the decoder")
    }

    /// Fails unless the file, as it was just found, is this version.
    fn check(&self, size: u64, tag: &str) -> Result<()> {
        match (self.tag.is_empty(), size == self.size) {
            (true, true) => Ok(()),
            (true, false) => Err(self.bad_data(format_args!(
                "it has {size} bytes, where its table says {}",
                self.size
            ))),
            (false, true) if tag == self.tag => Ok(()),
            (false, _) => Err(self.changed()),
        }
    }

    fn changed(&self) -> Error {
        self.error(
            ErrorCode::HiveCannotOpenSplit,
            "it changed after the query listed it",
        )
    }
}

#[derive(Debug, Clone)]
pub enum Entry {
    Folder(Location),
    File(FileEntry),
}

impl Entry {
    pub fn location(&self) -> &Location {
        match self {
            Self::Folder(location) | Self::File(FileEntry { location, .. }) => location,
        }
    }

    pub fn into_file(self) -> Option<FileEntry> {
        match self {
            Self::Folder(_) => None,
            Self::File(file) => Some(file),
        }
    }

    fn is_listed(&self) -> bool {
        match self {
            Self::Folder(location) => !is_hidden(location.name()),
            Self::File(file) => file.size > 0 && !is_hidden(file.location.name()),
        }
    }
}

/// Writers keep their markers and unfinished work under such names. `_key=value` is a partition.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// Listings leave out empty files and hidden names.
#[derive(Debug, Default)]
pub struct Storage {
    s3: s3::S3,
    hdfs: hdfs::Hdfs,
    /// Whether all its tables are read through the data cache.
    is_cached: bool,
}

impl Storage {
    /// Takes the keys for S3 and HDFS.
    pub fn new(properties: &mut Properties, base_dir: &Path) -> Result<Self, ConfigError> {
        Ok(Self {
            s3: s3::S3::new(s3_config::S3Config::new(properties)?),
            hdfs: hdfs::Hdfs::new(properties, base_dir)?,
            is_cached: properties.flag("fs.cache.enabled")?.unwrap_or(false),
        })
    }

    /// What is at a location, whatever its name.
    pub async fn entry(&self, location: &Location) -> Result<Option<Entry>> {
        match location.clone() {
            Location::Local(path) => blocking(move || local::entry(&path)).await,
            Location::S3 { bucket, key } => self.s3.bucket(&bucket)?.entry(&key).await,
            Location::Hdfs { name_node, key } => self.hdfs.at(&name_node, &key)?.entry().await,
        }
    }

    /// The files and folders directly in a folder.
    pub async fn list(&self, folder: &Location) -> Result<Vec<Entry>> {
        let mut entries = match folder.clone() {
            Location::Local(path) => blocking(move || local::list(&path)).await?,
            Location::S3 { bucket, key } => self.s3.bucket(&bucket)?.list(&key).await?,
            Location::Hdfs { .. } => self
                .list_all(folder)
                .await?
                .ok_or_else(|| no_folder(folder))?,
        };
        entries.retain(Entry::is_listed);
        Ok(entries)
    }

    /// As `list`, with hidden names and empty files. `None` if there is no such folder; on S3
    /// there always is.
    pub async fn list_all(&self, folder: &Location) -> Result<Option<Vec<Entry>>> {
        match folder.clone() {
            Location::Local(path) => blocking(move || local::list_all(&path)).await,
            Location::S3 { bucket, key } => self.s3.bucket(&bucket)?.list(&key).await.map(Some),
            Location::Hdfs { name_node, key } => self.hdfs.at(&name_node, &key)?.list(false).await,
        }
    }

    /// All of a small file, in whichever version it now is. `None` if there is no such file.
    pub async fn get(&self, location: &Location) -> Result<Option<Bytes>> {
        let mut attempts_left = ATTEMPTS_TO_GET;
        loop {
            let Some(Entry::File(entry)) = self.entry(location).await? else {
                return Ok(None);
            };
            attempts_left -= 1;
            match self.read_whole(&entry).await {
                Err(error) if error.code == ErrorCode::HiveCannotOpenSplit && attempts_left > 0 => {
                }
                outcome => return outcome.map(Some),
            }
        }
    }

    pub async fn read_whole(&self, entry: &FileEntry) -> Result<Bytes> {
        self.open(entry, Counter::default())
            .await?
            .read(0..entry.size)
            .await
    }

    pub async fn read_ranges(
        &self,
        entry: &FileEntry,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        self.open(entry, Counter::default())
            .await?
            .read_ranges(ranges)
            .await
    }

    /// The files at any depth below a folder, in order.
    pub async fn walk(&self, folder: &Location) -> Result<Vec<FileEntry>> {
        let mut files = match folder.clone() {
            Location::Local(path) => walk_local(path).await?,
            Location::S3 { bucket, key } => self.s3.bucket(&bucket)?.walk(&key).await?,
            Location::Hdfs { name_node, key } => {
                let entries = self.hdfs.at(&name_node, &key)?.list(true).await?;
                let entries = entries.ok_or_else(|| no_folder(folder))?;
                entries.into_iter().filter_map(Entry::into_file).collect()
            }
        };
        files
            .retain(|file| file.size > 0 && !file.location.below(folder).split('/').any(is_hidden));
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// In milliseconds since 1970; `None` if it is gone.
    pub async fn modified(&self, file: &FileEntry) -> Result<Option<i64>> {
        match &file.location {
            Location::Local(path) => {
                let time = std::fs::metadata(path).and_then(|it| it.modified()).ok();
                Ok(time.map(|it| chrono::DateTime::<chrono::Utc>::from(it).timestamp_millis()))
            }
            Location::S3 { bucket, key } => self.s3.bucket(bucket)?.modified(key).await,
            Location::Hdfs { .. } => Ok(file.tag.parse().ok()),
        }
    }

    pub(crate) fn prefers_workers(&self) -> bool {
        self.is_cached || self.hdfs.hosts.can_be_asked()
    }

    /// Empty unless it is known where they are stored.
    pub(crate) async fn blocks(&self, entry: &FileEntry) -> Blocks {
        self.hdfs.hosts.blocks(entry).await
    }
}

async fn walk_local(root: PathBuf) -> Result<Vec<FileEntry>> {
    let (folders, mut files) = blocking(move || local::folders_and_files(&root)).await?;
    let share = folders.len().div_ceil(MOST_WALKERS).max(FEWEST_FOLDERS);
    let shares = folders.chunks(share).map(<[_]>::to_vec);
    let walks = Vec::from_iter(shares.map(|folders| blocking(move || local::walk(folders))));
    files.extend(try_join_all(walks).await?.into_iter().flatten());
    Ok(files)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await.map_err(Error::internal)?
}

fn cannot_list(location: impl Display, problem: impl Display) -> Error {
    Error::new(
        ErrorCode::HiveFilesystemError,
        format!("Cannot list {location}: {problem}"),
    )
}

fn no_folder(folder: &Location) -> Error {
    cannot_list(folder, "it does not exist")
}

fn cannot_write(location: &Location, problem: impl Display) -> Error {
    Error::new(
        ErrorCode::HiveFilesystemError,
        format!("Cannot write {location}: {problem}"),
    )
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[tokio::test]
    async fn a_walk_of_many_folders_finds_each_file_as_it_is_found_alone() {
        let scratch = tempfile::tempdir().unwrap();
        let (root, elsewhere) = (
            scratch.path().join("table"),
            scratch.path().join("elsewhere"),
        );
        let mut paths = vec![root.join("top"), elsewhere.join("file")];
        paths.extend((0..301).map(|day| root.join(format!("day={day}/hour=0/file"))));
        for path in &paths {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "rows").unwrap();
        }
        symlink(&elsewhere, root.join("linked")).unwrap();
        symlink(elsewhere.join("file"), root.join("day=7/link")).unwrap();
        paths[1] = root.join("linked/file");
        paths.push(root.join("day=7/link"));
        paths.sort();

        let (storage, mut expected) = (Storage::default(), Vec::new());
        for path in paths {
            let entry = storage.entry(&Location::Local(path)).await.unwrap();
            expected.push(entry.unwrap().into_file().unwrap());
        }
        let table = Location::Local(root.clone());
        assert_eq!(storage.walk(&table).await.unwrap(), expected);

        symlink("nowhere", root.join("day=300/broken")).unwrap();
        let error = storage.walk(&table).await.unwrap_err();
        assert!(error.message.contains("day=300/broken"), "{error}");
    }
}
