//! A file's footer, parsed once on each node for each version of the file.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};

use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};
use futures::FutureExt;
use tributary_spi::{Cache, Counter, Result};

use super::schema::FileSchema;
use crate::storage::OpenFile;
use crate::{FileEntry, Location, Storage};

const CACHE_BYTES: usize = 256 << 20;
/// Enough that most footers on S3 take one request.
const REMOTE_PREFETCH_BYTES: usize = 64 << 10;

static FOOTERS: LazyLock<Cache<FileEntry, Arc<Footer>>> =
    LazyLock::new(|| Cache::new("parquet_footers", CACHE_BYTES));

pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    pub schema: Arc<FileSchema>,
    page_index_read: bool,
}

impl Footer {
    pub fn cached(entry: &FileEntry) -> Option<Arc<Self>> {
        FOOTERS.peek(entry)
    }

    /// Opens the file only if its footer is not at hand, and counts the bytes toward no scan.
    pub async fn for_planning(storage: &Storage, entry: &FileEntry) -> Result<Arc<Self>> {
        match Self::cached(entry) {
            Some(footer) => Ok(footer),
            None => Self::of(&storage.open(entry, Counter::default()).await?).await,
        }
    }

    pub(crate) async fn of(file: &OpenFile) -> Result<Arc<Self>> {
        let entry = &file.entry;
        if let Some(footer) = FOOTERS.get(entry) {
            return Ok(footer);
        }
        let load = async {
            let prefetch =
                (!matches!(entry.location, Location::Local(_))).then_some(REMOTE_PREFETCH_BYTES);
            let metadata = ParquetMetaDataReader::new()
                .with_prefetch_hint(prefetch)
                .load_and_finish(file, entry.size)
                .await?;
            check_row_counts(&metadata)?;
            let schema = Arc::new(FileSchema::new(&metadata)?);
            Ok::<_, ParquetError>(Self {
                metadata: Arc::new(metadata),
                schema,
                page_index_read: false,
            })
        };
        let footer = AssertUnwindSafe(load)
            .catch_unwind()
            .await
            .map_err(|_| entry.undecodable())?;
        Ok(footer
            .map_err(|error| entry.bad_data(error))?
            .remember(entry))
    }

    /// This footer with the statistics of pages, if the file has them. Left to itself,
    /// DataFusion would parse them anew for every split.
    pub(crate) async fn with_page_index(self: Arc<Self>, file: &OpenFile) -> Result<Arc<Self>> {
        let mut chunks = self
            .metadata
            .row_groups()
            .iter()
            .flat_map(|group| group.columns());
        if self.page_index_read || !chunks.any(|chunk| chunk.column_index_offset().is_some()) {
            return Ok(self);
        }
        let metadata = ParquetMetaData::clone(&self.metadata);
        let mut reader = ParquetMetaDataReader::new_with_metadata(metadata)
            .with_page_index_policy(PageIndexPolicy::Optional);
        let metadata = reader
            .load_page_index(file)
            .await
            .and_then(|()| reader.finish());
        let metadata = Arc::new(metadata.map_err(|error| file.entry.bad_data(error))?);
        Ok(Self {
            metadata,
            schema: Arc::clone(&self.schema),
            page_index_read: true,
        }
        .remember(&file.entry))
    }

    fn remember(self, entry: &FileEntry) -> Arc<Self> {
        let footer = Arc::new(self);
        FOOTERS.insert(
            entry.clone(),
            Arc::clone(&footer),
            footer.metadata.memory_size() + footer.schema.memory_size(),
        );
        footer
    }
}

/// `count(*)` is answered from these counts, so they must at least agree with each other.
fn check_row_counts(metadata: &ParquetMetaData) -> Result<(), ParquetError> {
    let sum = metadata.row_groups().iter().try_fold(0_i64, |sum, group| {
        sum.checked_add(group.num_rows()).filter(|new| *new >= sum)
    });
    if sum != Some(metadata.file_metadata().num_rows()) {
        return Err(ParquetError::General(
            "the row counts in its footer do not add up".to_owned(),
        ));
    }
    Ok(())
}
