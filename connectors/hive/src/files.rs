//! The files that a scan needs, and its splits.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tributary_lake::{CONCURRENT_REQUESTS, DataFile, Entry, FileEntry, Location};
use tributary_metastore::{HiveTable, Partition, partition_name};
use tributary_spi::{
    Constraint, Error, ErrorCode, Handle, LiveConstraint, Result, Scan, Session, Split,
    SplitStream, Table, Value,
};

use crate::Hive;
use crate::buckets::BucketFilter;
use crate::format::FileLayout;
use crate::journal::{Journal, write_of_file};
use crate::partitions::{known, typed_values};
use crate::table::{Content, TableHandle};

const PARTITION_ROWS_PER_SPLIT: usize = 4096;

pub type Listing = Vec<(Partition, Vec<FileEntry>)>;

impl Hive {
    pub async fn list_splits(
        self,
        session: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        readers: usize,
    ) -> Result<SplitStream> {
        let TableHandle { record, content } = TableHandle::of(&scan.table)?;
        let listing = match content {
            Content::Files(listing) => listing,
            Content::Rows => match self.cached_listing(&session, &record, &scan).await {
                Some((_, listing)) => listing,
                None => self.committed_files(&record, &scan, &constraint).await?,
            },
            Content::Partitions => {
                let named = self.partition_names(&record, &scan, 0).await?;
                let rows: Vec<_> = named.into_iter().map(|(_, values)| values).collect();
                let splits = rows
                    .chunks(PARTITION_ROWS_PER_SPLIT)
                    .map(|rows| Handle::new(&rows).map(Split::new));
                return Ok(stream::iter(splits.collect::<Vec<_>>()).boxed());
            }
        };
        let files = self.data_files(&record, listing, &scan, &constraint.current(), &session)?;
        let total_bytes = files.iter().map(|file| file.entry.size).sum();
        Ok(self.lake.splits(
            scan,
            stream::iter(files).map(Arc::new).map(Ok).boxed(),
            total_bytes,
            constraint,
            readers,
        ))
    }

    /// As [`Self::committed_files`], of every partition.
    pub async fn all_committed_files(
        &self,
        record: &HiveTable,
        table: &Arc<Table>,
    ) -> Result<Listing> {
        let whole = Scan::new(Arc::clone(table), Vec::new());
        let everything = LiveConstraint::new(Constraint::all());
        self.committed_files(record, &whole, &everything).await
    }

    /// Without those of writes that have not committed, and those that a write has replaced.
    pub async fn committed_files(
        &self,
        record: &HiveTable,
        scan: &Scan,
        constraint: &LiveConstraint,
    ) -> Result<Listing> {
        let journal = Journal::of(&self.lake, record)?;
        let mut before = journal.snapshot().await?;
        // The writes that an earlier listing showed, and that had committed by its end.
        let mut settled = None::<HashSet<String>>;
        for _ in 0..Journal::ATTEMPTS_TO_LIST {
            let named = self.needed_partitions(record, scan).await?.into_iter();
            let admitted = named.filter(|(_, values)| {
                constraint.admits(&known(record.storage.columns.len(), values))
            });
            let mut listing = self
                .list(record, &Vec::from_iter(admitted.map(|(name, _)| name)))
                .await?;
            let after = journal.snapshot().await?;
            let (is_steady, earlier) = (before.has_appends_of(&after), settled.take());
            if before.has_replacements_of(&after) {
                let write =
                    |file: &FileEntry| write_of_file(file.location.name()).map(str::to_owned);
                let is_whole = |file: &FileEntry| {
                    is_steady
                        || earlier
                            .as_ref()
                            .zip(write(file))
                            .is_none_or(|(settled, it)| settled.contains(&it))
                };
                for (_, files) in &mut listing {
                    files.retain(|file| {
                        !before.hides(&file.location)
                            && !after.hides(&file.location)
                            && is_whole(file)
                    });
                }
                if is_steady || earlier.is_some() {
                    return Ok(listing);
                }
                // An append came and went during the listing, which may have missed some of its files.
                settled = Some(
                    listing
                        .iter()
                        .flat_map(|(_, files)| files)
                        .filter_map(write)
                        .collect(),
                );
            }
            before = after;
        }
        let message = format!(
            "The files of '{}' were replaced each time that they were listed",
            record.name
        );
        Err(Error::new(ErrorCode::TransactionConflict, message))
    }

    pub async fn list(&self, record: &HiveTable, partitions: &[String]) -> Result<Listing> {
        let mut listings = Vec::new();
        for partition in self.partitions(record, partitions).await? {
            listings.push(async move {
                let files = self
                    .files_in(
                        &Location::in_metadata(&partition.storage.location)?,
                        self.config.ignore_absent_partitions,
                    )
                    .await?;
                Ok((partition, files))
            });
        }
        stream::iter(listings)
            .buffered(CONCURRENT_REQUESTS)
            .try_collect()
            .await
    }

    /// In order, without empty files and hidden names.
    pub async fn files_in(&self, root: &Location, may_be_absent: bool) -> Result<Vec<FileEntry>> {
        let (mut folders, mut files) = (vec![root.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            let entries = self.lake.storage().list_all(&folder).await?;
            if entries.is_none() && !may_be_absent {
                let message = format!("Partition location does not exist: {folder}");
                return Err(Error::new(ErrorCode::HiveFilesystemError, message));
            }
            for entry in entries
                .into_iter()
                .flatten()
                .filter(|it| !it.location().name().starts_with(['.', '_']))
            {
                match entry {
                    Entry::File(file) => files.extend((file.size > 0).then_some(file)),
                    Entry::Folder(below) => folders.extend(self.config.recursive.then_some(below)),
                }
            }
        }
        files.sort_by(|one, other| one.location.cmp(&other.location));
        Ok(files)
    }

    /// Those of the listed files that the scan needs.
    pub fn data_files(
        &self,
        record: &HiveTable,
        listing: Listing,
        scan: &Scan,
        constraint: &Constraint,
        session: &Session,
    ) -> Result<Vec<DataFile>> {
        let (keys, mut files) = (self.partition_columns(record), Vec::new());
        let mut buckets = BucketFilter::new(
            record,
            &scan.table,
            constraint,
            self.config.bucket_pruning.is_on(session),
        );
        for (
            Partition {
                values, storage, ..
            },
            entries,
        ) in listing
        {
            let name = partition_name(&record.partition_keys, &values);
            let in_partition = |error: Error| {
                error.context(format_args!("Partition '{name}' of '{}'", record.name))
            };
            let layout =
                FileLayout::new(record, &storage, &self.config, session).map_err(in_partition)?;
            let (values, folder) = (
                typed_values(&keys, &values)?,
                Location::in_metadata(&storage.location)?,
            );
            for entry in entries
                .into_iter()
                .filter(|it| buckets.admits(&storage, it.location.name()))
            {
                let path = format!(
                    "{}/{}",
                    storage.location.trim_end_matches('/'),
                    entry.location.below(&folder)
                );
                let partition = if values.is_empty() {
                    "<UNPARTITIONED>"
                } else {
                    &name
                };
                let hidden = [
                    Value::Text(path),
                    Value::Integer(entry.size as i64),
                    Value::Text(partition.to_owned()),
                ];
                let constants = (record.storage.columns.len()..)
                    .zip(values.iter().cloned().chain(hidden.map(Some)));
                let is_used = |column: &usize| {
                    scan.columns.contains(column)
                        || scan.enforced.iter().any(|(it, _)| it == column)
                };
                let file = DataFile {
                    constants: constants.filter(|(column, _)| is_used(column)).collect(),
                    matching: Arc::clone(&layout.matching),
                    ..DataFile::new(entry.clone(), layout.format_of(&entry)?)
                };
                files.extend(file.is_needed_by(scan).then_some(file));
            }
        }
        Ok(files)
    }
}
