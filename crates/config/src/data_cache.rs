//! A node's settings for its cache of what it reads from S3 and HDFS.

use std::path::{Path, PathBuf};

use crate::{DataSize, Properties, Result};

#[derive(Debug, Clone)]
pub struct DataCacheConfig {
    pub max_memory: u64,
    pub max_disk: u64,
    pub folder: PathBuf,
}

impl DataCacheConfig {
    pub(crate) fn take(
        config: &mut Properties,
        dir: &Path,
        data_dir: &Path,
        node_memory: u64,
    ) -> Result<Self> {
        let folder = config.text("data-cache.path");
        let mut size =
            |key, default| Ok(config.parsed(key)?.map_or(default, |DataSize(bytes)| bytes));
        Ok(Self {
            max_memory: size("data-cache.max-memory", node_memory / 8)?,
            max_disk: size("data-cache.max-disk", 10 << 30)?,
            folder: folder.map_or_else(|| data_dir.join("cache"), |path| dir.join(path)),
        })
    }
}
