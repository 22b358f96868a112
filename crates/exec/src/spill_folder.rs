//! Where a process spills: a folder of its own, which the next process removes if this one is killed.

use std::fs::{self, File};
use std::path::Path;

use datafusion::error::Result;
use datafusion::execution::disk_manager::{DiskManager, DiskManagerBuilder, DiskManagerMode};

/// Also returns the locks that mark the folder as in use, for as long as they are held.
pub(crate) fn open(parent: &Path, builder: DiskManagerBuilder) -> Result<(DiskManager, Vec<File>)> {
    // The configured folder may hold anything else, which must not be taken for abandoned.
    let parent = &parent.join("tributary-spill");
    fs::create_dir_all(parent)?;
    // So that no other process sees the new folder before it is locked.
    let turn = File::open(parent)?;
    if turn.lock().is_ok() {
        remove_abandoned(parent);
    }
    let disk = builder
        .with_mode(DiskManagerMode::Directories(vec![parent.to_owned()]))
        .build()?;
    let folders = disk
        .temp_dir_paths()
        .into_iter()
        .filter_map(|path| File::open(path).ok());
    let locks = folders.filter(|folder| folder.try_lock().is_ok()).collect();
    Ok((disk, locks))
}

/// What cannot be removed only wastes space.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
