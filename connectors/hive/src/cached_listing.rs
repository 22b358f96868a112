//! The partitions and files of whole tables, as a recent query listed them.

use std::sync::Arc;
use std::time::Duration;

use tributary_config::{ConfigError, Properties, TimeSpan};
use tributary_lake::FileEntry;
use tributary_metastore::{HiveTable, Partition, partition_name};
use tributary_spi::{Expiring, Handle, Result, Scan, Session, TableName, Value};

use crate::Hive;
use crate::files::Listing;
use crate::partitions::{Named, is_needed, typed_values};

const USUAL_LIFETIME: Duration = Duration::from_secs(60);
/// About what a file takes in memory, and a quarter of what a partition or a table does.
const FILE_BYTES: usize = 256;
const MAX_TABLE_BYTES: usize = 32 << 20;

type WholeTable = Arc<[(Vec<Option<Value>>, Partition, Vec<FileEntry>)]>;

fn size_of(table: &WholeTable) -> usize {
    let partitions = table.iter();
    partitions
        .map(|(.., files)| (4 + files.len()) * FILE_BYTES)
        .sum()
}

#[derive(Debug)]
pub struct Caches {
    pub records: Expiring<TableName, HiveTable>,
    /// By the table's handle, so that a table which was altered is listed again. `None` for one that
    /// is too large or cannot be listed whole, so that not every query tries.
    listings: Expiring<Handle, Option<WholeTable>>,
    /// Each `*`, `schema.*` or `schema.table`.
    listed_tables: Vec<String>,
}

impl Caches {
    pub fn new(properties: &mut Properties) -> Result<Self, ConfigError> {
        let listed = properties
            .text("hive.file-status-cache-tables")
            .unwrap_or_default();
        let listed = listed.split(',').map(|name| name.trim().to_lowercase());
        let listed_tables: Vec<_> = listed.filter(|name| !name.is_empty()).collect();
        let mut time = |key| Ok(properties.parsed(key)?.map(|TimeSpan(time)| time));
        let of_records = time("hive.metastore-cache-ttl")?.unwrap_or_default();
        let of_listings = time("hive.file-status-cache-expire-time")?.unwrap_or(USUAL_LIFETIME);
        let of_listings = if listed_tables.is_empty() {
            Duration::ZERO
        } else {
            of_listings
        };
        Ok(Self {
            records: Expiring::new("table_metadata", of_records, |_| 4 * FILE_BYTES),
            listings: Expiring::new("file_listings", of_listings, |it| {
                it.as_ref().map_or(0, size_of)
            }),
            listed_tables,
        })
    }

    pub fn is_on(&self) -> bool {
        self.records.is_on() || self.listings.is_on()
    }

    fn keeps_listing_of(&self, name: &TableName) -> bool {
        let is_it = |pattern: &String| match pattern.split_once('.') {
            Some((schema, table)) => schema == name.schema && (table == "*" || table == name.table),
            None => pattern == "*",
        };
        self.listings.is_on() && self.listed_tables.iter().any(is_it)
    }
}

impl Hive {
    /// The partitions that the scan needs, with their files. `None` leaves it to list them itself.
    pub async fn cached_listing(
        &self,
        session: &Session,
        record: &HiveTable,
        scan: &Scan,
    ) -> Option<(Vec<Named>, Listing)> {
        if session.write_epoch.is_none() || !self.caches.keeps_listing_of(&scan.table.name) {
            return None;
        }
        // What fails may be a partition that this scan does not need.
        let ask = async {
            let whole = self.list_whole(record, scan).await.ok();
            Ok(Some(whole.filter(|it| size_of(it) <= MAX_TABLE_BYTES)))
        };
        let whole = self
            .caches
            .listings
            .get_or_ask(session, &scan.table.handle, ask);
        let whole = whole.await.ok()???;
        let first_key = record.storage.columns.len();
        let needed = whole
            .iter()
            .filter(|(values, ..)| is_needed(scan, first_key, values));
        let with_name = needed.map(|(values, partition, files)| {
            let name = partition_name(&record.partition_keys, &partition.values);
            ((name, values.clone()), (partition.clone(), files.clone()))
        });
        Some(with_name.unzip())
    }

    async fn list_whole(&self, record: &HiveTable, scan: &Scan) -> Result<WholeTable> {
        let keys = self.partition_columns(record);
        let listing = self
            .all_committed_files(record, &scan.table)
            .await?
            .into_iter();
        let typed = listing.map(|(partition, files)| {
            Ok((typed_values(&keys, &partition.values)?, partition, files))
        });
        typed.collect()
    }
}
