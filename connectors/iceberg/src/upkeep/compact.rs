//! `optimize` and `recompress`: which files are worth writing anew, and how that is committed.

use std::collections::{BTreeMap, HashSet};

use iceberg::spec::{Operation, Transform};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_lake::merge_threshold;
use tributary_spi::{Error, Finding, PropertyList, Result, Session};

use crate::Iceberg;
use crate::conflicts::conflict;
use crate::layout::partition_path;
use crate::manifest::{Content, ContentFile};
use crate::metadata::Metadata;
use crate::partitioning::parse_order;
use crate::plan::{Task, by_path};
use crate::snapshot::Delta;
use crate::table::OpenTable;

/// The rows that a procedure writes anew, and how.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewrite {
    /// Positions among all data files of the snapshot, whose order is fixed.
    pub files: Vec<usize>,
    /// In place of the table's own order, if not empty.
    pub order: Vec<String>,
    /// Whether one writer is to take all rows of a table with no partitions.
    pub has_one_writer: bool,
    pub is_zstd: bool,
    pub restoring: Option<Restoring>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restoring {
    /// The rows of an entry of the recycle bin are added, if these partitions have not been yet.
    Dropped {
        entry: String,
        partitions: Vec<String>,
    },
    /// The rows replace these partitions, or the whole table.
    Snapshot { partitions: Option<Vec<String>> },
}

impl Rewrite {
    pub fn chosen(&self, all: &[Task]) -> Vec<Task> {
        self.files
            .iter()
            .filter_map(|it| all.get(*it))
            .cloned()
            .collect()
    }
}

/// Data files with their positions, by the name of their partition.
pub type Partitions<'a> = BTreeMap<String, Vec<(usize, &'a Task)>>;

/// Such as `day=2024-01-31/id_bucket=3`, and empty in a table with no partitions.
pub fn partition_name(table: &Metadata, file: &ContentFile) -> Result<String> {
    let path = partition_path(
        table.spec(file.spec)?.fields(),
        &file.partition,
        &table.partition_types(file.spec)?,
    );
    Ok(path.trim_end_matches('/').to_owned())
}

pub fn by_partition<'a>(
    table: &Metadata,
    tasks: &'a [Task],
    only: Option<&[String]>,
) -> Result<Partitions<'a>> {
    let (mut all, only) = (Partitions::new(), only.map(HashSet::<_>::from_iter));
    for (position, task) in tasks.iter().enumerate() {
        let name = partition_name(table, &task.data.file)?;
        if only.as_ref().is_none_or(|names| names.contains(&name)) {
            all.entry(name).or_default().push((position, task));
        }
    }
    Ok(all)
}

pub fn finding(action: &'static str, partition: &str, files: &[(usize, &Task)]) -> Finding {
    let bytes = files.iter().map(|(_, it)| it.data.file.size).sum();
    Finding {
        action,
        item: partition.to_owned(),
        files: files.len() as u64,
        bytes,
        score: None,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    BinPack,
    Bucket,
    Sort,
}

impl Strategy {
    fn take(arguments: &mut PropertyList, table: &Metadata, has_order: bool) -> Result<Self> {
        let has_buckets = table
            .default_partition_spec()
            .fields()
            .iter()
            .any(|it| matches!(it.transform, Transform::Bucket(_)));
        let problem = match arguments
            .text("strategy")?
            .map(|it| it.to_lowercase())
            .as_deref()
        {
            None | Some("sort") if has_order => return Ok(Self::Sort),
            _ if has_order => "must be 'sort' where there is a sort_by",
            None | Some("binpack" | "bin-pack") => return Ok(Self::BinPack),
            Some("bucket") if has_buckets => return Ok(Self::Bucket),
            Some("bucket") => "cannot be 'bucket': the table's partitioning has no bucket(…)",
            Some("sort") if !table.default_sort_order().is_unsorted() => return Ok(Self::Sort),
            Some("sort") => "cannot be 'sort' without sort_by or the table's sorted_by",
            Some(_) => "must be 'binpack', 'bucket' or 'sort'",
        };
        Err(arguments.invalid("strategy", problem))
    }
}

/// Delete files count too, since each costs a read.
fn scored(partition: &str, files: &[(usize, &Task)], target: u64) -> Finding {
    let deletes = files
        .iter()
        .flat_map(|(_, it)| &it.deletes)
        .unique_by(|it| &it.file.path);
    let sizes = Vec::from_iter(
        files
            .iter()
            .map(|(_, it)| &it.data)
            .chain(deletes)
            .map(|it| it.file.size),
    );
    let gaps = sizes
        .iter()
        .map(|size| (target.saturating_sub(*size) as f64 / target.max(1) as f64).powi(2));
    Finding {
        files: sizes.len() as u64,
        score: Some(gaps.sum::<f64>() / sizes.len() as f64),
        ..finding("compact", partition, files)
    }
}

impl Iceberg {
    pub async fn plan_compaction(
        &self,
        table: &OpenTable,
        mut arguments: PropertyList,
    ) -> Result<(Rewrite, Vec<Finding>)> {
        let metadata = &table.metadata;
        let order = arguments.texts("sort_by")?.unwrap_or_default();
        parse_order(&order, &table.schema)?;
        let strategy = Strategy::take(&mut arguments, metadata, !order.is_empty())?;
        let (only, threshold) = (arguments.texts("partitions")?, merge_threshold(arguments)?);
        let target = metadata
            .property("write.target-file-size-bytes")?
            .unwrap_or(self.config.target_file_bytes);
        let is_misplaced = |file: &ContentFile| match strategy {
            Strategy::BinPack => false,
            Strategy::Bucket => file.spec != metadata.default_partition_spec_id(),
            Strategy::Sort => {
                !order.is_empty() || file.sort_order != Some(metadata.default_sort_order_id())
            }
        };
        let must_go = |task: &Task| !task.deletes.is_empty() || is_misplaced(&task.data.file);
        let tasks = self.all_tasks(table).await?;
        let (mut files, mut findings) = (Vec::new(), Vec::new());
        for (name, mut own) in by_partition(metadata, &tasks, only.as_deref())? {
            let is_due =
                |(_, task): &(usize, &Task)| must_go(task) || task.data.file.size < threshold;
            // A file that is left out would overlap the sorted ones.
            if strategy != Strategy::Sort || !own.iter().any(is_due) {
                own.retain(is_due);
            }
            if own.len() > 1 || own.iter().any(|(_, it)| must_go(it)) {
                findings.push(scored(&name, &own, target));
                files.extend(own.iter().map(|(position, _)| *position));
            }
        }
        findings.sort_by(|one, other| {
            other
                .score
                .partial_cmp(&one.score)
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        let has_one_writer = strategy == Strategy::Sort
            || findings.iter().map(|it| it.bytes).sum::<u64>() < target.min(threshold);
        Ok((
            Rewrite {
                files,
                order,
                has_one_writer,
                ..Rewrite::default()
            },
            findings,
        ))
    }

    pub async fn plan_recompression(
        &self,
        table: &OpenTable,
        mut arguments: PropertyList,
    ) -> Result<(Rewrite, Vec<Finding>)> {
        let (only, tasks) = (arguments.texts("partitions")?, self.all_tasks(table).await?);
        let (mut files, mut findings) = (Vec::new(), Vec::new());
        for (name, all) in by_partition(&table.metadata, &tasks, only.as_deref())? {
            let mut own = Vec::new();
            for (position, task) in all {
                if !self.lake.is_zstd(&task.data.file.for_lake()?).await? {
                    own.push((position, task));
                }
            }
            findings.extend((!own.is_empty()).then(|| finding("recompress", &name, &own)));
            files.extend(own.iter().map(|(position, _)| *position));
        }
        Ok((
            Rewrite {
                files,
                is_zstd: true,
                ..Rewrite::default()
            },
            findings,
        ))
    }

    /// Of the snapshot that this statement has made. It is no saving if the files have grown.
    pub async fn saving(&self, session: &Session, table: &OpenTable) -> Result<Vec<Finding>> {
        let now = self.require(&table.handle.name).await?.metadata;
        let mut summaries = now
            .lineage(now.current_snapshot_id())
            .map(|it| &it.summary().additional_properties);
        let Some(own) =
            summaries.find(|it| it.get("tributary.query-id") == Some(&session.query_id))
        else {
            return Ok(Vec::new());
        };
        let figure = |name: &str| {
            own.get(name)
                .and_then(|it| it.parse::<u64>().ok())
                .unwrap_or(0)
        };
        let (before, after) = (figure("removed-files-size"), figure("added-files-size"));
        let line = |item: &str, files, bytes| Finding {
            action: "recompress",
            item: item.to_owned(),
            files,
            bytes,
            score: None,
        };
        Ok(vec![
            line("before", figure("deleted-data-files"), before),
            line("after", figure("added-data-files"), after),
            line(
                if after > before { "grown" } else { "saved" },
                0,
                before.abs_diff(after),
            ),
        ])
    }

    /// The new files get the sequence number of the snapshot that was read. So equality deletes that
    /// have come since apply to them as they did to the old, and an ingest is no conflict.
    pub async fn rewrite(
        &self,
        before: &OpenTable,
        rewrite: &Rewrite,
        added: Vec<ContentFile>,
        base: &Metadata,
    ) -> Result<Delta> {
        let now = OpenTable::present(before.handle.name.clone(), base.clone());
        if let Some(restoring) = &rewrite.restoring {
            return self.put_back(&now, restoring, added).await;
        }
        let (rewritten, is) = (
            rewrite.chosen(&self.all_tasks(before).await?),
            self.all_tasks(&now).await?,
        );
        let Some(read) = before.handle.snapshot.filter(|_| !rewritten.is_empty()) else {
            return Ok(Delta::new(Operation::Replace));
        };
        let sequence = before.metadata.snapshot(read)?.sequence_number();
        let is_later = |entry: &crate::manifest::Entry| {
            entry.file.content == Content::EqualityDeletes && entry.sequence > sequence
        };
        let is_by_path = by_path(&is);
        for task in &rewritten {
            let mut present = Task::clone(
                is_by_path
                    .get(task.path())
                    .ok_or_else(|| conflict(before, "another changed files that it rewrites"))?,
            );
            present.deletes.retain(|it| !is_later(it));
            if !present.has_same_deletes(task) {
                return Err(conflict(before, "another changed files that it rewrites"));
            }
        }
        if base.steps(Some(read), base.current_snapshot_id()).is_none() {
            return Err(conflict(before, "the table was rolled back"));
        }
        let mut removed: HashSet<_> = rewritten.iter().map(|it| it.path().to_owned()).collect();
        let kept = is.iter().filter(|it| !removed.contains(it.path()));
        let needed: HashSet<_> = kept
            .flat_map(|it| &it.deletes)
            .map(|it| it.file.path.as_str())
            .collect();
        let live = self.live_entries(base).await?;
        let spent = live.iter().filter(|it| {
            it.file.content != Content::Data
                && !is_later(it)
                && !needed.contains(it.file.path.as_str())
        });
        removed.extend(spent.map(|it| it.file.path.clone()));
        Ok(Delta {
            added,
            removed,
            sequence: Some(sequence),
            ..Delta::new(Operation::Replace)
        })
    }
}

pub fn no_partition(name: &str) -> Error {
    Error::new(
        tributary_spi::ErrorCode::InvalidProcedureArgument,
        format!("There is no partition '{name}' to restore"),
    )
}
