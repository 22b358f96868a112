//! A commit to a catalog that holds nothing but the location of the metadata file.

use iceberg::spec::TableMetadataBuildResult;
use tributary_spi::{ErrorCode, Result};

use crate::metadata::{Metadata, MetadataFiles};

impl MetadataFiles {
    /// Writes the next file. `swap` then points the catalog at it, if it still points at `base`.
    pub(super) async fn commit<F>(
        &self,
        base: &Metadata,
        next: TableMetadataBuildResult,
        swap: impl FnOnce(String, Metadata) -> F,
    ) -> Result<bool>
    where
        F: Future<Output = Result<bool>>,
    {
        let metadata = Metadata::unborn(next.metadata);
        let drops_old_files =
            metadata.property("write.metadata.delete-after-commit.enabled")? == Some(true);
        let file = self.write_metadata(base, &metadata).await?;
        let outcome = swap(file.clone(), metadata).await;
        let needless = match &outcome {
            Ok(true) if drops_old_files => next
                .expired_metadata_logs
                .into_iter()
                .map(|it| it.metadata_file)
                .collect(),
            Ok(true) => Vec::new(),
            Err(error) if error.code == ErrorCode::OutcomeUnknown => Vec::new(),
            _ => vec![file],
        };
        self.discard(&needless).await;
        outcome
    }
}
