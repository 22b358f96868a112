//! The one scan of Parquet, CSV and JSON lines, on local disk and S3.
//!
//! Start at [`Lake`]. A connector finds a table's files with its [`Storage`] and describes each as
//! a [`DataFile`]; the lake estimates them, cuts them into splits and reads those.
//!
//! A file is read only in the version that was listed. Its columns are matched to the table's by
//! name, in any letter case. Statistics only ever skip data: no value is taken from them. Every
//! failure names the file. This crate knows nothing of how tables are found.

mod cache;
mod data_file;
mod estimate;
mod format;
mod options;
mod parquet;
mod read;
mod schema;
mod splits;
mod storage;
mod text;

use tributary_config::{ConfigError, Properties};

pub use cache::Cache;
pub use data_file::DataFile;
pub use format::Format;
pub use schema::InferredSchema;
pub use storage::{Entry, FileEntry, Location, Storage};
pub use text::parse_date;

use crate::options::Options;

/// One catalog's way to its files.
#[derive(Debug, Default)]
pub struct Lake {
    storage: Storage,
    options: Options,
}

impl Lake {
    /// Takes the keys for storage and formats out of a catalog's properties.
    pub fn new(properties: &mut Properties) -> Result<Self, ConfigError> {
        Ok(Self {
            storage: Storage::new(properties)?,
            options: Options::new(properties)?,
        })
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }
}
