//! Whether what others committed while a statement ran would have changed its outcome.
//!
//! Bounds only say where to look. Rows decide, so that bounds which were cut short cause no conflict.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use iceberg::spec::Operation;
use itertools::Itertools;
use tributary_spi::{
    ChangeKind, Conjunction, Constraint, Domain, Error, ErrorCode, Result, Scan, Session, Value,
};

use crate::Iceberg;
use crate::manifest::Status;
use crate::metadata::Metadata;
use crate::plan::{Task, by_path};
use crate::pruning::Pruner;
use crate::table::{OpenTable, Shown, TableHandle};

pub fn conflict(table: &OpenTable, what: impl std::fmt::Display) -> Error {
    let message = format!(
        "Cannot commit to '{}': {what} while this statement ran. Nothing was changed",
        table.handle.name
    );
    Error::new(ErrorCode::TransactionConflict, message)
}

impl Iceberg {
    /// `before` is the table as the statement read it.
    pub async fn check_reads(
        &self,
        session: &Session,
        before: &OpenTable,
        now: &Metadata,
        kind: ChangeKind,
        reads: &[Arc<Scan>],
    ) -> Result<()> {
        let key = format!("write.{}.isolation-level", kind.statement().to_lowercase());
        if now.current_snapshot_id() == before.handle.snapshot
            || now.property::<String>(&key)?.as_deref() == Some("snapshot")
        {
            return Ok(());
        }
        // The filters name the columns that the table had then.
        let table = OpenTable {
            metadata: now.clone(),
            ..before.clone()
        };
        let added = self
            .added_between(&table, before.handle.snapshot, now.current_snapshot_id())
            .await?;
        for scan in reads {
            let handle: TableHandle = scan.table.handle.decode()?;
            if handle.name != before.handle.name || handle.shown != Shown::Present {
                continue;
            }
            let filter = scan.whole_constraint();
            let pruner = Pruner::new(&table, filter.clone(), &[])?;
            for task in added
                .iter()
                .filter(|it| pruner.admit_file(&it.data.file).is_some())
            {
                if self.has_passing_row(session, &table, task, &filter).await? {
                    return Err(conflict(
                        before,
                        "another added rows that it would have read",
                    ));
                }
            }
            // Of the scan that finds the rows to change, only those rows matter. They are checked when they are removed.
            if !scan.columns.contains(&(scan.table.columns.len() - 1)) {
                let (was, is) = (
                    self.tasks(before, before.handle.snapshot, filter.clone())
                        .await?,
                    self.tasks(&table, now.current_snapshot_id(), filter)
                        .await?,
                );
                let is = by_path(&is);
                if !was.iter().all(|task| {
                    is.get(task.path())
                        .is_some_and(|it| it.has_same_deletes(task))
                }) {
                    return Err(conflict(before, "another changed files that it had read"));
                }
            }
        }
        Ok(())
    }

    /// The files with new rows, from one snapshot to another.
    pub async fn added_between(
        &self,
        table: &OpenTable,
        start: Option<i64>,
        end: Option<i64>,
    ) -> Result<Vec<Task>> {
        let metadata = &table.metadata;
        let steps = metadata.steps(start, end);
        let mut steps = steps.ok_or_else(|| conflict(table, "the table was rolled back"))?;
        steps.retain(|it| it.summary().operation != Operation::Replace);
        let mut added = Vec::new();
        for id in Vec::from_iter(steps.into_iter().map(|it| it.snapshot_id())) {
            let manifests = self.files.manifests(metadata, Some(id)).await?;
            let new = manifests
                .iter()
                .filter(|it| it.snapshot == id && !it.has_deletes)
                .collect();
            for entries in self.files.entries_of_all(metadata, new).await? {
                let new = entries
                    .iter()
                    .filter(|it| it.status == Status::Added && it.snapshot == id);
                added.extend(new.map(|data| Task {
                    data: Arc::clone(data),
                    deletes: Vec::new(),
                }));
            }
        }
        Ok(added)
    }

    async fn has_passing_row(
        &self,
        session: &Session,
        table: &OpenTable,
        task: &Task,
        filter: &Constraint,
    ) -> Result<bool> {
        let columns: Vec<_> = filter
            .alternatives()
            .iter()
            .flat_map(Conjunction::keys)
            .copied()
            .unique()
            .collect();
        let mut batches = self.read_task(session, table, task, columns.clone())?;
        while let Some(rows) = batches.try_next().await? {
            for row in 0..rows.num_rows() {
                if filter.may_match(&values_of(&rows, row, &columns)?) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

fn values_of(rows: &RecordBatch, row: usize, columns: &[usize]) -> Result<Conjunction> {
    let domain = |value: ScalarValue| match Value::from_scalar(&value) {
        None if !value.is_null() => Domain::not_null(),
        value => Domain::of_one(value),
    };
    columns
        .iter()
        .zip(rows.columns())
        .map(|(column, values)| Ok((*column, domain(ScalarValue::try_from_array(values, row)?))))
        .collect()
}

/// The paths of those data files, and of the delete files that no other needs.
pub fn with_their_deletes(all: &[Task], mut removed: HashSet<String>) -> HashSet<String> {
    let (gone, kept): (Vec<_>, Vec<_>) = all.iter().partition(|it| removed.contains(it.path()));
    let deletes = |tasks: Vec<&Task>| {
        HashSet::<_>::from_iter(
            tasks
                .into_iter()
                .flat_map(|it| &it.deletes)
                .map(|it| it.file.path.clone()),
        )
    };
    removed.extend(&deletes(gone) - &deletes(kept));
    removed
}
