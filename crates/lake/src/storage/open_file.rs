//! Reads ranges of one version of a file, from its store or through the data cache.

use std::ops::Range;

use bytes::Bytes;
use tributary_spi::{Counter, Result};

use super::data_cache::CachedFile;
use super::{FileEntry, Location, Storage, hdfs, local, s3};

impl Storage {
    /// As `open`, to read a table's rows. `is_cached` overrides the catalog.
    pub(crate) async fn open_data(
        &self,
        entry: &FileEntry,
        bytes_read: Counter,
        is_cached: Option<bool>,
    ) -> Result<OpenFile> {
        let cached = match &entry.location {
            _ if !is_cached.unwrap_or(self.is_cached) => None,
            Location::Local(_) => None,
            Location::S3 { .. } => CachedFile::new(entry, self.s3.endpoint()),
            // Without a name node's name, catalogs may mean different clusters.
            Location::Hdfs { name_node, .. } if name_node.is_empty() => None,
            Location::Hdfs { .. } => CachedFile::new(entry, ""),
        };
        Ok(OpenFile {
            cached,
            ..self.open(entry, bytes_read).await?
        })
    }

    /// Adds every byte that is fetched to `bytes_read`.
    pub(crate) async fn open(&self, entry: &FileEntry, bytes_read: Counter) -> Result<OpenFile> {
        let source = match &entry.location {
            Location::Local(path) => Source::Local(local::open(path, entry)?),
            Location::S3 { bucket, key } => Source::S3(self.s3.bucket(bucket)?, key.clone()),
            Location::Hdfs { name_node, key } => {
                Source::Hdfs(Box::new(self.hdfs.at(name_node, key)?.open(entry).await?))
            }
        };
        Ok(OpenFile {
            entry: entry.clone(),
            source,
            cached: None,
            bytes_read,
        })
    }
}

/// Reads fail once the file is no longer the version in `entry`.
pub(crate) struct OpenFile {
    pub entry: FileEntry,
    source: Source,
    cached: Option<CachedFile>,
    bytes_read: Counter,
}

impl std::fmt::Debug for OpenFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "OpenFile({})", self.entry.location)
    }
}

enum Source {
    Local(local::LocalFile),
    S3(s3::Bucket, String),
    Hdfs(Box<hdfs_native::file::FileReader>),
}

impl OpenFile {
    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        match &self.cached {
            Some(cached) => Ok(cached
                .read(&[range], |it| self.fetch(it))
                .await?
                .pop()
                .unwrap_or_default()),
            None => self.fetch(range).await,
        }
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = match &self.source {
            _ if range.is_empty() => Bytes::new(),
            Source::Local(file) => file.read(&self.entry, range)?,
            Source::S3(bucket, key) => bucket.read(key, &self.entry, range).await?,
            Source::Hdfs(file) => hdfs::read(file, &self.entry, range).await?,
        };
        self.bytes_read.add(bytes.len() as u64);
        Ok(bytes)
    }

    pub async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if !matches!(self.source, Source::Local(_)) {
            ranges.iter().try_for_each(|range| self.check(range))?;
            let fetch = |range| self.fetch(range);
            return match &self.cached {
                Some(cached) => cached.read(ranges, fetch).await,
                None => object_store::coalesce_ranges(ranges, fetch, s3::MAX_GAP_TO_READ).await,
            };
        }
        let mut parts = Vec::with_capacity(ranges.len());
        for range in ranges {
            parts.push(self.read(range.clone()).await?);
        }
        Ok(parts)
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.entry.size {
            return Err(self.entry.bad_data(format_args!(
                "it refers to bytes {range:?}, but has only {}",
                self.entry.size
            )));
        }
        Ok(())
    }
}
