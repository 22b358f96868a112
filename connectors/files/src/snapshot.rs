//! A table as one listing showed it.
//!
//! A query lists a table once. What follows from that listing is kept under the table's version,
//! where the query's estimates and splits find it, as do later queries while no file has changed.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use tributary_lake::{DataFile, FileEntry, Format, Lake, Location};
use tributary_spi::{Cache, Column, Error, ErrorCode, Result, Table, Version};

use crate::metadata::Listing;
use crate::partitions::{PartitionColumn, partition_columns};

const CACHE_BYTES: usize = 64 << 20;
/// About what a file or a column takes in memory.
const ITEM_BYTES: usize = 512;

pub struct Snapshot {
    pub version: Version,
    pub columns: Vec<Column>,
    pub first_partition_column: usize,
    pub files: Vec<Arc<DataFile>>,
    pub text_row_bytes: Option<u64>,
}

impl Snapshot {
    pub fn memory_size(&self) -> usize {
        (self.files.len() + self.columns.len()) * ITEM_BYTES
    }
}

pub struct Snapshots {
    lake: Arc<Lake>,
    by_version: Cache<Version, Arc<Snapshot>>,
}

impl Snapshots {
    pub fn new(lake: Arc<Lake>) -> Self {
        Self {
            lake,
            by_version: Cache::new("file_tables", CACHE_BYTES),
        }
    }

    pub async fn of_listing(&self, listing: Listing) -> Result<Arc<Snapshot>> {
        let version = version(&listing);
        if let Some(snapshot) = self.by_version.get(&version) {
            return Ok(snapshot);
        }
        let snapshot = Arc::new(self.build(listing, version.clone()).await?);
        self.by_version
            .insert(version, Arc::clone(&snapshot), snapshot.memory_size());
        Ok(snapshot)
    }

    /// The snapshot that `table` was made from or, once that is forgotten, a new one with its columns.
    pub async fn of_table(&self, table: &Table, location: &Location) -> Result<Arc<Snapshot>> {
        if let Some(snapshot) = table
            .version
            .as_ref()
            .and_then(|version| self.by_version.get(version))
        {
            return Ok(snapshot);
        }
        let changed = || {
            Error::new(
                ErrorCode::HivePartitionSchemaMismatch,
                format!("The columns of {location} changed while the query ran"),
            )
        };
        let listing = Listing::at(self.lake.storage(), location)
            .await?
            .ok_or_else(changed)?;
        Some(self.of_listing(listing).await?)
            .filter(|snapshot| snapshot.columns == table.columns)
            .ok_or_else(changed)
    }

    async fn build(
        &self,
        Listing { location, files }: Listing,
        version: Version,
    ) -> Result<Snapshot> {
        let partitions = partition_columns(&location, &files)?;
        let mut files = data_files(files)?;
        let schema = self.lake.infer_schema(&files).await?;
        let mut columns = schema.columns;
        if columns.is_empty() {
            return Err(Error::new(
                ErrorCode::TableNotFound,
                format!("{location} is no table, since it holds no file with columns"),
            ));
        }
        // Some writers repeat the partition keys inside the files.
        columns.retain(|column| {
            partitions
                .iter()
                .all(|partition| partition.column.name != column.name)
        });
        let first_partition_column = columns.len();
        for PartitionColumn { column, values } in partitions {
            for (file, value) in files.iter_mut().zip(values) {
                file.constants.insert(columns.len(), value);
            }
            columns.push(column);
        }
        Ok(Snapshot {
            version,
            columns,
            first_partition_column,
            files: files.into_iter().map(Arc::new).collect(),
            text_row_bytes: schema.text_row_bytes,
        })
    }
}

fn version(listing: &Listing) -> Version {
    let mut digest = Sha256::new_with_prefix(listing.location.to_string());
    for file in &listing.files {
        for part in [
            "\0",
            file.location.below(&listing.location),
            "\0",
            &file.version().0,
        ] {
            digest.update(part);
        }
    }
    Version::of_digest(digest)
}

/// Refuses a file that cannot be read along with the others, since skipping it could lose rows.
fn data_files(entries: Vec<FileEntry>) -> Result<Vec<DataFile>> {
    let mut files: Vec<DataFile> = Vec::with_capacity(entries.len());
    for entry in entries {
        let refuse = |problem: &str| {
            entry.error(
                ErrorCode::HiveUnsupportedFormat,
                format_args!(
                    "{problem}. In a table's folder, a name that starts with '_' or '.' is skipped"
                ),
            )
        };
        let format = match Format::of_name(entry.location.name()) {
            Some((_, format)) => format,
            // Hive and Trino give their files no extension.
            None if !entry.location.name().contains('.') => Format::Parquet,
            None => {
                return Err(refuse(
                    "its extension is not one of Parquet, CSV or JSON lines",
                ));
            }
        };
        if let Some(first) = files
            .first()
            .filter(|first| first.format.family() != format.family())
        {
            return Err(refuse(&format!(
                "its name says {}, but that of {} says {}",
                format.family(),
                first.entry.location,
                first.format.family()
            )));
        }
        files.push(DataFile::new(entry, format));
    }
    Ok(files)
}
