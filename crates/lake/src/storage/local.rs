//! Local disk. Every function here blocks. Symbolic links are followed.

use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::Mutex;
use tributary_spi::{ErrorCode, Result};
use uuid::Uuid;

use super::{Entry, FileEntry, Location, cannot_list, is_hidden};

pub fn entry(path: &Path) -> Result<Option<Entry>> {
    match examine(path) {
        Ok(entry) => Ok(Some(entry)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(cannot_list(path.display(), error)),
    }
}

/// Leaves out what cannot be examined, so that one broken link does not hide its neighbours.
pub fn list(folder: &Path) -> Result<Vec<Entry>> {
    Ok(children(folder)?
        .iter()
        .filter_map(|child| examine_child(child).ok())
        .collect())
}

/// With hidden names. `None` if there is no such folder.
pub fn list_all(folder: &Path) -> Result<Option<Vec<Entry>>> {
    let children = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        children => children.map_err(|error| cannot_list(folder.display(), error))?,
    };
    let mut entries = Vec::with_capacity(children.len());
    for child in &children {
        let path = child.path();
        match examine_child(child) {
            Ok(entry) => entries.push(entry),
            // A writer has moved it away since the folder was read. A broken link is still there.
            Err(_)
                if fs::symlink_metadata(&path)
                    .is_err_and(|it| it.kind() == ErrorKind::NotFound) => {}
            Err(error) => return Err(cannot_list(path.display(), error)),
        }
    }
    Ok(Some(entries))
}

/// Fails on what cannot be examined, since rows would be missing otherwise.
pub fn folders_and_files(folder: &Path) -> Result<(Vec<PathBuf>, Vec<FileEntry>)> {
    let (mut folders, mut files) = (Vec::new(), Vec::new());
    for child in children(folder)? {
        match examine_child(&child).map_err(|error| cannot_list(child.path().display(), error))? {
            Entry::Folder(_) => folders.push(child.path()),
            Entry::File(file) => files.push(file),
        }
    }
    Ok((folders, files))
}

/// The files at any depth below these folders.
pub fn walk(mut folders: Vec<PathBuf>) -> Result<Vec<FileEntry>> {
    let mut files = Vec::new();
    while let Some(folder) = folders.pop() {
        let (more_folders, more_files) = folders_and_files(&folder)?;
        folders.extend(more_folders);
        files.extend(more_files);
    }
    Ok(files)
}

fn children(folder: &Path) -> Result<Vec<DirEntry>> {
    let children = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut children = children.map_err(|error| cannot_list(folder.display(), error))?;
    children.retain(|child| !is_hidden(&child.file_name().to_string_lossy()));
    Ok(children)
}

fn examine(path: &Path) -> io::Result<Entry> {
    Ok(described(located(path.to_owned())?, &fs::metadata(path)?))
}

/// As `examine`, with no search along the whole path, and no request at all for a folder.
fn examine_child(child: &DirEntry) -> io::Result<Entry> {
    match child.file_type()? {
        kind if kind.is_symlink() => examine(&child.path()),
        kind if kind.is_dir() => Ok(Entry::Folder(located(child.path())?)),
        _ => Ok(described(located(child.path())?, &child.metadata()?)),
    }
}

fn located(path: PathBuf) -> io::Result<Location> {
    match path.to_str() {
        Some(_) => Ok(Location::Local(path)),
        None => Err(io::Error::other("its name is not UTF-8")),
    }
}

fn described(location: Location, metadata: &Metadata) -> Entry {
    if metadata.is_dir() {
        return Entry::Folder(location);
    }
    Entry::File(FileEntry {
        location,
        size: metadata.len(),
        tag: tag(metadata),
    })
}

/// Has the change time too, since a copy that preserves times sets the modification time back.
fn tag(metadata: &Metadata) -> String {
    format!(
        "{}.{}-{}.{}",
        metadata.mtime(),
        metadata.mtime_nsec(),
        metadata.ctime(),
        metadata.ctime_nsec()
    )
}

/// Read on the thread that decodes it: handing a read from the page cache to another thread
/// costs more than the read, and leaves the bytes in the wrong core's cache.
#[derive(Debug)]
pub struct LocalFile {
    file: Mutex<File>,
    modified: (i64, i64),
}

pub fn open(path: &Path, entry: &FileEntry) -> Result<LocalFile> {
    let cannot_open = |error| entry.error(ErrorCode::HiveCannotOpenSplit, error);
    let file = File::open(path).map_err(cannot_open)?;
    let metadata = file.metadata().map_err(cannot_open)?;
    entry.check(metadata.len(), &tag(&metadata))?;
    Ok(LocalFile {
        file: Mutex::new(file),
        modified: (metadata.mtime(), metadata.mtime_nsec()),
    })
}

impl LocalFile {
    pub fn read(&self, entry: &FileEntry, range: Range<u64>) -> Result<Bytes> {
        let failed = |error| entry.error(ErrorCode::HiveFilesystemError, error);
        let length = range.end - range.start;
        let mut bytes = Vec::with_capacity(length as usize);
        let file = &mut *self.file.lock();
        file.seek(SeekFrom::Start(range.start)).map_err(failed)?;
        // Unlike `read_exact`, this needs no zeroed buffer.
        file.take(length).read_to_end(&mut bytes).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        if bytes.len() as u64 != length
            || (metadata.mtime(), metadata.mtime_nsec()) != self.modified
        {
            return Err(entry.changed());
        }
        Ok(bytes.into())
    }
}

pub fn create(path: &Path) -> io::Result<File> {
    make_parent(path)?;
    File::create_new(path)
}

/// No reader sees a part of the content.
pub fn put(path: &Path, content: &[u8], replace: bool) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{}.draft", Uuid::new_v4()));
    let mut file = create(&draft)?;
    let placed = file.write_all(content).and_then(|()| file.sync_all());
    let placed = placed.and_then(|()| match replace {
        true => {
            remove_checksum(path);
            fs::rename(&draft, path)
        }
        false => fs::hard_link(&draft, path),
    });
    // It is gone already if it was renamed.
    drop(fs::remove_file(&draft));
    placed.and_then(|()| sync_parent(path))
}

/// Hadoop keeps one beside each file that it writes, and refuses a file that no longer fits it.
pub fn remove_checksum(path: &Path) {
    let name = path.file_name().unwrap_or_default().display();
    drop(fs::remove_file(path.with_file_name(format!(".{name}.crc"))));
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    make_parent(to)?;
    fs::rename(from, to)?;
    sync_parent(to)
}

/// So that a file's name outlasts a loss of power, as its content does.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent()
        .map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Removes the folders at and below `folder` that hold no file at any depth.
pub fn prune(folder: &Path) -> io::Result<()> {
    for child in fs::read_dir(folder)? {
        let child = child?;
        if child.file_type()?.is_dir() {
            prune(&child.path())?;
        }
    }
    match fs::remove_dir(folder) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
        outcome => outcome,
    }
}
