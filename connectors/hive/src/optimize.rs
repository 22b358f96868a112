//! `ALTER TABLE … EXECUTE optimize`: which small files are worth merging.

use std::sync::Arc;

use itertools::Itertools;
use tributary_lake::merge_threshold;
use tributary_spi::{Error, Handle, PropertyList, Result, Session, SqlType, Table};

use crate::Hive;
use crate::buckets::bucket_of_file;
use crate::format::data_columns;
use crate::table::{Content, TableHandle};

/// Their names travel with the plan.
const MAX_FILES: usize = 20_000;

impl Hive {
    /// The table, narrowed to them.
    pub async fn small_files(
        &self,
        session: &Session,
        table: &Table,
        arguments: PropertyList,
    ) -> Result<Table> {
        let (record, threshold) = (TableHandle::changeable(table)?, merge_threshold(arguments)?);
        if self.config.malformed_text.value(session) == "NULL" {
            return Err(Error::not_supported(
                "optimize is not supported while malformed_text is NULL, since it would lose that text for good",
            ));
        }
        // With all the digits that the files have, whatever the catalog shows.
        let mut columns = data_columns(&record.storage, SqlType::MAX_TIME_PRECISION);
        columns.extend(table.columns.iter().skip(columns.len()).cloned());
        let mut listing = self
            .all_committed_files(&record, &Arc::new(table.clone()))
            .await?;
        let mut left = MAX_FILES;
        listing.retain_mut(|(partition, files)| {
            let bucket = |name: &str| {
                partition
                    .storage
                    .buckets
                    .as_ref()
                    .and_then(|_| bucket_of_file(name))
            };
            let can_be_merged = self.takes_new_files(session, &record, &partition.storage);
            files.retain(|file| can_be_merged && file.size < threshold);
            let in_bucket = files.iter().counts_by(|file| bucket(file.location.name()));
            files.retain(|file| in_bucket[&bucket(file.location.name())] > 1);
            files.truncate(left);
            left -= files.len();
            !files.is_empty()
        });
        let handle = Handle::new(&TableHandle {
            record,
            content: Content::Files(listing),
        })?;
        Ok(Table {
            handle,
            columns,
            ..table.clone()
        })
    }
}
