//! The one scan and the one writer of Parquet, ORC and text files, on local disk, S3 and HDFS.
//!
//! Start at [`Lake`]. A connector finds a table's files with its [`Storage`] and describes each as
//! a [`DataFile`]; the lake estimates them, cuts them into splits and reads those. A
//! [`FileWriter`] makes new ones.
//!
//! A file is read only in the version that was listed. Its columns are matched to the table's as
//! its [`Matching`] says. Statistics only ever skip data: no value is taken from them. Every
//! failure names the file. This crate knows nothing of how tables are found, or writes committed.

mod coerce;
mod conform;
mod data_file;
mod estimate;
mod foreign_keys;
mod format;
mod indexing;
mod lines;
mod matching;
mod options;
mod orc;
mod parquet;
mod read;
mod row_groups;
mod schema;
mod splits;
mod steady_splits;
mod storage;
mod text;
mod warehouse;
mod write;

use std::path::Path;

use tributary_config::{ConfigError, Properties};

pub use data_file::{DataFile, spread};
pub use estimate::decoded_row_width;
pub use foreign_keys::FOREIGN_LAKE_KEYS;
pub use format::{Compression, Format};
pub use lines::{LineFormat, LineSyntax, parse_value, render_value};
pub use matching::{FieldId, Matching};
pub use read::constant;
pub use row_groups::decoded_width;
pub use schema::InferredSchema;
pub use splits::{Piece, SplitLimits};
pub use storage::{CONCURRENT_REQUESTS, Entry, FileEntry, Location, Storage, set_up_data_cache};
pub use text::parse_date;
pub use warehouse::Warehouse;
pub use write::{
    Codec, ColumnSummary, Encoding, FileSettings, FileWriter, OPTIMIZE_PARAMETERS, WrittenFile,
    merge_threshold,
};

use crate::options::Options;

/// One catalog's way to its files.
#[derive(Debug, Default)]
pub struct Lake {
    storage: Storage,
    options: Options,
    split_limits: SplitLimits,
}

impl Lake {
    /// For tables that declare their columns. Takes the keys for storage out of a catalog's properties.
    pub fn new(
        properties: &mut Properties,
        base_dir: &Path,
        split_limits: SplitLimits,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            storage: Storage::new(properties, base_dir)?,
            options: Options::default(),
            split_limits,
        })
    }

    /// For tables that only their files describe. Takes the keys for formats too.
    pub fn inferring(properties: &mut Properties, base_dir: &Path) -> Result<Self, ConfigError> {
        Ok(Self {
            options: Options::new(properties)?,
            ..Self::new(properties, base_dir, SplitLimits::default())?
        })
    }

    /// Whether all of a Parquet or ORC file is compressed so.
    pub async fn is_zstd(&self, file: &DataFile) -> tributary_spi::Result<bool> {
        if file.format == Format::Orc {
            return Ok(orc::Tail::for_planning(&self.storage, &file.entry)
                .await?
                .is_zstd());
        }
        let footer = parquet::Footer::for_planning(&self.storage, &file.entry).await?;
        let mut chunks = footer
            .metadata
            .row_groups()
            .iter()
            .flat_map(|it| it.columns());
        Ok(chunks.all(|it| {
            matches!(
                it.compression(),
                datafusion::parquet::basic::Compression::ZSTD(_)
            )
        }))
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }
}
