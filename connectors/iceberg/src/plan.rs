//! The data files of a snapshot, each with the delete files that apply to it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tributary_spi::{Constraint, Result};

use crate::Iceberg;
use crate::datum::Datum;
use crate::manifest::{Content, ContentFile, Entry, PATH_FIELD};
use crate::metadata::Metadata;
use crate::pruning::Pruner;
use crate::table::OpenTable;

#[derive(Debug, Clone)]
pub struct Task {
    pub data: Arc<Entry>,
    pub deletes: Vec<Arc<Entry>>,
}

impl Task {
    pub fn path(&self) -> &str {
        &self.data.file.path
    }

    pub fn has_same_deletes(&self, other: &Self) -> bool {
        fn paths(task: &Task) -> BTreeSet<&str> {
            task.deletes
                .iter()
                .map(|it| it.file.path.as_str())
                .collect()
        }
        paths(self) == paths(other)
    }
}

pub fn by_path(tasks: &[Task]) -> HashMap<&str, &Task> {
    tasks.iter().map(|it| (it.path(), it)).collect()
}

impl Iceberg {
    /// Leaves out files in which no row can pass the constraint.
    pub async fn tasks(
        &self,
        table: &OpenTable,
        snapshot: Option<i64>,
        constraint: Constraint,
    ) -> Result<Vec<Task>> {
        let (pruner, manifests) = (
            Pruner::new(table, constraint, &[])?,
            self.files.manifests(&table.metadata, snapshot).await?,
        );
        let needed = manifests
            .iter()
            .filter(|it| it.may_have_live_files() && pruner.admits_manifest(it));
        let entries = self
            .files
            .entries_of_all(&table.metadata, needed.collect())
            .await?;
        let live = || {
            entries
                .iter()
                .flat_map(|it| it.iter())
                .filter(|it| it.is_live())
        };
        let mut index = DeleteIndex::default();
        for entry in live().filter(|it| it.file.content != Content::Data) {
            index.add(&table.metadata, entry)?;
        }
        let data = live()
            .filter(|it| it.file.content == Content::Data && pruner.admit_file(&it.file).is_some());
        Ok(data
            .map(|data| Task {
                data: Arc::clone(data),
                deletes: index.applying_to(data),
            })
            .collect())
    }
}

type Partition<'a> = (i32, &'a [Option<Datum>]);

#[derive(Default)]
struct DeleteIndex<'a> {
    of_file: HashMap<&'a [u8], Vec<&'a Arc<Entry>>>,
    of_partition: HashMap<Partition<'a>, Vec<&'a Arc<Entry>>>,
    of_table: Vec<&'a Arc<Entry>>,
}

impl<'a> DeleteIndex<'a> {
    fn add(&mut self, table: &Metadata, entry: &'a Arc<Entry>) -> Result<()> {
        let file = &entry.file;
        let only_path =
            path_bounds(file).and_then(|(lower, upper)| (lower == upper).then_some(lower));
        let list = match (
            file.content,
            file.referenced_file
                .as_deref()
                .map(str::as_bytes)
                .or(only_path),
        ) {
            (Content::PositionDeletes, Some(path)) => self.of_file.entry(path).or_default(),
            (Content::EqualityDeletes, _) if table.spec(file.spec)?.is_unpartitioned() => {
                &mut self.of_table
            }
            _ => self
                .of_partition
                .entry((file.spec, &file.partition))
                .or_default(),
        };
        list.push(entry);
        Ok(())
    }

    fn applying_to(&self, data: &'a Entry) -> Vec<Arc<Entry>> {
        let path = data.file.path.as_bytes();
        let near = [
            self.of_file.get(path),
            self.of_partition
                .get(&(data.file.spec, &data.file.partition)),
            Some(&self.of_table),
        ];
        let applies = |delete: &&&Arc<Entry>| match delete.file.content {
            Content::EqualityDeletes => data.sequence < delete.sequence,
            _ => {
                data.sequence <= delete.sequence
                    && path_bounds(&delete.file)
                        .is_none_or(|(lower, upper)| lower <= path && path <= upper)
            }
        };
        near.into_iter()
            .flatten()
            .flatten()
            .filter(applies)
            .map(|it| Arc::clone(it))
            .collect()
    }
}

fn path_bounds(deletes: &ContentFile) -> Option<(&[u8], &[u8])> {
    let metrics = deletes.metrics.get(&PATH_FIELD)?;
    metrics.lower.as_deref().zip(metrics.upper.as_deref())
}
