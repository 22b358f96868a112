//! `ALTER TABLE … EXECUTE optimize`: which files are worth writing anew.

use itertools::Itertools;

use crate::plan::Task;

/// Those that have deletes, and those below `size` that have something to be merged with.
pub fn worth_rewriting(mut tasks: Vec<Task>, size: u64) -> Vec<Task> {
    let partition = |task: &Task| (task.data.file.spec, task.data.file.partition.clone());
    tasks.retain(|it| it.data.file.size < size || !it.deletes.is_empty());
    let in_partition = tasks.iter().counts_by(partition);
    tasks.retain(|it| !it.deletes.is_empty() || in_partition[&partition(it)] > 1);
    tasks
}
