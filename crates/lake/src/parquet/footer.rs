//! A file's footer, parsed once on each node for each version of the file.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock, Weak};

use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};
use futures::FutureExt;
use parking_lot::Mutex;
use tributary_spi::{Cache, Counter, Result};

use super::schema::FileSchema;
use crate::storage::OpenFile;
use crate::{FileEntry, Location, Storage};

const CACHE_BYTES: usize = 256 << 20;
const RECENT_SCHEMAS: usize = 32;
/// Enough that most footers on S3 take one request.
const REMOTE_PREFETCH_BYTES: usize = 64 << 10;

static FOOTERS: LazyLock<Cache<FileEntry, Arc<Footer>>> =
    LazyLock::new(|| Cache::new("parquet_footers", CACHE_BYTES));

pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    pub schema: Arc<FileSchema>,
    pub has_bloom_filters: bool,
    /// Whether the file has statistics of pages that are not in `metadata` yet.
    lacks_page_index: bool,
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
            let chunks = || metadata.row_groups().iter().flat_map(|it| it.columns());
            let has_bloom_filters = chunks().any(|it| it.bloom_filter_offset().is_some());
            let lacks_page_index = chunks().any(|it| it.column_index_offset().is_some());
            Ok::<_, ParquetError>(Self {
                schema: shared(FileSchema::new(&metadata)?),
                metadata: Arc::new(metadata),
                has_bloom_filters,
                lacks_page_index,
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
        if !self.lacks_page_index {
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
            has_bloom_filters: self.has_bloom_filters,
            lacks_page_index: false,
        }
        .remember(&file.entry))
    }

    fn remember(self, entry: &FileEntry) -> Arc<Self> {
        let schema_bytes = self.schema.memory_size() / Arc::strong_count(&self.schema);
        let bytes = self.metadata.memory_size() + schema_bytes;
        let footer = Arc::new(self);
        FOOTERS.insert(entry.clone(), Arc::clone(&footer), bytes);
        footer
    }
}

/// A table's files mostly have one schema. A single copy takes less room, and stays in the CPU's cache.
fn shared(schema: FileSchema) -> Arc<FileSchema> {
    static RECENT: Mutex<VecDeque<Weak<FileSchema>>> = Mutex::new(VecDeque::new());
    let mut recent = RECENT.lock();
    let same = (recent.iter().filter_map(Weak::upgrade)).find(|it| it.is_same_as(&schema));
    same.unwrap_or_else(|| {
        let schema = Arc::new(schema);
        recent.truncate(RECENT_SCHEMAS - 1);
        recent.push_front(Arc::downgrade(&schema));
        schema
    })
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

#[cfg(test)]
mod tests {
    use datafusion::parquet::file::metadata::{
        ColumnChunkMetaData, FileMetaData, RowGroupMetaData,
    };
    use datafusion::parquet::file::statistics::Statistics;
    use datafusion::parquet::schema::parser::parse_message_type;
    use datafusion::parquet::schema::types::SchemaDescriptor;

    use super::*;

    fn schema_of(column: &str, statistics: Option<Statistics>) -> Arc<FileSchema> {
        let message = parse_message_type(&format!("message m {{ {column}; }}")).unwrap();
        let descriptor = Arc::new(SchemaDescriptor::new(Arc::new(message)));
        let groups = statistics.map(|statistics| {
            let chunk =
                ColumnChunkMetaData::builder(descriptor.column(0)).set_statistics(statistics);
            let group = RowGroupMetaData::builder(Arc::clone(&descriptor));
            group
                .add_column_metadata(chunk.build().unwrap())
                .build()
                .unwrap()
        });
        let file = FileMetaData::new(1, 0, None, None, descriptor, None);
        shared(FileSchema::new(&ParquetMetaData::new(file, Vec::from_iter(groups))).unwrap())
    }

    #[test]
    fn only_files_that_are_read_alike_share_a_schema() {
        let bounded = |high, nulls| {
            Some(Statistics::double(
                Some(0.0),
                Some(high),
                None,
                nulls,
                false,
            ))
        };
        let all = || {
            [
                schema_of("optional binary a (UTF8)", None),
                schema_of("optional binary a (JSON)", None),
                schema_of("optional binary A (UTF8)", None),
                schema_of("optional binary a (UTF8) = 1", None),
                schema_of("optional binary a (UTF8) = 2", None),
                schema_of("required binary a (UTF8)", None),
                schema_of("optional double a", bounded(1.0, Some(0))),
                schema_of("optional double a", bounded(f64::NAN, Some(0))),
                schema_of("optional double a", bounded(1.0, None)),
            ]
        };
        let (first, again) = (all(), all());
        for (position, one) in first.iter().enumerate() {
            let same = again.iter().map(|other| Arc::ptr_eq(one, other));
            assert!(
                same.eq((0..first.len()).map(|it| it == position)),
                "{position}"
            );
        }
    }
}
