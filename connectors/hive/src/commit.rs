//! Moves a write's staged files into its table.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use tributary_lake::{CONCURRENT_REQUESTS, Location};
use tributary_metastore::{Descriptor, HiveTable, Parameters, Partition, partition_name};
use tributary_spi::{Error, ErrorCode, Result, Session};

use crate::Hive;
use crate::format::FileLayout;
use crate::journal::{Journal, JournalEntry, Pending, Snapshot, replaced_by_another};
use crate::write::{Fragment, Mode, Write};

/// A table parameter. The table does not exist while the journal has that write as pending.
const CREATED_BY: &str = "tributary.created-by-write";
/// Hive answers `count(*)` from these, so they must not outlast the rows that were counted.
const STATISTICS: [&str; 5] = [
    "COLUMN_STATS_ACCURATE",
    "numFiles",
    "numRows",
    "rawDataSize",
    "totalSize",
];
const SPARK_STATISTICS: &str = "spark.sql.statistics.";

#[derive(Default)]
struct Changes {
    staged: Vec<Location>,
    /// Where each of those goes.
    added: Vec<Location>,
    replaced: Vec<Location>,
    /// Those that are to hold nothing but what is added.
    own_folders: Vec<Location>,
    new_partitions: Vec<Partition>,
    changed_partitions: Vec<Partition>,
}

impl Hive {
    pub async fn unfinished_creation(&self, record: &HiveTable) -> Result<Option<JournalEntry>> {
        let Some(write) = record.parameters.get(CREATED_BY) else {
            return Ok(None);
        };
        Ok(Journal::of(&self.lake, record)?
            .entry(write)
            .await?
            .filter(JournalEntry::is_pending))
    }

    pub async fn discard_staged(&self, write: &Write) -> Result<()> {
        let storage = self.lake.storage();
        storage
            .delete_folder(&Journal::of(&self.lake, &write.record)?.staging(&write.id)?)
            .await
    }

    pub async fn commit(
        &self,
        session: &Session,
        mut write: Write,
        fragments: Vec<Bytes>,
    ) -> Result<()> {
        if write.mode == Mode::Create && fragments.is_empty() {
            self.lake
                .storage()
                .make_folder(&Location::in_metadata(&write.record.storage.location)?)
                .await?;
            return self.metastore.create_table(&write.record).await;
        }
        let journal = Journal::of(&self.lake, &write.record)?;
        let changes = match self.changes(session, &mut write, &journal, fragments).await {
            Ok(changes) => changes,
            Err(error) => return self.discard_staged(&write).await.and(Err(error)),
        };
        let mut pending = journal
            .begin(&write.id, &changes.added, &changes.replaced)
            .await?;
        let Err(error) = self.apply(&write, &changes, &mut pending).await else {
            return pending.commit().await;
        };
        // The entry must stay for as long as there is a table for it to hide.
        if write.mode == Mode::Create
            && let Some(record) = self.metastore.table(&write.record.name).await?
            && record.parameters.get(CREATED_BY) == Some(&write.id)
        {
            self.metastore.drop_table(&record).await?;
        }
        pending.undo().await;
        Err(error)
    }

    async fn changes(
        &self,
        session: &Session,
        write: &mut Write,
        journal: &Journal,
        fragments: Vec<Bytes>,
    ) -> Result<Changes> {
        journal.recover().await?;
        if write.mode == Mode::Create {
            write
                .record
                .parameters
                .insert(CREATED_BY.to_owned(), write.id.clone());
        } else {
            let current = self.metastore.table(&write.record.name).await?;
            let is_as_before = |it: &HiveTable| {
                it.storage == write.record.storage
                    && it.partition_keys == write.record.partition_keys
            };
            let conflict = || {
                Error::new(
                    ErrorCode::TransactionConflict,
                    format!(
                        "Table '{}' was altered or dropped during the write",
                        write.record.name
                    ),
                )
            };
            write.record = current.filter(is_as_before).ok_or_else(conflict)?;
        }
        let record = &write.record;
        let mut by_partition: BTreeMap<_, Vec<_>> =
            BTreeMap::from_iter(record.partition_keys.is_empty().then(Default::default));
        for fragment in fragments {
            let Fragment { partition, file } =
                serde_json::from_slice(&fragment).map_err(Error::internal)?;
            by_partition.entry(partition).or_default().push(file);
        }
        let existing = match write.mode {
            Mode::Create => vec![Vec::new(); by_partition.len()],
            _ => {
                self.partitions_with(record, &Vec::from_iter(by_partition.keys()))
                    .await?
            }
        };
        let (mut changes, others) = (Changes::default(), journal.snapshot().await?);
        for ((values, files), mut spellings) in by_partition.into_iter().zip(existing) {
            let (name, is_new) = (
                partition_name(&record.partition_keys, &values),
                spellings.is_empty(),
            );
            if is_new {
                spellings.push(new_partition(record, values));
                changes
                    .new_partitions
                    .extend(spellings.iter().filter(|_| !name.is_empty()).cloned());
            }
            for partition in spellings.iter().filter(|_| !is_new) {
                let changed = self
                    .for_new_files(session, write, partition)
                    .map_err(|error| match name.is_empty() {
                        true => error,
                        false => error.context(format_args!("Partition '{name}'")),
                    })?;
                changes
                    .changed_partitions
                    .extend((changed != *partition && !name.is_empty()).then_some(changed));
            }
            let folders = spellings
                .iter()
                .map(|it| Location::in_metadata(&it.storage.location));
            let folders = folders.collect::<Result<Vec<_>>>()?;
            for file in files {
                changes.added.push(folders[0].join(file.name())?);
                changes.staged.push(file);
            }
            if write.mode == Mode::Overwrite || (write.mode == Mode::AddPartitions && is_new) {
                changes.own_folders.extend(folders);
            }
        }
        if write.mode == Mode::Overwrite {
            changes.replaced = self.visible_files(&changes.own_folders, &others).await?;
        }
        if let Mode::Replace(files) = &write.mode {
            changes.replaced.clone_from(files);
        }
        Ok(changes)
    }

    /// The partition as it must be described once it has files that were written as its table's.
    fn for_new_files(
        &self,
        session: &Session,
        write: &Write,
        partition: &Partition,
    ) -> Result<Partition> {
        if write.mode == Mode::AddPartitions
            && (!partition.values.is_empty() || self.config.immutable_partitions)
        {
            return Err(Error::new(
                ErrorCode::AlreadyExists,
                "Cannot insert into an existing partition of Hive table",
            ));
        }
        if !self.takes_new_files(session, &write.record, &partition.storage) {
            return Err(Error::not_supported(
                "Writing to a partition whose format, columns or buckets differ from its table's is not supported",
            ));
        }
        let mut changed = partition.clone();
        changed
            .storage
            .columns
            .clone_from(&write.record.storage.columns);
        forget_statistics(&mut changed.parameters);
        Ok(changed)
    }

    pub fn takes_new_files(
        &self,
        session: &Session,
        record: &HiveTable,
        partition: &Descriptor,
    ) -> bool {
        let table = &record.storage;
        let [of_table, own] =
            [table, partition].map(|it| FileLayout::new(record, it, &self.config, session));
        let (Ok(of_table), Ok(own)) = (of_table, own) else {
            return false;
        };
        let keeps_columns = !own.is_positional() || partition.columns.len() <= table.columns.len();
        own.is_like(&of_table) && keeps_columns && partition.buckets == table.buckets
    }

    async fn apply(&self, write: &Write, changes: &Changes, pending: &mut Pending) -> Result<()> {
        let (storage, record) = (self.lake.storage(), &write.record);
        if !changes.replaced.is_empty() || !changes.own_folders.is_empty() {
            let others = pending.check_is_alone(&changes.own_folders).await?;
            self.check_present(&changes.replaced).await?;
            let (replaced, now) = (
                HashSet::<_>::from_iter(&changes.replaced),
                self.visible_files(&changes.own_folders, &others).await?,
            );
            if !now.iter().all(|file| replaced.contains(file)) {
                return Err(replaced_by_another());
            }
        }
        for (staged, added) in changes
            .staged
            .chunks(CONCURRENT_REQUESTS)
            .zip(changes.added.chunks(CONCURRENT_REQUESTS))
        {
            let moves: Vec<_> = staged
                .iter()
                .zip(added)
                .map(|(from, to)| storage.rename(from, to))
                .collect();
            // All end before a failure is undone.
            join_all(moves).await.into_iter().collect::<Result<()>>()?;
            pending.renew().await?;
        }
        let mut uncounted = record.clone();
        forget_statistics(&mut uncounted.parameters);
        if write.mode == Mode::Create {
            self.metastore.create_table(record).await?;
        } else if uncounted != *record {
            self.metastore
                .replace_table(&record.name, &uncounted)
                .await?;
        }
        for partition in &changes.changed_partitions {
            self.metastore.replace_partition(record, partition).await?;
            pending.renew().await?;
        }
        for partitions in changes.new_partitions.chunks(CONCURRENT_REQUESTS) {
            self.metastore.add_partitions(record, partitions).await?;
            pending.renew().await?;
        }
        pending.renew().await
    }

    /// A folder that does not exist has none.
    async fn visible_files(
        &self,
        folders: &[Location],
        journal: &Snapshot,
    ) -> Result<Vec<Location>> {
        let mut files = Vec::new();
        for folders in folders.chunks(CONCURRENT_REQUESTS) {
            let listings: Vec<_> = folders.iter().map(|it| self.files_in(it, true)).collect();
            let listed = try_join_all(listings).await?.into_iter().flatten();
            files.extend(listed.map(|it| it.location).filter(|it| !journal.hides(it)));
        }
        Ok(files)
    }

    async fn check_present(&self, files: &[Location]) -> Result<()> {
        for files in files.chunks(CONCURRENT_REQUESTS) {
            let lookups: Vec<_> = files
                .iter()
                .map(|file| self.lake.storage().entry(file))
                .collect();
            if try_join_all(lookups)
                .await?
                .into_iter()
                .any(|entry| entry.and_then(|it| it.into_file()).is_none())
            {
                return Err(replaced_by_another());
            }
        }
        Ok(())
    }
}

/// In its usual folder, which for a table with no partition keys is the table's own.
pub fn new_partition(record: &HiveTable, values: Vec<String>) -> Partition {
    let mut storage = record.storage.clone();
    if !values.is_empty() {
        storage.location = format!(
            "{}/{}",
            storage.location.trim_end_matches('/'),
            partition_name(&record.partition_keys, &values)
        );
    }
    Partition {
        values,
        storage,
        parameters: Parameters::new(),
    }
}

fn forget_statistics(parameters: &mut Parameters) {
    parameters
        .retain(|key, _| !STATISTICS.contains(&key.as_str()) && !key.starts_with(SPARK_STATISTICS));
}
