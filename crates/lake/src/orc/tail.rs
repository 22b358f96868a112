//! The end of a file, which describes it, parsed once on each node for each version of the file.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::Fields;
use futures::FutureExt;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, StripeFooter};
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::stripe::StripeMetadata;
use tributary_spi::{Cache, Counter, Result};

use super::messages::{Ending, decode};
use super::schema;
use super::statistics::Trust;
use crate::matching::FieldIndex;
use crate::storage::OpenFile;
use crate::{FileEntry, Storage};

const CPP_WRITER: u32 = 1;
const CACHE_BYTES: usize = 128 << 20;
/// Enough that most endings take one request.
const PREFETCH_BYTES: u64 = 16 << 10;

static TAILS: LazyLock<Cache<FileEntry, Arc<Tail>>> =
    LazyLock::new(|| Cache::new("orc_footers", CACHE_BYTES));

pub struct Tail {
    pub(super) metadata: FileMetadata,
    pub(super) fields: Fields,
    pub(super) decoder_fields: Fields,
    pub(super) index: FieldIndex,
    /// Empty if the file has none.
    pub(super) stripe_statistics: Vec<proto::StripeStatistics>,
    pub(super) trust: Trust,
    /// The ids of the timestamp columns, if the file is from the library that Arrow writes with.
    pub(super) doubtful_timestamps: Vec<usize>,
    /// Of the first stripe, whose dictionaries tell how many distinct values there are.
    pub(super) encodings: Vec<proto::ColumnEncoding>,
}

impl Tail {
    pub fn is_zstd(&self) -> bool {
        let kind = self.metadata.compression().map(|it| it.compression_type());
        matches!(kind, Some(orc_rust::compression::CompressionType::Zstd))
    }

    pub fn cached(entry: &FileEntry) -> Option<Arc<Self>> {
        TAILS.peek(entry)
    }

    /// Opens the file only if its tail is not at hand, and counts the bytes toward no scan.
    pub async fn for_planning(storage: &Storage, entry: &FileEntry) -> Result<Arc<Self>> {
        match Self::cached(entry) {
            Some(tail) => Ok(tail),
            None => Self::of(&storage.open(entry, Counter::default()).await?).await,
        }
    }

    pub(super) async fn of(file: &OpenFile) -> Result<Arc<Self>> {
        let entry = &file.entry;
        if let Some(tail) = TAILS.get(entry) {
            return Ok(tail);
        }
        let loaded = AssertUnwindSafe(Self::load(file)).catch_unwind().await;
        let tail = Arc::new(loaded.map_err(|_| entry.undecodable())??);
        let chunks = (tail.metadata.stripe_metadatas().len() + 1) * tail.encodings.len().max(1);
        TAILS.insert(
            entry.clone(),
            Arc::clone(&tail),
            chunks * size_of::<proto::ColumnStatistics>(),
        );
        Ok(tail)
    }

    async fn load(file: &OpenFile) -> Result<Self> {
        let (entry, size) = (&file.entry, file.entry.size);
        let damaged = |error| entry.bad_data(error);
        let mut last = file.read(size.saturating_sub(PREFETCH_BYTES)..size).await?;
        let length = Ending::length(&last).map_err(damaged)?;
        if length > last.len() as u64 {
            last = file.read(size.saturating_sub(length)..size).await?;
        }
        let mut ending = Ending::new(&last).map_err(damaged)?;
        if ending.footer.encryption.is_some() {
            return Err(entry.bad_data("it is encrypted, which is not supported"));
        }
        schema::prepare(&mut ending.footer.types).map_err(|problem| entry.bad_data(problem))?;
        let statistics: proto::Metadata =
            decode(std::mem::take(&mut ending.metadata), ending.compression).map_err(damaged)?;
        ending.footer.statistics.clear();
        let metadata =
            read_metadata(&mut ending.to_bytes()).map_err(|error| entry.bad_data(error))?;
        let stripes = metadata.stripe_metadatas();
        let rows = stripes.iter().try_fold(0_u64, |sum, stripe| {
            sum.checked_add(stripe.number_of_rows())
        });
        if rows != Some(metadata.number_of_rows()) {
            return Err(entry.bad_data("the row counts in its footer do not add up"));
        }
        let encodings = match stripes.first() {
            Some(first) => stripe_footer(file, &metadata, first).await?.columns,
            None => Vec::new(),
        };
        let types = &ending.footer.types;
        let fields = schema::fields(types, 0, false);
        let is_doubtful = |id: &usize| {
            ending.footer.writer == Some(CPP_WRITER)
                && matches!(types[*id].kind(), Kind::Timestamp | Kind::TimestampInstant)
        };
        Ok(Self {
            doubtful_timestamps: (0..types.len()).filter(is_doubtful).collect(),
            index: FieldIndex::new(&fields),
            fields,
            decoder_fields: schema::fields(types, 0, true),
            stripe_statistics: Some(statistics.stripe_stats)
                .filter(|it| it.len() == stripes.len())
                .unwrap_or_default(),
            trust: Trust::new(&ending),
            encodings,
            metadata,
        })
    }

    /// The number by which streams and statistics name the column at a position.
    pub(super) fn column_id(&self, position: usize) -> usize {
        self.metadata.root_data_type().children()[position]
            .data_type()
            .column_index()
    }
}

pub(super) async fn stripe_footer(
    file: &OpenFile,
    metadata: &FileMetadata,
    stripe: &StripeMetadata,
) -> Result<StripeFooter> {
    let start = stripe.footer_offset();
    let stored = file
        .read(start..start.saturating_add(stripe.footer_length()))
        .await?;
    decode(stored, metadata.compression()).map_err(|error| file.entry.bad_data(error))
}
