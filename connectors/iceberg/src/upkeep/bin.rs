//! A table's recycle bin: lists of files that are to be deleted, with the metadata that could read them.
//!
//! The files stay where they are. So nothing is copied, and a query that still reads one goes on.

use std::collections::{BTreeMap, HashSet};

use iceberg::spec::{Operation, TableMetadata};
use serde::{Deserialize, Serialize};
use tributary_lake::Location;
use tributary_spi::{Error, Finding, PropertyList, Result, Table};
use uuid::Uuid;

use super::compact::{Restoring, Rewrite, by_partition, no_partition};
use super::reach::{Files, file_name};
use super::{Call, RETENTION, duration};
use crate::conflicts::with_their_deletes;
use crate::manifest::ContentFile;
use crate::metadata::{Metadata, damaged};
use crate::plan::Task;
use crate::snapshot::Delta;
use crate::table::{OpenTable, Shown};
use crate::{Iceberg, against_rules, invalid_metadata};

const FORMAT: u32 = 1;
const SUFFIX: &str = ".entry.json";
/// With an entry's id, the table property that lists its partitions which can still be restored.
const DROPPED_KEY: &str = "tributary.dropped.";

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub format: u32,
    pub id: String,
    /// In milliseconds since 1970.
    pub made: i64,
    pub procedure: String,
    pub files: BTreeMap<String, u64>,
    pub snapshots: Vec<i64>,
    pub partitions: Vec<String>,
}

impl Entry {
    pub fn new(procedure: &str, files: Files) -> Self {
        let now = chrono::Utc::now();
        Self {
            format: FORMAT,
            id: format!(
                "{}-{}",
                now.format("%Y%m%dT%H%M%S"),
                &Uuid::new_v4().simple().to_string()[..12]
            ),
            made: now.timestamp_millis(),
            procedure: procedure.to_owned(),
            files: files.into_iter().collect(),
            snapshots: Vec::new(),
            partitions: Vec::new(),
        }
    }

    pub fn finding(&self, is_dry: bool) -> Finding {
        let item = if is_dry {
            String::new()
        } else {
            self.id.clone()
        };
        Finding {
            action: "recycle",
            item,
            files: self.files.len() as u64,
            bytes: self.files.values().sum(),
            score: None,
        }
    }

    pub fn property(&self) -> String {
        format!("{DROPPED_KEY}{}", self.id)
    }
}

pub fn allow_cleaning(table: &Metadata) -> Result<()> {
    match table.property("gc.enabled")? {
        Some(false) => Err(Error::not_supported(
            "The table has gc.enabled=false, since others may use its files",
        )),
        _ => Ok(()),
    }
}

/// The rows of a partition could be in any file of another spec.
fn refuse_other_specs<'a>(tasks: impl IntoIterator<Item = &'a Task>, spec: i32) -> Result<()> {
    match tasks.into_iter().all(|it| it.data.file.spec == spec) {
        true => Ok(()),
        false => Err(Error::not_supported(
            "The table's partitioning has changed, so it can only be restored whole",
        )),
    }
}

fn restorable(table: &Metadata, entry: &str) -> Vec<String> {
    let listed = table.properties().get(&format!("{DROPPED_KEY}{entry}"));
    listed
        .and_then(|it| serde_json::from_str(it).ok())
        .unwrap_or_default()
}

impl Iceberg {
    /// By its UUID, since two tables may share a location.
    fn bin_folder(&self, table: &Metadata) -> String {
        let own = || format!("{}/.recycle-bin", table.location().trim_end_matches('/'));
        let all = self
            .config
            .bin_location
            .as_ref()
            .map_or_else(own, Location::uri);
        format!("{all}/{}", table.uuid())
    }

    fn entry_file(&self, table: &Metadata, id: &str, suffix: &str) -> String {
        format!("{}/{id}{suffix}", self.bin_folder(table))
    }

    /// Before the commit that it is for, so that no file is ever unlisted.
    pub async fn put_in_bin(&self, table: &Metadata, entry: &Entry) -> Result<()> {
        if !entry.snapshots.is_empty() || !entry.partitions.is_empty() {
            let copy = serde_json::to_vec::<TableMetadata>(table).map_err(invalid_metadata)?;
            self.files
                .put(&self.entry_file(table, &entry.id, ".metadata.json"), copy)
                .await?;
        }
        self.files
            .put(
                &self.entry_file(table, &entry.id, SUFFIX),
                serde_json::to_vec(entry).map_err(Error::internal)?,
            )
            .await
    }

    pub async fn forget_entry(&self, table: &Metadata, entry: &Entry) -> Result<()> {
        let [copy, own] = [".metadata.json", SUFFIX]
            .map(|it| Location::in_metadata(&self.entry_file(table, &entry.id, it)));
        self.lake.storage().delete(&[copy?, own?]).await
    }

    /// The oldest first.
    pub async fn bin_entries(&self, table: &Metadata) -> Result<Vec<Entry>> {
        self.unless_newer(table, self.entries_of_any_format(table).await?)
    }

    fn unless_newer(&self, table: &Metadata, entries: Vec<Entry>) -> Result<Vec<Entry>> {
        if let Some(newer) = entries.iter().find(|it| it.format > FORMAT) {
            let file = self.entry_file(table, &newer.id, SUFFIX);
            return Err(damaged(&file, "a later release has written it"));
        }
        Ok(entries)
    }

    async fn entries_of_any_format(&self, table: &Metadata) -> Result<Vec<Entry>> {
        let listed = self
            .lake
            .storage()
            .list_all(&Location::in_metadata(&self.bin_folder(table))?)
            .await?;
        let mut entries = Vec::new();
        for file in listed
            .iter()
            .flatten()
            .map(|it| it.location())
            .filter(|it| it.name().ends_with(SUFFIX) && !it.name().starts_with('.'))
        {
            let Some(content) = self.lake.storage().get(file).await? else {
                continue;
            };
            let entry: Entry =
                serde_json::from_slice(&content).map_err(|error| damaged(&file.uri(), error))?;
            entries.push(entry);
        }
        entries.sort_by_key(|it| it.made);
        Ok(entries)
    }

    pub async fn show_bin(&self, table: &OpenTable) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for entry in self.bin_entries(&table.metadata).await? {
            findings.push(entry.finding(false));
            let line = |action, item| Finding {
                action,
                item,
                ..Finding::default()
            };
            findings.extend(
                entry
                    .snapshots
                    .iter()
                    .map(|id| line("expire", id.to_string())),
            );
            findings.extend(
                restorable(&table.metadata, &entry.id)
                    .into_iter()
                    .map(|name| line("drop", name)),
            );
        }
        Ok(findings)
    }

    pub async fn empty_bin(&self, mut call: Call<'_>) -> Result<Vec<Finding>> {
        let age = duration(&mut call.arguments, RETENTION)?.unwrap_or(self.config.time_in_bin);
        // So an entry stays that was not yet due when a running `restore` began.
        let cutoff = call
            .running_since
            .saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
        // The table first: what it loses after this is in an entry by then.
        let table = self.require(&call.table.handle.name).await?.metadata;
        let entries = self.bin_entries(&table).await?;
        let (due, waiting): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|it| it.made <= cutoff);
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let mut needed = self.needed_names(&table).await?;
        needed.extend(
            waiting
                .iter()
                .flat_map(|it| it.files.keys())
                .map(|it| file_name(it).to_owned()),
        );
        let (mut findings, mut deleted) = (Vec::new(), HashSet::new());
        for entry in &due {
            let files =
                Vec::from_iter(entry.files.iter().filter(|(path, _)| {
                    !needed.contains(file_name(path)) && deleted.insert(*path)
                }));
            let bytes = files.iter().map(|(_, size)| **size).sum();
            findings.push(Finding {
                action: "delete",
                item: entry.id.clone(),
                files: files.len() as u64,
                bytes,
                score: None,
            });
            if !call.is_dry {
                allow_cleaning(&table)?;
                let locations = files
                    .iter()
                    .map(|(path, _)| Location::in_metadata(path))
                    .collect::<Result<Vec<_>>>()?;
                self.lake.storage().delete(&locations).await?;
                self.forget_entry(&table, entry).await?;
            }
        }
        let spent = Vec::from_iter(
            due.iter()
                .map(Entry::property)
                .filter(|it| table.properties().contains_key(it)),
        );
        if call.is_dry || spent.is_empty() {
            return Ok(findings);
        }
        let mut attempts = self.attempts(call.session, call.table).await?;
        loop {
            let base = attempts.next().await?;
            if attempts
                .commit(
                    &base,
                    base.builder()
                        .remove_properties(&spent)
                        .map_err(against_rules)?,
                )
                .await?
            {
                return Ok(findings);
            }
        }
    }

    /// With its table. Returns the files that its entries list.
    pub async fn discard_bin(&self, table: &Metadata) -> Result<Vec<String>> {
        // A damaged bin must not keep its table from being dropped.
        let entries = self.entries_of_any_format(table).await.unwrap_or_default();
        let entries = self.unless_newer(table, entries)?;
        let own = entries.iter().flat_map(|entry| {
            [".metadata.json", SUFFIX].map(|it| self.entry_file(table, &entry.id, it))
        });
        let listed = entries.iter().flat_map(|it| it.files.keys().cloned());
        Ok(own.chain(listed).collect())
    }

    /// The table as an entry's copy of its metadata has it, narrowed to the rows that come back.
    pub async fn restored(
        &self,
        table: &Table,
        now: &OpenTable,
        mut arguments: PropertyList,
    ) -> Result<Table> {
        let (id, only) = (
            arguments.required_text("entry")?,
            arguments.texts("partitions")?,
        );
        let entry = self
            .bin_entries(&now.metadata)
            .await?
            .into_iter()
            .find(|it| it.id == id);
        let entry = entry.ok_or_else(|| {
            arguments.invalid(
                "entry",
                "is not in the table's recycle bin; see show_recycle_bin",
            )
        })?;
        if entry.snapshots.is_empty() && entry.partitions.is_empty() {
            return Err(arguments.invalid(
                "entry",
                "lists orphans, which hold no rows of the table and are still where they were",
            ));
        }
        let copy = self
            .files
            .metadata(&self.entry_file(&now.metadata, &entry.id, ".metadata.json"))
            .await?;
        let mut then = OpenTable::present(now.handle.name.clone(), copy);
        let (restoring, only) = match arguments.integer("snapshot_id")? {
            Some(id) if entry.snapshots.contains(&id) => {
                then.handle.snapshot = Some(id);
                (
                    Restoring::Snapshot {
                        partitions: only.clone(),
                    },
                    only,
                )
            }
            None if entry.snapshots.is_empty() => {
                let partitions = only.unwrap_or_else(|| restorable(&now.metadata, &id));
                if partitions.is_empty() {
                    return Err(arguments.invalid("entry", "has no partitions left to restore"));
                }
                (
                    Restoring::Dropped {
                        entry: id,
                        partitions: partitions.clone(),
                    },
                    Some(partitions),
                )
            }
            _ => {
                return Err(
                    arguments.invalid("snapshot_id", "must be one that the entry has expired")
                );
            }
        };
        let tasks = self.all_tasks(&then).await?;
        if let Restoring::Snapshot {
            partitions: Some(_),
        } = restoring
        {
            let spec = then.metadata.default_partition_spec_id();
            refuse_other_specs(tasks.iter().chain(&self.all_tasks(now).await?), spec)?;
        }
        let partitions = by_partition(&then.metadata, &tasks, only.as_deref())?;
        if let Some(name) = only
            .iter()
            .flatten()
            .find(|it| !partitions.contains_key(*it))
        {
            return Err(no_partition(name));
        }
        let files = partitions
            .into_values()
            .flatten()
            .map(|(position, _)| position)
            .collect();
        then.handle.shown = Shown::Rewritten(Rewrite {
            files,
            restoring: Some(restoring),
            ..Rewrite::default()
        });
        then.into_table(table.name.clone(), Vec::new())
    }

    pub async fn put_back(
        &self,
        now: &OpenTable,
        restoring: &Restoring,
        added: Vec<ContentFile>,
    ) -> Result<Delta> {
        match restoring {
            Restoring::Dropped { entry, partitions } => {
                let mut left = restorable(&now.metadata, entry);
                if let Some(name) = partitions.iter().find(|it| !left.contains(it)) {
                    return Err(no_partition(name));
                }
                left.retain(|it| !partitions.contains(it));
                let properties = [(
                    format!("{DROPPED_KEY}{entry}"),
                    serde_json::json!(left).to_string(),
                )]
                .into();
                Ok(Delta {
                    added,
                    properties,
                    ..Delta::new(Operation::Append)
                })
            }
            Restoring::Snapshot { partitions } => {
                let all = self.all_tasks(now).await?;
                if let Some(file) = added.first().filter(|_| partitions.is_some()) {
                    refuse_other_specs(&all, file.spec)?;
                }
                let replaced = by_partition(&now.metadata, &all, partitions.as_deref())?
                    .into_values()
                    .flatten();
                let removed = with_their_deletes(
                    &all,
                    replaced.map(|(_, it)| it.path().to_owned()).collect(),
                );
                Ok(Delta {
                    added,
                    removed,
                    ..Delta::new(Operation::Overwrite)
                })
            }
        }
    }
}
