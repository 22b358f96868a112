//! A coordinator's settings for sparse indexes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{DataSize, Properties, Result, TimeSpan};

#[derive(Clone)]
pub struct IndexConfig {
    /// Whether queries use them.
    pub enabled: bool,
    /// A path or URL; `None` for a folder in `node.data-dir`.
    pub uri: Option<String>,
    /// The file with the keys for S3 or HDFS.
    pub profile: Option<PathBuf>,
    pub max_memory: u64,
    /// `None` leaves new files to `UPDATE INDEX`.
    pub catch_up_interval: Option<Duration>,
}

impl IndexConfig {
    pub const URI: &str = "hetu.heuristicindex.indexstore.uri";

    pub(crate) fn take(config: &mut Properties, dir: &Path, node_memory: u64) -> Result<Self> {
        let profile = config.text("hetu.heuristicindex.indexstore.filesystem.profile");
        let max_memory = config.parsed("hetu.heuristicindex.filter.cache.max-memory")?;
        let interval = config.parsed("hetu.heuristicindex.catch-up-interval")?;
        let interval = interval.map_or(Duration::from_secs(60), |TimeSpan(time)| time);
        Ok(Self {
            enabled: config
                .flag("hetu.heuristicindex.filter.enabled")?
                .unwrap_or(true),
            uri: config.text(Self::URI),
            profile: profile.map(|name| dir.join(format!("filesystem/{name}.properties"))),
            max_memory: max_memory.map_or(node_memory / 8, |DataSize(bytes)| bytes),
            catch_up_interval: Some(interval).filter(|it| !it.is_zero()),
        })
    }
}
