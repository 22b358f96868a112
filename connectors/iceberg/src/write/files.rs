//! Writes rows to files that nothing refers to yet, on a worker.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::filter_record_batch;
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use tributary_lake::FileWriter;
use tributary_spi::{BatchStream, Result};

use super::{Fragment, Target};
use crate::Iceberg;
use crate::layout::FileLayout;
use crate::removal::Removals;
use crate::upsert::KeyWriter;

impl Iceberg {
    pub async fn write_files(
        &self,
        target: &Target,
        layout: &FileLayout,
        mut rows: BatchStream,
    ) -> Result<Vec<Fragment>> {
        let (settings, groups_of, types) = (
            layout.settings()?,
            layout.grouping()?,
            layout.partition_types()?,
        );
        let (extension, stored_columns) = (settings.extension(), settings.schema.fields().len());
        let place = |group: &[ScalarValue]| layout.place(group, &types, &extension);
        let mut keys = match target {
            Target::Upsert(_, key) => Some(KeyWriter::new(self, key, &settings.schema)?),
            _ => None,
        };
        let (mut writer, mut removals) = (
            FileWriter::new(Arc::clone(&self.lake), settings),
            Removals::default(),
        );
        while let Some(mut batch) = rows.try_next().await? {
            if let (Target::Change(..), Some([is_added, paths, positions])) =
                (target, batch.columns().get(stored_columns..))
            {
                removals.add_rows(paths, positions)?;
                batch = filter_record_batch(&batch, is_added.as_boolean())?;
            }
            if let Some(keys) = &mut keys {
                batch = keys.take(&batch).await?;
            }
            writer.write(&batch, &groups_of(&batch)?, &place).await?;
        }
        let mut fragments = removals.into_fragments()?;
        if let Some(keys) = keys {
            fragments.extend(keys.finish().await?.map(Fragment::File));
        }
        for file in writer.finish().await? {
            fragments.push(Fragment::File(layout.describe(file)?));
        }
        Ok(fragments)
    }
}
