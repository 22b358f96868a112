//! Writes rows to files in a write's hidden folder, on a worker.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use tributary_lake::FileWriter;
use tributary_spi::{BatchStream, Error, Result};
use uuid::Uuid;

use super::{Fragment, Write};
use crate::Hive;
use crate::journal::Journal;
use crate::partitions::spelled;

impl Hive {
    pub async fn stage(&self, write: Write, mut rows: BatchStream) -> Result<Vec<Bytes>> {
        let (settings, groups_of) = (self.file_settings(&write), write.grouping()?);
        let (staging, extension) = (
            Journal::of(&self.lake, &write.record)?.staging(&write.id)?,
            settings.extension(),
        );
        let place = |group: &[ScalarValue]| {
            let bucket = match group
                .last()
                .filter(|_| write.record.storage.buckets.is_some())
            {
                Some(ScalarValue::UInt32(Some(bucket))) => format!("0{bucket:05}_0_"),
                _ => String::new(),
            };
            staging.join(&format!(
                "{bucket}{}-{}{extension}",
                write.id,
                Uuid::new_v4().simple()
            ))
        };
        let mut writer = FileWriter::new(Arc::clone(&self.lake), settings);
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch, &groups_of(&batch)?, &place).await?;
        }
        let keys = &write.columns[write.record.storage.columns.len()..];
        let mut fragments = Vec::new();
        for file in writer.finish().await? {
            let values = keys
                .iter()
                .zip(&file.group)
                .map(|(key, value)| spelled(&value.to_array()?, &key.ty));
            let fragment = Fragment {
                partition: values.collect::<Result<_>>()?,
                file: file.location,
            };
            fragments.push(
                serde_json::to_vec(&fragment)
                    .map_err(Error::internal)?
                    .into(),
            );
        }
        Ok(fragments)
    }
}
