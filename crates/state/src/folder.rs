//! The state as a process without a replica sees it: the latest snapshot of the folder's server,
//! and above that the records which the server has not yet taken in. Everything here blocks.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::command::{Command, Expect};
use crate::file::StateFile;
use crate::memory::Memory;
use crate::snapshot::SnapshotFile;
use crate::{Error, Result};

pub(crate) struct Folder {
    dir: PathBuf,
    file: StateFile,
    snapshot: SnapshotFile,
    memory: Arc<Memory>,
    /// The files' times of change just before the last load. Held until memory agrees with them.
    seen: Mutex<[Option<SystemTime>; 2]>,
}

impl Folder {
    pub fn open(dir: &Path, memory: Arc<Memory>) -> Result<Self> {
        let folder = Self {
            dir: dir.to_owned(),
            file: StateFile::in_dir(dir),
            snapshot: SnapshotFile::in_dir(dir),
            memory,
            seen: Mutex::default(),
        };
        folder.refresh()?;
        Ok(folder)
    }

    pub fn refresh(&self) -> Result<()> {
        let mut seen = self.seen.lock();
        let modified = [self.file.modified(), self.snapshot.modified()];
        if std::mem::replace(&mut *seen, modified) != modified {
            self.load()?;
        }
        Ok(())
    }

    pub fn write(&self, command: Command) -> Result<bool> {
        let _loading = self.seen.lock();
        // Only the group can say what it holds, or remove it.
        let is_plain = command.json.is_some() && command.expect == Expect::Anything;
        if !is_plain && self.snapshot.belongs_to_a_server() {
            return Err(Error::HeldByServer(self.dir.clone()));
        }
        let applied = self.file.write(&[command])?;
        self.load()?;
        Ok(applied)
    }

    fn load(&self) -> Result<()> {
        // A record leaves the file only once it is in the snapshot, so this order misses none.
        let waiting = self.file.load()?;
        let mut records = self.snapshot.load()?.unwrap_or_default().records;
        records.extend(waiting);
        self.memory.replace(records);
        Ok(())
    }
}
