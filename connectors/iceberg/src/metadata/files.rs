//! Reads and writes the files that describe tables.

use std::io::{Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use tributary_lake::{Lake, Location};
use tributary_spi::{Error, Result};
use uuid::Uuid;

use super::{CACHE, Metadata, damaged};
use crate::invalid_metadata;

#[derive(Debug, Clone)]
pub struct MetadataFiles {
    lake: Arc<Lake>,
}

impl MetadataFiles {
    pub fn new(lake: Arc<Lake>) -> Self {
        Self { lake }
    }

    pub async fn get(&self, file: &str) -> Result<Bytes> {
        let content = self
            .lake
            .storage()
            .get(&Location::in_metadata(file)?)
            .await?;
        content.ok_or_else(|| damaged(file, "it does not exist"))
    }

    pub async fn put(&self, file: &str, content: Vec<u8>) -> Result<()> {
        self.lake
            .storage()
            .put(&Location::in_metadata(file)?, content.into())
            .await
    }

    /// For files that no table refers to.
    pub async fn discard(&self, files: &[String]) {
        let files: Vec<_> = files
            .iter()
            .filter_map(|it| Location::in_metadata(it).ok())
            .collect();
        self.lake.storage().discard(&files).await;
    }

    pub async fn metadata(&self, file: &str) -> Result<Metadata> {
        if let Some(metadata) = CACHE.get(&file.to_owned()) {
            return Ok(metadata);
        }
        let content = self.get(file).await?;
        if !file.ends_with(".gz.metadata.json") && !file.ends_with(".gz") {
            return Metadata::parse(file, &content);
        }
        let mut json = Vec::new();
        MultiGzDecoder::new(&*content)
            .read_to_end(&mut json)
            .map_err(|error| damaged(file, error))?;
        Metadata::parse(file, &json)
    }

    /// Writes the file that follows `base`'s, and returns where.
    pub async fn write_metadata(&self, base: &Metadata, next: &Metadata) -> Result<String> {
        let number = |file: &str| {
            file.rsplit('/')
                .next()?
                .split('-')
                .next()?
                .parse::<u32>()
                .ok()?
                .checked_add(1)
        };
        let number = base.file.as_deref().and_then(number).unwrap_or_default();
        let mut json = serde_json::to_value(&*next.table).map_err(invalid_metadata)?;
        json["refs"] = serde_json::json!(base.references_with_main(next.current_snapshot_id()));
        let (mut content, mut suffix) = (json.to_string().into_bytes(), "");
        if next
            .property::<String>("write.metadata.compression-codec")?
            .as_deref()
            == Some("gzip")
        {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
            content = encoder
                .write_all(&content)
                .and_then(|()| encoder.finish())
                .map_err(Error::internal)?;
            suffix = ".gz";
        }
        let file = format!(
            "{}/{number:05}-{}{suffix}.metadata.json",
            next.folder("metadata"),
            Uuid::new_v4()
        );
        self.put(&file, content).await?;
        Ok(file)
    }
}
